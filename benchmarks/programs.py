"""Trains programs from PyPI in their own loops, with and without `ht.convert(model, optimizer)`."""

import argparse
import contextlib
import itertools
import os
import sys
import tempfile
import time
import types
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

import hotrow.torch as ht
from benchmarks import machine, report, workloads
from benchmarks.cases.takeover import HEIGHTS


class Program(NamedTuple):
    model: torch.nn.Module
    optimizer: torch.optim.Optimizer
    epoch: Callable[[], float]  # trains, and returns the loss as the program reports it


def deepctr(**options: float) -> Program:
    """DeepFM, as in the package's Criteo example, on generated clicks with 840,000 ids."""
    # Importing the real one would ask PyPI for a newer version.
    sys.modules["deepctr_torch.utils"] = types.SimpleNamespace(check_version=print)  # type: ignore[assignment]
    from deepctr_torch.inputs import SparseFeat
    from deepctr_torch.models import DeepFM

    columns = [SparseFeat(f"C{number}", height) for number, height in enumerate(HEIGHTS)]
    data = {c.name: workloads.draw_ids("zipf", c.vocabulary_size, 12_800, 1)[0] for c in columns}
    labels = (data["C20"] + data["C9"]) % 2
    model = DeepFM(columns, columns, **options)
    model.compile("adam", "binary_crossentropy")
    return Program(
        model, model.optim, lambda: model.fit(data, labels, verbose=0).history["loss"][-1]
    )


def recbole(name: str) -> Program:
    """A model at the package's defaults, on the MovieLens 100K that comes with it."""
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.utils import get_model, get_trainer, init_seed

    for old, new in ("float_", "float64"), ("complex_", "complex128"), ("unicode_", "str_"):
        setattr(np, old, getattr(np, new))  # it was written for NumPy 1
    config = Config(name, "ml-100k")
    init_seed(config["seed"], config["reproducibility"])
    data = data_preparation(config, create_dataset(config))[0]
    model = get_model(name)(config, data.dataset)
    trainer = get_trainer(config["MODEL_TYPE"], name)(config, model)
    return Program(model, trainer.optimizer, partial(trainer._train_epoch, data, 0))


def summed_losses(optimizer: Any, loader: Any, loss_of: Callable[..., Any]) -> float:
    """The loop of PyTorch Geometric's examples."""
    total = 0.0
    for batch in loader:
        optimizer.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        optimizer.step()
        total += loss.item()
    return total / len(loader)


def transe() -> Program:
    """As in PyTorch Geometric's example, on generated triples over FB15k-237's entities."""
    from torch_geometric.nn import TransE

    model = TransE(14_541, 237, 50)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    triples = (torch.randint(size, (100_000,)) for size in (14_541, 237, 14_541))
    loader = model.loader(*triples, batch_size=1000, shuffle=True)
    return Program(model, optimizer, partial(summed_losses, optimizer, loader, model.loss))


def metapath2vec() -> Program:
    """As in PyTorch Geometric's example, on a generated graph. The walks are drawn once."""
    from torch_geometric.nn import MetaPath2Vec

    edges = torch.stack([torch.randint(size, (1_000_000,)) for size in (300_000, 500_000)])
    path = [("author", "writes", "paper"), ("paper", "written_by", "author")]
    graph = dict(zip(path, (edges, edges.flip(0)), strict=True))
    model = MetaPath2Vec(graph, 128, path, 50, 7, 5, 5, sparse=True)
    optimizer = torch.optim.SparseAdam(list(model.parameters()), lr=0.01)
    loader = list(itertools.islice(model.loader(batch_size=128), 2))
    return Program(model, optimizer, partial(summed_losses, optimizer, loader, model.loss))


PROGRAMS: dict[str, Callable[[], Program]] = {
    "DeepCTR-Torch DeepFM": deepctr,
    "DeepCTR-Torch DeepFM, no L2 penalty": partial(deepctr, l2_reg_linear=0, l2_reg_embedding=0),
    "RecBole BPR": partial(recbole, "BPR"),
    "RecBole NeuMF": partial(recbole, "NeuMF"),
    "PyTorch Geometric TransE": transe,
    "PyTorch Geometric MetaPath2Vec": metapath2vec,
}


def compare(make: Callable[[], Program], epochs: int) -> list[str]:
    """The two take turns, an epoch each. The first is not timed."""

    def seeded(seed: int, call: Callable[[], Any]) -> Any:
        torch.manual_seed(seed)
        np.random.seed(seed)
        return call()

    plain, converted = seeded(0, make), seeded(0, make)
    ht.convert(converted.model, converted.optimizer)
    seconds, losses = np.empty((epochs, 2)), [0.0, 0.0]
    for epoch in range(epochs):
        for who, program in enumerate((plain, converted)):
            start = time.perf_counter()
            losses[who] = seeded(epoch, program.epoch)
            seconds[epoch, who] = time.perf_counter() - start
    paths = ht.explain(converted.model).splitlines()
    ratios = seconds[1:, 0] / seconds[1:, 1]
    return [
        f"{sum('taken over' in path for path in paths)} of {len(paths)}",
        *(f"{loss:.6g}" for loss in losses),
        f"**{report.ratio(float(np.median(ratios)))}**",
        f"{report.ratio(ratios.min())} to {report.ratio(ratios.max())}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.programs", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a part of the names to run")
    parser.add_argument("--epochs", type=int, default=6, metavar="N", help="default: 6")
    given = parser.parse_args()
    del sys.argv[1:]  # RecBole reads it
    warnings.simplefilter("ignore")
    torch.set_num_threads(2)
    print(report.describe(machine.describe()), end="\n\n")
    print("| Program | Tables taken over | Last loss, torch | With hotrow | Ratio | Range |")
    print("|---" * 6 + "|")
    os.chdir(tempfile.mkdtemp())  # RecBole writes logs
    for name, make in PROGRAMS.items():
        if given.filter in name:
            with contextlib.redirect_stdout(sys.stderr):
                cells = compare(make, given.epochs)
            print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
