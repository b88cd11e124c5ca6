"""One number, or one a class, for a set of predictions."""

import numpy as np
from numpy.typing import ArrayLike

from macso_lib.metrics._bins import class_reliability, reliability
from macso_lib.metrics._inputs import TopLabel, as_labels, as_matrix, checked_blocks, top_label


def ece(
    probs: ArrayLike | TopLabel,
    labels: ArrayLike | None = None,
    *,
    bins: int = 15,
    binning: str = "width",
) -> float:
    """Top-label expected calibration error: sum_b (n_b / N) |accuracy_b - confidence_b|.

    With two classes this is still the top label's; class 1's is `classwise_ece(...)[1]`.
    """
    return float(reliability(probs, labels, bins=bins, binning=binning).error)


def classwise_ece(
    probs: ArrayLike, labels: ArrayLike, *, bins: int = 15, binning: str = "width"
) -> np.ndarray:
    """Each class's ECE, (K,): sum_b |sum_{i in b} (s_ij - [y_i = j])| / N, binned by s_ij."""
    return np.asarray(class_reliability(probs, labels, bins=bins, binning=binning).error)


def sce(probs: ArrayLike, labels: ArrayLike, *, bins: int = 15, binning: str = "width") -> float:
    """Static calibration error: the mean of the class-wise ECEs."""
    return float(classwise_ece(probs, labels, bins=bins, binning=binning).mean())


def accuracy(probs: ArrayLike | TopLabel, labels: ArrayLike | None = None) -> float:
    """The share of rows whose most probable class is the label. Ties go to the first class."""
    return float(top_label(probs, labels).correct.mean())


def nll(probs: ArrayLike, labels: ArrayLike) -> float:
    """Negative log-likelihood in nats, mean_i -log s_iy: infinite if a label has probability 0."""
    probs = as_matrix("probs", probs)
    labels = as_labels(labels, probs.shape)
    own = [block[np.arange(len(block)), labels[rows]] for rows, block in checked_blocks(probs)]
    with np.errstate(divide="ignore"):
        return abs(float(np.log(np.concatenate(own), dtype=np.float64).mean()))


def brier(probs: ArrayLike, labels: ArrayLike) -> float:
    """Brier score, from 0 to 2: mean_i sum_j (s_ij - [y_i = j])^2."""
    probs = as_matrix("probs", probs)
    labels = as_labels(labels, probs.shape)
    total = 0.0
    for rows, block in checked_blocks(probs):
        gaps = block.astype(np.float64)
        gaps[np.arange(len(gaps)), labels[rows]] -= 1
        total += float(np.einsum("ij,ij->", gaps, gaps))
    return total / len(probs)
