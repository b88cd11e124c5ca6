"""Guarding a run's folder: one writer at a time, and never over a different run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ._store import CHECKPOINT, LOGITS, RECORD, read_checkpoint
from .config import Config
from .datasets import Dataset
from .runs import Run, load_run

# Where and how fast a run trains does not change which run it is. Its data goes by content.
_INCIDENTAL = ("dataset", "device", "compile")


def finished_run(folder: Path, config: Config, data: Dataset) -> Run | None:
    """This very run, if the folder holds it complete."""
    if not (folder / RECORD).exists():
        return None
    run = load_run(folder)
    _check_same(folder, run.record["config"], run.record["data"]["fingerprint"], config, data)
    return run


def saved_state(folder: Path, config: Config, data: Dataset) -> dict[str, Any] | None:
    """This very run's checkpoint, if it was begun in the folder."""
    if not (folder / CHECKPOINT).exists():
        if (folder / LOGITS).exists():
            raise FileExistsError(f"{folder} holds another run's {LOGITS}. Choose another folder.")
        return None
    state = read_checkpoint(folder / CHECKPOINT)
    _check_same(folder, state["config"], state["fingerprint"], config, data)
    return state


def _check_same(
    folder: Path, stored: dict[str, Any], fingerprint: str, config: Config, data: Dataset
) -> None:
    there, here = asdict(Config(**stored)), asdict(config)
    differences = [
        f"{name} is {there[name]!r} there and {here[name]!r} here"
        for name in here
        if name not in _INCIDENTAL and there[name] != here[name]
    ]
    if fingerprint != data.fingerprint:
        differences.append(f"its data ({there['dataset']}) has other content")
    if differences:
        raise FileExistsError(
            f"{folder} holds a different run: {'; '.join(differences)}. "
            "Nothing was overwritten. Choose another folder."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder. The system drops the lock if this process is killed."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, and a run needs a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        raise FileExistsError(f"Another process is training in {folder} right now.") from None
    try:
        for name in (CHECKPOINT, LOGITS, RECORD):
            for leftover in folder.glob(f"{name}.*.partial"):  # a save that a kill cut short
                leftover.unlink()
        yield
    finally:
        lock.release()
