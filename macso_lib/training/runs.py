"""A finished run, in memory and as a folder. docs/formats.md describes the files."""

import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from macso_lib._checks import check_choice
from macso_lib._files import atomic, read_versioned

from . import _measure
from .config import Config
from .models import build_model

__all__ = ["Run", "load_run"]

FORMAT_VERSION = 1
RECORD, LOGITS, CHECKPOINT = "record.json", "logits.npz", "checkpoint.pt"
_SECTIONS = ("config", "data", "history", "temperature", "val", "test")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A run's record, with its logits and weights where they were kept."""

    record: dict[str, Any]
    path: Path | None = None
    _arrays: dict[str, np.ndarray] = field(default_factory=dict)
    _weights: dict[str, torch.Tensor] | None = None

    def __repr__(self) -> str:
        config, test = self.config, self.record["test"]["raw"]
        return (
            f"Run({config.method} on {config.dataset}, seed {config.seed}: "
            f"test accuracy {test['accuracy']:.1%}, ECE {test['ece']:.1%})"
        )

    @property
    def config(self) -> Config:
        """The settings, with the method's own filled in. `dataset` is a name, never a path."""
        return Config(**self.record["config"])

    @property
    def history(self) -> pd.DataFrame:
        """A row an epoch."""
        table = pd.DataFrame(self.record["history"]).astype({"val_nll": float})
        return table.fillna({"val_nll": np.inf})  # which JSON holds as null

    def logits(self, split: str = "test") -> np.ndarray:
        """The reported model's logits (N, K) on "val" or "test". Rows are sorted by label."""
        return self._array(split, "logits")

    def labels(self, split: str = "test") -> np.ndarray:
        """The true class of each row of `logits`."""
        counts = self._array(split, "counts")
        return np.repeat(np.arange(len(counts)), counts)

    def probs(self, split: str = "test") -> np.ndarray:
        """The softmax of `logits`, with no temperature."""
        return _measure.probabilities(self.logits(split))

    def model(self) -> nn.Module:
        """The reported network in eval mode. It takes (images / 255 - mean) / std, with each
        channel's values from `record["data"]`."""
        weights = self._weights or read_checkpoint(self._file(CHECKPOINT))["reported"]["weights"]
        config, data = self.config, self.record["data"]
        model = build_model(
            config.model, data["shape"][0], len(data["classes"]), width=config.width
        )
        model.load_state_dict(weights)
        return model.eval()

    def _array(self, split: str, kind: str) -> np.ndarray:
        check_choice("split", split, ("val", "test"))
        if not self._arrays:
            path = self._file(LOGITS)
            try:
                with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                    self._arrays.update(arrays)
            except (ValueError, EOFError, zipfile.BadZipFile) as error:
                raise ValueError(f"{path} is damaged: {error}") from error
        return self._arrays[f"{split}_{kind}"].copy()

    def _file(self, name: str) -> Path:
        if self.path is None or not (self.path / name).is_file():
            raise FileNotFoundError(
                f"{self!r} was kept without its {name}. Train it again to get that file."
            )
        return self.path / name


def load_run(path: str | Path) -> Run:
    """Open a run's folder, or its record.json."""
    path = Path(path)
    folder = path.parent if path.name == RECORD else path
    if not (folder / RECORD).is_file():
        unfinished = (folder / CHECKPOINT).is_file()
        why = "is unfinished; repeat its command to resume" if unfinished else f"has no {RECORD}"
        raise FileNotFoundError(f"No finished run in {folder}: it {why}.")
    return Run(read_versioned(folder / RECORD, FORMAT_VERSION, _SECTIONS), folder)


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


def save_run(run: Run, folder: Path) -> None:
    """Write the logits and then the record, whose presence marks the run as finished."""
    with atomic(folder / LOGITS) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **run._arrays)  # type: ignore[arg-type]
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in run.record.items())
    with atomic(folder / RECORD) as partial:
        partial.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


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
