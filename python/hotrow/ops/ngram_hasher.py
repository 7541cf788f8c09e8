"""Hashed ids for the n-grams of sequences of tokens."""

import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from hotrow import _core
from hotrow._numbers import plain
from hotrow._pickles import exported, stamped, unstamped
from hotrow._typing import Ids, Integers


@exported
class NGramHasher:
    """Gives each token an id for each head, from the token and those before it. It keeps no state.

    ``id(t) = offset + (a[0] * y(0) op a[1] * y(1) op ...) mod modulus``, where ``y(k)`` is the
    token at ``t - k``. The remainder is never negative.

    Args:
        heads: Each is ``(multipliers, modulus)``. Its order is the number of multipliers.
        combine: ``op``: "xor" or "sum".
        bits: The hash wraps as a signed integer of 64 or 32 bits.
        pad: Stands for a token before the start, and for a boundary and all before it.
        boundary: The token that ends a document.
        stacked: A head's offset is the sum of the earlier moduli, so that all share one table.
            Otherwise it is 0.
    """

    def __init__(
        self,
        heads: Iterable[tuple[Integers, int]],
        combine: Literal["xor", "sum"] = "xor",
        bits: int = 64,
        pad: int = 0,
        boundary: int | None = None,
        stacked: bool = True,
    ) -> None:
        pairs = [_head(number, head) for number, head in enumerate(heads)]
        options = {"combine": combine, "bits": bits, "pad": pad, "boundary": boundary}
        self._native = _core.ngram_hasher(pairs, {**options, "stacked": stacked})
        self._heads = tuple((tuple(map(int, factors)), int(modulus)) for factors, modulus in pairs)
        self._options = {name: plain(value) for name, value in options.items() if name != "combine"}
        self._options |= {"combine": str(combine), "stacked": bool(stacked)}

    @classmethod
    def from_seed(
        cls,
        orders: Sequence[int] = (2, 3),
        heads: int = 8,
        rows: int = 1_000_000,
        seed: int = 0,
        **options: Any,
    ) -> "NGramHasher":
        """``heads`` heads of each order, whose moduli are the successive primes from ``rows`` on.

        ``options`` are the constructor's.
        """
        return cls(_core.seeded_heads(orders, heads, rows, seed), **options)

    @property
    def heads(self) -> tuple[tuple[tuple[int, ...], int], ...]:
        """Each head's multipliers and modulus."""
        return self._heads

    @property
    def size(self) -> int:
        """The rows that a table needs."""
        return self._native.size

    def __call__(self, tokens: Ids, history: Ids | None = None) -> Any:
        """The int64 ids, of shape ``tokens.shape + (heads,)``. The last axis of tokens is time.

        ``history`` holds the tokens before these, for decoding: any number, for each sequence.
        """
        return _core.hash_ngrams(self._native, tokens, history)

    def __getstate__(self) -> dict[str, Any]:
        return stamped(heads=self._heads, **self._options)

    def __setstate__(self, state: dict[str, Any]) -> None:
        NGramHasher.__init__(self, **unstamped(self, state))


def _head(number: int, head: Any) -> tuple[list[Any], Any]:
    try:
        multipliers, modulus = head
        listed = multipliers.tolist() if hasattr(multipliers, "tolist") else list(multipliers)
        # Unsigned multipliers give the same bits.
        return [a - 2**64 if type(a) is int and 2**63 <= a < 2**64 else a for a in listed], modulus
    except (TypeError, ValueError):
        raise ValueError(
            f"NGramHasher: heads[{number}] is {reprlib.repr(head)}, but must be "
            "(multipliers, modulus)"
        ) from None
