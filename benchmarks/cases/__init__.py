"""One module for each family of operators. Its `cases()` are cheap until they are prepared."""

from benchmarks.cases import (
    bags,
    counter,
    focus,
    gather,
    gradients,
    layers,
    ngram,
    programs,
    takeover,
    training,
    vocabulary,
)
from benchmarks.harness import Case


def all_cases() -> list[Case]:
    families = (gather, gradients, counter, ngram, focus, bags, training, layers, vocabulary)
    return [case for family in (programs, takeover, *families) for case in family.cases()]
