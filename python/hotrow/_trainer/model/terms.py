"""The names of a model's terms. A term is one part of an example's score.

It is a column's value, its bucket at one resolution, or a cross of two terms.
"""

from hotrow._core.trainer import layout

Pair = tuple[str, str]
"""The two terms of a cross. The first may be an earlier cross."""

WIDEST_CROSS, MOST_CROSSES = 8, 2000
_MOST_PAIRS = 2 * WIDEST_CROSS * MOST_CROSSES
"""A cross is built a pair at a time, and may be built both ways."""


def values_term(column: str) -> str:
    return layout.values + column


def buckets_term(column: str, resolution: int) -> str:
    return f"{layout.buckets}{resolution}/{column}"


def cross_term(number: int) -> str:
    return f"{layout.crosses}{number}"


def is_values(term: str) -> bool:
    return term.startswith(layout.values)


def resolution_of(term: str) -> int | None:
    """None unless it is a term of buckets."""
    return int(term.split("/")[1]) if term.startswith(layout.buckets) else None


def cross_number(term: str) -> int | None:
    """None unless it is a cross."""
    return int(term.removeprefix(layout.crosses)) if term.startswith(layout.crosses) else None


def columns_of(term: str, crosses: list[Pair]) -> list[str]:
    if (number := cross_number(term)) is not None:
        return [column for part in crosses[number] for column in columns_of(part, crosses)]
    return [term.split("/", 1 if is_values(term) else 2)[-1]]


def check_crosses(crosses: list[Pair]) -> None:
    """Of stored ones, so that `columns_of` comes to an end."""
    if len(crosses) > _MOST_PAIRS:
        raise ValueError(f"there are {len(crosses):,} crosses, but the limit is {_MOST_PAIRS:,}")
    widths: dict[str, int] = {}
    for number, (first, second) in enumerate(crosses):
        for term in (second,) if first in widths else (first, second):
            if not is_values(term) and resolution_of(term) is None:
                raise ValueError(f"cross {number} cannot have the term {term!r}")
        widths[cross_term(number)] = width = widths.get(first, 1) + 1
        if width > WIDEST_CROSS:
            raise ValueError(f"cross {number} has more than {WIDEST_CROSS} columns, the limit")
