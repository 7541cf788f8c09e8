"""One valid call of each operator, for the rules that hold for all of them.

A new operator gets those tests by adding itself here.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import hotrow


@dataclass(frozen=True)
class Call:
    function: Callable
    arrays: dict
    options: dict
    ids: str | None = None  # the argument that indexes `rows` rows
    written: tuple = ()

    def __call__(self, **changes):
        """Returns every array that the call made or wrote. It works on copies of its own arrays."""
        arguments = {**self.copies(), **self.options, **changes}
        result = self.function(**arguments)
        if self.written:
            return [arguments[name] for name in self.written]
        return [result.rows, result.values] if isinstance(result, hotrow.SparseRows) else [result]

    def copies(self):
        return {name: array.copy() for name, array in self.arrays.items()}


def merged(ids, values, height):
    return hotrow.SparseRows(ids, values, height).merged()


def to_dense(ids, values, height):
    return hotrow.SparseRows(ids, values, height).to_dense()


def rowwise_adagrad(table, moment, ids, values, **options):
    hotrow.rowwise_adagrad(table, moment, hotrow.SparseRows(ids, values, len(table)), **options)


def on_packed_rows(function):
    def call(packed, bits, **arguments):
        return function(hotrow.QuantizedTable(packed, bits), **arguments)

    return call


def trained_forward(grad, ids, offsets, weights, rows):
    tables = hotrow.Tables([(rows, grad.shape[1])])
    tables.update(grad, ids, offsets, weights=weights)
    return tables.forward(ids, offsets, weights=weights)


def valid_calls(rows=10, count=6, width=4):
    rng = np.random.default_rng(0)

    def floats(*shape):
        return rng.random(shape, np.float32)

    ids = rng.integers(0, rows, count)
    table, grad, counter = floats(rows, width), floats(count, width), 9 * rng.random(rows)
    lookup = {"table": table, "ids": ids}
    select = {"x": floats(width, rows), "index": ids}
    offsets = np.array([0, *np.sort(rng.integers(0, count, count // 2)), count])
    bags, pooled = {"ids": ids, "offsets": offsets}, floats(len(offsets) - 1, width)
    weighted = {**bags, "weights": floats(count)}
    packed = {bits: hotrow.quantize_rows(table, bits) for bits in (8, 4)}
    return {
        "lookup_table": Call(hotrow.lookup_table, lookup, {}, "ids"),
        "lookup_table-out": Call(
            hotrow.lookup_table, {**lookup, "out": floats(count, width)}, {}, "ids", ("out",)
        ),
        "lookup_table_grad": Call(
            hotrow.lookup_table_grad, {"grad": grad, "ids": ids}, {"rows": rows}, "ids"
        ),
        "lookup_table_grad-sparse": Call(
            hotrow.lookup_table_grad,
            {"grad": grad, "ids": ids},
            {"rows": rows, "sparse": True, "padding_idx": int(ids[0])},
            "ids",
        ),
        "merged": Call(merged, {"ids": ids, "values": grad}, {"height": rows}, "ids"),
        "to_dense": Call(to_dense, {"ids": ids, "values": grad}, {"height": rows}, "ids"),
        "index_select": Call(hotrow.index_select, select, {"dim": 1}, "index"),
        "index_select-out": Call(
            hotrow.index_select,
            {**select, "out": floats(width, count)},
            {"dim": 1},
            "index",
            ("out",),
        ),
        "index_select_grad": Call(
            hotrow.index_select_grad,
            {"grad": floats(width, count), "index": ids},
            {"size": rows, "dim": -1},
            "index",
        ),
        "index_add": Call(
            hotrow.index_add,
            {"target": table, "index": ids, "source": grad},
            {},
            "index",
            ("target",),
        ),
        "rowwise_counter": Call(
            hotrow.rowwise_counter,
            {"prev_iter": rng.integers(0, 100, rows), "counter": counter, "indices": ids},
            {"iteration": 80, "halflife": 25},
            "indices",
            ("prev_iter", "counter"),
        ),
        "rowwise_adagrad": Call(
            rowwise_adagrad,
            {
                "table": table,
                "moment": floats(rows),
                "ids": ids,
                "values": grad,
                "counter": counter,
            },
            {"lr": 0.1, "weight_decay": 0.01, "halflife": 25},
            "ids",
            ("table", "moment"),
        ),
        "embedding_bag": Call(hotrow.embedding_bag, {"table": table, **weighted}, {}, "ids"),
        "embedding_bag-out": Call(
            hotrow.embedding_bag,
            {"table": table, **bags, "out": pooled},
            {"mode": "mean", "padding_idx": int(ids[0])},
            "ids",
            ("out",),
        ),
        "embedding_bag_grad": Call(
            hotrow.embedding_bag_grad,
            {"grad": pooled, "table": table, **bags},
            {"mode": "max"},
            "ids",
        ),
        "embedding_bag_grad-sparse": Call(
            hotrow.embedding_bag_grad,
            {"grad": pooled, "table": table, **weighted},
            {"sparse": True},
            "ids",
        ),
        "embedding_bag_weights_grad": Call(
            hotrow.embedding_bag_weights_grad, {"grad": pooled, "table": table, **bags}, {}, "ids"
        ),
        "quantize_rows": Call(hotrow.quantize_rows, {"table": table}, {"bits": 8}),
        "dequantize_rows": Call(hotrow.dequantize_rows, {"packed": packed[4]}, {"bits": 4}),
        "lookup_table-packed": Call(
            on_packed_rows(hotrow.lookup_table),
            {"packed": packed[8], "ids": ids},
            {"bits": 8},
            "ids",
        ),
        "embedding_bag-packed": Call(
            on_packed_rows(hotrow.embedding_bag),
            {"packed": packed[4], **weighted},
            {"bits": 4},
            "ids",
        ),
        "Tables": Call(trained_forward, {"grad": pooled, **weighted}, {"rows": rows}, "ids"),
        "ngram_from_categorical": Call(
            hotrow.ngram_from_categorical,
            {"features": 4 * grad},
            {"columns": [2, 0], "vocabularies": [[3, 1, 2], [0, 2]]},
        ),
        "similarity_focus": Call(
            hotrow.similarity_focus,
            {"x": floats(1 + count // 100, 2, 5, width)},
            {"axis": 1, "indexes": [1]},
        ),
    }
