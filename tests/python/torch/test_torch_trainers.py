"""A converted model learns what the plain one does, inside other people's training loops."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import hotrow.torch as ht

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


class Clicks(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.seen = nn.Embedding(5000, 8), nn.EmbeddingBag(6000, 8)
        self.head = nn.Linear(8, 1)

    def forward(self, user, seen, labels):
        scores = self.head(self.users(user) * self.seen(seen))[:, 0]
        return {"loss": nn.functional.mse_loss(scores, labels)}


def examples():
    random = torch.Generator().manual_seed(1)
    users, seen = (torch.randint(40, (96, n), generator=random) for n in (1, 3))
    return [
        {"user": user[0], "seen": items, "labels": user[0] % 3 * 1.0}
        for user, items in zip(users, seen, strict=True)
    ]


def under_lightning(model, optimizer, folder):
    lightning = pytest.importorskip("lightning")

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = model

        def training_step(self, batch):
            return self.model(**batch)["loss"]

        def configure_optimizers(self):
            return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)]

    lightning.Trainer(
        accelerator="cpu",
        max_epochs=2,
        accumulate_grad_batches=2,
        gradient_clip_val=0.1,
        default_root_dir=folder,
        logger=False,
        enable_progress_bar=False,
    ).fit(Task(), torch.utils.data.DataLoader(examples(), 8))


def under_hugging_face(model, optimizer, folder):
    transformers = pytest.importorskip("transformers")
    arguments = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        num_train_epochs=2,
        gradient_accumulation_steps=2,
        max_grad_norm=0.1,
        report_to=[],
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        model, arguments, train_dataset=examples(), optimizers=(optimizer, None)
    )
    trainer.train()


@pytest.mark.parametrize(
    ("family", "rule", "path"),
    [(torch.optim, "AdamW", "taken over"), (ht.optim, "Adagrad", "a sparse .grad")],
    ids=["torch.optim", "ht.optim"],
)
@pytest.mark.parametrize("train", [under_lightning, under_hugging_face])
def test_with_accumulation_clipping_and_a_schedule(
    train, family, rule, path, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    start = Clicks()
    plain, converted = copy.deepcopy(start), copy.deepcopy(start)
    train(plain, getattr(torch.optim, rule)(plain.parameters(), 0.1), tmp_path / "plain")
    optimizer = getattr(family, rule)(converted.parameters(), 0.1)
    train(ht.convert(converted, optimizer), optimizer, tmp_path / "converted")
    assert ht.explain(converted).count(path) == 2
    assert (plain.seen.weight - start.seen.weight).abs().max() > 0.1
    assert_close(converted.state_dict(), plain.state_dict(), atol=1e-4, rtol=1e-4)
