import errno
import hashlib
import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from hotrow import _storage
from hotrow._storage import StorageError
from support.fork import start, was_killed
from support.process import run_python

ARRAYS = {
    "odd": np.arange(3, dtype=np.uint8),
    "counts": np.arange(5, dtype=np.float64),
    "table": np.arange(48, dtype=np.float32).reshape(3, 16),
    "small": np.arange(64).astype(ml_dtypes.bfloat16).reshape(2, 32),
    "strided": np.arange(24, dtype=np.int64).reshape(4, 6).T[::2],
    "no rows": np.zeros((0, 4), ml_dtypes.bfloat16),
    "no columns": np.zeros((4, 0), np.float32),
    "Zürich": np.array(True),
}


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "a" / "b", 1)
    return tmp_path / "a" / "b"


def save(folder, step):
    _storage.save(folder, "tables", {"step": step}, {"w": np.full((3, 2), step, np.float32)})


def load(folder, verify=True, kind="tables"):
    with _storage.opened(folder, kind, verify) as (settings, arrays):
        assert arrays["w"].tolist() == [[settings["step"]] * 2] * 3
        return settings["step"]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def arrays_file(folder):
    (path,) = folder.glob("*.safetensors")
    return path


def described(arrays):
    return {name: (a.dtype, a.shape, a.tobytes()) for name, a in arrays.items()}


def rewrite_manifest(folder, change):
    """As another program would that follows the manual: the checksum is right."""
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["checksum"]
    change(manifest)
    checksum = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
    (folder / "manifest.json").write_text(json.dumps({**manifest, "checksum": checksum}))


@pytest.mark.parametrize("arrays", [ARRAYS, {}])
def test_arrays_come_back_and_open_without_hotrow(tmp_path, arrays):
    _storage.save(str(tmp_path), "tables", {"sizes": (1, None), "lr": 0.1}, arrays)
    with _storage.opened(str(tmp_path), "tables") as (settings, stored):
        assert settings == {"sizes": [1, None], "lr": 0.1}
    assert described(stored) == described(arrays)
    assert not any(array.flags.writeable for array in stored.values())
    assert described(safetensors.numpy.load_file(arrays_file(tmp_path))) == described(arrays)


def test_rows_are_aligned(tmp_path):
    _storage.save(tmp_path, "tables", {}, ARRAYS)
    with _storage.opened(tmp_path, "tables") as (_, stored):
        assert [stored[name].ctypes.data % 64 for name in ("table", "small")] == [0, 0]
        assert all(array.flags.aligned for array in stored.values())


def test_maps_outlive_a_later_save(folder):
    with _storage.opened(folder, "tables", verify=False) as (_, arrays):
        pass
    save(folder, 2)
    assert (arrays["w"][2, 1], load(folder), len(files(folder))) == (1, 2, 2)


def test_damage_at_any_byte_of_the_arrays(folder):
    path = arrays_file(folder)
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(StorageError, match=r"a/b: the set of tables is damaged: .*"):
            load(folder, verify=at >= len(whole) - 24)
    for size in [*range(len(whole)), len(whole) + 1]:
        path.write_bytes((whole + b"\0")[:size])
        with pytest.raises(StorageError, match=f"has {size} bytes, but was saved with"):
            load(folder, verify=False)
    path.unlink()
    with pytest.raises(StorageError, match="safetensors is missing"):
        load(folder)


def test_damage_at_any_byte_of_the_manifest(folder):
    path = folder / "manifest.json"
    whole = path.read_bytes().rstrip()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(StorageError, match="is damaged"):
                load(folder, verify=False)
            _storage.check_destination(folder, "tables")
    save(folder, 2)
    assert (load(folder), len(files(folder))) == (2, 2)


@pytest.mark.parametrize("shape", [[3, 1 << 60], [3, 1], [-3, -2], [3, 2.0], None])
def test_a_header_must_agree_with_the_file(folder, shape):
    text = json.dumps({"w": {"dtype": "F32", "shape": shape, "data_offsets": [0, 24]}}).encode()
    header = len(text).to_bytes(8, "little") + text
    arrays_file(folder).write_bytes(header + bytes(24))
    facts = {"bytes": len(header) + 24, "header_sha256": hashlib.sha256(header).hexdigest()}
    rewrite_manifest(folder, lambda manifest: manifest["arrays"].update(facts))
    with pytest.raises(StorageError, match=r"does not fit its place|must be lists of sizes"):
        load(folder, verify=False)


def replace_arrays(folder, data):
    header = data[: 8 + int.from_bytes(data[:8], "little")]
    arrays_file(folder).write_bytes(data)
    sums = [hashlib.sha256(each).hexdigest() for each in (data, header)]
    facts = {"bytes": len(data), "sha256": sums[0], "header_sha256": sums[1]}
    rewrite_manifest(folder, lambda manifest: manifest["arrays"].update(facts))


def test_a_file_from_safetensors_own_writer_opens(folder):
    arrays = {name: np.array(array, order="C") for name, array in ARRAYS.items()}
    replace_arrays(folder, safetensors.numpy.save(arrays, metadata={"by": "another"}))
    with _storage.opened(folder, "tables") as (_, stored):
        assert described(stored) == described(arrays)


ENTRY = '"w":{"dtype":"F32","shape":[3,2],"data_offsets":[0,24]}'


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (f"{{{ENTRY}}}".encode(), None),  # It leaves the array unaligned.
        (f"{{{ENTRY},{ENTRY}}}".encode(), "a key is repeated"),
        (f"{{{ENTRY}}}".encode("utf-16"), "not valid JSON"),
        (f"{{{ENTRY}}}".replace("24", "24.0").encode(), "lists of sizes"),
        (b"[" * 100_000, "nested more than"),
    ],
    ids=["unaligned", "twice", "utf-16", "float", "deep"],
)
def test_a_header_follows_the_specification(folder, header, cause):
    replace_arrays(folder, len(header).to_bytes(8, "little") + header + np.ones(6, "f4").tobytes())
    if cause:
        with pytest.raises(StorageError, match=cause):
            load(folder)
    else:
        with _storage.opened(folder, "tables") as (_, stored):
            assert (load(folder), stored["w"].flags.aligned) == (1, True)


def test_what_could_not_be_read_back_is_not_saved(folder):
    deep = json.loads("[" * 100 + "]" * 100)
    for settings, cause in ({"a": deep}, "100 deep"), ({"a": "," * 2**21}, "items"):
        with pytest.raises(ValueError, match=f"cannot be saved.*{cause}, the limit"):
            _storage.save(folder, "tables", settings, {})
    assert load(folder) == 1


def test_settings_are_amended_unless_another_save_came_first(folder):
    checksum = _storage.checksum_of(folder, "tables")
    for score in (3, 4):
        _storage.amend(folder, "tables", checksum, {"step": 1, "score": score})
        with _storage.opened(folder, "tables") as (settings, _):
            assert (settings["score"], load(folder)) == (3, 1)


def test_a_manifest_cannot_name_a_file_elsewhere(folder):
    moved = arrays_file(folder).rename(folder.parent / arrays_file(folder).name)
    for name in (f"../{moved.name}", str(moved)):
        rewrite_manifest(folder, lambda manifest, name=name: manifest["arrays"].update(file=name))
        with pytest.raises(StorageError, match="is not the name of a file of arrays"):
            load(folder)
    save(folder, 2)
    assert moved.exists()


def test_what_the_reader_finds_wrong_is_damage(folder):
    def read(name, own):
        with _storage.opened(folder, "tables") as (_, arrays):
            _storage.copy_into(own, arrays[name], name)

    with pytest.raises(StorageError, match="damaged: 'v' is missing"):
        read("v", np.zeros((3, 2), np.float32))
    for own in (np.zeros((3, 2)), np.zeros((1, 3, 2), np.float32)):
        with pytest.raises(StorageError, match=r"'w' is float32 of shape \(3, 2\), but must be"):
            read("w", own)


@pytest.mark.parametrize("litter", [".DS_Store", "._manifest.json", ".nfs00a1", "lost+found"])
def test_a_folder_with_only_the_systems_litter_counts_as_empty(tmp_path, litter):
    (tmp_path / litter).touch()
    save(tmp_path, 2)
    assert (tmp_path / "manifest.json").exists()
    assert (tmp_path / litter).exists()


def test_other_things_are_refused(folder, tmp_path):
    before = files(folder)
    for kind in ("vocabulary", "model"):
        with pytest.raises(StorageError, match=f"holds a set of tables, not a {kind}"):
            load(folder, kind=kind)
        with pytest.raises(StorageError, match=f"holds a set of tables, not a {kind}"):
            _storage.save(folder, kind, {}, {})
    with pytest.raises(StorageError, match="something other than a set of tables, such as 'a'"):
        save(tmp_path, 2)
    with pytest.raises(StorageError, match="is a file"):
        save(folder / "manifest.json" / "below", 2)
    with pytest.raises(TypeError, match="'w' is of complex128"):
        _storage.save(folder, "tables", {}, {"w": np.zeros(1, complex)})
    assert files(folder) == before
    with pytest.raises(StorageError, match=r"there is no manifest\.json"):
        load(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        load(tmp_path / "absent")


def test_a_newer_format_says_so(folder):
    rewrite_manifest(folder, lambda manifest: manifest.update(format_version=2))
    with pytest.raises(StorageError, match=r"has format 2, newer than the 1 .* upgrade hotrow"):
        load(folder)


@pytest.mark.parametrize("failing_call", range(4))
def test_a_full_disk_leaves_one_whole_save(folder, monkeypatch, failing_call):
    before, calls = files(folder), iter(range(100))

    def fsync(_):
        if next(calls) == failing_call:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space left"):
        save(folder, 2)
    if failing_call < 3:
        assert files(folder) == before
    else:  # The manifest had been switched.
        assert load(folder) == 2


@pytest.mark.parametrize("last_call", range(4))
def test_a_kill_leaves_one_whole_save(folder, last_call):
    def die_while_saving():
        calls = iter(range(100))
        os.fsync = lambda _: next(calls) == last_call and os.kill(os.getpid(), signal.SIGKILL)
        save(folder, 2)

    assert was_killed(start(die_while_saving))
    assert load(folder) == (1 if last_call < 3 else 2)
    save(folder, 3)
    assert (load(folder), len(files(folder))) == (3, 2)


def test_saves_and_loads_may_overlap(folder):
    def work(step):
        save(folder, step)
        return [load(folder) for _ in range(10)]

    with ThreadPoolExecutor(4) as pool:
        seen = {step for steps in pool.map(work, range(2, 30)) for step in steps}
    assert seen <= set(range(2, 30))
    assert len(files(folder)) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_no_second_copy_is_held(tmp_path):
    printed = run_python(f"""
        import re, numpy as np
        from hotrow import _storage
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        table = np.ones((1 << 19, 64), np.float32)
        before = peak()
        _storage.save({str(tmp_path)!r}, "tables", dict(), dict(w=table))
        table[:] = 0
        with _storage.opened({str(tmp_path)!r}, "tables") as (_, arrays):
            _storage.copy_into(table, arrays["w"], "w")
        print(table.min(), (peak() - before) / table.nbytes)
    """)
    least, growth = map(float, printed.split())
    assert least == 1
    assert growth < 0.1
