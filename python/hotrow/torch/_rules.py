"""The classes of ``hotrow.torch.optim``."""

from typing import Any

from torch.optim.optimizer import ParamsT

from hotrow import _core, optim
from hotrow.optim import CowClip
from hotrow.torch._optimizer import FORMAT_VERSION, FusedOptimizer


class SGD(FusedOptimizer):
    """``w -= lr * (g + weight_decay * w)``"""

    _settings_type = optim.SGD

    def __init__(
        self,
        params: ParamsT,
        lr: float = 0.01,
        *,
        weight_decay: float = 0,
        halflife: float | None = None,
        cowclip: CowClip | None = None,
        in_backward: bool = False,
        seed: int = 0,
        format_version: int = FORMAT_VERSION,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            weight_decay=weight_decay,
            halflife=halflife,
            cowclip=cowclip,
            in_backward=in_backward,
            seed=seed,
            format_version=format_version,
        )


class Adagrad(FusedOptimizer):
    """As ``torch.optim.Adagrad``."""

    _settings_type = optim.Adagrad

    def __init__(
        self,
        params: ParamsT,
        lr: float = 0.01,
        *,
        eps: float = 1e-10,
        initial_accumulator_value: float = 0,
        weight_decay: float = 0,
        halflife: float | None = None,
        cowclip: CowClip | None = None,
        in_backward: bool = False,
        seed: int = 0,
        format_version: int = FORMAT_VERSION,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            eps=eps,
            initial_accumulator_value=initial_accumulator_value,
            weight_decay=weight_decay,
            halflife=halflife,
            cowclip=cowclip,
            in_backward=in_backward,
            seed=seed,
            format_version=format_version,
        )


class RowwiseAdagrad(FusedOptimizer):
    """Adagrad with one accumulator a row, so its state is 1/width of the table."""

    _settings_type = optim.RowwiseAdagrad

    def __init__(
        self,
        params: ParamsT,
        lr: float = 0.01,
        *,
        eps: float = 1e-8,
        initial_accumulator_value: float = 0,
        weight_decay: float = 0,
        halflife: float | None = None,
        cowclip: CowClip | None = None,
        in_backward: bool = False,
        seed: int = 0,
        format_version: int = FORMAT_VERSION,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            eps=eps,
            initial_accumulator_value=initial_accumulator_value,
            weight_decay=weight_decay,
            halflife=halflife,
            cowclip=cowclip,
            in_backward=in_backward,
            seed=seed,
            format_version=format_version,
        )


class Adam(FusedOptimizer):
    """As ``torch.optim.SparseAdam``, with decoupled decay on the rows that are touched."""

    _settings_type = optim.Adam

    def __init__(
        self,
        params: ParamsT,
        lr: float = 0.001,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        halflife: float | None = None,
        cowclip: CowClip | None = None,
        in_backward: bool = False,
        seed: int = 0,
        format_version: int = FORMAT_VERSION,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            halflife=halflife,
            cowclip=cowclip,
            in_backward=in_backward,
            seed=seed,
            format_version=format_version,
        )


class Named(FusedOptimizer):
    """Any rule of the C++ library, with the settings that ``hotrow.optim.Optimizer.named`` takes.

    A rule that moves the rows that a batch does not name is refused: use ``convert`` for those.
    """

    _settings_type = optim._Named

    def __init__(
        self,
        params: ParamsT,
        rule: str,
        *,
        in_backward: bool = False,
        seed: int = 0,
        format_version: int = FORMAT_VERSION,
        **settings: Any,
    ) -> None:
        named = optim._Named.of(rule, settings)
        if _core.optimizer(named._settings()).moves_idle_rows:
            raise ValueError(
                f"Named: rule is {rule!r}, which moves every row: give torch's own optimiser to "
                "ht.convert(model, optimizer) instead"
            )
        super().__init__(
            params, **vars(named), in_backward=in_backward, seed=seed, format_version=format_version
        )


# A pickle then names each class by its public path.
for _class in SGD, Adagrad, RowwiseAdagrad, Adam, Named:
    _class.__module__ = "hotrow.torch.optim"
