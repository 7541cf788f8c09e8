"""An embedding that grows as keys arrive."""

import copy
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

import hotrow
from hotrow.torch import _arguments as given
from hotrow.torch import _engine, _native, _stored_keys
from hotrow.torch._bags import Bags, lookup_of
from hotrow.torch._gradients import plain
from hotrow.torch._growth import Growth, is_check_of, key_check_of, keys_in
from hotrow.torch._key_graph import rows_in_graph, sorted_copy
from hotrow.torch._layer import TableLayer
from hotrow.torch._memory import mark_growing
from hotrow.torch._passes import accumulates
from hotrow.torch._private import (
    has_own_memory,
    is_exporting,
    is_traced,
    is_transformed,
    weight_of,
    while_loading,
)
from hotrow.torch._replicas import refuse_under_ddp
from hotrow.torch._sharding import Shard, mark_tables

Keys = Tensor | Sequence[int] | Sequence[str]
_FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


class DynamicEmbedding(TableLayer):
    """Looks up raw 64-bit keys, or strings, through a ``Vocabulary``: no size, no collisions.

    In training mode each call is one ``update`` of the vocabulary; in evaluation mode nothing
    changes. Keys without a row share row 0, which starts at zero and is trained. The gradient is
    sparse, and ``weight`` grows, so train it with an optimiser from ``hotrow.torch.optim``.

    Args:
        embedding_dim: The width of a row.
        min_count: As for ``hotrow.Vocabulary``.
        max_rows: Likewise. The row of an evicted key starts afresh, with its optimiser state.
        halflife: Likewise.
        dtype: A float type; by default torch's.
        init_scale: New rows are normal, with this standard deviation. The default is torch's, but
            a model that multiplies rows by each other needs a small one, such as 0.01.

    Attributes:
        weight: The table, with a row for each of the vocabulary's.
    """

    _op = "DynamicEmbedding"
    _shard: Shard | None = None
    _key_check: Tensor | None
    _real: tuple[Tensor, Tensor | None]

    def __init__(
        self,
        embedding_dim: int,
        *,
        min_count: float = 1,
        max_rows: int | None = None,
        halflife: float | None = None,
        dtype: torch.dtype | None = None,
        init_scale: float = 1.0,
    ) -> None:
        super().__init__()
        op = self._op
        self.embedding_dim = given.integer(op, "embedding_dim", embedding_dim)
        if self.embedding_dim < 1:
            raise ValueError(f"{op}: embedding_dim is {embedding_dim}, but must be at least 1")
        if dtype is not None and dtype not in _FLOATS:
            raise TypeError(f"{op}: dtype is {dtype}, but must be a float of 16, 32 or 64 bits")
        self._init_scale = given.real(op, "init_scale", init_scale)
        most = min(torch.finfo(dtype or torch.get_default_dtype()).max, 1e38) / 8
        if not 0 <= self._init_scale <= most:
            raise ValueError(f"{op}: init_scale is {init_scale}, but must be from 0 to {most:.4g}")
        vocabulary = hotrow.Vocabulary(min_count=min_count, max_rows=max_rows, halflife=halflife)
        self.weight = nn.Parameter(torch.zeros(1, self.embedding_dim, dtype=dtype))
        self._growth = self._follow(vocabulary, int(torch.randint(2**62, (), device="cpu")))
        self.register_buffer("_key_check", key_check_of(vocabulary).to(self.weight.device))
        self._enrol()

    @property
    def vocabulary(self) -> hotrow.Vocabulary:
        """Which key has which row. Loading a ``state_dict`` replaces it."""
        return self._growth.vocabulary

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Give each row the values that it started with. The keys stay."""
        self.vocabulary._hold(self._settle)
        rows = self._growth.first_rows(
            nn.functional.pad(keys_in(self.vocabulary), (1, 0)), self.weight
        )
        rows[0] = 0
        self.weight.copy_(rows)

    @torch.compiler.disable
    def forward(self, keys: Keys) -> Tensor:
        """Returns ``keys.shape + (embedding_dim,)``."""
        if self._shard is not None:
            return self._shard.forward(self, keys)
        if is_traced() or is_exporting():
            return self._in_graph(keys)
        return self._read(keys, partial(lookup_of, self._op))

    def _read(self, keys: Any, bags_of: Callable[[Tensor], Bags]) -> Tensor:
        """``bags_of`` makes the call from the keys' rows."""
        vocabulary, weight = self.vocabulary, weight_of(self)
        is_counting = self.training and not vocabulary.frozen
        if is_counting or (weight.requires_grad and torch.is_grad_enabled()):
            refuse_under_ddp(self._op, weight)
        # The vocabulary is on the host, and the backward pass may need the keys as they are now.
        keys = keys.to("cpu", copy=True) if isinstance(keys, Tensor) else copy.copy(keys)
        before = None if isinstance(weight, nn.Parameter) else vocabulary._native.fingerprint()
        rows = _native.call(vocabulary.update if self.training else vocabulary.lookup, keys)
        if not is_counting:
            self._check()
        elif before not in (None, vocabulary._native.fingerprint()):
            raise RuntimeError(
                f"{self._op}: the call admitted keys, but the weights that were swapped in have no "
                "rows for them: freeze the vocabulary before functional_call"
            )
        bags = bags_of(torch.as_tensor(rows, device=weight.device))
        result: Tensor = _Read.apply(self, keys, bags, weight)
        return result

    def _in_graph(self, keys: Any) -> Tensor:
        problem = None
        if is_transformed():
            problem = "torch.func cannot transform it: look up the rows with .vocabulary"
        elif self.training and not self.vocabulary.frozen:
            problem = "a graph cannot admit keys: call eval() before it is traced or exported"
        elif self.vocabulary._state()[0]["holds_strings"]:
            problem = "its keys are strings, but those of a graph must be integers"
        if problem is not None:
            raise RuntimeError(f"{self._op}: {problem}")
        with ThreadPoolExecutor(1) as pool:  # a tracer sees only its own thread
            pool.submit(self._check).result()
            known, rows = pool.submit(sorted_copy, self.vocabulary, self._own()[0]).result()
        return rows_in_graph(known, rows, given.tensor(self._op, "keys", keys))

    def _own(self) -> tuple[Tensor, Tensor | None]:
        """The table and its key check, even while a tracer or ``functional_call`` swaps them."""
        weight = weight_of(self)
        is_own = isinstance(weight, nn.Parameter) and has_own_memory(weight)
        return (weight, self._key_check) if is_own else self._real

    # Following the vocabulary, which holds off other threads meanwhile

    def _follow(self, vocabulary: hotrow.Vocabulary, seed: int) -> Growth:
        vocabulary._layers.add(self)
        return Growth(vocabulary, seed, self._init_scale)

    @torch.inference_mode(False)
    @torch.no_grad()
    def _prepare(self) -> None:
        self._check()
        weight = self._own()[0]
        if weight.is_cpu and weight.is_shared():
            raise RuntimeError(
                f"{self._op}: its weights are in shared memory, but its keys cannot be, so each "
                "process would give the same rows to other keys: freeze the vocabulary first, or "
                "use hotrow.distributed.shard"
            )
        self._growth.prepare(weight)

    def _settle(self) -> None:
        if not self._growth.is_settled():
            self._catch_up()

    @torch.inference_mode(False)
    @torch.no_grad()
    def _catch_up(self) -> None:
        weight = self._own()[0]
        self._growth.settle(weight)
        self._renew_check()
        self._growth.end_settling(weight)

    def _renew_check(self) -> None:
        if self._key_check is not None:
            weight = self._own()[0]
            self._key_check = key_check_of(self.vocabulary).to(weight.device)
            self._real = (weight, self._key_check)

    def _has_own_keys(self) -> bool:
        weight, check = self._own()
        if not has_own_memory(weight):
            return True
        is_checked = check is None or is_check_of(check, self.vocabulary)
        return is_checked and len(weight) == self.vocabulary.rows

    def _check(self) -> None:
        """Settles, and refuses weights that belong to other keys."""

        def is_sound() -> bool:
            self._settle()
            return self._has_own_keys()

        if not self.vocabulary._hold(is_sound):
            raise RuntimeError(
                f"{self._op}: its weights came from a layer whose rows belong to other keys. To "
                "average copies, freeze the vocabulary before making them; to take a layer's keys "
                "too, use load_state_dict; under DDP, use hotrow.distributed.shard"
            )

    def _switch_to(self, growth: Growth, weights: Tensor | None) -> None:
        """Takes other keys and, unless None, their rows: both or neither."""
        self.vocabulary._hold(self._settle)
        growth.replace(self._growth, weights)
        try:
            self._growth = growth
            self._settle()
        except BaseException:
            self._settle()
            raise

    def _enrol(self, *_: object) -> None:
        super()._enrol()
        for table in self.parameters():
            mark_growing(table)
            self._real = (table, getattr(self, "_key_check", None))

    def register_parameter(self, name: str, param: nn.Parameter | None) -> None:
        """As in torch."""
        super().register_parameter(name, param)
        self._enrol()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        self.vocabulary._hold(self._settle)
        was_sound = self._has_own_keys()
        super()._apply(fn, recurse)
        if was_sound:  # to_empty() has just lost the check
            self._renew_check()
        return self

    # Saving and loading

    def get_extra_state(self) -> Tensor:
        return _stored_keys.to_tensor(self.vocabulary, self._growth.seed)

    def set_extra_state(self, state: Any) -> None:
        if state is not self._growth:  # else it was loaded with the weights
            self._switch_to(self._follow(*_stored_keys.from_state(self._op, state)), None)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        save = partial(super()._save_to_state_dict, destination, prefix, keep_vars)

        def save_checked() -> None:
            self._check()
            save()
            if self._key_check is not None and has_own_memory(self.weight):
                self._growth.lent_checks.add(destination[f"{prefix}_key_check"], self.weight)

        if is_traced():
            save()
        else:
            self.vocabulary._hold(save_checked)

    def _load_from_state_dict(self, *args: Any) -> None:
        # As the last hook, since the user's may rename or add keys.
        with while_loading(self, self._load_rows):
            super()._load_from_state_dict(*args)

    @torch.inference_mode(False)
    def _load_rows(self, state_dict: Any, prefix: str, metadata: Any, *_: object) -> None:
        if self._shard is not None:
            self._shard.check_loading(state_dict, prefix)
        op, weight = self._op, self.weight
        saved, extra = state_dict.get(f"{prefix}weight"), state_dict.get(f"{prefix}_extra_state")
        if (saved is None) != (extra is None):
            raise ValueError(
                f"{op}: {prefix}weight and {prefix}_extra_state must be loaded together"
            )
        if saved is None and f"{prefix}_key_check" in state_dict:
            state_dict[f"{prefix}_key_check"] = self._key_check  # the weights stay, so it does
        if saved is None or extra is self._growth:
            return
        growth = self._follow(*_stored_keys.from_state(op, extra))
        vocabulary = growth.vocabulary
        if saved.shape != (vocabulary.rows, self.embedding_dim):
            raise ValueError(
                f"{op}: {prefix}weight has shape {list(saved.shape)}, but must "
                f"have shape {[vocabulary.rows, self.embedding_dim]}"
            )
        check = state_dict.get(f"{prefix}_key_check", key_check_of(vocabulary))
        if not is_check_of(check, vocabulary):
            raise ValueError(
                f"{op}: {prefix}weight belongs to other keys than {prefix}_extra_state. A state "
                "dict shares its layer's memory, in which rows may since have gone to other keys: "
                "keep one with copy.deepcopy"
            )
        weights = growth.new_weights(weight).copy_(saved.detach())
        self._switch_to(growth, weights)
        # What torch then copies or, with assign=True, takes, must be no other layer's memory.
        assigns = metadata.get("assign_to_params_buffers")
        is_like = (saved.device, saved.dtype) == (weight.device, weight.dtype)
        state_dict[f"{prefix}weight"] = (
            saved.detach().clone() if assigns and not is_like else weights
        )
        state_dict[f"{prefix}_key_check"] = key_check_of(vocabulary).to(saved.device)
        state_dict[f"{prefix}_extra_state"] = growth

    def __getstate__(self) -> dict[str, Any]:
        self.vocabulary._hold(self._settle)
        state = super().__getstate__()
        del state["_growth"], state["_real"]
        return {**state, "_vocabulary": self.vocabulary, "_seed": self._growth.seed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle from before layers had a scale and a key check lacks them.
        state = {"_init_scale": 1.0} | state
        vocabulary, seed = state.pop("_vocabulary"), state.pop("_seed")
        state.pop("_rows_started", None)
        super().__setstate__(state)
        mark_tables([self.weight], self._shard)
        self._growth = self._follow(vocabulary, seed)
        if not hasattr(self, "_key_check"):
            self.register_buffer("_key_check", key_check_of(vocabulary).to(self.weight.device))
            self._enrol()

    def extra_repr(self) -> str:
        return f"{self.embedding_dim}, keys={len(self.vocabulary)}"


class _Read(torch.autograd.Function):
    """Gives autograd no gradient: it holds a gradient to the shape that the table once had."""

    @staticmethod
    def forward(ctx: Any, layer: DynamicEmbedding, keys: Any, bags: Bags, weight: Tensor) -> Tensor:
        ctx.layer, ctx.keys, ctx.bags, ctx.weight = layer, keys, bags, weight
        ctx.fingerprint = layer.vocabulary._native.fingerprint()
        return bags.pool([weight])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, ...]:
        vocabulary, bags, grad = ctx.layer.vocabulary, ctx.bags, plain(grad)
        if not accumulates(ctx.next_functions[-1][0], bags.op):
            return None, None, None, None
        if vocabulary._native.fingerprint() != ctx.fingerprint:
            # A later call may have given some of these rows to other keys.
            rows = bags.ids.reshape(-1)
            now = torch.as_tensor(vocabulary.lookup(ctx.keys), device=rows.device).reshape(-1)
            if not (kept := (now == rows) | (rows == 0)).all():
                bags, grad = lookup_of(bags.op, rows[kept]), _for_each_id(bags, grad)[kept]
        _engine.backward(ctx, [ctx.weight], [ctx.weight], bags, grad, True, grows=True)
        return None, None, None, None


def _for_each_id(bags: Bags, grad: Tensor) -> Tensor:
    """The gradient of each id's row, from that of a look-up, a sum or a mean."""
    if bags.offsets is None:
        return grad.reshape(-1, grad.shape[-1])
    sizes = bags.offsets.diff()
    grad = (grad / sizes[:, None] if bags.mode == "mean" else grad).repeat_interleave(sizes, 0)
    return grad if bags.weights is None else grad * bags.weights[:, None].to(grad)
