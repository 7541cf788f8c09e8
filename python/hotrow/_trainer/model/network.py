"""The dense layers of DCN-V2 (Wang and others, 2021): low-rank crosses beside an MLP."""

import math

import numpy as np
import torch
from torch import Tensor

_CROSS_LAYERS = 2
_CROSS_RANK = 32
_HIDDEN = (64, 32)
_DENSE_LR = 0.001
_AVERAGE_POWER = 1
"""Step t counts in the averaged weights as about t to this power."""


def _layer_shapes(width: int) -> list[tuple[int, ...]]:
    """In the order in which `network` takes them."""
    rank, shapes = min(_CROSS_RANK, width), list[tuple[int, ...]]()
    for _ in range(_CROSS_LAYERS):
        shapes += [(width, rank), (rank, width), (width,)]
    for inputs, outputs in zip((width, *_HIDDEN), _HIDDEN, strict=False):
        shapes += [(inputs, outputs), (outputs,)]
    return [*shapes, (_HIDDEN[-1],), (width,)]


def weight_count(width: int) -> int:
    return sum(map(math.prod, _layer_shapes(width)))


def network(rows: Tensor, dense: Tensor) -> Tensor:
    shapes = _layer_shapes(rows.shape[1])
    pieces = dense.split([math.prod(shape) for shape in shapes])
    layers = (piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True))
    crossed = hidden = rows
    for _ in range(_CROSS_LAYERS):
        down, up, bias = next(layers), next(layers), next(layers)
        crossed = torch.addcmul(crossed, rows, torch.addmm(bias, crossed @ down, up))
    for _ in _HIDDEN:
        matrix, bias = next(layers), next(layers)
        hidden = torch.addmm(bias, hidden, matrix).relu()
    # The linear model already has each value's own effect.
    return torch.addmv(hidden @ next(layers), crossed - rows, next(layers))


class Dense:
    """All dense weights as one vector, so that a step is a few calls; Adam's state; the average."""

    def __init__(self, width: int, seed: int, device: torch.device) -> None:
        random = np.random.default_rng(seed)
        # The vectors are the biases and the last layer, so the output starts at 0.
        layers = [
            random.standard_normal(shape, np.float32).ravel() / math.sqrt(shape[0])
            if len(shape) == 2
            else np.zeros(shape, np.float32)
            for shape in _layer_shapes(width)
        ]
        self.average = torch.tensor(np.concatenate(layers), device=device)
        self.weights = self.average.clone().requires_grad_()
        self.optimizer = torch.optim.Adam([self.weights], _DENSE_LR)
        self.optimizer.state[self.weights] = {
            "step": torch.zeros((), dtype=torch.float64, device="cpu"),
            "exp_avg": torch.zeros_like(self.average),
            "exp_avg_sq": torch.zeros_like(self.average),
        }

    @property
    def steps(self) -> int:
        return int(self.optimizer.state[self.weights]["step"])

    def training_state(self) -> dict[str, Tensor]:
        state = self.optimizer.state[self.weights]
        adam = {f"adam/{name}": state[name].view(-1) for name in state}
        return {"latest": self.weights.detach(), **adam}

    def step(self) -> None:
        self.optimizer.step()
        self.weights.grad = None
        share = (1 + _AVERAGE_POWER) / (self.steps + _AVERAGE_POWER)
        self.average.lerp_(self.weights.detach(), share)
