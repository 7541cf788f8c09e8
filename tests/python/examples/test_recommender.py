import pytest
import torch

import hotrow.torch


def test_hotrow_reaches_the_loss_of_torch_and_beats_a_constant_guess(run):
    rows = run("--users", 200, "--items", 200, "--width", 16, "--batch", 256, "--steps", 150)
    loss = rows["torch"][0]
    assert loss < 0.5  # a constant guess has 0.69
    assert rows["hotrow"][0] == pytest.approx(loss, abs=1e-4)
    assert rows["hotrow, in_backward"][0] == pytest.approx(loss, abs=1e-4)


@pytest.mark.parametrize("prepare", ["with_hotrow", "with_hotrow_in_backward"])
def test_the_layers_are_swapped(example, prepare):
    model = example.Recommender(10, 20, 4)
    getattr(example, prepare)(model)
    ours = hotrow.torch
    assert list(map(type, model.children())) == [
        ours.Embedding,
        ours.EmbeddingBag,
        ours.Embedding,
        torch.nn.Linear,
    ]


def test_too_few_items_are_refused(run, capsys):
    with pytest.raises(SystemExit):
        run("--items", 3)
    assert "--items is 3, but must be at least 16" in capsys.readouterr().err
