"""Row-wise Adagrad on arrays that the caller owns."""

from hotrow import _core
from hotrow._typing import Array
from hotrow.ops.sparse_rows import SparseRows


def rowwise_adagrad(
    table: Array,
    moment: Array,
    grad: SparseRows,
    *,
    lr: float,
    eps: float = 1e-8,
    weight_decay: float = 0,
    counter: Array | None = None,
    halflife: float | None = None,
    seed: int = 0,
) -> None:
    """Update, in place, the rows that ``grad`` names. With ``g`` the sum of a row's gradients::

        g += weight_decay * f * w
        moment += mean(g * g)
        w -= lr * g / (sqrt(moment) + eps)

    Args:
        table: Floats, ``[rows, width]``.
        moment: float32 ``[rows]``.
        grad: Must be finite.
        lr: The learning rate.
        eps: Added to the root.
        weight_decay: The decay of a row that is touched.
        counter: The counts of ``rowwise_counter``, which are only read. With them, ``f`` is
            ``halflife / counter[row]``, so that rare rows decay more at each touch; else 1.
        halflife: The counter's.
        seed: For the stochastic rounding of a 16-bit table. Pass the step's number.
    """
    if not isinstance(grad, SparseRows):
        raise TypeError(
            f"rowwise_adagrad: grad is a {type(grad).__name__}, but must be a SparseRows"
        )
    settings = {
        "lr": lr,
        "eps": eps,
        "weight_decay": weight_decay,
        "counter": counter,
        "halflife": halflife,
        "seed": seed,
    }
    _core.rowwise_adagrad(table, moment, grad.rows, grad.values, grad.height, settings)
