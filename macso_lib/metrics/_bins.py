"""Sort confidences into bins (lo, hi], with 0 in the first."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from macso_lib._checks import check_choice
from macso_lib.metrics._inputs import (
    TopLabel,
    as_labels,
    as_matrix,
    check_count,
    checked_blocks,
    top_label,
)


@dataclass(frozen=True, eq=False)
class Bins:
    """The sums behind a reliability diagram: arrays (bins,), or (K, bins) with a row a class.

    `edges` is (bins + 1,), or (K, bins + 1) where each class has its own equal-mass bins.
    """

    edges: np.ndarray
    count: np.ndarray
    confidence_sum: np.ndarray
    correct_sum: np.ndarray

    def __post_init__(self) -> None:
        for field in fields(self):  # a saved record gives lists
            object.__setattr__(self, field.name, np.asarray(getattr(self, field.name)))

    def __getitem__(self, j: int) -> "Bins":
        """Class j's bins, out of every class's."""
        edges = self.edges if self.edges.ndim == 1 else self.edges[j]
        return Bins(edges, self.count[j, :], self.confidence_sum[j, :], self.correct_sum[j, :])

    @property
    def error(self) -> float | np.ndarray:
        """The ECE, or each class's: sum over bins of |confidence_sum - correct_sum| / N."""
        gaps = np.abs(self.confidence_sum - self.correct_sum)
        error = gaps.sum(axis=-1) / self.count.sum(axis=-1)
        return error if error.ndim else float(error)


def reliability(
    probs: ArrayLike | TopLabel,
    labels: ArrayLike | None = None,
    *,
    bins: int = 15,
    binning: str = "width",
) -> Bins:
    """Bin each sample by its highest confidence, and count the right predictions in each bin.

    Bins have equal "width", or equal "mass": as near the same count as ties allow.
    """
    _check_binning(bins, binning)
    top = top_label(probs, labels)
    return _bin_column(top.confidence, top.correct, bins, binning)


def class_reliability(
    probs: ArrayLike, labels: ArrayLike, *, bins: int = 15, binning: str = "width"
) -> Bins:
    """For each class j, bin every sample by s_ij and count those whose label is j."""
    _check_binning(bins, binning)
    probs = as_matrix("probs", probs)
    labels = as_labels(labels, probs.shape)
    if binning == "width":
        return _bin_classes(probs, labels, bins)
    top_label(probs, labels)  # checks the rows
    each = [_bin_column(s.astype(float), labels == j, bins, binning) for j, s in enumerate(probs.T)]
    return Bins(*(np.stack([getattr(one, field.name) for one in each]) for field in fields(Bins)))


def bin_index(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The bin of each value: how many inner edges lie strictly below it."""
    return np.searchsorted(edges[1:-1], values, side="left")


def _check_binning(bins: int, binning: str) -> None:
    check_count("bins", bins)
    check_choice("binning", binning, ("width", "mass"))


def _bin_column(confidence: np.ndarray, correct: np.ndarray, bins: int, binning: str) -> Bins:
    edges = np.arange(bins + 1) / bins  # not linspace, whose 0.6 may not be the 0.6 that is typed
    if binning == "mass":
        # Cut at values rather than ranks: ties then share a bin, whatever the order of the rows.
        ends = np.cumsum([len(part) for part in np.array_split(confidence, bins)])
        edges[1:-1] = np.sort(confidence)[ends[:-1] - 1]
    index = bin_index(edges, confidence)
    return Bins(
        edges,
        count=np.bincount(index, minlength=bins),
        confidence_sum=np.bincount(index, confidence, minlength=bins),
        correct_sum=np.bincount(index[correct], minlength=bins),
    )


def _bin_classes(probs: np.ndarray, labels: np.ndarray, bins: int) -> Bins:
    """Fewer than `bins` entries of a row can lie past the first bin, so bin only those.

    The first bin is then whatever is left of each column's total.
    """
    n, k = probs.shape
    edges = np.arange(bins + 1) / bins
    past_first = probs.dtype.type(edges[1] * (1 - 1e-6))  # errs low; bin_index has the last word
    totals, found = np.zeros(k), []
    for rows, block in checked_blocks(probs):
        totals += block.sum(axis=0, dtype=np.float64)
        found.append(np.flatnonzero(block > past_first) + rows.start * k)
    i, j = np.divmod(np.concatenate(found), k)

    def tally(j: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(j * bins + bin_index(edges, values), weights, k * bins).reshape(k, bins)

    values = probs[i, j]
    count, confidence_sum = tally(j, values), tally(j, values, values).astype(np.float64)
    count[:, 0] = n - count[:, 1:].sum(axis=1)
    rest = totals - confidence_sum[:, 1:].sum(axis=1)
    confidence_sum[:, 0] = rest.clip(0, count[:, 0])  # a difference can round to just outside
    return Bins(edges, count, confidence_sum, tally(labels, probs[np.arange(n), labels]))
