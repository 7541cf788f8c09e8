"""Which of hotrow's rules does exactly what a group of one of torch's optimisers does."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

Group = dict[str, Any]


class NoRuleError(ValueError):
    """hotrow has no rule for a table's optimiser. The message says why."""


class Rule(NamedTuple):
    """One of torch's optimisers, as a rule of hotrow's."""

    settings: dict[str, Any]  # as the extension takes them
    moments: tuple[str, ...] = ()  # their names in torch's state
    step: type | None = None  # the type of torch's count of the steps, if it has one


def _refuse(problem: object, reason: str) -> None:
    if problem:
        raise NoRuleError(reason)


def _settings(rule: str, group: Group, **more: Any) -> dict[str, Any]:
    decay = float(group.get("weight_decay", 0))
    return {"rule": rule, "lr": float(group["lr"]), "weight_decay": decay, **more}


def _sgd(group: Group, sparse: bool) -> Rule:
    _refuse(sparse and group["weight_decay"], "SGD has no weight decay for a sparse gradient")
    if group["momentum"] == 0:
        return Rule(_settings("dense_sgd" if group["weight_decay"] else "sgd", group))
    own = {name: float(group[name]) for name in ("momentum", "dampening", "nesterov")}
    return Rule(_settings("momentum", group, own=own), ("momentum_buffer",))


def _adagrad(group: Group, _sparse: bool) -> Rule:
    _refuse(group["weight_decay"], "Adagrad's weight decay has no closed form")
    return Rule(_settings("adagrad", group, eps=_eps(group)), ("sum",), torch.Tensor)


def _adam_like(rule: str, group: Group, step: type) -> Rule:
    settings = _settings(rule, group, eps=_eps(group), betas=tuple(map(float, group["betas"])))
    return Rule(settings, ("exp_avg", "exp_avg_sq"), step)


def _adamw(group: Group, sparse: bool) -> Rule:
    _refuse(sparse, "Adam takes no sparse gradient")
    _refuse(group["amsgrad"], "amsgrad has no closed form")
    _refuse(
        group["weight_decay"] and not group.get("decoupled_weight_decay", True),
        "Adam's weight decay has no closed form, unlike AdamW's",
    )
    return _adam_like("adamw", group, torch.Tensor)


def _adam(group: Group, sparse: bool) -> Rule:
    return _adamw({"decoupled_weight_decay": False, **group}, sparse)


def _sparse_adam(group: Group, sparse: bool) -> Rule:
    _refuse(not sparse, "SparseAdam takes no dense gradient")
    return _adam_like("adam", group, int)


def _eps(group: Group) -> float:
    _refuse(group["eps"] < 1e-20, f"eps is {group['eps']}")
    return float(group["eps"])


# By exact class, since a subclass may have a step of its own.
RULES: dict[type, Callable[[Group, bool], Rule]] = {
    torch.optim.SGD: _sgd,
    torch.optim.Adagrad: _adagrad,
    torch.optim.Adam: _adam,
    torch.optim.AdamW: _adamw,
    torch.optim.SparseAdam: _sparse_adam,
}


def rule_of(kind: type, group: Group, sparse: bool) -> Rule:
    """For tables whose gradients are, or are not, ``sparse``."""
    _refuse(kind not in RULES, f"hotrow has no rule for {kind.__name__}")
    for option in "differentiable", "capturable":
        _refuse(group.get(option), f"{option}=True")
    return RULES[kind](group, sparse)
