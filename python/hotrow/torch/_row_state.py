"""What an optimiser keeps for one parameter: its step, and each row's moments and count."""

from typing import Any

import torch
from torch import Tensor

from hotrow import _core
from hotrow.torch._memory import empty_table, is_growing, with_rows
from hotrow.torch._private import dtensor_type

State = dict[str, Any]
Group = dict[str, Any]
KEYED_FORMAT = 2  # of a saved state that lists the key of each row
_PLAIN = (Tensor, torch.nn.Parameter)
_ARRAYS = ("moments", "counter", "prev_iter")


def as_table(x: Tensor) -> Tensor:
    """Any parameter as rows: those of its first dimension."""
    if (rank := x.dim()) in (1, 2):
        return x if rank == 2 else x.unsqueeze(1)
    return x.flatten(1) if rank > 0 else x.reshape(1, 1)


def local(tensor: Tensor) -> Tensor:
    """This rank's rows of a ``DTensor``, such as a parameter of FSDP2; else the tensor itself."""
    if type(tensor) in _PLAIN or not isinstance(tensor, dtensor_type()):
        return tensor
    rows: Tensor = tensor.to_local()
    return rows


def local_gradient(parameter: Any, grad: Any) -> Tensor:
    if isinstance(grad, dtensor_type()) and grad.placements != parameter.placements:
        grad = grad.redistribute(placements=parameter.placements)
    return local(grad)


def check_whole_rows(op: str, parameter: Any) -> None:
    if isinstance(parameter, dtensor_type()) and not all(
        each.is_replicate() or getattr(each, "dim", None) == 0 for each in parameter.placements
    ):
        raise ValueError(
            f"{op} is placed as {parameter.placements}, but each rank must hold whole rows: shard "
            "it along dimension 0"
        )


def _placed_like(parameter: Any, array: Tensor) -> Tensor:
    """The state of a ``DTensor`` is one too, so that a checkpoint knows whose rows it holds."""
    if not isinstance(parameter, dtensor_type()):
        return array
    whole = torch.empty((len(parameter), *array.shape[1:]), device="meta")
    placed: Tensor = dtensor_type().from_local(
        array, parameter.device_mesh, parameter.placements, shape=whole.shape, stride=whole.stride()
    )
    return placed


def fit(
    state: State, parameter: Tensor, shape: torch.Size, group: Group, native: _core.Optimizer
) -> None:
    """Makes the arrays that are missing, and resizes those of a table that has grown."""
    if "moments" not in state:
        state.update(_empty(native, shape[1], parameter.device) | state)
    rows = shape[0]
    for name in _ARRAYS if group["halflife"] is not None else _ARRAYS[:1]:
        array = state[name]
        if array.shape[0] == rows and not isinstance(parameter, dtensor_type()):
            continue
        if is_growing(parameter):
            state[name] = with_rows(array[:rows], rows, _start_of(name, group))
        elif array.shape[0] == 0:
            fresh = empty_table(rows, *array.shape[1:], dtype=array.dtype, device=array.device)
            state[name] = _placed_like(parameter, fresh.fill_(_start_of(name, group)))


def reset(state: State, rows: Tensor, group: Group) -> None:
    for name in _ARRAYS:
        state[name][rows[rows < len(state[name])]] = _start_of(name, group)


def follow_keys(state: State, keys: Tensor, group: Group) -> None:
    """Moves each row's state from the row of its key in ``state["keys"]`` to that in ``keys``.

    Both start at row 1. None in place of the first stands for the same keys.
    """
    earlier, moved = state["keys"], {}
    earlier = (keys if earlier is None else earlier.cpu())[: max(len(state["moments"]) - 1, 0)]
    if torch.equal(earlier, keys[: len(earlier)]):
        moved = {name: state[name][: len(earlier) + 1] for name in _ARRAYS}
    else:
        earlier, order = earlier.sort()
        at = torch.searchsorted(earlier, keys).clamp_(max=len(earlier) - 1)
        source = torch.nn.functional.pad(order[at] + 1, (1, 0))
        for name in (name for name in _ARRAYS if len(state[name]) > 0):
            moved[name] = state[name][source]
            moved[name][1:][earlier[at] != keys] = _start_of(name, group)
    state.update(moved, keys=None)
    del state["keys"]


def arrays_of(
    op: str, state: State, parameter: Tensor, table: Tensor, group: Group, native: _core.Optimizer
) -> tuple[Any, ...]:
    """The moments, counter, prev_iter and step for an update of ``table``, this rank's rows.

    A GPU counts the steps itself, in a tensor, so that a CUDA graph can repeat one.
    """
    moments, counted = state.get("moments"), group["halflife"] is not None
    if table.is_cuda and not getattr(state.get("step"), "is_cuda", False):
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                f"{op}: take one step before capturing a CUDA graph, or each replay would start "
                "the optimiser's state afresh"
            )
        state["step"] = torch.full((), int(state.get("step", 0)), device=table.device)
    if moments is None or counted or moments.shape[0] != table.shape[0]:
        fit(state, parameter, table.shape, group, native)
        moments = state["moments"]
    if not table.is_cuda:
        state["step"] = int(state["step"])  # one that was saved on a GPU is a tensor
    step = state["step"] if table.is_cuda else state["step"] + 1
    if counted:
        return local(moments), local(state["counter"]), local(state["prev_iter"]), step
    return local(moments), None, None, step


def checked_copy(
    op: str, number: int, saved: State, parameter: Tensor, group: Group, native: _core.Optimizer
) -> State:
    """``op`` and ``number`` name the optimiser and the parameter in a message."""
    rows, width = (parameter.shape[0], parameter.shape[1:].numel()) if parameter.dim() else (1, 1)
    if is_growing(parameter):
        rows = len(saved["moments"])
    state = _empty(native, width, parameter.device)
    for name in _ARRAYS:
        counted = name == "moments" or group["halflife"] is not None
        shape, dtype = (rows if counted else 0, *state[name].shape[1:]), state[name].dtype
        if saved[name].shape != shape or saved[name].dtype != dtype:
            raise ValueError(
                f"{op}: the saved {name} of parameter {number} is "
                f"{saved[name].dtype} {list(saved[name].shape)}, but must be {dtype} {list(shape)}"
            )
        if counted and isinstance(parameter, dtensor_type()):
            if not isinstance(saved[name], dtensor_type()):
                raise ValueError(
                    f"{op}: the saved {name} of parameter {number} is whole, but must be a DTensor "
                    "as the parameter is: load it with torch.distributed.checkpoint"
                )
            state[name] = saved[name].clone()
        else:
            state[name] = empty_table(*shape, dtype=dtype, device=parameter.device)
            state[name].copy_(saved[name])
    if is_growing(parameter):
        if saved.get("format_version", 1) not in (1, KEYED_FORMAT):
            raise ValueError(
                f"{op}: the state of parameter {number} has format {saved['format_version']!r}; "
                "upgrade hotrow"
            )
        keys = saved.get("keys")
        if keys is not None and (keys.dtype, keys.dim()) != (torch.int64, 1):
            raise ValueError(f"{op}: the saved keys of parameter {number} must be a list of int64")
        state["keys"] = None if keys is None else keys.clone()
    return {**state, "step": int(saved["step"])}


def _empty(native: _core.Optimizer, width: int, device: torch.device) -> State:
    return {
        "step": 0,
        "moments": empty_table(0, native.moment_width(width), dtype=torch.float32, device=device),
        "counter": empty_table(0, dtype=torch.float64, device=device),
        "prev_iter": empty_table(0, dtype=torch.int64, device=device),
    }


def _start_of(name: str, group: Group) -> float:
    return float(group.get("initial_accumulator_value") or 0) if name == "moments" else 0
