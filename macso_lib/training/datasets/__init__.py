"""Data sets, held in memory as tensors."""

from pathlib import Path

import numpy as np

from macso_lib._checks import check_choice
from macso_lib._files import shipped
from macso_lib.training.datasets._splits import Dataset, Split, canonical, divide, fingerprint

__all__ = ["Dataset", "Split", "load_dataset"]


def load_dataset(
    source: str | Path,
    *,
    download: bool = False,
    train_size: int | None = None,
    imbalance: float = 1.0,
) -> Dataset:
    """Load a data set by its name."""
    check_choice("data set", source, ["fashion-mnist"])
    if imbalance != 1:
        raise ValueError(f"imbalance must be 1; got {imbalance}.")
    with np.load(shipped("data") / "fashion-mnist" / "fashion-mnist.npz") as file:
        classes = tuple(file["classes"].tolist())
        train, val, test = (
            canonical(file[f"{s}_images"], file[f"{s}_labels"]) for s in ("train", "val", "test")
        )
    if train_size is not None:
        train, _ = divide(train, train_size // 10 + (np.arange(10) < train_size % 10))
    return Dataset(str(source), classes, train, val, test, fingerprint(train, val, test))
