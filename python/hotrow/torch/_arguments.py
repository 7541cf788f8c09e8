"""Python's types, checked before torch's dispatcher can refuse them in words of its own."""

import numbers
import operator
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.overrides import is_tensor_like


def tensor(op: str, name: str, value: object) -> Tensor:
    """Also what stands for a tensor, such as a proxy of ``torch.fx``."""
    if not isinstance(value, Tensor) and not is_tensor_like(value):
        raise TypeError(f"{op}: {name} is a {type(value).__name__}, but must be a tensor")
    return cast(Tensor, value)


def array(
    op: str, name: str, value: Any, beside: Tensor | None = None, *, floats: bool = False
) -> Tensor:
    """A tensor, or a list that is made one on the device of ``beside``, or on the CPU.

    The operator checks the type of its elements.
    """
    if isinstance(value, Tensor) or is_tensor_like(value):
        return cast(Tensor, value)
    device = "cpu" if beside is None else beside.device
    try:
        if isinstance(value, np.ndarray):
            return torch.from_numpy(value.copy()).to(device)
        made = torch.tensor(value, dtype=torch.float64 if floats else None, device=device)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(
            f"{op}: {name} is a {type(value).__name__} that is not an array of numbers: {error}"
        ) from None
    return made.long() if made.numel() == 0 and not floats else made


def integer(op: str, name: str, value: Any) -> int:
    if isinstance(value, bool) or not (isinstance(value, int) or hasattr(value, "__index__")):
        raise TypeError(f"{op}: {name} is {value!r}, but must be an integer")
    # An int is left as it is, so that torch.compile need not fix its value.
    number = value if isinstance(value, int) else operator.index(value)
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{op}: {name} is {value}, but must fit in int64")
    return number


def sequence(op: str, name: str, values: Any) -> list[Any]:
    if not isinstance(values, (Sequence, Tensor, np.ndarray)):
        raise TypeError(f"{op}: {name} is {values!r}, but must be a list")
    return list(values)


def integers(op: str, name: str, values: Any) -> list[int]:
    return [integer(op, f"{name}[{n}]", each) for n, each in enumerate(sequence(op, name, values))]


def real(op: str, name: str, value: object) -> float:
    if not isinstance(value, (int, float, numbers.Real)):
        raise TypeError(f"{op}: {name} is {value!r}, but must be a number")
    return float(value)


def padding(op: str, padding_idx: object, table: Tensor) -> int | None:
    if padding_idx is None:
        return None
    row = integer(op, "padding_idx", padding_idx)
    if not isinstance(table, Tensor) or table.dim() != 2:
        return row
    if not -table.shape[0] <= row < table.shape[0]:
        raise ValueError(f"{op}: padding_idx is {row}, but the table has {table.shape[0]} rows")
    return row + table.shape[0] if row < 0 else row


def mode(op: str, value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{op}: mode is {value!r}, but must be 'sum', 'mean' or 'max'")
    return value
