"""Tables under ``DistributedDataParallel``.

DDP settles when it is made which gradients it will average, and in what form. A hotrow optimiser
usually comes later, and makes a table's gradient sparse. So hotrow takes such tables out of DDP's
hands before the next forward pass, and exchanges their gradients at the end of each backward pass.
A DDP that has no such table is left as it is.
"""

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from hotrow.torch._disk_rows import disk_tables_of
from hotrow.torch._exchange import average_gradients
from hotrow.torch._layer import TableLayer
from hotrow.torch._links import Link, follow_groups, known_link
from hotrow.torch._private import active_ddp, is_joining, take_from_reducer, tensors_in
from hotrow.torch._sharding import shard_of

_TAKEN = (
    "_hotrow_exchanged"  # on a DDP, and so on its copies: the names of the tables taken from it
)


class Replicas:
    """The tables of one DDP."""

    at_backward: ClassVar[Callable[["Replicas"], None]]  # the engine's: asks for an `exchange`

    def __init__(self, ddp: DistributedDataParallel) -> None:
        self._ddp: Any = weakref.proxy(ddp)
        taken = set(vars(ddp).get(_TAKEN, ()))
        _add_hooks(ddp)
        self._names: dict[Tensor, list[str]] = {}
        for name, table in ddp.module.named_parameters(remove_duplicate=False):
            is_ignored = name in ddp.parameters_to_ignore and name not in taken
            if table.dim() == 2 and not is_ignored and shard_of(table) is None:
                self._names.setdefault(table, []).append(name)
        self._taken = {table for table, names in self._names.items() if names[0] in taken}

    def exchanges(self, table: Tensor) -> bool:
        return table in self._taken

    def follow(self) -> None:
        """Takes the tables of hotrow's layers that need it, before any rank has used them."""
        follow_groups()
        for table in self._names:
            if (link := known_link(table)) is not None:
                link.replicas = weakref.ref(self)
        for_layers = self._layer_tables() if len(self._taken) < len(self._names) else []
        self.take(table for table, sparse in for_layers if self.needs_taking(table, sparse))

    def needs_taking(self, table: Tensor, sparse: bool) -> bool:
        if table in self._taken or table not in self._names or not table.requires_grad:
            return False
        link = known_link(table)
        # Under Join, a table of torch's optimiser is better left to torch than refused.
        if link is not None and not (link.keeps_layout and is_joining(self._ddp)):
            return True
        if not sparse:
            return False
        # DDP expects sparse gradients of torch's two layers alone, and only through autograd.
        holder = self._ddp.module.get_submodule(self._names[table][0].rpartition(".")[0])
        return table.dtype is torch.float16 or not isinstance(
            holder, nn.Embedding | nn.EmbeddingBag
        )

    def take(self, tables: Iterable[Tensor]) -> None:
        if not (fresh := list(tables)):
            return
        names = [name for table in fresh for name in self._names[table]]
        # DDP spells the names of the module's own parameters both with a dot and without.
        take_from_reducer(self._ddp, [*names, *(f".{name}" for name in names if "." not in name)])
        getattr(self._ddp, _TAKEN).extend(names)
        self._taken.update(fresh)

    def expect_backward(self, output: object) -> None:
        """All ranks must exchange, even one that used no table, so this hangs on DDP's output."""
        if not (self._taken and self._ddp.require_backward_grad_sync):
            return
        if is_joining(self._ddp):
            raise RuntimeError(
                "DistributedDataParallel: Join cannot stand in for a rank in the exchange of "
                "hotrow's tables: loop over hotrow.distributed.lockstep instead"
            )
        for tensor in tensors_in(output):
            if tensor.grad_fn is not None:
                tensor.register_hook(lambda _: Replicas.at_backward(self))

    def exchange(self) -> list[Link]:
        """Averages the tables' ``.grad`` over the ranks, and returns their links."""
        tables = [table for table in self._names if table in self._taken and table.requires_grad]
        links = list(map(known_link, tables))
        if tables and self._ddp.process_group.size() > 1:
            average_gradients(tables, links, self._ddp.process_group, self._ddp.device)
        return [link for link in links if link is not None]

    def _layer_tables(self) -> list[tuple[Tensor, bool]]:
        layers = (each for each in TableLayer.alive() if hasattr(each, "sparse"))
        return [(table, bool(layer.sparse)) for layer in layers for table in layer.parameters()]


_KNOWN: "weakref.WeakSet[DistributedDataParallel]" = weakref.WeakSet()
_WATCHED: "weakref.WeakKeyDictionary[DistributedDataParallel, Replicas]" = (
    weakref.WeakKeyDictionary()
)


def _replicas_of(ddp: DistributedDataParallel) -> Replicas:
    if ddp not in _WATCHED:
        _WATCHED[ddp] = Replicas(ddp)
    return _WATCHED[ddp]


@torch.compiler.disable
def _before_forward(ddp: DistributedDataParallel, _inputs: object) -> None:
    if torch.is_grad_enabled():
        _replicas_of(ddp).follow()


@torch.compiler.disable
def _after_forward(ddp: DistributedDataParallel, _inputs: object, output: object) -> None:
    if torch.is_grad_enabled():
        _replicas_of(ddp).expect_backward(output)


def notice(
    ddp: DistributedDataParallel, tables: Sequence[Tensor], sparse: bool, result: Tensor
) -> None:
    """For a call inside DDP's forward pass that was not foreseen, such as one of the functions."""
    if not (sparse or any(map(known_link, tables))):
        return
    replicas = _replicas_of(ddp)
    if any(replicas.needs_taking(table, sparse) for table in tables):
        replicas.follow()
        replicas.take(table for table in tables if replicas.needs_taking(table, sparse))
    replicas.expect_backward(result)


def watch_linked() -> None:
    """Watches each DDP that holds a parameter of a hotrow optimiser."""
    for ddp in _KNOWN:
        if ddp not in _WATCHED and any(map(known_link, ddp.module.parameters())):
            _replicas_of(ddp)


def refuse_under_ddp(op: str, table: Tensor) -> None:
    ddp = active_ddp()
    if ddp is not None and ddp.process_group.size() > 1 and table in _replicas_of(ddp)._names:
        raise RuntimeError(
            f"{op}: under DistributedDataParallel each rank would give its rows to other keys, so "
            "the copies cannot stay equal: call hotrow.distributed.shard(model) before wrapping it"
        )


def _on_new_submodule(parent: nn.Module, name: str, module: nn.Module | None) -> None:
    """The one sign that a DDP is being made."""
    if not (isinstance(parent, DistributedDataParallel) and name == "module") or module is None:
        return
    if any(disk_tables_of(table) is not None for table in module.parameters()):
        raise RuntimeError("DistributedDataParallel: a table on disk cannot be copied to each rank")
    _KNOWN.add(parent)
    layers = [each for each in module.modules() if isinstance(each, TableLayer)]
    if any(getattr(each, "sparse", False) for each in layers) or any(
        map(known_link, module.parameters())
    ):
        _add_hooks(parent)


def _add_hooks(ddp: Any) -> None:
    if _TAKEN not in vars(ddp):
        vars(ddp)[_TAKEN] = []
        ddp.register_forward_pre_hook(_before_forward)
        ddp.register_forward_hook(_after_forward)


nn.modules.module.register_module_module_registration_hook(_on_new_submodule)
