"""What the optimisers share: parameter groups, the step, and the state dict."""

import dataclasses
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from hotrow import _core
from hotrow.optim import CowClip
from hotrow.optim import Optimizer as Settings
from hotrow.torch import _arguments
from hotrow.torch import _row_state as row_state
from hotrow.torch._bags import Bags, plain
from hotrow.torch._devices import raise_faults, raise_known_faults
from hotrow.torch._first_step import FirstStep, OldRows
from hotrow.torch._links import Gradient, Link, attach
from hotrow.torch._sharding import shards_of

_FORMAT_VERSION = 1


def _gradient_of(link: Link, grad: Tensor) -> Gradient:
    if grad.is_sparse and grad.sparse_dim() == 1 and grad.dim() == 2:
        # A gradient from one of torch's layers lists a row once for each id, and so counts itself.
        rows = grad._indices()[0]
        return Gradient(rows, grad._values().detach(), link.counts_of(rows), grad.is_coalesced())
    values = row_state.as_table(plain(grad.detach().to_dense()))
    return Gradient(torch.arange(values.shape[0], device=values.device), values, None, True)


def _with_plain_values(group: dict[str, Any]) -> dict[str, Any]:
    """So that a state dict loads with ``weights_only=True``."""

    def simple(value: Any) -> Any:
        if isinstance(value, CowClip):
            return {name: simple(each) for name, each in vars(value).items()}
        if isinstance(value, tuple):
            return tuple(map(simple, value))
        return value.item() if isinstance(value, np.generic) else value

    return {k: value if k == "params" else simple(value) for k, value in group.items()}


class FusedOptimizer(torch.optim.Optimizer):
    _settings_type: ClassVar[type[Settings]]

    def __init__(self, params: Any, **defaults: Any) -> None:
        self._cache: dict[int, tuple[dict[str, Any], _core.Optimizer]] = {}
        self._first_step = FirstStep()
        super().__init__(
            params, _with_plain_values({**defaults, "format_version": _FORMAT_VERSION})
        )

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if isinstance(param_group, dict):  # else torch refuses it
            group = {**self.defaults, **param_group}
            self._native(group)
            group["seed"] = _arguments.integer(type(self).__name__, "seed", group["seed"])
            param_group.update(_with_plain_values(group))  # the caller's dict is the group
        super().add_param_group(param_group)
        self._link()

    def __getstate__(self) -> dict[str, Any]:
        raise_faults(self._links)
        return super().__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._check_format(state["param_groups"])
        super().__setstate__(state)
        self.defaults.pop("differentiable", None)  # torch adds it, but it is no option here
        self._cache, self._first_step = {}, FirstStep()
        self._link()

    def _check_format(self, groups: Sequence[dict[str, Any]]) -> None:
        needed = {"in_backward", "seed", *(f.name for f in dataclasses.fields(self._settings_type))}
        for group in groups:
            if group.get("format_version") != _FORMAT_VERSION or not needed <= group.keys():
                raise ValueError(
                    f"{type(self).__name__}: the state was not saved by this optimiser in format "
                    f"{_FORMAT_VERSION}, but by another, or by a newer hotrow"
                )

    def _numbered(self) -> Iterator[tuple[int, Tensor]]:
        for number, group in enumerate(self.param_groups):
            for parameter in group["params"]:
                yield number, parameter

    def _link(self) -> None:
        """The links of earlier groups are kept, with what they know of the current step."""
        known: dict[Tensor, Link] = getattr(self, "_links", {})
        self._links: dict[Tensor, Link] = {}
        for number, (group_number, parameter) in enumerate(self._numbered()):
            link = known.get(parameter) or Link(parameter, weakref.ref(self), group_number, number)
            self._links[parameter] = link
            if parameter.dim() == 2:
                attach(link)

    @property
    def _step_supports_amp_scaling(self) -> bool:
        """Makes a GradScaler show itself to ``step``, which can then refuse it."""
        return any(link.updated_in_backward for link in self._links.values())

    def _native(self, group: dict[str, Any]) -> _core.Optimizer:
        """A group's checked settings. Schedulers change groups, so they are compared each time."""
        fields = {f.name: group[f.name] for f in dataclasses.fields(self._settings_type)}
        fields["lr"] = float(fields["lr"]) if isinstance(fields["lr"], Tensor) else fields["lr"]
        if isinstance(fields["cowclip"], dict):
            fields["cowclip"] = CowClip(**fields["cowclip"])
        cached = self._cache.get(id(group))
        if cached is None or cached[0] != fields:
            cached = fields, _core.optimizer(self._settings_type(**fields)._settings())
            self._cache[id(group)] = cached
        return cached[1]

    def _state_of(
        self, parameter: Tensor, shape: torch.Size, group: dict[str, Any], native: _core.Optimizer
    ) -> dict[str, Any]:
        """Made at the first update, and resized when the table has been."""
        state: dict[str, Any] = self.state[parameter]
        if parameter.is_cuda and not isinstance(state.get("step"), Tensor):
            if torch.cuda.is_current_stream_capturing():
                raise RuntimeError(
                    f"{type(self).__name__}: take one step before capturing a CUDA graph, or each "
                    "replay would start the optimiser's state afresh"
                )
            state["step"] = torch.full((), state.get("step", 0), device=parameter.device)
        row_state.fit(state, parameter, shape, group, native)
        return state

    def _update_rows(self, gradients: Sequence[tuple[Link, Gradient]]) -> None:
        natives = [self._native(group) for group in self.param_groups]
        updates: dict[torch.device, list[object]] = defaultdict(list)
        states, copies, old = [], [], []
        for link, gradient in gradients:
            group, native = self.param_groups[link.group_number], natives[link.group_number]
            table = own = link.table.detach()
            if own.dim() != 2 or not own.is_contiguous():
                table = row_state.as_table(own).contiguous()
                if table.data_ptr() != own.data_ptr():
                    copies.append((own, table))
            state = self._state_of(link.table, table.shape, group, native)
            if self._first_step.is_kept(table):
                old.append(OldRows(link.table, state, gradient.rows))
            arrays = row_state.arrays_of(table, state, group["halflife"] is not None)
            clock = (row_state.next_step(state), group["seed"] + link.number)
            name = f"{type(self).__name__}, parameter {link.number}"
            updates[table.device].append((name, arrays, gradient, native, clock))
            states.append(state)
        for on_one_device in updates.values():
            _core.update_formed(on_one_device)
        self._first_step.keep(old)
        for own, table in copies:
            own.copy_(table.view(own.shape))
        for (link, _), state in zip(gradients, states, strict=True):
            row_state.count_step(link.table, state)

    def _update_bags(self, links: Sequence[Link], bags: Bags, grad: Tensor) -> bool:
        """The fully fused step. False, with nothing done, unless the tables can share one call."""
        first = links[0]
        if bags.scale_grad_by_freq or not all(
            k.owner_ref() is self
            and k.group_number == first.group_number
            and k.table.is_contiguous()
            for k in links
        ):
            return False
        group = first.group
        native = self._native(group)
        states = [self._state_of(link.table, link.table.shape, group, native) for link in links]
        step, counted = row_state.next_step(states[0]), group["halflife"] is not None
        if any(row_state.next_step(state) != step for state in states):
            return False
        old = []
        if self._first_step.is_kept(first.table):
            tables = [link.table for link in links]
            old = list(map(OldRows, tables, states, bags.rows_read(tables)))
        arrays = [
            row_state.arrays_of(link.table.detach(), state, counted)
            for link, state in zip(links, states, strict=True)
        ]
        clock = (step, group["seed"] + first.number)
        _core.update_tables(bags.native(), arrays, grad.detach(), native, clock)
        self._first_step.keep(old)
        for link, state in zip(links, states, strict=True):
            row_state.count_step(link.table, state)
        return True

    def _reset_rows(self, link: Link, rows: Tensor) -> None:
        link.forget_touches(rows)
        self._first_step.end_if_begun()  # it would give a row back to a key that has gone
        if state := self.state.get(link.table):
            row_state.reset(state, rows, link.group)

    @torch.compiler.disable
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient.

        If one is not finite, none changes. A GPU skips only the rows that it reaches, unless in
        strict mode; a fault that it has recorded is raised after the step was taken.
        """
        if "found_inf" in vars(self):
            del vars(self)["found_inf"], vars(self)["grad_scale"]  # as the scaler would have
            self._first_step.undo()
            raise RuntimeError(
                "in_backward=True updates tables before a GradScaler can unscale or check their "
                "gradients: use in_backward=False, or bfloat16 without a scaler"
            )
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        with torch.no_grad():
            self._end_step()
            self._first_step.end()
            for shard in shards_of(self._links):
                shard.check_gradients(type(self).__name__, list(self._links))
            grads = ((link, link.table.grad) for link in self._links.values())
            if work := [(k, _gradient_of(k, grad)) for k, grad in grads if grad is not None]:
                self._update_rows(work)
        raise_known_faults(self._links)
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        self._end_step()
        # After a fused step there is nothing to clear, and torch's method is slow even then.
        if any(p.grad is not None for group in self.param_groups for p in group["params"]):
            super().zero_grad(set_to_none)

    def _end_step(self) -> None:
        self._first_step.end_if_begun()
        for link in self._links.values():
            link.updated_in_backward = False

    def state_dict(self) -> dict[str, Any]:
        raise_faults(self._links)
        return super().state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Unlike torch's, keeps the state's own types, and checks its shapes."""
        loaded: dict[Tensor, dict[str, Any]] = {}

        def set_aside(_: object, saved: dict[str, Any]) -> dict[str, Any]:
            loaded.update(self._checked_states(saved))
            return {**saved, "state": {}}

        # Between the user's hooks, so that those see the whole state.
        with (
            self.register_load_state_dict_pre_hook(set_aside),
            self.register_load_state_dict_post_hook(lambda _: self.state.update(loaded), True),
        ):
            super().load_state_dict(state_dict)

    def _checked_states(self, saved: dict[str, Any]) -> dict[Tensor, dict[str, Any]]:
        groups, states = saved["param_groups"], saved["state"]
        if [len(g["params"]) for g in groups] != [len(g["params"]) for g in self.param_groups]:
            raise ValueError(
                f"{type(self).__name__}: the saved parameter groups differ in number or size"
            )
        self._check_format(groups)
        natives = [self._native(group) for group in groups]
        numbers = [number for group in groups for number in group["params"]]
        return {
            parameter: row_state.checked_copy(
                type(self).__name__,
                number,
                states[number],
                parameter,
                groups[group],
                natives[group],
            )
            for number, (group, parameter) in zip(numbers, self._numbered(), strict=True)
            if states.get(number)
        }
