"""Every private name of torch's that hotrow uses, so that a new release is checked in one place.

Left out are the methods that torch asks a subclass to override, such as ``_load_from_state_dict``.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.autograd.graph import Node
from torch.fx import _symbolic_trace
from torch.nn.parallel import DistributedDataParallel, distributed

# Sparse tensors, whether or not they are coalesced

sparse_values: Callable[[Tensor], Tensor] = Tensor._values
sparse_size: Callable[[Tensor], int] = Tensor._nnz
sparse_indices: Callable[[Tensor], Tensor] = Tensor._indices


def sparse_rows(grad: Tensor) -> Tensor:
    return grad._indices()[0]


set_coalesced: Callable[[Tensor, bool], Tensor] = Tensor._coalesced_


def has_kernel(operator: str, dispatch_key: str) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(operator, dispatch_key)


# Subclasses of Tensor

unobserved: Any = torch._C.DisableTorchFunctionSubclass  # a context without __torch_function__
NO_TORCH_FUNCTION: Any = torch._C._disabled_torch_function_impl
new_wrapper: Callable[..., Any] = Tensor._make_wrapper_subclass

# Optimisers

UNSCALE = torch.ops.aten._amp_foreach_non_finite_check_and_unscale_


def add_one(counts: list[Tensor]) -> None:
    """A tensor is the quicker addend, but a GPU takes none from the CPU."""
    if all(count.is_cpu for count in counts):
        torch._foreach_add_(counts, _ONE, alpha=1.0)
    else:
        torch._foreach_add_(counts, 1)


_ONE = torch.ones((), device="cpu")


def run_first(handle: Any) -> Any:
    """Moves a hook before those that were registered earlier."""
    handle.hooks_dict_ref().move_to_end(handle.id, last=False)
    return handle


def increment_versions(tables: list[Tensor]) -> None:
    if _TAKES_LISTS:
        torch.autograd.graph.increment_version(tables)
    else:
        for table in tables:
            torch.autograd.graph.increment_version(table)


_TAKES_LISTS = torch.__version__ >= "2.5"

# Modules


def weight_of(layer: nn.Module) -> Any:
    """``layer.weight``, without the microsecond that ``nn.Module`` takes to find it."""
    weight = layer._parameters.get("weight")
    return layer.weight if weight is None else weight


def parameters_in(tables: nn.ParameterList) -> list[Any]:
    """``list(tables)``, likewise."""
    own = tables._parameters
    return list(own.values()) if len(own) == len(tables) else list(tables)


def while_loading(layer: nn.Module, hook: Callable[..., None]) -> Any:
    """A context in which ``hook`` is the last to see a state dict before it is loaded."""
    return layer._register_load_state_dict_pre_hook(hook)


# Tracers and transforms


def is_traced() -> bool:
    """Whether ``jit.trace``, ``fx`` or ``make_fx`` is recording, or ``torch.func`` is at work."""
    return bool(
        is_jit_tracing()
        or _are_transforms_active()
        or _symbolic_trace._is_fx_tracing_flag
        or (_dispatch_modes() and _proxy_mode() is not None)
    )


is_jit_tracing = torch._C._is_tracing
_are_transforms_active = torch._C._are_functorch_transforms_active
_dispatch_modes = torch._C._len_torch_dispatch_stack


def _proxy_mode() -> object:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY)


def is_in_dual_level() -> bool:
    return forward_ad._current_level >= 0


def has_own_memory(tensor: Tensor) -> bool:
    """False for a subclass that only stands for its values, such as a ``DTensor``."""
    return not torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)


# Questions that the compiler answers once, as it traces. Each has a second name, since torch 2.4
# stores the answer as a global, under the name that the function was defined with.


@torch.compiler.assume_constant_result
def _was_transformed() -> bool:
    """Whether ``torch.func`` is at work."""
    return _are_transforms_active()


@torch.compiler.assume_constant_result
def _was_whole_graph() -> bool:
    """Whether ``torch.compile`` is tracing with ``fullgraph=True``."""
    from torch._dynamo.symbolic_convert import InstructionTranslator

    return bool(InstructionTranslator.current_tx().one_graph)


is_transformed, must_not_break_graph = _was_transformed, _was_whole_graph
is_exporting: Callable[[], bool] = getattr(torch.compiler, "is_exporting", lambda: False)


def is_inside_compiler() -> bool:
    """Whether this is the compiler's own code at work, and not the code that it compiles."""
    return torch._guards.CompileContext.try_get() is not None


def promise_size(size: int, most: int) -> None:
    """Tells ``torch.export`` the range of a number that was read from a tensor."""
    torch._check(size >= 0)
    torch._check(size <= most)


def dtensor_type() -> Any:
    """``DTensor``, or no type if nothing has imported it."""
    module = sys.modules.get("torch.distributed.tensor") or sys.modules.get(
        "torch.distributed._tensor"
    )
    return getattr(module, "DTensor", ())


# Autograd

pass_number: Callable[[], int] = torch._C._current_graph_task_id


def after_pass(callback: Callable[[], None]) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(callback)


def will_run(node: Node) -> bool:
    """Raises ``RuntimeError`` if ``torch.autograd.grad`` is to return this leaf's gradient."""
    return bool(torch._C._will_engine_execute_node(node))


# False in ``torch.autograd.grad``, and in ``backward(inputs=...)``.
is_whole_pass: Callable[[], bool] = torch.autograd.Variable._execution_engine.is_checkpoint_valid


def unwrapped_apply(function: Any) -> Callable[..., Tensor]:
    """``function.apply``, without the 3 microseconds that prepare it for ``torch.func``."""
    apply: Callable[..., Tensor] = super(torch.autograd.Function, function).apply
    return apply


HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")


def has_hooks(table: Tensor) -> bool:
    return bool(table._backward_hooks or table._post_accumulate_grad_hooks)


# DistributedDataParallel

IGNORED_BY_DDP = "_ddp_params_and_buffers_to_ignore"


def active_ddp() -> DistributedDataParallel | None:
    """The one whose forward pass is running."""
    return DistributedDataParallel._active_ddp_module


def is_joining(ddp: DistributedDataParallel) -> bool:
    return bool(ddp._join_config.enable)


def tensors_in(output: object) -> Iterable[Tensor]:
    found: Iterable[Tensor] = distributed._find_tensors(output)
    return found


def take_from_reducer(ddp: Any, names: Sequence[str]) -> None:
    """Stops DDP from averaging these parameters. It builds its reducer anew, as when unpickled."""
    ddp.parameters_to_ignore = {*ddp.parameters_to_ignore, *names}
    ddp._remove_autograd_hooks()
    build = getattr(ddp, "_build_params_for_reducer", None) or ddp._build_parameters_for_reducer
    parameters, sparse = build()
    if not parameters:
        ddp._delay_all_reduce_all_params = True  # a reducer cannot be empty, and this bypasses it
        return
    known_as = ddp._build_debug_param_to_name_mapping(parameters)
    ddp._ddp_init_helper(parameters, sparse, known_as, ddp.static_graph)
    ddp._has_rebuilt_buckets = ddp._static_graph_delay_allreduce_enqueued = False
    if ddp.static_graph:
        ddp.reducer._set_static_graph()
        ddp.logger._set_static_graph()
    hooks, ddp._comm_hooks = ddp._comm_hooks, []
    for hook, state in hooks:
        ddp.register_comm_hook(state, hook)


def version_of(tensor: Tensor) -> int:
    """It rises with each write. 0 for a tensor that was made in inference mode."""
    return 0 if tensor.is_inference() else tensor._version
