"""Sheet 1: measuring calibration."""

import numpy as np
from numpy.random import Generator
from scipy import stats

from macso_lib import metrics

from .._judge import Exercise, Prediction, directions


def _sample(rng: Generator, n: int, k: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities, with labels drawn from them: gaps of both signs, and empty bins."""
    probs = rng.dirichlet(np.full(k, 0.5), n)
    return probs, rng.multinomial(1, probs).argmax(axis=1)


def _binned_cases(rng: Generator) -> dict[str, tuple]:
    ends, edge = np.array([[0.96, 0.04], [0.96, 0.04], [1, 0]]), np.array([[6, 2], [7, 1]]) / 8
    return {
        "200 samples of 3 classes, in 15 bins": (*_sample(rng, 200), 15),
        "60 samples of 5 classes, in 7 bins": (*_sample(rng, 60, 5), 7),
        "4 classes, of which the last is never the label": (_sample(rng, 3, 4)[0], np.arange(3), 5),
        "confidences of exactly 1 and 0, which belong in the last bin and the first": (
            (ends, np.array([0, 0, 1]), 15)
        ),
        "0.75 with 4 bins, where a bin holds its upper edge": (edge, np.array([0, 1]), 4),
    }


def _unweighted(probs: np.ndarray, labels: np.ndarray, bins: int) -> float:
    table = metrics.reliability(probs, labels, bins=bins)
    return np.nanmean(abs(table.confidence_sum - table.correct_sum) / table.count)


def _batch_cases(rng: Generator) -> dict[str, tuple]:
    sizes = [(32, 32, 5), (1, 1, 1, 1), (50,)]
    return {f"batches of sizes {each}": ([_sample(rng, n) for n in each],) for each in sizes}


def _ruler() -> list[str]:
    rng, scores = np.random.default_rng(0), []
    for probs, labels in (_sample(rng, 1000) for _ in range(20)):
        changed = [(probs, labels), (probs[:100], labels[:100])]
        changed += [(probs.repeat(2, axis=0), labels.repeat(2))]
        by_bins = [metrics.ece(probs, labels, bins=bins) for bins in (150, 1)]
        scores.append([metrics.ece(*each) for each in changed] + by_bins)
    before, *after = np.mean(scores, axis=0)
    return directions(before, after)


def _exact_floor(p: float, n: int) -> float:
    hits = np.arange(n + 1)
    return stats.binom.pmf(hits, n, p) @ abs(hits / n - p)


EXERCISES = {
    "ece": Exercise(
        _binned_cases,
        lambda p, y, bins: metrics.ece(p, y, bins=bins),
        {
            "Every bin counts equally in yours. Weight each by its share of samples.": _unweighted,
            "Gaps of opposite sign cancel in yours. Take each bin's absolute gap, then add.": (
                lambda p, y, bins: metrics.ece(p, y, bins=1)
            ),
            "You used 15 bins, whatever `bins` says.": lambda p, y, bins: metrics.ece(p, y),
        },
        "Your ECE holds at the ends and on the edges too.",
    ),
    "sce": Exercise(
        _binned_cases,
        lambda p, y, bins: metrics.sce(p, y, bins=bins),
        {
            "That is ECE, which sees only the top confidence. Bin every class's column.": (
                lambda p, y, bins: metrics.ece(p, y, bins=bins)
            ),
            "You added the classes' errors. SCE is their mean.": (
                lambda p, y, bins: metrics.classwise_ece(p, y, bins=bins).sum()
            ),
        },
        "Every confidence in the table now has to be honest, not only the largest in its row.",
    ),
    "ruler": Prediction(
        _ruler,
        {
            "fewer samples": "how close do 10 coin tosses come to half heads? And 1,000?",
            "every row twice": "what happens to each bin's accuracy, confidence and share?",
            "more bins": "how many samples are left in each?",
            "one bin": "what can a lucky bin and an unlucky one do once they are merged?",
        },
        "The model was perfect throughout. Only the ruler changed.",
    ),
    "pooling": Exercise(
        _batch_cases,
        lambda batches: metrics.ece(*map(np.concatenate, zip(*batches, strict=True))),
        {
            "This is still a mean of ECEs. What does ECE measure on a handful of rows?": (
                lambda batches: np.mean([metrics.ece(*batch) for batch in batches])
            ),
            "Weighting by size mends accuracy, but not ECE: each batch adds its own noise.": (
                lambda b: np.average([metrics.ece(*x) for x in b], weights=[len(y) for _, y in b])
            ),
        },
        "ECE is not a mean over samples, so it cannot be averaged over batches.",
        allowed=("macso_lib.metrics",),
    ),
    "floor": Exercise(
        lambda rng: {f"n = {n}": (rng.uniform(0.55, 0.9), n) for n in (400, 2500, 10_000)},
        _exact_floor,
        {
            "That is the gap's standard deviation. Its mean absolute value is smaller.": (
                lambda p, n: stats.binom.std(n, p) / n
            ),
            "ECE uses the share right, not the number right.": lambda p, n: n * _exact_floor(p, n),
        },
        "To halve the floor you need four times the test set.",
        rtol=0.02,
    ),
}
