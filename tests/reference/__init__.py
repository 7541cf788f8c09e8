"""The operators as plain loops, written for reading. Nothing here comes from hotrow."""

import itertools
import math
from fractions import Fraction

import numpy as np


def index_select(x, index, dim):
    x = np.moveaxis(x, dim, 0)
    out = np.empty((len(index), *x.shape[1:]), x.dtype)
    for position, i in enumerate(index):
        out[position] = x[i]
    return np.moveaxis(out, 0, dim)


def index_add(target, index, source, dim):
    """Returns the new target. 16-bit floats add up in float32."""
    wide = np.float32 if target.itemsize == 2 else target.dtype
    sums = np.moveaxis(target, dim, 0).astype(wide)
    for i, term in zip(index, np.moveaxis(source, dim, 0).astype(wide), strict=True):
        sums[i] += term
    return np.moveaxis(sums, 0, dim).astype(target.dtype)


def rowwise_counter(prev_iter, counter, indices, iteration, halflife):
    """Returns the new prev_iter and counter."""
    prev_iter, counter = prev_iter.tolist(), counter.tolist()
    for i in np.ravel(indices) if halflife > 0 else []:
        counter[i] = 1 + counter[i] * 2 ** (-max(0, iteration - prev_iter[i]) / halflife)
        prev_iter[i] = max(iteration, prev_iter[i])
    return np.array(prev_iter, np.int64), np.array(counter)


def round_half_away(value):
    if not math.isfinite(value):
        return None
    size = math.floor(abs(Fraction(value)) + Fraction(1, 2))
    return -size if value < 0 else size


def ngram_from_categorical(features, columns, vocabularies):
    positions = [{value: p for p, value in enumerate(listed)} for listed in vocabularies]
    ids = []
    for row in features:
        values, number = np.ravel(row).tolist(), 0
        for k in reversed(range(len(columns))):
            digit = positions[k].get(round_half_away(values[columns[k]]), 0)
            number = number * len(vocabularies[k]) + digit
        ids.append(number)
    return np.array(ids, np.int64)


def greedy_cells(matrix):
    def rank(cell):
        value = float(matrix[cell])
        return (1, 0) if math.isnan(value) else (0, -value)

    rows, columns = [], []
    for row, column in sorted(np.ndindex(matrix.shape), key=rank):
        if row not in rows and column not in columns:
            rows.append(row)
            columns.append(column)
    return rows, columns


def similarity_focus(x, axis, indexes):
    mask = np.zeros_like(x)
    for item, item_mask in zip(np.moveaxis(x, axis, 1), np.moveaxis(mask, axis, 1), strict=True):
        for index in indexes:
            rows, columns = greedy_cells(item[index])
            item_mask[:, rows, columns] = 1
    return mask


def rowwise_adagrad(
    table, moment, ids, grad, *, lr, eps=1e-8, weight_decay=0, counter=None, halflife=None
):
    """Returns the new table and moment, in float64."""
    table, moment = table.astype(np.float64), moment.astype(np.float64)
    for row in set(ids):
        f = halflife / counter[row] if counter is not None and counter[row] > 0 else 1
        g = grad[ids == row].astype(np.float64).sum(axis=0) + weight_decay * f * table[row]
        moment[row] += np.mean(g * g)
        table[row] -= lr * g / (math.sqrt(moment[row]) + eps)
    return table, moment


def bag_entries(ids, offsets, padding_idx):
    """For each bag, the positions in `ids` that count."""
    bounds = itertools.pairwise(offsets)
    return [[p for p in range(begin, end) if ids[p] != padding_idx] for begin, end in bounds]


def embedding_bag(table, ids, offsets, mode="sum", weights=None, padding_idx=None):
    """In float64, as are the gradients below."""
    out = np.zeros((len(offsets) - 1, table.shape[1]))
    for bag, entries in enumerate(bag_entries(ids, offsets, padding_idx)):
        rows = table[ids[entries]].astype(np.float64)
        if weights is not None:
            rows *= weights[entries, None].astype(np.float64)
        if entries:
            out[bag] = getattr(rows, mode)(axis=0)
    return out


def embedding_bag_grad(grad, table, ids, offsets, mode="sum", weights=None, padding_idx=None):
    out, grad = np.zeros(table.shape), grad.astype(np.float64)
    for bag, entries in enumerate(bag_entries(ids, offsets, padding_idx)):
        for rank, p in enumerate(entries):
            if mode == "max":
                share = table[ids[entries]].astype(np.float64).argmax(axis=0) == rank
            elif mode == "mean":
                share = 1 / len(entries)
            else:
                share = 1 if weights is None else float(weights[p])
            out[ids[p]] += share * grad[bag]
    return out


def embedding_bag_weights_grad(grad, table, ids, offsets, padding_idx=None):
    out = np.zeros(len(ids))
    for bag, entries in enumerate(bag_entries(ids, offsets, padding_idx)):
        out[entries] = table[ids[entries]].astype(np.float64) @ grad[bag].astype(np.float64)
    return out


def dequantize_rows(packed, bits):
    """In float64."""
    factor_type, tail = (np.float32, 8) if bits == 8 else (np.float16, 4)
    codes, factors = packed[:, :-tail], packed[:, -tail:].copy().view(factor_type)
    if bits == 4:
        codes = np.stack([codes & 15, codes >> 4], axis=-1).reshape(len(codes), -1)
    return codes * factors[:, :1].astype(np.float64) + factors[:, 1:]
