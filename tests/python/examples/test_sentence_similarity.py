import gzip

import matplotlib.image
import numpy as np
import pytest
import torch

pytestmark = pytest.mark.slow

HEADER = "sentence_A\tsentence_B\trelatedness_score\n"
MEANINGS = 40


def generated_pairs(rng, count):
    """The score counts the meanings in common, for which the two sides use different words."""
    lines = [HEADER]
    for _ in range(count):
        meanings, common = rng.permutation(MEANINGS), rng.integers(5)
        a = meanings[: rng.integers(4, 7)]
        b = rng.permutation([*a[:common], *meanings[-rng.integers(4, 7) :][common:]])
        sides = [" ".join(f"{side}{m}" for m in words) for side, words in [("a", a), ("b", b)]]
        lines.append(f"{sides[0]}\t{sides[1]}\t{1 + common}\n")
    return "".join(lines)


@pytest.fixture
def files(tmp_path):
    rng = np.random.default_rng(0)
    train, test, vectors = (tmp_path / name for name in ["train.txt", "test.txt", "vectors.gz"])
    train.write_text(generated_pairs(rng, 600))
    test.write_text(generated_pairs(rng, 200), newline="\r\n")
    with gzip.open(vectors, "wt") as file:
        for number, meaning in enumerate(rng.normal(size=(MEANINGS, 24))):
            for side in "ab":
                print(f"{side}{number}", *(meaning + rng.normal(0, 0.2, 24)), file=file)
    return train, test, vectors


def test_it_learns_more_than_averaged_vectors_tell(run, files):
    rows = run(*files, "--epochs", 4, "--seeds", 0)
    [averaged] = rows["averaged vectors"]
    assert averaged > 0.6
    assert rows["with focus"][0] > averaged + 0.05
    assert rows["without focus"][0] > averaged + 0.05
    assert rows["with focus"] != rows["without focus"]


@pytest.mark.parametrize("focus", [True, False])
def test_padding_changes_nothing(example, focus):
    vectors = torch.randn(13, 8)
    vectors[example.PADDING] = 100
    model = example.Matcher(vectors, focus).eval()
    a, b = (torch.randint(1, 13, (50, length)) for length in (3, 5))
    padded = [torch.nn.functional.pad(ids, (0, 4), value=example.PADDING) for ids in (a, b)]
    torch.testing.assert_close(model(*padded), model(a, b))


def test_padding_is_not_picked_before_a_negative_cell(example):
    model = example.Matcher(torch.tensor([[0.0, 0], [1, 0], [-1, 0]]), focus=True).eval()
    model.focus.indexes = [0]
    focused = []
    model.focus.register_forward_hook(lambda _, __, cube: focused.append(cube))
    model(torch.tensor([[1, 0]]), torch.tensor([[2, 0]]))
    assert focused[0][0, 0, 0, 0] == -1


def test_the_picture_frames_the_picked_cells(run, files, tmp_path):
    run(*files, "--draw", tmp_path / "pair.png", "--pair", "a1 a2 unheard", "b2 b3 b4 b1")
    pixels = matplotlib.image.imread(tmp_path / "pair.png")[..., :3]
    assert np.isclose(pixels, [1, 0.55, 0], atol=0.01).all(axis=2).sum() > 500  # orange


def test_the_lower_case_vector_wins_and_another_case_stands_in(example, tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_text("Dog 1 1\ndog 2 2\nDOG 3 3\nOslo 4 4\nOSLO 5 5\n")
    table = example.read_vectors(path, {"dog": 1, "oslo": 2})
    assert table.tolist() == [[0, 0], [2, 2], [4, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sentence_A\tsentence_B\n", "the header lacks relatedness_score"),
        (HEADER + "a1\tb1\t7\n", "line 2: the score is 7, but must be from 1 to 5"),
        (HEADER + "a1\tb1\t2\n?\tb1\t3\n", r"line 3: the sentence '\?' has no words"),
        (HEADER + "a1\tb1\t2\n", "at least two different scores"),
    ],
)
def test_a_bad_pair_file_is_explained(run, files, text, message):
    files[0].write_text(text)
    with pytest.raises(SystemExit, match=message):
        run(*files)
