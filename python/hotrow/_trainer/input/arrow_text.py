"""An Arrow column of any plain type as the text that its CSV would hold."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hotrow._trainer.input.limits import MOST_ITEMS
from hotrow._trainer.input.spelling import canonical

_ITEM_SEPARATOR = "\x1f"
_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)


class LongListError(ValueError):
    """A list has too many items. The argument is their number."""


def is_list(stored: pa.DataType) -> bool:
    if isinstance(stored, pa.BaseExtensionType):
        return is_list(stored.storage_type)
    return isinstance(stored, _LISTS) and not pa.types.is_map(stored)


def is_text(stored: pa.DataType) -> bool:
    if pa.types.is_dictionary(stored):
        return is_text(stored.value_type)
    return stored in (
        pa.string(),
        pa.large_string(),
        pa.string_view(),
        pa.binary(),
        pa.large_binary(),
    )


def as_text(column: pa.Array) -> pa.Array:
    """Strings with no nulls. Raises Arrow's errors for a type that has no such form."""
    stored = column.type
    if isinstance(stored, pa.BaseExtensionType):
        return as_text(column.storage)
    if pa.types.is_dictionary(stored):
        if len(column.dictionary) > len(column) and stored.value_type != pa.string_view():
            return as_text(column.dictionary_decode())
        text = as_text(column.dictionary).take(column.indices)
    elif is_list(stored):
        text = _join_items(column)
    elif pa.types.is_floating(stored):
        text = _format_floats(column)
    elif pa.types.is_boolean(stored):
        text = pc.ascii_capitalize(column.cast(pa.string()))
    elif pa.types.is_timestamp(stored) or pa.types.is_time(stored):
        text = _format_times(column)
    elif pa.types.is_integer(stored):
        text = column.cast(pa.string())
    else:
        text = _canonical_cells(column if pa.types.is_string(stored) else column.cast(pa.string()))
    return text.fill_null("") if text.null_count else text


def _join_items(column: pa.Array) -> pa.Array:
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    if lengths.max(initial=0) > MOST_ITEMS:
        raise LongListError(int(lengths.max()))
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    lists = pa.LargeListArray.from_arrays(offsets, as_text(column.flatten()))
    return pc.binary_join(lists, _ITEM_SEPARATOR)


def _format_floats(column: pa.Array) -> pa.Array:
    """NaN is blank, and a whole number, which may be an id, has no exponent."""
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float32())
    whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 1e16))
    integers = pc.if_else(whole, column, None).cast(pa.int64(), safe=False)
    fractions = pc.if_else(pc.or_(whole, pc.is_nan(column)), None, column)
    return pc.coalesce(integers.cast(pa.string()), fractions.cast(pa.string()))


def _format_times(column: pa.Array) -> pa.Array:
    """As pandas writes them, and the same whatever the stored unit."""
    text = column.cast(pa.string())
    for pattern, replacement in (
        (r"Z$", "+0000"),
        (r"([+-]\d\d)(\d\d)$", r"\1:\2"),
        (r"(?:\.0+|(\.(?:\d{3})+?)(?:000)+)($|[+-])", r"\1\2"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _canonical_cells(text: pa.Array) -> pa.Array:
    """What reading a text file does to its cells."""
    if len(text) == 0:
        return text
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    joined = data[int(starts[0]) : int(starts[-1])].to_pybytes() if data else b""
    if b"\r" in joined:
        text = pc.replace_substring_regex(text, r"\r\n?", "\n")
    if joined.isascii():
        return text
    text.validate(full=True)  # Parquet's reader does not check that strings are UTF-8.
    values = text.dictionary_encode()
    return pa.array(map(canonical, values.dictionary.to_pylist()), pa.string()).take(values.indices)
