import json
from pathlib import Path

import numpy as np
import pytest
import torch

from macso_lib import paper, training
from macso_lib.training import _folder, _store


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@pytest.fixture
def folder(small, tmp_path):
    training.train(small(epochs=1), tmp_path / "run", progress=False)
    return tmp_path / "run"


def test_a_saved_run_comes_back_whole_and_holds_no_path(small, tmp_path):
    run = training.train(small(method="nll+macso"), tmp_path, progress=False)
    loaded = training.load_run(tmp_path)
    assert loaded.record == run.record and np.array_equal(loaded.logits(), run.logits())
    assert (loaded.config.dataset, loaded.config.beta) == ("small", 10)
    assert loaded.record["data"]["classes"][1] == "café"
    assert Path(small().dataset).parent.name not in (tmp_path / _store.RECORD).read_text("utf-8")


def test_a_finished_run_is_not_trained_again(small, folder):
    before = contents(folder)
    training.train(small(epochs=1, device="auto"), folder)
    assert contents(folder) == before


@pytest.mark.parametrize("finished", [True, False])
def test_a_different_run_is_never_overwritten(small, folder, finished):
    if not finished:
        (folder / _store.RECORD).unlink()
    before = contents(folder)
    with pytest.raises(FileExistsError, match="seed is 0 there and 1 here"):
        training.train(small(epochs=1, seed=1), folder)
    with pytest.raises(FileExistsError, match="other content"):
        training.train(small(epochs=1, dataset="fashion-mnist"), folder)
    assert contents(folder) == before


@pytest.mark.parametrize("name", [_store.RECORD, _store.LOGITS, _store.CHECKPOINT])
def test_a_strangers_file_is_never_overwritten(small, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises((ValueError, FileExistsError), match=name):
        training.train(small(), tmp_path)
    assert contents(tmp_path) == {name: b"{}"}


def test_one_writer_at_a_time(small, tmp_path):
    with _folder.locked(tmp_path), pytest.raises(FileExistsError, match="Another process"):
        training.train(small(), tmp_path)


def test_a_save_cut_short_keeps_the_checkpoint_before(tmp_path, monkeypatch):
    def full_disk(state, path):
        path.write_bytes(b"0123456789")
        raise OSError("No space left on device")

    path = tmp_path / _store.CHECKPOINT
    _store.write_checkpoint({"epoch": 1}, path)
    monkeypatch.setattr(torch, "save", full_disk)
    with pytest.raises(OSError):
        _store.write_checkpoint({"epoch": 2}, path)
    assert torch.load(path, weights_only=True)["epoch"] == 1
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:5000], lambda b: b[:5000] + b"?" * 999 + b[5999:]]
)
def test_a_damaged_checkpoint_is_named_and_kept(small, folder, damage):
    (folder / _store.RECORD).unlink()
    (folder / _store.CHECKPOINT).write_bytes(damage((folder / _store.CHECKPOINT).read_bytes()))
    before = contents(folder)
    with pytest.raises(ValueError, match="checkpoint .* is damaged"):
        training.train(small(epochs=1), folder)
    assert contents(folder) == before


def test_a_newer_format_is_refused(folder):
    record = training.load_run(folder).record | {"format_version": 99}
    (folder / _store.RECORD).write_text(json.dumps(record))
    with pytest.raises(ValueError, match="format 99.*Upgrade"):
        training.load_run(folder)


def test_a_record_alone_opens(folder):
    for name in (_store.LOGITS, _store.CHECKPOINT):
        (folder / name).unlink()
    run = training.load_run(folder)
    assert len(run.history) == 1
    with pytest.raises(FileNotFoundError, match="without its logits.npz"):
        run.probs()


def test_an_infinite_nll_is_null_in_the_file_and_infinite_in_tables(folder):
    record = training.load_run(folder).record
    record["history"][0]["val_nll"] = record["test"]["raw"]["nll"] = _store.plain(np.inf)
    run = training.Run(json.loads(json.dumps(record, allow_nan=False)))
    assert (
        run.history["val_nll"][0] == paper.results_frame({"a": {"nll": [run]}})["nll"][0] == np.inf
    )
