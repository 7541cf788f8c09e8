"""A folder cannot make hotrow read, write or delete outside it, nor steer a terminal."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import hotrow
from support.fork import capped

TESTS = Path(__file__).parents[1]
OUT = "is a link that leads out of the folder"


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def move_and_link(path, to):
    Path(to).parent.mkdir(exist_ok=True)
    path.symlink_to(os.path.relpath(path.rename(to), path.parent))


@pytest.mark.parametrize("pattern", ["model.json", "*.safetensors"])
def test_links_are_followed_only_within_the_folder(command, shops, pattern):
    command.train(shops())
    expected = command.predict(shops(5))
    (path,) = Path("model").glob(pattern)
    move_and_link(path, "model/blobs/one")
    Path("current").symlink_to("model")
    assert command.predict(shops(5), model="current") == expected
    move_and_link(Path("model/blobs"), "model-2")
    for arguments in (["inspect", "model"], command.training(shops(), "--resume")):
        assert f"model: {path.name} {OUT}" in command.error(*arguments)
    shutil.copytree("model", "copy")
    assert command.predict(shops(5), model="copy") == expected


@pytest.mark.parametrize("pattern", ["model.json", "*.safetensors"])
@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to(path.name)])
def test_only_regular_files_are_opened(command, shops, pattern, make):
    command.train(shops())
    (path,) = Path("model").glob(pattern)
    path.unlink()
    make(path)

    def run():
        assert path.name in command.error("predict", "model", "data.csv")

    capped(run)


@pytest.mark.parametrize("pattern", ["model.json", "*.safetensors", "report.html", "checkpoint"])
@pytest.mark.parametrize("flags", [[], ["--resume"]])
def test_a_save_neither_writes_nor_deletes_through_a_link(command, shops, pattern, flags):
    command.train(shops())
    shutil.copytree(TESTS / "trainer/format_1/interrupted/checkpoint", "model/checkpoint")
    move_and_link(next(Path("model").glob(pattern)), "outside/thing")
    before = files("outside")
    result = command(*command.training(shops(), *flags))
    assert result.status == 0 or OUT in result.err
    assert files("outside") == before


def test_other_files_in_a_checkpoints_place_are_kept(command, shops):
    command.train(shops())
    Path("model/checkpoint").mkdir()
    Path("model/checkpoint/weights.pt").write_text("mine")
    assert "nothing to do" in command.train(shops(), "--resume").err
    assert Path("model/checkpoint/weights.pt").read_text() == "mine"


def test_tables_follow_no_link_out(tmp_path):
    hotrow.Tables([(2, 2)]).save(tmp_path / "saved")
    move_and_link(next(tmp_path.glob("saved/*.safetensors")), tmp_path / "elsewhere")
    with pytest.raises(ValueError, match=OUT):
        hotrow.Tables.load(tmp_path / "saved", mmap=True)


@pytest.mark.parametrize("pattern", ["shards", "shards/*-1"])
def test_shards_follow_no_link_out(tmp_path, pattern):
    from hotrow.distributed import _folder
    from hotrow.distributed._communicator import Communicator

    folder = shutil.copytree(TESTS / "distributed/format_1/checkpoint", tmp_path / "saved")
    assert len(_folder.read(folder, Communicator(None))[1]) == 2
    move_and_link(next(folder.glob(pattern)), tmp_path / "outside/thing")
    before = files(tmp_path / "outside")
    with pytest.raises(ValueError, match=OUT):
        _folder.read(folder, Communicator(None))
    if pattern == "shards":
        with pytest.raises(ValueError, match=OUT):
            _folder.write(folder, Communicator(None), ({}, {}), ({}, {}))
    else:
        _folder.write(folder, Communicator(None), ({}, {}), ({}, {}))
    assert files(tmp_path / "outside") == before


def test_kept_cells_do_not_steer_a_terminal(command, shops, monkeypatch):
    command.train(shops())
    Path("new.csv").write_text("city,visits,price\nOs\x1b[2Jlo,1,2\n")
    arguments = ("predict", "model", "new.csv", "--keep", "city")
    assert "Os\x1b[2Jlo\n" in command.ok(*arguments).out
    monkeypatch.setattr(sys.stdout.buffer, "isatty", lambda: True)
    assert "Os\\x1b[2Jlo\n" in command.ok(*arguments).out
