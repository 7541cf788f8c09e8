"""Taking over the tables' share of the step of one of torch's optimisers.

The optimiser stays the user's, and its state stays in its own form. Just before it would update its
parameters, hotrow updates the tables that it can, and hides their gradients until the step is over.
Any other table is stepped by torch, so each step may go either way.
"""

import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import chain, repeat
from typing import Any

import torch
from torch import Tensor, nn

from hotrow import _core
from hotrow.torch._lagging import LOCK, grads_of, release, set_grads
from hotrow.torch._links import Link, attach
from hotrow.torch._private import run_first
from hotrow.torch._replicas import watch_linked
from hotrow.torch._torch_rules import RULES, Group, NoRuleError, Rule, rule_of
from hotrow.torch._torch_step import Hidden, Step, Table, smallest

_Rule = tuple[Rule, _core.Optimizer]


class _TorchLink(Link):
    """Sends a table's gradient as rows, in the layout that torch's would have."""

    keeps_layout = True

    def is_current(self) -> bool:
        return self.owner_ref() is not None


class Takeover:
    """The tables of one optimiser, which owns this through its hooks."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer, self.kind = weakref.ref(optimizer), type(optimizer)
        self.tables: dict[int, Table] = {}  # by id, since a tensor's hash is slow
        self._natives: dict[tuple[int, bool], _Rule] = {}
        self._hidden: Hidden = [], []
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
                table = self.tables.setdefault(id(parameter), Table(parameter, layer))
                table.is_aliased = holders[_memory_of(parameter)] > 1
        for group in self.optimizer.param_groups:
            for parameter in group["params"]:
                if (own := self.tables.get(id(parameter))) is not None:
                    self._plan(own, group, bool(getattr(own.layer(), "sparse", False)), {})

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
        self, table: Table, group: Group, sparse: bool, known: dict[bool, _Rule]
    ) -> _Rule | None:
        """Links or unlinks the table. ``known`` keeps the group's rules for its other tables."""
        try:
            rule = known.get(sparse) or known.setdefault(sparse, self._rule(group, sparse))
            table.lags = rule[1].moves_idle_rows
            table.check(sparse, table.lags, smallest(table.parameter, group))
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

    def _before_step(self, _: object, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
        """A closure runs after all hooks, and the user's may hold the backward pass."""
        if all(map(Table.is_small, self.tables.values())):
            return None
        own: Callable[[], Any] | None = args[1] if len(args) > 1 else kwargs.get("closure")

        def closure() -> Any:
            loss = None if own is None else own()
            with LOCK:
                self._step()
            return loss

        return (args[0], closure, *args[2:]), {k: v for k, v in kwargs.items() if k != "closure"}

    def _after_step(self, *_: object) -> None:
        if self._hidden[0]:
            set_grads(*self._hidden)
            self._hidden = [], []

    def _before_saving(self, optimizer: torch.optim.Optimizer) -> None:
        release([(t.parameter, optimizer.state.get(t.parameter)) for t in self.tables.values()])

    @torch.compiler.disable
    def _step(self) -> None:
        optimizer = self.optimizer
        steps: dict[int, Step] = defaultdict(lambda: Step(optimizer))  # by device
        for group in optimizer.param_groups:
            known: dict[bool, _Rule] = {}
            listed = map(self.tables.get, map(id, group["params"]))
            tables = [table for table in listed if table and not table.is_small()]
            times_listed = Counter(tables)
            for table, grad in zip(tables, grads_of(t.parameter for t in tables), strict=True):
                if grad is None:
                    continue
                if times_listed[table] > 1:
                    table.link, table.reason = None, "its group lists it more than once"
                elif (rule := self._plan(table, group, grad.is_sparse, known)) is not None:
                    try:
                        steps[grad.get_device()].add(table, grad, group, *rule)
                    except NoRuleError as error:
                        table.reason = str(error)
        self._hidden = [], []
        for stepped, grads in map(Step.run, steps.values()):
            self._hidden[0].extend(stepped)
            self._hidden[1].extend(grads)
        set_grads(self._hidden[0], repeat(None))


def _memory_of(tensor: Tensor) -> int:
    release([tensor])
    is_plain = type(tensor) in (nn.Parameter, Tensor) and tensor.layout is torch.strided
    return tensor.untyped_storage().data_ptr() if is_plain else 0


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
