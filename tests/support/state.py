"""All that can be seen of a Tables or a Vocabulary, in a form that compares with `==`."""


def vocabulary_state(vocabulary):
    return vocabulary.keys(), vocabulary.counts().tolist(), vocabulary.frozen


def tables_state(tables):
    arrays = [*tables.weights, *tables.moments, *tables.counters]
    return (
        [(array.dtype, array.shape, array.tobytes()) for array in arrays],
        [vocabulary_state(each) for each in tables.vocabularies if each is not None],
        tables.step,
        tables.optimizer,
    )
