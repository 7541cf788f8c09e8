"""Scores how related two sentences are, in the manner of He and Lin (2016).

Word vectors -> a cube of word-pair similarities -> SimilarityFocus -> a small network:

    python examples/sentence_similarity.py SICK_train.txt SICK_trial.txt glove.840B.300d.txt

A pair file has tabs, a header, and the columns sentence_A, sentence_B and relatedness_score (1 to
5). The vectors are GloVe's text, a word and its numbers on each line, and may be gzipped.
"""

import argparse
import csv
import gzip
import re
import statistics
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import swa_utils

import hotrow.torch

COLUMNS = ("sentence_A", "sentence_B", "relatedness_score")
GRADES = torch.arange(1.0, 6.0)
PADDING = 0
BATCH = 32
LEARNING_RATE = 4e-3
WIDTH = 64  # of a word, once projected
HEADS = 4  # parts of that width, each with a cosine of its own
CHANNELS = 16  # of the convolutions over the cube
# The cube's first kinds of similarity choose the cells: the words' cosine, and that in context.
CHOOSERS = (0, 1)
KINDS = 3 + 2 * HEADS


class Pair(NamedTuple):
    a: list[str]
    b: list[str]
    score: float


class Batch(NamedTuple):
    a: Tensor
    b: Tensor
    scores: Tensor


def split(sentence: str) -> list[str]:
    words = re.findall(r"\w+(?:[-']\w+)*", sentence.lower())
    if not words:
        raise ValueError(f"the sentence {sentence!r} has no words")
    return words


def read_pairs(path: Path) -> list[Pair]:
    pairs = []
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE, restval="")
        if missing := [name for name in COLUMNS if name not in (rows.fieldnames or ())]:
            raise ValueError(f"{path}: the header lacks {', '.join(missing)}")
        for row in rows:
            a, b, score = (row[name] for name in COLUMNS)
            try:
                if not 1 <= float(score) <= 5:
                    raise ValueError(f"the score is {score}, but must be from 1 to 5")
                pairs.append(Pair(split(a), split(b), float(score)))
            except ValueError as error:
                raise ValueError(f"{path}, line {rows.line_num}: {error}") from None
    if len({pair.score for pair in pairs}) < 2:
        raise ValueError(f"{path}: a correlation needs at least two different scores")
    return pairs


def read_vectors(path: Path, ids: dict[str, int]) -> Tensor:
    """A row for each id. A word without a vector gets a short random one, drawn from its text."""
    found: dict[str, Tensor] = {}
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        for number, line in enumerate(file, 1):
            word, _, numbers = line.partition(" ")
            # A cased file lists the commonest spelling first; it stands in for the lower case.
            if word in ids or (word.lower() in ids and word.lower() not in found):
                try:
                    found[word.lower()] = torch.tensor([float(x) for x in numbers.split()])
                except ValueError:
                    print(
                        f"{path}, line {number}: skipped, not a word and numbers", file=sys.stderr
                    )
    widths = {len(vector) for vector in found.values()}
    if len(widths) != 1:
        raise ValueError(
            f"{path}: the pairs' words need vectors of one width, not {sorted(widths)}"
        )
    table = torch.zeros(len(ids) + 1, widths.pop())
    for word, row in ids.items():
        generator = torch.Generator().manual_seed(zlib.crc32(word.encode()))
        table[row] = (
            found[word] if word in found else table[row].normal_(0, 0.1, generator=generator)
        )
    return table


def as_batch(pairs: list[Pair], ids: dict[str, int]) -> Batch:
    def padded(sentences: list[list[str]]) -> Tensor:
        length = max(map(len, sentences))
        return torch.tensor(
            [[ids[w] for w in s] + [PADDING] * (length - len(s)) for s in sentences]
        )

    a, b, scores = zip(*pairs, strict=True)
    return Batch(padded(list(a)), padded(list(b)), torch.tensor(scores))


def batches(pairs: list[Pair], ids: dict[str, int], shuffle: bool) -> Iterator[Batch]:
    """Pairs of about the same length go together, so that little of a cube is padding."""
    lengths = torch.tensor([float(max(len(pair.a), len(pair.b))) for pair in pairs])
    if shuffle:
        lengths += 3 * torch.rand(len(pairs))
    groups = torch.split(lengths.argsort(stable=True), BATCH)
    for group in torch.randperm(len(groups)).tolist() if shuffle else range(len(groups)):
        yield as_batch([pairs[i] for i in groups[group].tolist()], ids)


def cosines(a: Tensor, b: Tensor, heads: int = 1) -> Tensor:
    """[batch, m, width] and [batch, n, width] -> [batch, heads, m, n]"""
    a, b = (functional.normalize(x.view(*x.shape[:2], heads, -1), dim=3) for x in (a, b))
    return torch.einsum("bmhw,bnhw->bhmn", a, b)


class Matcher(nn.Module):
    vectors: Tensor

    def __init__(self, vectors: Tensor, focus: bool) -> None:
        super().__init__()
        self.register_buffer("vectors", vectors)
        self.project = nn.Linear(vectors.shape[1], WIDTH)
        self.context = nn.Conv1d(WIDTH, WIDTH, 3, padding=1)
        self.focus = hotrow.torch.SimilarityFocus(1, CHOOSERS) if focus else nn.Identity()
        self.convolutions = nn.ModuleList(
            nn.Conv2d(inputs, CHANNELS, 3, padding=1) for inputs in (KINDS, CHANNELS)
        )
        self.judge_word = nn.Linear(KINDS + CHANNELS + WIDTH, WIDTH)
        self.judge_pair = nn.Sequential(nn.Linear(4 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 5))

    def encode(self, ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each word as given, projected, and in the context of its neighbours."""
        given = hotrow.torch.lookup_table(self.vectors, ids)
        alone = functional.dropout(self.project(given).tanh(), 0.1, self.training)
        alone = alone * (ids != PADDING)[..., None]
        return given, alone, self.context(alone.mT).mT.tanh()

    def cube(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The similarities, [batch, KINDS, m, n], and the words of both sides in context."""
        given_a, alone_a, context_a = self.encode(a)
        given_b, alone_b, context_b = self.encode(b)
        in_context = cosines(context_a, context_b, HEADS)
        kinds = [
            cosines(given_a, given_b),
            in_context.mean(1, keepdim=True),
            a[:, None, :, None] == b[:, None, None, :],
            in_context,
            cosines(alone_a, alone_b, HEADS),
        ]
        return torch.cat(kinds, dim=1), context_a, context_b

    def summarise(self, matches: Tensor, words: Tensor, ids: Tensor) -> Tensor:
        """Weighs how well each word of one side is matched, and pools over the sentence."""
        real = (ids != PADDING)[..., None]
        verdicts = self.judge_word(torch.cat([matches.mT, words], dim=2)).relu() * real
        return torch.cat([verdicts.sum(1) / real.sum(1), verdicts.amax(1)], dim=1)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        """The log probability of each grade."""
        cube, words_a, words_b = self.cube(a, b)
        padding = (a == PADDING)[:, None, :, None] | (b == PADDING)[:, None, None, :]
        # Padding ranks below every cosine, so it is picked only when no real cell is left.
        cube = self.focus(cube.masked_fill(padding, -2)).masked_fill(padding, 0)
        patterns = cube
        for convolution in self.convolutions:
            patterns = convolution(patterns).relu().masked_fill(padding, 0)
        cells = torch.cat([cube.relu(), patterns], dim=1)
        side_a = self.summarise(cells.max(3).values, words_a, a)
        side_b = self.summarise(cells.max(2).values, words_b, b)
        both = torch.cat([side_a + side_b, (side_a - side_b).abs()], dim=1)
        return functional.log_softmax(self.judge_pair(both), dim=1)


def train(model: Matcher, pairs: list[Pair], ids: dict[str, int], epochs: int) -> None:
    """Leaves in `model` the mean of its weights after each of the later epochs."""
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=0.1, fused=True)
    average = swa_utils.AveragedModel(model)
    for epoch in range(epochs):
        for a, b, scores in batches(pairs, ids, shuffle=True):
            # As in Tai, Socher and Manning (2015), a score of 3.6 is 0.4 of a 3 and 0.6 of a 4.
            target = (1 - (scores[:, None] - GRADES).abs()).relu()
            guess = model(a, b) if torch.rand(()) < 0.5 else model(b, a)
            optimizer.zero_grad()
            loss = functional.kl_div(guess, target, reduction="batchmean")
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
        if epoch >= epochs // 3:
            average.update_parameters(model)
    model.load_state_dict(average.module.state_dict())
    model.eval()


def pearson(guesses: list[Tensor], data: list[Batch]) -> float:
    scores = torch.cat([batch.scores for batch in data])
    return torch.corrcoef(torch.stack([torch.cat(guesses), scores]))[0, 1].item()


@torch.no_grad()
def evaluate(model: Matcher, data: list[Batch]) -> float:
    return pearson([(model(a, b).exp() + model(b, a).exp()) @ GRADES / 2 for a, b, _ in data], data)


def evaluate_averages(vectors: Tensor, data: list[Batch]) -> float:
    """The baseline: the cosine of the two sentences' mean word vectors."""

    def mean(ids: Tensor) -> Tensor:
        return hotrow.torch.embedding_bag(vectors, ids, mode="mean", padding_idx=PADDING)

    return pearson([torch.cosine_similarity(mean(a), mean(b)) for a, b, _ in data], data)


def draw(vectors: Tensor, pair: Pair, ids: dict[str, int], path: Path) -> None:
    """The cube's first slice, the words' cosines, with a frame round each cell that it picks."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle

    a, b, _ = as_batch([pair], ids)
    cube = cosines(hotrow.torch.lookup_table(vectors, a), hotrow.torch.lookup_table(vectors, b))
    picked = hotrow.torch.similarity_focus(cube, 1, [0])
    figure = Figure((2.4 + 0.4 * len(pair.b), 1 + 0.4 * len(pair.a)), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(cube[0, 0].numpy(), cmap="Blues", vmin=0, vmax=1)
    for row, column in picked[0, 0].nonzero().tolist():
        corner = (column - 0.5, row - 0.5)
        axes.add_patch(Rectangle(corner, 1, 1, fill=False, color="darkorange", lw=3, clip_on=False))
    axes.set_xticks(range(len(pair.b)), pair.b, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(pair.a)), pair.a)
    axes.spines[:].set_visible(False)
    figure.colorbar(image, label="cosine of the word vectors")
    figure.savefig(path)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train", type=Path, help="pairs to learn from")
    parser.add_argument("test", type=Path, help="pairs to score")
    parser.add_argument("vectors", type=Path, help="word vectors")
    parser.add_argument("--epochs", type=int, default=6, help="default: %(default)s")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="default: 0 1 2")
    parser.add_argument("--draw", type=Path, metavar="PNG", help="draw a pair, and train nothing")
    parser.add_argument("--pair", nargs=2, metavar="SENTENCE", help="default: the first test pair")
    args = parser.parse_args()
    if args.epochs < 1:
        parser.error(f"--epochs is {args.epochs}, but must be at least 1")
    if args.pair and not args.draw:
        parser.error("--pair needs --draw")
    return args


def main() -> None:
    args = parse_arguments()
    torch.set_num_threads(1)  # the tensors are too small to share out
    try:
        training, test = read_pairs(args.train), read_pairs(args.test)
        shown = Pair(split(args.pair[0]), split(args.pair[1]), 0) if args.pair else test[0]
        words = {word for pair in [*training, *test, shown] for word in pair.a + pair.b}
        ids = {word: row for row, word in enumerate(sorted(words), PADDING + 1)}
        vectors = read_vectors(args.vectors, ids)
        if args.draw:
            draw(vectors, shown, ids, args.draw)
            return
    except (OSError, ValueError) as error:
        sys.exit(str(error))

    data = list(batches(test, ids, shuffle=False))
    print(f"Pearson correlation on {len(test):,} pairs, after training on {len(training):,}\n")
    heading = " " * 18 + "".join(f"seed {seed}".rjust(9) for seed in args.seeds)
    print(f"{heading}     mean")
    print(f"{'averaged vectors':<{len(heading)}}{evaluate_averages(vectors, data):>9.4f}")
    for name, focus in [("with focus", True), ("without focus", False)]:
        print(f"{name:<18}", end="", flush=True)
        results = []
        for seed in args.seeds:
            torch.manual_seed(seed)
            model = Matcher(vectors, focus)
            train(model, training, ids, args.epochs)
            results.append(evaluate(model, data))
            print(f"{results[-1]:>9.4f}", end="", flush=True)
        print(f"{statistics.mean(results):>9.4f}")


if __name__ == "__main__":
    main()
