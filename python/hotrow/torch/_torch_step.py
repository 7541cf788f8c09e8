"""One step on the tables of one of torch's optimisers, with the state in torch's own form."""

import weakref
from typing import Any

import torch
from torch import Tensor, nn

from hotrow import _core
from hotrow.torch import _native
from hotrow.torch._devices import has_kernels
from hotrow.torch._gradients import lists_rows
from hotrow.torch._lagging import Lag, WatchedParameter, is_in_graph, lag_of, release
from hotrow.torch._links import LEFT_SMALL, Link
from hotrow.torch._listed import ListedGrad
from hotrow.torch._memory import empty_table, on_huge_pages
from hotrow.torch._private import (
    add_one,
    has_hooks,
    increment_versions,
    sparse_indices,
    sparse_values,
)
from hotrow.torch._torch_rules import Group, NoRuleError, Rule

Hidden = tuple[list[Tensor], list[Tensor]]  # parameters that torch must skip, and their gradients
# Below so many weights, torch's dense step is about as quick as hotrow's fixed costs.
SMALLEST_ON_THE_CPU, SMALLEST_ON_A_GPU = 1 << 14, 1 << 24
# Off until it has passed on a card. The GPU's tests and benchmark turn it on.
TAKES_GPU_TABLES = False


def smallest(table: Tensor, group: Group) -> int:
    least = SMALLEST_ON_THE_CPU if table.is_cpu else SMALLEST_ON_A_GPU
    return 2 * least if group.get("fused") else least


class Table:
    """One table that ``convert`` found. It has a link for as long as hotrow can step it."""

    def __init__(self, parameter: Tensor, layer: nn.Module) -> None:
        self.parameter, self.layer = parameter, weakref.ref(layer)
        self.link: Link | None = None
        self.reason: str | None = None  # why torch took the last step, or would take the next
        self.lags = False  # whether its rule moves idle rows
        self._small_size: int | None = None  # the size at which it was found too small
        self.is_aliased = False  # when it was converted
        self.has_huge_pages = False  # for its moments

    def is_small(self) -> bool:
        return self._small_size is not None and self._small_size == self.parameter.numel()

    def check(self, sparse: bool, moves_idle_rows: bool, least: int = 0) -> None:
        """All of this can change only by a use that ends a watch."""
        table = self.parameter
        if type(table) is WatchedParameter:
            return
        if type(table) is not nn.Parameter:
            raise NoRuleError(f"it is a {type(table).__name__}")
        is_served = table.is_cpu or (TAKES_GPU_TABLES and has_kernels(table))
        if not is_served or table.dtype is not torch.float32:
            raise NoRuleError(f"it is {table.dtype} on {table.device}, and not float32 on the CPU")
        self._small_size = None
        if not sparse and table.numel() < least:
            self._small_size = table.numel()
            LEFT_SMALL.add(id(table))
            weakref.finalize(self, LEFT_SMALL.discard, id(table))
            raise NoRuleError(f"it is small: torch is as quick below {least:,} weights")
        if not table.is_contiguous() or table.is_neg():
            raise NoRuleError("it is not contiguous")
        if (moves_idle_rows or not sparse) and has_hooks(table):
            raise NoRuleError("it has a hook, which must see torch's gradient")
        if moves_idle_rows and self.is_aliased:
            raise NoRuleError("another of the model's tensors shares its memory")
        if moves_idle_rows and table.is_cuda and is_in_graph(table):
            raise NoRuleError("a CUDA graph reads it, and would see stale rows")
        if moves_idle_rows and table.is_cpu and table.is_shared():
            raise NoRuleError("it is in shared memory, where other processes would see stale rows")


class Step:
    """One native call for a device's tables. Torch's state changes only once that has passed."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self.optimizer = optimizer
        # What a GradScaler tells a fused optimiser.
        self._scale, overflowed = (getattr(optimizer, n, None) for n in ("grad_scale", "found_inf"))
        self._is_skipped = overflowed is not None and bool(overflowed)
        self._tables: list[Table] = []
        self._hidden: Hidden = [], []
        self._updates: list[Any] = []
        self._written: list[Tensor] = []
        # For each table with a state: its new entries, and the tensor that counts its steps.
        self._changes: dict[Table, tuple[dict[str, Any], Tensor | None]] = {}

    def add(
        self, table: Table, grad: Tensor, group: Group, rule: Rule, native: _core.Optimizer
    ) -> None:
        parameter = table.parameter
        if type(grad) is ListedGrad and (listing := grad.listing).dense is None:
            indices, values, is_distinct = listing.indices, listing.values, True
        elif lists_rows(grad):
            indices, values = sparse_indices(grad), sparse_values(grad)
            is_distinct = grad.is_coalesced()
        elif type(grad) is ListedGrad:
            raise NoRuleError("its whole gradient was read or changed, so had to be made dense")
        else:
            raise NoRuleError("it got a dense gradient, as tied weights and penalties give")
        moments, number = self._state_of(table, group, rule) if rule.moments else ((), 1)
        if self._scale is not None:
            values = values / self._scale.to(values.device)
        if group.get("maximize"):
            values = -values
        if decay := group.get("lr_decay"):
            lr = rule.settings["lr"] / (1 + (number - 1) * decay)
            native = _core.optimizer({**rule.settings, "lr": lr})

        lag = None
        if table.lags or type(parameter) is WatchedParameter:
            lag = lag_of(parameter)
            if lag is None or not (table.lags and lag.is_on(parameter, moments)):
                lag = self._bind(table, moments, native)
        table.reason = None
        arrays = (parameter, moments) if lag is None else (lag.native, lag.moments)
        trainee = ("step", *arrays, None, None, number, native, 0)
        self._updates.append((trainee, (indices, values, None, is_distinct, None)))
        self._written.append(parameter if lag is None else lag.values)
        self._tables.append(table)
        self._hidden[0].append(parameter)
        self._hidden[1].append(grad)

    def _state_of(self, table: Table, group: Group, rule: Rule) -> tuple[tuple[Tensor, ...], int]:
        """The moments, and this step's number."""
        parameter, fresh = table.parameter, {}
        state = self.optimizer.state.get(parameter) or {}
        if state.get(rule.moments[0]) is None:
            state = fresh = _first_state(parameter, group, rule)
            number = 1
        elif rule.step is None:
            number = 2  # momentum tells only the first step from the others
            if (buffer := state[rule.moments[0]]).is_sparse:
                state = fresh = {rule.moments[0]: buffer.to_dense()}
        else:
            number = int(state["step"]) + 1
        count = state.get("step")
        if rule.step is not None and not isinstance(count, Tensor):
            count, fresh = None, {**fresh, "step": number}
        moments = tuple([state[name] for name in rule.moments])
        if not table.has_huge_pages:
            table.has_huge_pages = True
            for each in moments:
                on_huge_pages(each)
        self._changes[table] = fresh, count
        return moments, number

    @staticmethod
    def _bind(table: Table, moments: tuple[Tensor, ...], native: _core.Optimizer) -> Lag | None:
        parameter = table.parameter
        release([parameter, moments])
        if not table.lags:
            return None
        table.check(True, True)
        try:
            if all(type(each) is Tensor for each in moments):
                return Lag(native, parameter, moments)
        except (TypeError, ValueError):
            pass
        raise NoRuleError("its state is not of plain float32 tensors, laid out as the table is")

    def run(self) -> Hidden:
        if self._is_skipped or not self._updates:
            return self._hidden
        try:
            if self._written[0].is_cuda:
                _refuse_on_gpu([values for _, (_, values, *_) in self._updates])
            _native.update_tables([], self._updates)
        except (TypeError, ValueError, IndexError) as error:
            # Such as a gradient that is not finite. Nothing has changed, so torch can step.
            for table in self._tables:
                table.reason = f"hotrow's kernels refused the last one ({error})"
            return [], []
        counts = []
        for table in self._tables if self._changes else ():
            fresh, count = self._changes.get(table, ({}, None))
            if fresh:
                self.optimizer.state[table.parameter].update(fresh)
            if count is not None:
                counts.append(count)
        if counts:
            add_one(counts)
        increment_versions(self._written)
        return self._hidden


def _refuse_on_gpu(gradients: list[Tensor]) -> None:
    """A GPU's kernels would skip a gradient that is not finite, and only say so later."""
    if not torch.stack([each.sum() for each in gradients]).sum().isfinite():
        raise ValueError("its gradient is not finite")


def _first_state(parameter: Tensor, group: Group, rule: Rule) -> dict[str, Any]:
    state: dict[str, Any] = {}
    if rule.step is not None:
        is_wide = torch.get_default_dtype() is torch.float64 and not group.get("fused")
        dtype = torch.float64 if is_wide else torch.float32
        device = parameter.device if group.get("fused") else "cpu"
        state["step"] = 0 if rule.step is int else torch.zeros((), dtype=dtype, device=device)
    for name in rule.moments:
        array = empty_table(*parameter.shape, dtype=torch.float32, device=parameter.device)
        state[name] = array.fill_(group.get("initial_accumulator_value", 0))
    return state
