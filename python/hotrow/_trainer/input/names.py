"""Finding columns by name, whatever their case and spacing."""

import difflib
from collections.abc import Iterable, Sequence

from hotrow._trainer.input.limits import LONGEST_NAME, MOST_COLUMNS
from hotrow._trainer.input.messages import InputError, listed, quoted
from hotrow._trainer.input.spelling import composed

_LONGEST_TO_COMPARE = 200


def name_key(name: str) -> str:
    """Of as much as a name can hold, and a little more."""
    return " ".join(composed(name.strip()[: LONGEST_NAME + 1]).casefold().split())


def fill_blank_names(names: Iterable[str]) -> list[str]:
    """A first column stays unnamed, since it is pandas' index."""
    return [name or (f"c{i + 1}" if i else "") for i, name in enumerate(names)]


class Names:
    """A file's column names, which are found whatever their case and spacing."""

    def __init__(self, names: Sequence[str], source: str, header_line: int | None = None) -> None:
        self.names = list(names)
        self._source = source
        self._by_key: dict[str, int] = {}
        if len(names) > MOST_COLUMNS:
            raise InputError(f"{source}: there are more than {MOST_COLUMNS:,} columns, the limit")
        for i, name in enumerate(names):
            if len(name) > LONGEST_NAME:
                cause = f"{quoted(name)} has more than {LONGEST_NAME:,} characters, the limit"
            elif name and self._by_key.setdefault(name_key(name), i) != i:
                cause = f"{quoted(self.spelling(name))} is repeated"
            else:
                continue
            raise InputError(
                f"{source}, line {header_line}: the column name {cause}. If this line is data, "
                "pass --no-header"
                if header_line
                else f"{source}: the column name {cause}"
            )

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._by_key

    def index(self, name: str, advice: str = "") -> int:
        if name in self:
            return self._by_key[name_key(name)]
        near = difflib.get_close_matches(name_key(name)[:_LONGEST_TO_COMPARE], self._by_key, n=1)
        hint = (
            f"Did you mean {quoted(self.names[self._by_key[near[0]]])}?"
            if near
            else f"The columns are: {listed(self.names)}."
        )
        raise InputError(f"{self._source}: there is no column {quoted(name)}. {hint}{advice}")

    def spelling(self, name: str) -> str:
        return self.names[self.index(name)]

    def split(self, option: str) -> list[str]:
        """The columns in a comma-separated option, which may be one name with a comma in it."""
        parts = [option] if option in self else option.split(",")
        return [self.spelling(part) for part in parts if part.strip()]
