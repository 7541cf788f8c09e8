"""A generated file shaped like Criteo's click log: a label, 13 integers and 26 hex ids."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Array
from benchmarks.trainer.task import Task

CHUNK_ROWS = 50_000
TRAIN_SEED, TEST_SEED, TEST_ROWS = 0, 1, 200_000

# Each integer column is log-normal: the mean and deviation of its logarithm.
INTEGER_SHAPES = [
    *[(0.8, 1.1), (1.8, 2.1), (2.0, 1.3), (1.6, 1.0), (7.3, 2.6), (3.4, 1.7), (1.5, 1.4)],
    *[(2.0, 1.2), (3.5, 1.6), (0.0, 0.6), (0.7, 0.9), (-1.0, 1.3), (1.6, 1.1)],
]
INTEGER_BLANKS = [0.45, 0, 0.2, 0.2, 0.03, 0.2, 0.04, 0, 0.04, 0.45, 0.04, 0.75, 0.2]
SIGNED_COLUMN, NEGATIVE_SHARE = 1, 0.1

CARDINALITIES = [
    *[1_500, 600, 10_000_000, 2_000_000, 300, 24, 12_000, 600, 3, 90_000, 6_000, 8_000_000, 3_000],
    *[27, 15_000, 5_000_000, 10, 6_000, 2_000, 4, 7_000_000, 18, 15, 300_000, 100, 150_000],
]
ID_BLANKS = {
    **dict.fromkeys([2, 3, 11, 15, 20, 23], 0.03),
    **dict.fromkeys([18, 19, 24, 25], 0.44),
    **{5: 0.12, 21: 0.76},
}
ZIPF_EXPONENT = 1.1
INTERACTING_IDS = [(5, 13), (8, 16), (1, 22), (0, 19)]
BIAS = -1.55  # about a quarter of the rows are positive

COLUMNS = [f"c{number}" for number in range(1, 2 + len(INTEGER_SHAPES) + len(CARDINALITIES))]
INTEGER_COLUMNS = COLUMNS[1 : 1 + len(INTEGER_SHAPES)]
HEX_PAIRS = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)


def scramble(numbers: Array, salt: int) -> Array:
    """Distinct numbers below 2**32 stay distinct."""
    bits: Array = numbers.astype(np.uint32) + np.uint32((salt + 1) * 0x9E3779B1 % 2**32)
    for _ in range(2):
        bits *= np.uint32(0x2545F491)
        bits ^= bits >> 15
    return bits


def effect(numbers: Array, salt: int) -> Array:
    """A fixed weight for each number, uniform in [-1, 1), with no table to hold."""
    return scramble(numbers, 100 + salt) / 2**31 - 1


def draw_integers(rng: np.random.Generator, column: int, rows: int) -> Array:
    values = rng.lognormal(*INTEGER_SHAPES[column], rows).astype(np.int64)
    if column == SIGNED_COLUMN:
        values[rng.random(rows) < NEGATIVE_SHARE] = -1
    return values


def draw_ranks(rng: np.random.Generator, cardinality: int, rows: int) -> Array:
    """Ranks from 1, by inverting the power law's integral."""
    power = 1 - ZIPF_EXPONENT
    ranks = (1 + rng.random(rows) * ((cardinality + 1) ** power - 1)) ** (1 / power)
    return np.asarray(ranks.clip(1, cardinality), np.int64)


def as_hex(ids: Array, is_blank: Array) -> pa.Array:
    digits = HEX_PAIRS[ids.astype("<u4").view(np.uint8)].view("S8")
    return pa.array(digits, pa.binary(8), mask=is_blank).cast(pa.string())


def draw_chunk(rng: np.random.Generator, rows: int) -> pa.Table:
    """The labels follow one logistic model, whatever the seed."""
    columns, ranks = [], []
    logits = np.full(rows, BIAS)
    for column, (centre, deviation) in enumerate(INTEGER_SHAPES):
        values = draw_integers(rng, column, rows)
        is_blank = rng.random(rows) < INTEGER_BLANKS[column]
        slope, if_blank = effect(np.arange(2), column)
        size = (np.log(values.clip(0) + 0.5) - centre) / deviation
        logits += np.where(is_blank, 0.2 * if_blank, 0.5 * slope * np.tanh(size))
        columns.append(pa.array(values, mask=is_blank))
    for column, cardinality in enumerate(CARDINALITIES):
        ranks.append(draw_ranks(rng, cardinality, rows))
        is_blank = rng.random(rows) < ID_BLANKS.get(column, 0)
        ranks[column][is_blank] = 0
        logits += 0.3 * effect(ranks[column], 20 + column)
        columns.append(as_hex(scramble(ranks[column], column), is_blank))
    for pair, (left, right) in enumerate(INTERACTING_IDS):
        logits += 0.5 * effect(ranks[left] * (CARDINALITIES[right] + 1) + ranks[right], 50 + pair)
    columns.insert(0, pa.array((rng.logistic(size=rows) < logits).astype(np.int8)))
    return pa.table(columns, COLUMNS)


def write(path: Path, rows: int, seed: int) -> None:
    """The file gets its name once it is whole."""
    rng = np.random.default_rng(seed)
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        for start in range(0, rows, CHUNK_ROWS):
            pyarrow.csv.write_csv(draw_chunk(rng, min(CHUNK_ROWS, rows - start)), file, options)
    partial.replace(path)


def prepare(name: str, rows: int, folder: Path) -> Task:
    """Files that are already in the folder are used again."""
    train, test = folder / f"clicks-{rows}.tsv", folder / "clicks-test.tsv"
    for path, count, seed in (train, rows, TRAIN_SEED), (test, TEST_ROWS, TEST_SEED):
        if not path.exists():
            write(path, count, seed)
    return Task(name, str(train), str(test), rows, COLUMNS, INTEGER_COLUMNS, "\t", has_header=False)
