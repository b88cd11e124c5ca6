"""A run's three files. docs/formats.md describes them."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from macso_lib._files import atomic

FORMAT_VERSION = 1
RECORD, LOGITS, CHECKPOINT = "record.json", "logits.npz", "checkpoint.pt"


def plain(value: Any) -> Any:
    """As JSON holds it: lists for arrays, 7 significant digits, and null for an infinite NLL."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.7g}") if np.isfinite(value) else None
    return value


def write_run(record: dict[str, Any], arrays: dict[str, np.ndarray], folder: Path) -> None:
    """Write the logits and then the record, whose presence marks the run as finished."""
    with atomic(folder / LOGITS) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
    with atomic(folder / RECORD) as partial:
        partial.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def read_logits(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return dict(arrays)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def write_checkpoint(state: dict[str, Any], path: Path) -> None:
    with atomic(path) as partial:
        torch.save({"format_version": FORMAT_VERSION, **state}, partial)


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load alone does not notice changed bytes
            if entry := archive.testzip():
                raise ValueError(f"the checksum of {entry} is wrong")
        state = torch.load(path, map_location="cpu", weights_only=True)
        version = state["format_version"]
    except Exception as error:  # a damaged archive can fail in the reader in any way
        raise ValueError(
            f"The checkpoint {path} is damaged or is not ours ({type(error).__name__}). It was "
            "left as it is: move it away to train from the start, or choose another folder."
        ) from error
    if version != FORMAT_VERSION:
        raise ValueError(f"The checkpoint {path} has format {version}; upgrade macso to open it.")
    return state
