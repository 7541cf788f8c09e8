"""hotrow's kernels as the layers call them: on no more threads than ``torch.set_num_threads``.

Tensors that autograd tracks need not be detached.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from hotrow import _core

call: Callable[..., Any] = partial(_core.with_threads, torch.get_num_threads)


def _bounded(function: Callable[..., Any]) -> Callable[..., Any]:
    return partial(call, function)


catch_up = _bounded(_core.catch_up)
check_finite = _bounded(_core.check_finite)
gather_from_stack = _bounded(_core.gather_from_stack)
lookup_table = _bounded(_core.lookup_table)
lookup_table_grad = _bounded(_core.lookup_table_grad)
merge_rows = _bounded(_core.merge_rows)
normal_rows = _bounded(_core.normal_rows)
read_rows = _bounded(_core.read_rows)
route_rows = _bounded(_core.route_rows)
tables_dense_grad = _bounded(_core.tables_dense_grad)
tables_grad = _bounded(_core.tables_grad)
tables_weights_grad = _bounded(_core.tables_weights_grad)
to_dense = _bounded(_core.to_dense)
update_tables = _bounded(_core.update_tables)
