"""What a data set is, and how its rows are ordered and divided.

Within a class, images are sorted by a seeded hash of their pixels. That is a shuffle which depends
on neither the source's row order, a run's seed nor a library's random numbers. So the first n
images of a class are a fair sample of it, and every division here just takes such a prefix.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

_SEED = b"macso-1"  # changing it changes every split and every fingerprint


@dataclass(frozen=True, eq=False)
class Split:
    """Images, uint8 (N, C, H, W), and their labels, int64 (N,)."""

    images: Tensor
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"Split({len(self)} images of shape {tuple(self.images.shape[1:])})"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Three splits, each sorted by label, and a hash of their content."""

    name: str
    classes: tuple[str, ...]
    train: Split
    val: Split
    test: Split
    fingerprint: str


def canonical(images: np.ndarray, labels: np.ndarray) -> Split:
    """Uint8 images, (N, H, W) or (N, H, W, C), as a split sorted by label and then by hash."""
    images = images[:, None] if images.ndim == 3 else images.transpose(0, 3, 1, 2)
    hashes = np.array([hashlib.sha256(_SEED + image.tobytes()).hexdigest() for image in images])
    order = np.lexsort((hashes, labels))
    return Split(
        torch.from_numpy(np.take(images, order, axis=0, out=np.empty(images.shape, np.uint8))),
        torch.from_numpy(labels[order].astype(np.int64)),
    )


def divide(split: Split, counts: np.ndarray) -> tuple[Split, Split]:
    """The first `counts[j]` images of each class j, and the rest."""
    labels = split.labels.numpy()
    place_in_class = np.arange(len(labels)) - np.searchsorted(labels, labels)
    first = torch.from_numpy(place_in_class < counts[labels])
    return (
        Split(split.images[first], split.labels[first]),
        Split(split.images[~first], split.labels[~first]),
    )


def hold_out(split: Split) -> tuple[Split, Split]:
    """A tenth of each class, and the rest. A class gives at least one image and keeps one."""
    counts = np.bincount(split.labels.numpy())
    return divide(split, np.minimum(np.maximum((counts + 5) // 10, 1), counts - 1))


def fingerprint(*splits: Split) -> str:
    """Sixteen hex digits that change with any pixel, label or shape."""
    digest = hashlib.sha256()
    for split in splits:
        digest.update(str(tuple(split.images.shape)).encode())
        digest.update(split.images.contiguous().numpy().data)
        digest.update(split.labels.numpy().astype("<i8").tobytes())
    return digest.hexdigest()[:16]
