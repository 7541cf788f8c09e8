"""The rules that hold for every operator, tried on every array argument of each."""

import numpy as np
import pytest

from support import arrays
from support.arrays import assert_same_bits
from support.calls import valid_calls

ROWS = 10
CALLS = valid_calls(rows=ROWS)
ARGUMENTS = [(name, argument) for name, call in CALLS.items() for argument in call.arrays]
INPUTS = [(name, argument) for name, argument in ARGUMENTS if argument not in CALLS[name].written]
WRITTEN = [(name, argument) for name, argument in ARGUMENTS if argument in CALLS[name].written]
INDEXED = [name for name, call in CALLS.items() if call.ids]


def assert_same_results(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_same_bits(ours, theirs)


def assert_fails_and_changes_nothing(call, error, match=None, **changes):
    arguments = call.copies() | changes
    before = {name: np.array(value) for name, value in arguments.items()}
    with pytest.raises(error, match=match):
        call(**arguments)
    assert_same_results(map(np.array, arguments.values()), before.values())


@pytest.mark.parametrize(("name", "argument"), INPUTS)
def test_an_input_may_lie_anyhow_in_memory(name, argument):
    call = CALLS[name]
    for layout in arrays.LAYOUTS:
        array = layout(call.arrays[argument])
        assert_same_results(call(**{argument: array}), call())
        assert_same_bits(array, call.arrays[argument])


@pytest.mark.parametrize(("name", "argument"), WRITTEN)
def test_an_output_is_written_in_place_or_refused(name, argument):
    call = CALLS[name]
    original = call.arrays[argument]
    assert call()[call.written.index(argument)].tobytes() != original.tobytes()
    for layout in (arrays.read_only, arrays.with_gaps, arrays.backwards, arrays.unaligned):
        assert_fails_and_changes_nothing(call, ValueError, argument, **{argument: layout(original)})
    for other in (original.tolist(), original.astype(np.int16)):
        assert_fails_and_changes_nothing(call, TypeError, None, **{argument: other})


@pytest.mark.parametrize(
    ("name", "written", "other"),
    [(name, w, other) for name, w in WRITTEN for other in CALLS[name].arrays if other != w],
)
def test_an_output_may_touch_but_not_overlap_another_argument(name, written, other):
    call = CALLS[name]

    def sharing(overlap):
        first, second = call.arrays[written], call.arrays[other]
        memory = np.zeros(first.nbytes + second.nbytes, np.uint8)
        output = np.ndarray(first.shape, first.dtype, memory)
        neighbour = np.ndarray(second.shape, second.dtype, memory, first.nbytes - overlap)
        output[...], neighbour[...] = first, second
        return {written: output, other: neighbour}

    assert_same_results(call(**sharing(0)), call())
    assert_fails_and_changes_nothing(call, ValueError, "overlap", **sharing(8))


@pytest.mark.parametrize("name", INDEXED)
def test_ids_may_be_int32_or_a_list(name):
    call = CALLS[name]
    ids = call.arrays[call.ids]
    for same in (ids.astype(np.int32), ids.tolist(), tuple(ids)):
        assert_same_results(call(**{call.ids: same}), call())


@pytest.mark.parametrize("name", INDEXED)
def test_ids_of_another_type_are_refused(name):
    call = CALLS[name]
    ids = call.arrays[call.ids]
    for dtype in (np.float32, np.float64, np.bool_, np.int16, np.uint64, ">i8"):
        assert_fails_and_changes_nothing(call, TypeError, **{call.ids: ids.astype(dtype)})
    for kind in (float, bool):
        assert_fails_and_changes_nothing(call, TypeError, **{call.ids: list(map(kind, ids))})


@pytest.mark.parametrize("name", INDEXED)
def test_a_bad_last_id_is_named_and_changes_nothing(name):
    call = CALLS[name]
    for bad in (ROWS, -1, 2**32, -(2**63)):
        ids = call.arrays[call.ids].copy()
        ids[-1] = bad
        assert_fails_and_changes_nothing(call, IndexError, rf"\[5\] is {bad}, ", **{call.ids: ids})


@pytest.mark.parametrize("name", [name for name, argument in ARGUMENTS if argument == "offsets"])
def test_bad_offsets_are_named_and_change_nothing(name):
    call = CALLS[name]
    for position, bad in [(0, 1), (0, -1), (2, -1), (2, -(2**63)), (4, 5), (4, 7), (4, 2**40)]:
        offsets = call.arrays["offsets"].copy()
        offsets[position] = bad
        message = rf"offsets\[{position}\] is {bad}\b"
        assert_fails_and_changes_nothing(call, ValueError, message, offsets=offsets)
    for offsets in ([0, 2**62, 3, 4, 6], np.zeros(0, np.int64), [[0, 1, 2, 3, 6]]):
        assert_fails_and_changes_nothing(call, ValueError, "offsets", offsets=offsets)
    assert_fails_and_changes_nothing(call, TypeError, "offsets", offsets=[0.0, 1, 2, 3, 6])


@pytest.mark.parametrize(("name", "argument"), [pair for pair in ARGUMENTS if pair[1] != "packed"])
def test_arithmetic_refuses_bytes_that_it_would_misread(name, argument):
    call = CALLS[name]
    original = call.arrays[argument]
    swapped = original.astype(original.dtype.newbyteorder())
    if name in ("lookup_table", "index_select") and argument != call.ids:
        assert np.array_equal(call(**{argument: swapped}), call())
    else:
        assert_fails_and_changes_nothing(call, TypeError, **{argument: swapped})
