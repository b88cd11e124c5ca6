"""Sheet 2: the MACSO loss."""

from collections.abc import Callable

import torch
from numpy.random import Generator
from torch import Tensor

from macso_lib import losses

from .._judge import Exercise, Prediction, Wrong, directions


def _batch(rng: Generator, n: int, k: int) -> tuple[Tensor, Tensor]:
    """Logits, and soft targets that they follow loosely."""
    logits, noise = torch.tensor(rng.normal(size=(2, n, k)))
    return logits, (logits + noise).softmax(dim=1)


def _target_cases(rng: Generator) -> dict[str, tuple]:
    labels, previous = torch.tensor(rng.permutation(6) % 4), _batch(rng, 6, 4)[1]
    return {
        "epoch 3 of 10": (labels, previous, 3, 10),
        "the last of 4 epochs": (labels, previous, 4, 4),
        "epoch 1, which has no teacher yet": (labels, previous, 1, 10),
        "a batch in which the last class is absent": (labels % 3, previous, 7, 20),
    }


def _targets_at(alpha: Callable[[int, int], float]) -> Callable:
    return lambda y, previous, t, epochs: losses.soft_targets(y, previous, alpha(t, epochs))


def _frozen(answer: Callable, labels: Tensor, previous: Tensor, *epoch: int) -> Tensor:
    targets = answer(labels, previous.requires_grad_(), *epoch)
    if targets.requires_grad:
        raise Wrong("Not yet. Gradient flows through your targets, so the teacher can be moved.")
    return targets


def _trainable(answer: Callable, logits: Tensor, targets: Tensor) -> Tensor:
    loss = answer(logits.requires_grad_(), targets)
    if not getattr(loss, "requires_grad", False):
        raise Wrong("Not yet. No gradient reaches the logits. Stay in torch, and avoid `.item()`.")
    whole = torch.autograd.grad(expected := losses.macso_loss(logits, targets), logits)[0]
    is_right = loss.ndim == 0 and abs(loss - expected) < 1e-5
    if is_right and not torch.allclose(torch.autograd.grad(loss, logits)[0], whole, atol=1e-5):
        raise Wrong("Not yet. The value is right and its gradient is not. Is a part detached?")
    return loss


def _changes() -> list[str]:
    noise = torch.randn(2, 64, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    z, s, t = noise[0], noise[0].softmax(dim=1), noise.sum(dim=0).softmax(dim=1)
    changed = [(z + 5, t), ((s / 2 + 1 / 8).log(), t), (z.flip(0), t), (z, (s + t) / 2)]
    return directions(losses.macso_loss(z, t), [losses.macso_loss(*each) for each in changed])


def _column_cases(rng: Generator) -> dict[str, tuple]:
    a, b = torch.tensor(rng.random((2, 8)))
    tenths = torch.full((3,), 0.1, dtype=torch.float64)
    return {
        "two ordinary columns": (a, b),
        "values near 1e-6, which an epsilon swamps": (1e-6 * a, 1e-6 * b),
        "values near 1e-30, which any smaller epsilon or threshold swamps": (1e-30 * a, b),
        "zeros as the first column": (0 * a, b),
        "zeros as the second column": (a, 0 * b),
        "[0.1, 0.1, 0.1] twice, which rounding keeps from centring to exactly 0": (tenths, tenths),
    }


def _hard_cases(rng: Generator) -> dict[str, tuple]:
    def column(n: int, members: int) -> tuple[Tensor, Tensor]:
        y = (torch.arange(n) < members).double()
        return 0.3 * y + torch.tensor(rng.uniform(0, 0.7, n)), y

    return {f"{m} of {n} samples in the class": column(n, m) for n, m in [(8, 2), (10, 5), (40, 3)]}


def _from_summary(answer: Callable, s: Tensor, y: Tensor) -> float:
    summary = s[y == 1].mean(), s[y == 0].mean(), y.mean(), s.std(correction=0)
    return answer(*map(float, summary))


EXERCISES = {
    "targets": Exercise(
        _target_cases,
        _targets_at(lambda t, epochs: 0.8 * t / epochs * (t > 1)),
        {
            "In epoch 1 the targets are the labels alone.": _targets_at(lambda t, T: 0.8 * t / T),
            "Alpha is the teacher's share, and you gave it to the label.": (
                _targets_at(lambda t, T: 1 - 0.8 * t / T)
            ),
            "Your alpha climbs to 1. Where should it end?": _targets_at(lambda t, T: t / T),
            "Epochs are counted from 1, not 0.": _targets_at(lambda t, T: 0.8 * (t - 1) / T),
        },
        "The teacher's share grows with time, and no gradient reaches the teacher.",
        run=_frozen,
    ),
    "macso": Exercise(
        lambda rng: {f"B = {n}, K = {k}": _batch(rng, n, k) for n, k in [(12, 3), (5, 5), (4, 9)]},
        losses.macso_loss,
        {
            "You correlated across classes; MACSO correlates down the batch.": (
                lambda z, t: 1 - losses.pearson(z.softmax(dim=1).T, t.T).mean()
            ),
            "You correlated the logits. Turn them into confidences first.": (
                lambda z, t: 1 - losses.pearson(z, t).mean()
            ),
            "That is the cosine of the raw columns. Pearson's r centres them first.": (
                lambda z, t: 1 - torch.cosine_similarity(z.softmax(dim=1), t, dim=0).mean()
            ),
            "Take the terms' mean, not their sum.": lambda z, t: losses.macso_terms(z, t).sum(),
            "Your softmax runs down the batch. Each sample's row should sum to 1.": (
                lambda z, t: 1 - losses.pearson(z.softmax(dim=0), t).mean()
            ),
            "Your covariance divides by B, but torch's `std` and `var` divide by B - 1.": (
                lambda z, t: 1 - (1 - losses.macso_loss(z, t)) * (1 - 1 / len(z))
            ),
            "That is the correlation itself, which should be high. A loss should be low.": (
                lambda z, t: 1 - losses.macso_loss(z, t)
            ),
        },
        "Both the value and the gradient are the library's.",
        run=_trainable,
    ),
    "changes": Prediction(
        _changes,
        {
            "logits + 5": "what does softmax do with a constant added to a whole row?",
            "washed out": "write the new column in terms of the old. What does r ignore?",
            "reversed": "which target does each confidence meet now?",
            "closer targets": "how well does a column correlate with itself?",
        },
        "The loss can fall with no change in the network, and stay put under a large one.",
    ),
    "correlation": Exercise(
        _column_cases,
        losses.pearson,
        {},
        "A class that is absent from the batch now counts exactly as it should.",
    ),
    "hard": Exercise(
        _hard_cases,
        losses.pearson,
        {
            "The labels' spread is missing. What is the variance of a column of 0s and 1s?": (
                lambda s, y: losses.pearson(s, y) / y.std(correction=0)
            ),
            "You have not divided by the labels' standard deviation.": (
                lambda s, y: losses.pearson(s, y) * y.std(correction=0)
            ),
        },
        "Under hard targets MACSO rewards separation, and ignores the level of the confidences.",
        run=_from_summary,
    ),
}
