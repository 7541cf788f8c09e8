"""The limits on input. docs/formats.md lists them."""

from hotrow._trainer.input.messages import InputError

MOST_COLUMNS = 20_000
LONGEST_NAME = 4096
"""In characters, of a column or a class."""
MOST_ITEMS = 65_536
"""In one cell's list."""
MOST_SKIPPED_ROWS, SKIPPED_FOR_EACH_ROW = 10_000_000, 100

FREE_BYTES = 256 << 20
"""Any file may expand to this, however small it is."""
_MOST_EXPANSION = 2000
"""Of a whole file, or as much of a stream as has been read. gzip cannot reach it."""


def allowance(stored_bytes: int, free_bytes: int) -> int:
    return max(free_bytes, _MOST_EXPANSION * stored_bytes)


def check_expansion(source: str, plain_bytes: int, stored_bytes: int) -> None:
    if plain_bytes > allowance(stored_bytes, FREE_BYTES):
        raise InputError(
            f"{source}: the file expands to over {FREE_BYTES >> 20} MiB and over "
            f"{_MOST_EXPANSION:,} times its stored size, the limit. If you trust it, save it as "
            "plain CSV"
        )
