"""Exact calculations, and checks of the papers' claims, for the theory notebooks.

A MACSO population is a list of equally likely inputs with known `truth` = E[y|x]: a float64
tensor of shape (n,) for two classes, or (n, K) for K. An expectation is then a finite sum, so
a claim can be checked to rounding error instead of to sampling error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from scipy import special, stats
from torch import Tensor

from macso_lib.losses import pearson

__all__ = [
    "Population",
    "batch_loss",
    "bound_coverage",
    "gradient_terms",
    "is_fixed_point",
    "matches_autograd",
    "minimise",
    "population_loss",
]

_CONSTANT = 1e-24  # a variance of probabilities that is only float64's rounding


def _outcome_loss(probs: Tensor, previous: Tensor, alpha: float, weights: Tensor) -> Tensor:
    """1 - correlation, when `weights` weigh each input with y = 1 and then each with y = 0."""
    if not 0 <= alpha <= 1:
        raise ValueError(f"alpha must be between 0 and 1, got {alpha}.")
    s = torch.cat([probs, probs])
    targets = torch.cat([alpha * previous + (1 - alpha), alpha * previous])
    ds, dy = (v - (weights * v).sum(0) for v in (s, targets))
    covariance, var_s, var_y = ((weights * v).sum(0) for v in (ds * dy, ds**2, dy**2))
    constant = (var_s < _CONSTANT) | (var_y < _CONSTANT)  # r = 0, as in the batch loss
    return 1 - (covariance / (var_s * var_y).masked_fill(constant, 1).sqrt()) * ~constant


def _check_population(probs: Tensor, previous: Tensor, truth: Tensor) -> None:
    if not probs.shape == previous.shape == truth.shape:
        shapes = ", ".join(str(tuple(v.shape)) for v in (probs, previous, truth))
        raise ValueError(f"probs, previous and truth must have one shape, got {shapes}.")
    if truth.numel() == 0 or not ((truth >= 0) & (truth <= 1)).all():
        raise ValueError(f"truth must hold probabilities between 0 and 1, got {truth}.")


def population_loss(probs: Tensor, previous: Tensor, truth: Tensor, alpha: float) -> Tensor:
    """Eq. 4: 1 - corr(s, alpha previous + (1 - alpha) y), averaged over classes if there are K."""
    _check_population(probs, previous, truth)
    weights = torch.cat([truth, 1 - truth]) / len(truth)
    return _outcome_loss(probs, previous, alpha, weights).mean()


def batch_loss(probs: Tensor, previous: Tensor, truth: Tensor, alpha: float, size: int) -> Tensor:
    """The expectation of Eq. 2 over every batch of `size` that a small binary population gives."""
    _check_population(probs, previous, truth)
    kinds = 2 * len(truth)
    if truth.ndim != 1 or size < 1 or special.comb(size + kinds - 1, size) > 1e6:
        raise ValueError(
            "batch_loss lists every batch, so it needs truth of shape (n,) and a positive size "
            f"that give at most a million; got shape {tuple(truth.shape)} and size {size}."
        )
    # A batch is a count of each kind of (input, label): kinds - 1 dividers among `size` items.
    dividers = np.array(list(combinations(range(size + kinds - 1), kinds - 1)))
    counts = np.diff(dividers, prepend=-1, append=size + kinds - 1) - 1
    outcomes = torch.cat([truth, 1 - truth]).numpy() / len(truth)
    chance = torch.from_numpy(stats.multinomial.pmf(counts, size, outcomes))
    weights = torch.from_numpy(counts.T / size)
    return chance @ _outcome_loss(probs[:, None], previous[:, None], alpha, weights)


def minimise(loss: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    """The probabilities at which L-BFGS stops, given one free logit for each entry of `start`."""
    if not ((start > 0) & (start < 1)).all():
        raise ValueError(f"start must lie strictly between 0 and 1 to have logits, got {start}.")
    logits = (start.logit() if start.ndim == 1 else start.log()).detach().requires_grad_()
    optimiser = torch.optim.LBFGS(
        [logits],
        max_iter=300,
        history_size=10,
        tolerance_grad=1e-11,
        tolerance_change=1e-18,
        line_search_fn="strong_wolfe",
    )

    def probs() -> Tensor:
        return logits.sigmoid() if logits.ndim == 1 else logits.softmax(dim=1)

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        value = loss(probs())
        value.backward()
        return value.detach()

    optimiser.step(evaluate)
    return probs().detach()


def is_fixed_point(loss: Callable[[Tensor, Tensor], Tensor], probs: Tensor) -> bool:
    """Whether an optimiser fails to beat `probs` on `loss(s, previous)` at previous = probs.

    The search starts from `probs`, which finds any slope there, and from its rows shifted by
    one, which can find a lower valley elsewhere. It is evidence, not a proof.
    """
    found = (minimise(lambda s: loss(s, probs), start) for start in (probs, probs.roll(1, 0)))
    return all(loss(s, probs) > loss(probs, probs) - 1e-10 for s in found)


def gradient_terms(probs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Terms I and II of Eq. 5 for a batch (B, K), scaled so that I - II = -dL/ds for Eq. 2.

    Each class has its own positive factor, 1 / (K |ds|^2 |dy|^2). A constant column has no
    gradient, so both of its terms are 0.
    """
    if probs.ndim != 2 or probs.shape != targets.shape:
        shapes = f"{tuple(probs.shape)} and {tuple(targets.shape)}"
        raise ValueError(f"probs and targets must both have shape (B, K), got {shapes}.")
    ds, dy = probs - probs.mean(dim=0), targets - targets.mean(dim=0)
    norm_s, norm_y = ds.norm(dim=0), dy.norm(dim=0)
    one = norm_s * norm_y * dy
    two = (ds * dy).sum(dim=0) * norm_y / norm_s * ds
    factor = 1 / (probs.shape[1] * norm_s**2 * norm_y**2)
    constant = (probs == probs[0]).all(dim=0) | (targets == targets[0]).all(dim=0)
    return (factor * one).masked_fill(constant, 0), (factor * two).masked_fill(constant, 0)


def matches_autograd(push: Tensor, probs: Tensor, targets: Tensor) -> bool:
    """Whether `push` is -dL/ds for Eq. 2 on a float64 batch (B, K), to twelve digits."""
    s = probs.detach().requires_grad_()
    (gradient,) = torch.autograd.grad((1 - pearson(s, targets)).mean(), s)
    tolerance = 1e-12 * float(gradient.abs().max().clamp(min=1))
    return push.shape == s.shape and bool((push + gradient).abs().max() <= tolerance)


@dataclass(frozen=True, eq=False)
class Population:
    """A classifier with equally likely `confidence` levels and a known `accuracy` at each."""

    confidence: np.ndarray
    accuracy: np.ndarray

    def __post_init__(self) -> None:
        for name in ("confidence", "accuracy"):
            values = np.asarray(getattr(self, name), dtype=float)
            if values.ndim != 1 or not values.size or not ((values >= 0) & (values <= 1)).all():
                raise ValueError(f"{name} must be a list of numbers from 0 to 1, got {values}.")
            object.__setattr__(self, name, values)
        levels, distinct = len(self.confidence), len(np.unique(self.confidence))
        if not levels == distinct == len(self.accuracy):
            raise ValueError(
                "Give distinct confidences and one accuracy for each; got "
                f"{levels} confidences ({distinct} distinct) and {len(self.accuracy)} accuracies."
            )

    @property
    def ece(self) -> float:
        """The population's ECE, E|P(right | r) - r|, which needs no bins."""
        return float(np.abs(self.accuracy - self.confidence).mean())

    @property
    def mmce(self) -> float:
        """The population's MMCE, with the kernel exp(-|r - r'| / 0.4) of Kumar et al. (2018)."""
        return float(self._kernel_norm((self.accuracy - self.confidence) / len(self.confidence)))

    def sample_mmce(self, size: int, *, draws: int = 1000, seed: int = 0) -> np.ndarray:
        """The MMCE of each of `draws` samples of `size` predictions."""
        if size < 1 or draws < 1:
            raise ValueError(f"size and draws must be at least 1, got {size} and {draws}.")
        # Predictions at one level share a row of the kernel, so only their counts matter.
        rng, levels = np.random.default_rng(seed), len(self.confidence)
        counts = rng.multinomial(size, np.full(levels, 1 / levels), size=draws)
        right = rng.binomial(counts, self.accuracy)
        return self._kernel_norm((right - counts * self.confidence) / size)

    def _kernel_norm(self, gaps: np.ndarray) -> np.ndarray:
        kernel = np.exp(-np.abs(self.confidence[:, None] - self.confidence) / 0.4)
        return np.sqrt(((gaps @ kernel) * gaps).sum(axis=-1).clip(min=0))


def bound_coverage(bound: float, population: Population, size: int, *, draws: int = 1000) -> float:
    """The share of samples of `size` whose MMCE lies within `bound` of the population's."""
    errors = np.abs(population.sample_mmce(size, draws=draws) - population.mmce)
    return float((errors <= bound).mean())
