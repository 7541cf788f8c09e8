"""A small language model of bytes, with and without a hashed n-gram table on disk.

The table has ten times the bytes that it may keep in memory. By default the text is the source of
Python's own standard library.
"""

import argparse
import math
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import hotrow
import hotrow.torch as ht

WIDTH, CONTEXT, BATCH, ROW_WIDTH = 64, 64, 32, 16


class NGrams(nn.Module):
    """What the last 2, 3, 4 and 6 bytes say of the next."""

    def __init__(self, folder: str, rows: int) -> None:
        super().__init__()
        self.hasher = hotrow.NGramHasher.from_seed(orders=(2, 3, 4, 6), heads=2, rows=rows)
        size = self.hasher.size * (ROW_WIDTH + 1) * 4  # a row, and row-wise Adagrad's number
        self.table = ht.DiskEmbedding(self.hasher.size, ROW_WIDTH, folder, size // 10, init_scale=0)
        self.mix = nn.Linear(len(self.hasher.heads) * ROW_WIDTH, WIDTH, bias=False)

    def prefetch(self, tokens: Tensor) -> None:
        self.table.prefetch(self.hasher(tokens))

    def forward(self, tokens: Tensor) -> Tensor:
        mixed: Tensor = self.mix(self.table(self.hasher(tokens)).flatten(-2))
        return mixed


class Model(nn.Module):
    def __init__(self, ngrams: NGrams | None) -> None:
        super().__init__()
        self.ngrams = ngrams
        self.bytes, self.places = (
            nn.Embedding(256, WIDTH),
            nn.Parameter(torch.zeros(CONTEXT, WIDTH)),
        )
        self.block = nn.TransformerEncoderLayer(WIDTH, 4, 256, 0, batch_first=True, norm_first=True)
        self.mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT)
        self.out = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256))

    def forward(self, windows: Tensor) -> Tensor:
        """The loss of each window's bytes, given those before them."""
        tokens = windows[:, :-1]
        hidden = self.bytes(tokens) + self.places + (self.ngrams(tokens) if self.ngrams else 0)
        logits = self.out(self.block(hidden, self.mask, is_causal=True))
        return nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def batches(text: Tensor, count: int) -> list[Tensor]:
    starts = np.random.default_rng(0).integers(0, len(text) - CONTEXT, (count, BATCH, 1))
    return list(text[torch.from_numpy(starts + np.arange(CONTEXT + 1))].long())


def train(model: Model, windows: list[Tensor]) -> float:
    """Returns the bytes learnt in a second."""
    on_disk = set(model.ngrams.table.parameters()) if model.ngrams else set()
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW([p for p in model.parameters() if p not in on_disk], 3e-3)
    ]
    if on_disk:
        optimizers.append(ht.optim.RowwiseAdagrad(list(on_disk), lr=0.5))
    start = time.perf_counter()
    for batch, coming in zip(windows, [*windows[1:], None], strict=True):
        if model.ngrams and coming is not None:
            model.ngrams.prefetch(coming[:, :-1])
        model.zero_grad()
        model(batch).backward()
        for optimizer in optimizers:
            optimizer.step()
    if model.ngrams:
        model.ngrams.table.commit()
    return len(windows) * BATCH * CONTEXT / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="the last tenth is held out")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=250_000, help="for each of the eight heads")
    given = parser.parse_args()
    files = given.files or sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = torch.frombuffer(bytearray(b"".join(map(Path.read_bytes, files))), dtype=torch.uint8)
    cut = len(text) * 9 // 10
    if len(text) - cut <= CONTEXT:
        parser.error(f"the text has {len(text)} bytes, but must have over {10 * CONTEXT}")
    print(f"{len(text):,} bytes of text. Held-out bits a byte, and thousands of bytes a second:")
    with tempfile.TemporaryDirectory() as folder:
        ngrams = NGrams(folder, given.rows)
        for name, own in ("without the table", None), ("with the table", ngrams):
            torch.manual_seed(0)
            model = Model(own)
            speed = train(model, batches(text[:cut], given.steps))
            with torch.no_grad():
                loss = np.mean([model(batch).item() for batch in batches(text[cut:], 50)])
            print(f"{name:<18}{loss / math.log(2):7.3f}{speed / 1000:8.1f}")
        print(f"The table: {ngrams.table.tables.stats}")
        ngrams.table.tables.close()


if __name__ == "__main__":
    main()
