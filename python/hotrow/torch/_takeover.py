"""Taking over the tables' share of the step of one of torch's optimisers.

The optimiser stays the user's, and its state stays in its own form. Just before it would update its
parameters, hotrow updates the tables that it can, and hides their gradients until the step is over.
Any other table is stepped by torch, so each step may go either way.
"""

import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from hotrow import _core
from hotrow.torch import _native
from hotrow.torch._gradients import lists_rows
from hotrow.torch._lagging import LOCK, Lag, WatchedParameter, lag_of, release
from hotrow.torch._links import Link, attach
from hotrow.torch._listed import ListedGrad
from hotrow.torch._memory import empty_table, on_huge_pages
from hotrow.torch._private import (
    add_one,
    has_hooks,
    increment_versions,
    run_first,
    sparse_indices,
    sparse_values,
)
from hotrow.torch._replicas import watch_linked
from hotrow.torch._torch_rules import RULES, Group, NoRuleError, Rule, rule_of

# Below so many weights, torch's dense step is about as quick as hotrow's fixed costs.
SMALLEST = 1 << 15

_Rule = tuple[Rule, _core.Optimizer]


class _TorchLink(Link):
    """Sends a table's gradient as rows, in the layout that torch's would have."""

    keeps_layout = True

    def is_current(self) -> bool:
        return self.owner_ref() is not None


class _Table:
    """One table that ``convert`` found. It has a link for as long as hotrow can step it."""

    def __init__(self, parameter: Tensor, layer: nn.Module) -> None:
        self.parameter, self.layer = parameter, weakref.ref(layer)
        self.link: _TorchLink | None = None
        self.reason: str | None = None  # why torch took the last step, or would take the next
        self.rule = ""  # that of its stale rows
        self.lags = False  # whether its rule moves idle rows
        self.is_small = False
        self.is_aliased = False  # when it was converted
        self.has_huge_pages = False  # for its moments

    def check(self, sparse: bool, moves_idle_rows: bool) -> None:
        """All of this can change only by a use that ends a watch."""
        table = self.parameter
        if type(table) is WatchedParameter:
            return
        if type(table) is not nn.Parameter:
            raise NoRuleError(f"it is a {type(table).__name__}")
        if not table.is_cpu or table.dtype is not torch.float32:
            raise NoRuleError(f"it is {table.dtype} on {table.device}, and not float32 on the CPU")
        self.is_small = not sparse and table.numel() < SMALLEST
        if self.is_small:
            raise NoRuleError(f"it is small: torch is as quick below {SMALLEST:,} weights")
        if not table.is_contiguous() or table.is_neg():
            raise NoRuleError("it is not contiguous")
        if (moves_idle_rows or not sparse) and has_hooks(table):
            raise NoRuleError("it has a hook, which must see torch's gradient")
        if moves_idle_rows and self.is_aliased:
            raise NoRuleError("another of the model's tensors shares its memory")
        if moves_idle_rows and table.is_shared():
            raise NoRuleError("it is in shared memory, where other processes would see stale rows")


class Takeover:
    """The tables of one optimiser, which owns this through its hooks."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer, self.kind = weakref.ref(optimizer), type(optimizer)
        self.tables: dict[int, _Table] = {}  # by id, since a tensor's hash is slow
        self._natives: dict[tuple[int, bool], _Rule] = {}
        self._hidden: list[tuple[Tensor, Tensor]] = []
        self._hooks = [optimizer.register_state_dict_pre_hook(self._before_saving)]
        if self.kind in RULES:
            self._hooks += [
                optimizer.register_step_pre_hook(self._before_step),
                run_first(optimizer.register_step_post_hook(self._after_step)),
            ]

    @property
    def optimizer(self) -> torch.optim.Optimizer:
        optimizer = self._optimizer()
        assert optimizer is not None
        return optimizer

    def add(self, model: nn.Module, layers: Iterable[nn.Module]) -> None:
        holders = Counter(map(_memory_of, chain(model.parameters(), model.buffers())))
        for layer in layers:
            for parameter in layer.parameters():
                table = self.tables.setdefault(id(parameter), _Table(parameter, layer))
                table.is_aliased = holders[_memory_of(parameter)] > 1
        for group in self.optimizer.param_groups:
            for parameter in group["params"]:
                if (table := self.tables.get(id(parameter))) is not None:
                    self._plan(table, group, bool(getattr(table.layer(), "sparse", False)), {})

    def remove(self, parameters: Iterable[Tensor]) -> None:
        for parameter in parameters:
            if self.tables.pop(id(parameter), None) is not None:
                release([parameter, self.optimizer.state.get(parameter)])
        if not self.tables:
            del _TAKEOVERS[self.optimizer]
            for hook in self._hooks:
                hook.remove()

    def explain(self, parameter: Tensor) -> str | None:
        table, owner = self.tables.get(id(parameter)), f"torch's {self.kind.__name__}"
        if table is None or (table.link is None and table.reason is None):
            return None
        if table.reason is not None:
            return f"left to {owner}, since {table.reason}"
        how = "the others catch up when they are read" if table.lags else "the others do not move"
        return f"taken over from {owner}: a step visits only the rows of its batch, and {how}"

    def _plan(
        self, table: _Table, group: Group, sparse: bool, known: dict[bool, _Rule]
    ) -> _Rule | None:
        """Links or unlinks the table. ``known`` keeps the group's rules for its other tables."""
        try:
            rule = known.get(sparse) or known.setdefault(sparse, self._rule(group, sparse))
            table.lags = rule[1].moves_idle_rows
            table.check(sparse, table.lags)
        except ValueError as error:
            table.link, table.reason = None, str(error)
            return None
        if table.link is None:
            link = table.link = _TorchLink(table.parameter, self)  # type: ignore[arg-type]
            link.group, link.is_read, table.reason = {}, True, None
            attach(link)
            watch_linked()
        table.link.lags = table.lags
        return rule

    def _rule(self, group: Group, sparse: bool) -> _Rule:
        rule, cached = rule_of(self.kind, group, sparse), self._natives.get((id(group), sparse))
        if cached is None or cached[0] != rule:
            cached = self._natives[id(group), sparse] = rule, _core.optimizer(rule.settings)
        return cached

    def _before_step(self, _: object, args: Any, kwargs: Any) -> tuple[Any, Any]:
        """A closure runs after all hooks, and the user's may hold the backward pass."""
        own: Callable[[], Any] | None = args[1] if len(args) > 1 else kwargs.get("closure")

        def closure() -> Any:
            loss = None if own is None else own()
            with LOCK:
                self._step()
            return loss

        return (args[0], closure, *args[2:]), {k: v for k, v in kwargs.items() if k != "closure"}

    def _after_step(self, *_: object) -> None:
        for parameter, grad in self._hidden:
            parameter.grad = grad
        self._hidden = []

    def _before_saving(self, optimizer: torch.optim.Optimizer) -> None:
        release([(t.parameter, optimizer.state.get(t.parameter)) for t in self.tables.values()])

    @torch.compiler.disable
    def _step(self) -> None:
        step = _Step(self.optimizer)
        for group in step.optimizer.param_groups:
            known: dict[bool, _Rule] = {}
            times_listed = Counter(map(id, group["params"]))
            for parameter in group["params"]:
                table = self.tables.get(id(parameter))
                if table is None or (table.is_small and parameter.numel() < SMALLEST):
                    continue
                if (grad := parameter.grad) is None:
                    continue
                if times_listed[id(parameter)] > 1:
                    table.link, table.reason = None, "its group lists it more than once"
                elif (rule := self._plan(table, group, grad.is_sparse, known)) is not None:
                    try:
                        step.add(table, grad, group, *rule)
                    except NoRuleError as error:
                        table.reason = str(error)
        self._hidden = step.run()
        for parameter, _ in self._hidden:
            parameter.grad = None


class _Step:
    """One native call for all tables. Torch's state changes only once that has passed."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self.optimizer = optimizer
        # What a GradScaler tells a fused optimiser.
        self._scale, overflowed = (getattr(optimizer, n, None) for n in ("grad_scale", "found_inf"))
        self._is_skipped = overflowed is not None and bool(overflowed)
        self._tables: list[_Table] = []
        self._grads: list[tuple[Tensor, Tensor]] = []
        self._updates: list[Any] = []
        self._written: list[Tensor] = []
        # For each table with a state: its new entries, and the tensor that counts its steps.
        self._changes: dict[_Table, tuple[dict[str, Any], Tensor | None]] = {}

    def add(
        self, table: _Table, grad: Tensor, group: Group, rule: Rule, native: _core.Optimizer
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
            values = values / self._scale
        if group.get("maximize"):
            values = -values
        if decay := group.get("lr_decay"):
            lr = rule.settings["lr"] / (1 + (number - 1) * decay)
            native = _core.optimizer({**rule.settings, "lr": lr})

        lag = None
        if table.lags or type(parameter) is WatchedParameter:
            name, lag = rule.settings["rule"], lag_of(parameter)
            if lag is None or name != table.rule or not lag.is_on(parameter, moments):
                lag, table.rule = self._bind(table, moments, native), name
        table.reason = None
        arrays = (parameter, moments) if lag is None else (lag.native, lag.moments)
        trainee = ("step", *arrays, None, None, number, native, 0)
        self._updates.append((trainee, (indices, values, None, is_distinct, None)))
        self._written.append(parameter if lag is None else lag.values)
        self._tables.append(table)
        self._grads.append((parameter, grad))

    def _state_of(self, table: _Table, group: Group, rule: Rule) -> tuple[tuple[Tensor, ...], int]:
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
    def _bind(table: _Table, moments: tuple[Tensor, ...], native: _core.Optimizer) -> Lag | None:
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

    def run(self) -> list[tuple[Tensor, Tensor]]:
        """Returns the parameters that torch must skip, and their gradients."""
        if self._is_skipped or not self._updates:
            return self._grads
        try:
            _native.update_tables([], self._updates)
        except (TypeError, ValueError, IndexError) as error:
            # Such as a gradient that is not finite. Nothing has changed, so torch can step.
            for table in self._tables:
                table.reason = f"hotrow's kernels refused the last one ({error})"
            return []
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
        return self._grads


def _memory_of(tensor: Tensor) -> int:
    release([tensor])
    is_plain = type(tensor) in (nn.Parameter, Tensor) and tensor.layout is torch.strided
    return tensor.untyped_storage().data_ptr() if is_plain else 0


def _first_state(parameter: Tensor, group: Group, rule: Rule) -> dict[str, Any]:
    state: dict[str, Any] = {}
    if rule.step is not None:
        is_wide = torch.get_default_dtype() is torch.float64 and not group.get("fused")
        dtype = torch.float64 if is_wide else torch.float32
        state["step"] = 0 if rule.step is int else torch.zeros((), dtype=dtype, device="cpu")
    for name in rule.moments:
        array = empty_table(*parameter.shape, dtype=torch.float32, device="cpu")
        state[name] = array.fill_(group.get("initial_accumulator_value", 0))
    return state


_TAKEOVERS: "weakref.WeakKeyDictionary[torch.optim.Optimizer, weakref.ref[Takeover]]" = (
    weakref.WeakKeyDictionary()
)


def takeovers() -> list[Takeover]:
    return [each for reference in _TAKEOVERS.values() if (each := reference()) is not None]


def take_over(
    optimizer: torch.optim.Optimizer, model: nn.Module, layers: Iterable[nn.Module]
) -> None:
    takeover = _TAKEOVERS[optimizer]() if optimizer in _TAKEOVERS else None
    if takeover is None:
        takeover = Takeover(optimizer)
        _TAKEOVERS[optimizer] = weakref.ref(takeover)
    takeover.add(model, layers)
