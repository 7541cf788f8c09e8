"""What the optimisers share: parameter groups, the step, and the state dict."""

import dataclasses
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

import hotrow
from hotrow import _core
from hotrow.optim import CowClip
from hotrow.optim import Optimizer as Settings
from hotrow.torch import _arguments
from hotrow.torch import _row_state as row_state
from hotrow.torch._devices import raise_faults, raise_known_faults
from hotrow.torch._dynamic import DynamicEmbedding
from hotrow.torch._first_step import FirstStep
from hotrow.torch._growth import Loans, keys_in
from hotrow.torch._layer import TableLayer
from hotrow.torch._links import OWNERS, Link, attach
from hotrow.torch._memory import is_growing
from hotrow.torch._replicas import watch_linked
from hotrow.torch._sharding import shards_of
from hotrow.torch._update import Update, gradient_in

FORMAT_VERSION = 1
_MUTABLE = (Tensor, np.ndarray, list, dict)  # a setting of such a type may change in place

# Options of torch's optimisers and of ours. A group must not set one that its rule lacks, other
# than to 0, False or None. Any other key is the user's own, as in torch.
_OPTIONS = frozenset({
    *("momentum", "dampening", "nesterov", "maximize", "amsgrad", "lr_decay", "alpha", "centered"),
    *("decoupled_weight_decay", "differentiable", "capturable", "foreach", "fused"),
    *("betas", "eps", "initial_accumulator_value"),
})  # fmt: skip


def _with_plain_values(group: dict[str, Any]) -> dict[str, Any]:
    """So that a state dict loads with ``weights_only=True``."""

    def simple(value: Any) -> Any:
        if isinstance(value, CowClip):
            return {name: simple(each) for name, each in vars(value).items()}
        if isinstance(value, tuple):
            return tuple(map(simple, value))
        return value.item() if isinstance(value, np.generic) else value

    return {k: value if k == "params" else simple(value) for k, value in group.items()}


def _is_unchanged(group: dict[str, Any], earlier: dict[str, Any]) -> bool:
    is_same = len(group) == len(earlier) and all(
        map(operator.is_, group.values(), earlier.values())
    )
    return is_same and group.keys() == earlier.keys()


def _keys_of(table: Tensor) -> Tensor | None:
    """None if its layer has gone."""
    for layer in TableLayer.alive():
        if isinstance(layer, DynamicEmbedding) and layer.weight is table:
            return keys_in(layer.vocabulary)
    return None


class FusedOptimizer(torch.optim.Optimizer):
    """A torch optimiser that updates all its parameters in one native call."""

    _settings_type: ClassVar[type[Settings]]

    def __init__(self, params: Any, **defaults: Any) -> None:
        self._start()
        super().__init__(params, _with_plain_values(defaults))

    def _start(self) -> None:
        """All that is not saved."""
        self._cache: dict[int, tuple[dict[str, Any], _core.Optimizer]] = {}
        self._first_step = FirstStep()
        self._links: dict[Tensor, Link] = getattr(self, "_links", {})
        self._listed: list[object] = []  # the groups and their parameters, as they were linked
        self._warned: set[str] = getattr(self, "_warned", set())
        self._has_stepped = False
        self._lent_keys = Loans()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if isinstance(param_group, dict):  # else torch refuses it
            group = {**self.defaults, **param_group}
            self._check_format([group])
            self._native(group)
            group["seed"] = _arguments.integer(type(self).__name__, "seed", group["seed"])
            param_group.update(_with_plain_values(group))  # the caller's dict is the group
        super().add_param_group(param_group)
        self._follow_groups()

    def __getstate__(self) -> dict[str, Any]:
        raise_faults(self._links)
        return super().__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._check_format(state["param_groups"])
        super().__setstate__(state)
        self.defaults.pop("differentiable", None)  # torch adds it, but it is no option here
        for group in self.param_groups:
            for name in self._lacked_options(group):
                # Earlier releases took these and ignored them, and their states must still load.
                self._warn_once(name, f"the saved {name} is {group.pop(name)!r}, and is dropped")
        self._start()
        self._follow_groups()

    def _check_format(self, groups: Sequence[dict[str, Any]]) -> None:
        needed = {"in_backward", "seed", *(f.name for f in dataclasses.fields(self._settings_type))}
        for group in groups:
            if group.get("format_version") != FORMAT_VERSION or not needed <= group.keys():
                raise ValueError(
                    f"{type(self).__name__}: the state was not saved by this optimiser in format "
                    f"{FORMAT_VERSION}, but by another, or by a newer hotrow"
                )

    def _numbered(self) -> Iterator[tuple[int, Tensor]]:
        for number, group in enumerate(self.param_groups):
            for parameter in group["params"]:
                yield number, parameter

    def _follow_groups(self) -> None:
        """Makes the links match ``param_groups``, which the user may edit.

        Those that stay keep what they know of the current step.
        """
        listed = [each for group in self.param_groups for each in (group, *group["params"])]
        if len(listed) == len(self._listed) and all(map(operator.is_, listed, self._listed)):
            return
        links: dict[Tensor, Link] = {}
        for group_number, group in enumerate(self.param_groups):
            for name, default in self.defaults.items():
                group.setdefault(name, default)
            for place, parameter in enumerate(group["params"]):
                link = links.get(parameter) or self._links.get(parameter) or Link(parameter, self)
                link.group, link.group_number, link.place = group, group_number, place
                link.number = len(links)
                link.name = f"{type(self).__name__}, parameter {link.number}"
                row_state.check_whole_rows(link.name, parameter)
                links[parameter] = link
        for parameter, link in links.items():
            if parameter.dim() == 2 and parameter not in self._links:
                attach(link)
        self._links, self._listed = links, listed
        OWNERS.add(self)
        watch_linked()

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warnings.warn(f"{type(self).__name__}: {message}", stacklevel=2)

    def _lacked_options(self, group: dict[str, Any]) -> list[str]:
        return sorted(n for n in _OPTIONS & group.keys() if n not in self.defaults and group[n])

    @property
    def _step_supports_amp_scaling(self) -> bool:
        """Makes a GradScaler show itself to ``step``, which can then refuse it."""
        return any(link.updated_in_backward for link in self._links.values())

    def _native(self, group: dict[str, Any]) -> _core.Optimizer:
        """A group's checked settings. Schedulers change groups, so they are compared each time."""
        cached = self._cache.get(id(group))
        if cached is not None and _is_unchanged(group, cached[0]):
            return cached[1]
        for name in self._lacked_options(group):
            raise ValueError(
                f"{type(self).__name__}: a group has {name}={group[name]!r}, but this optimiser "
                "has no such option"
            )
        fields = {f.name: group[f.name] for f in dataclasses.fields(self._settings_type)}
        fields["lr"] = float(fields["lr"]) if isinstance(fields["lr"], Tensor) else fields["lr"]
        if isinstance(fields["cowclip"], dict):
            fields["cowclip"] = CowClip(**fields["cowclip"])
        native = _core.optimizer(self._settings_type(**fields)._settings())
        if not any(isinstance(group[name], _MUTABLE) for name in fields):
            self._cache[id(group)] = dict(group), native
        return native

    def _reset_rows(self, link: Link, rows: Tensor, vocabulary: hotrow.Vocabulary) -> None:
        link.forget_touches(rows)
        self._first_step.end_if_begun()  # it would give a row back to a key that has gone
        if state := self.state.get(link.table):
            row_state.reset(state, rows, link.group)
            for keys in self._lent_keys.beside(state["moments"]):
                listed = rows[rows <= len(keys)].cpu()
                keys[listed - 1] = keys_in(vocabulary, listed)

    # A growing table and its state may be loaded in any order, and from different moments. So from
    # either load until the state is next used, it lists the keys that its rows belong to.

    def _note_keys(self, link: Link, vocabulary: hotrow.Vocabulary) -> None:
        self._first_step.end_if_begun()
        if (state := self.state.get(link.table)) and "keys" not in state:
            state["keys"] = keys_in(vocabulary)

    def _follow_keys(self, link: Link) -> None:
        if "keys" in (state := self.state.get(link.table, ())):
            keys = _keys_of(link.table)
            if keys is None:
                del state["keys"]
            else:
                row_state.follow_keys(state, keys, link.group)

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
            self._follow_groups()
            graded = [(k, k.table.grad) for k in self._links.values() if k.table.grad is not None]
            self._check_use(graded)
            self._end_step()
            self._first_step.end()
            self._has_stepped = True
            for shard in shards_of(self._links):
                shard.check_gradients(type(self).__name__, list(self._links))
            if graded:
                update = Update()
                for link, grad in graded:
                    update.add_rows(link, gradient_in(link, grad))
                update.run()
        raise_known_faults(self._links)
        return loss

    def _check_use(self, graded: Sequence[tuple[Link, Tensor]]) -> None:
        """Warns of what works, but probably not as it was meant to."""
        if not self._has_stepped:
            tables = {table for layer in TableLayer.alive() for table in layer.parameters()}
            for link in self._links.values():
                link.is_read |= link.table in tables
            asked = [link for link in self._links.values() if link.group["in_backward"]]
            if asked and not any(link.is_read for link in asked):
                self._warn_once(
                    "no tables",
                    "in_backward=True does nothing, since none of its parameters is a table of a "
                    "hotrow layer: call ht.convert(model)",
                )
        for link, grad in graded:
            link.was_dense = not grad.is_sparse
            if link.was_dense and link.is_read:
                self._warn_once(
                    "dense",
                    f"parameter {link.number} is a table, but has a dense gradient, as tied "
                    "weights, a penalty on all of it or FSDP give. So all its rows are updated, "
                    "and not only those of the batch; ht.explain(model) lists such tables",
                )
        for link in self._links.values():
            link.was_dense &= not link.updated_in_backward
            if len(link.rivals) > 1 and any(
                k and k is not link and k.updated_in_backward
                for k in (each() for each in link.rivals)
            ):
                self._warn_once(
                    "rival",
                    f"parameter {link.number} was updated in backward() by another optimiser, with "
                    "in_backward=True, so has no gradient for this one",
                )

    def zero_grad(self, set_to_none: bool = True) -> None:
        self._follow_groups()
        if self._has_stepped and self._step_supports_amp_scaling:
            self._warn_once(
                "no step",
                "with in_backward=True, a backward() that no step() followed has updated a table. "
                "If that loss is not meant to train it, as in a GAN, freeze the table meanwhile, "
                "or use in_backward=False",
            )
        self._end_step()
        # After a fused step there is nothing to clear, and torch's method is slow even then.
        if any(table.grad is not None for table in self._links):
            super().zero_grad(set_to_none)

    def _end_step(self) -> None:
        """The optimiser that is being called is the one that trains its tables."""
        self._first_step.end_if_begun()
        for link in self._links.values():
            link.updated_in_backward = False
            if len(link.rivals) > 1:
                link.take_charge()

    def state_dict(self) -> dict[str, Any]:
        raise_faults(self._links)

        def add_keys(_: object, packed: dict[str, Any]) -> None:
            numbers = (number for group in packed["param_groups"] for number in group["params"])
            for number, (group, table) in zip(numbers, self._numbered(), strict=True):
                if is_growing(table) and (state := packed["state"].get(number)):
                    packed["state"][number] = self._with_keys(
                        state, table, self.param_groups[group]
                    )

        with self.register_state_dict_post_hook(add_keys, prepend=True):
            return super().state_dict()

    def _with_keys(
        self, state: dict[str, Any], table: Tensor, group: dict[str, Any]
    ) -> dict[str, Any]:
        """With a row for each of the table's, so that a checkpoint can be read into it in place."""
        if (keys := _keys_of(table)) is None:
            return state
        if "keys" in state:
            # On a copy, since the table's own load may be yet to come.
            state = {k: v.clone() if isinstance(v, Tensor) else v for k, v in state.items()}
            row_state.follow_keys(state, keys, group)
        row_state.fit(state, table, table.shape, group, self._native(group))
        self._lent_keys.add(keys, state["moments"])
        return {**state, "keys": keys, "format_version": row_state.KEYED_FORMAT}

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
        natives = [
            self._native({k: g[k] for k in g.keys() - self._lacked_options(g)}) for g in groups
        ]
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
