"""Collections whose tables have names, and options of their own."""

import itertools
import pickle

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import hotrow.torch as ht

SIZES = {"user": (7, 4), "item": (9, 3), "tag": (5, 2)}
FEATURES = {"user": "user", "item": "item", "seen": "item", "tag": "tag"}
MODES, PADDINGS = {"item": "mean", "tag": "max"}, {"item": 0}


class Keyed:
    """The methods of TorchRec's KeyedJaggedTensor."""

    def __init__(self, bags, weights=None):
        self.bags, self.weights = bags, weights

    def keys(self):
        return list(self.bags)

    def values(self):
        return torch.cat([ids for ids, _ in self.bags.values()])

    def offsets(self):
        lengths = torch.cat([offsets.diff() for _, offsets in self.bags.values()])
        return functional.pad(lengths.cumsum(0), (1, 0)).int()

    def stride(self):
        return len(next(iter(self.bags.values()))[1]) - 1

    def weights_or_none(self):
        return self.weights and torch.cat([self.weights[name] for name in self.bags])


def ragged(samples=6):
    offsets = {name: torch.randint(4, (samples,)).cumsum(0) for name in FEATURES}
    return {
        name: (torch.randint(5, (int(ends[-1]),)), functional.pad(ends, (1, 0)))
        for name, ends in offsets.items()
    }


def by_torch(tables, bags, modes, paddings, weights=None):
    named = dict(zip(SIZES, tables, strict=True))
    pooled = [
        functional.embedding_bag(
            bags[feature][0],
            named[table],
            bags[feature][1][:-1],
            mode=modes.get(table, "sum"),
            padding_idx=paddings.get(table),
            per_sample_weights=weights and weights[feature],
        )
        for feature, table in FEATURES.items()
    ]
    return torch.cat(pooled, 1)


@pytest.mark.parametrize("in_backward", [False, True])
@pytest.mark.parametrize("form", [dict, Keyed])
def test_features_in_any_order_pool_and_train_as_torchs_bags(form, in_backward):
    layer = ht.EmbeddingBagCollection(SIZES, features=FEATURES, mode=MODES, padding_idx=PADDINGS)
    tables = [table.detach().clone().requires_grad_() for table in layer.weights]
    ours = ht.optim.SGD(layer.parameters(), 0.01, in_backward=in_backward)
    theirs = torch.optim.SGD(tables, 0.01)
    for order in itertools.permutations(FEATURES):
        bags = ragged()
        found = layer(form({name: bags[name] for name in order}))
        expected = by_torch(tables, bags, MODES, PADDINGS)
        assert_close(found, expected)
        for optimizer, result in (ours, found), (theirs, expected):
            optimizer.zero_grad()
            result.square().sum().backward()
            optimizer.step()
    assert_close(list(layer.weights), tables)


def test_weights_follow_their_features():
    layer, bags = ht.EmbeddingBagCollection(SIZES, features=FEATURES), ragged()
    weights = {name: torch.rand(len(ids)) for name, (ids, _) in bags.items()}
    expected, backwards = by_torch(layer.weights, bags, {}, {}, weights), reversed(bags.items())
    assert_close(layer(bags, per_sample_weights=weights), expected)
    assert_close(layer(Keyed(bags, weights)), expected)
    assert_close(layer(Keyed(dict(backwards), weights)), expected)


def test_a_dict_may_mix_forms_and_hold_other_keys():
    layer = ht.EmbeddingBagCollection(SIZES)
    user, item, tag = layer.weights
    batch = {
        "label": None,
        "tag": (torch.tensor([4]), torch.tensor([0, 0, 1])),
        "item": torch.tensor([[1, 2], [3, 3]]),
        "user": torch.tensor([6, 0]),
    }
    tags = torch.stack([torch.zeros(2), tag[4]])
    assert_close(layer(batch), torch.cat([user[[6, 0]], item[batch["item"]].sum(1), tags], 1))


def test_a_torchrec_state_dict_loads_and_names_survive_a_pickle():
    model = torch.nn.ModuleDict({"sparse": ht.EmbeddingBagCollection(SIZES, features=FEATURES)})
    tables = {name: torch.randn(size) for name, size in SIZES.items()}
    model.load_state_dict({f"sparse.embedding_bags.{n}.weight": t for n, t in tables.items()})
    bags = ragged()
    assert_close(
        pickle.loads(pickle.dumps(model)).sparse(bags), by_torch(tables.values(), bags, {}, {})
    )


ONE, TWO = torch.tensor([1]), torch.tensor([1, 1])


@pytest.mark.parametrize(
    ("item", "error", "message"),
    [
        (None, ValueError, "must also have 'item'"),
        (ONE * 9, IndexError, r"feature 'item': ids\[0.*is 9, but .* 9 rows"),
        (TWO, ValueError, "'item' has 2 bags, but must have as many as 'user', 1"),
        (ONE.float(), TypeError, r"ids\['item'\] is torch.float32"),
        ((TWO, torch.tensor([0, 1])), ValueError, "feature 'item'.*offsets"),
        ((TWO, torch.tensor([1, 2])), ValueError, "feature 'item'.*offsets"),
    ],
)
def test_a_bad_feature_is_named(item, error, message):
    batch = {"user": ONE, "tag": ONE} | ({} if item is None else {"item": item})
    with pytest.raises(error, match=message):
        ht.EmbeddingBagCollection(SIZES)(batch)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": {"items": "sum"}}, "mode has 'items', but sizes has"),
        ({"mode": ["sum", "mean"]}, "mode has 2 entries, but there are 3 tables"),
        ({"mode": {"item": "median"}}, "median"),
        ({"padding_idx": 5}, "padding_idx is 5"),
        ({"features": {"seen": "items"}}, r"features\['seen'\] is 'items'"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises((ValueError, IndexError), match=message):
        ht.EmbeddingBagCollection(SIZES, **options)
