"""Usage: openmp.py FOLDER PACKAGE...

Imports and uses hotrow and torch in that order. The process must have one libgomp, in FOLDER.
"""

import sys
from pathlib import Path


def use_hotrow() -> None:
    had_torch = "torch" in sys.modules
    import numpy as np

    import hotrow

    assert Path(hotrow.__file__).is_relative_to(sys.prefix), hotrow.__file__
    assert ("torch" in sys.modules) == had_torch
    hotrow.set_num_threads(2)
    assert hotrow.get_num_threads() == 2
    table = np.arange(1 << 22, dtype=np.float32).reshape(-1, 16)
    assert np.array_equal(hotrow.lookup_table(table, np.arange(len(table))), table)


def use_torch() -> None:
    import torch

    torch.set_num_threads(2)
    assert torch.ones(1 << 22).sum() == 1 << 22


folder, *packages = sys.argv[1:]
for package in packages:
    {"hotrow": use_hotrow, "torch": use_torch}[package]()
maps = Path("/proc/self/maps").read_text().splitlines()
copies = {Path(line.split(maxsplit=5)[5]) for line in maps if "/libgomp" in line}
assert copies == {Path(folder, "libgomp.so.1").resolve()}, copies
