"""How often does `metrics.interval` hold the true error? Prints the table in docs/measuring.md.

A population is a fixed pool of rows whose true class probabilities are known, so its binned error
is an exact sum. Each trial draws a test set from the pool, with fresh labels.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from scipy.special import softmax

from macso_lib import metrics

POOL = 100_000
BINS = 15
SPREAD = {10: 5.0, 100: 6.0}  # of the true logits, by the number of classes
SHARPENING = {"calibrated": 1.0, "mildly over": 1.15, "clearly over": 2.0, "clearly under": 0.6}


def true_error(stated: np.ndarray, actual: np.ndarray) -> float:
    """The binned error of one column of confidences, given each row's real chance of a hit."""
    index = np.digitize(stated, np.arange(1, BINS) / BINS, right=True)
    return np.abs(np.bincount(index, stated - actual)).sum() / len(stated)


def measure(classes: int, sharpening: float, samples: int, effort: float) -> dict[str, str]:
    rng = np.random.default_rng(1)
    logits = SPREAD[classes] * rng.standard_normal((POOL, classes))
    actual, stated = softmax(logits, axis=1), softmax(sharpening * logits, axis=1)
    by_class = np.array([true_error(s, a) for s, a in zip(stated.T, actual.T, strict=True)])
    plans = {  # the truth, and how many test sets: fewer where one is slow or gives K intervals
        "ece": (true_error(stated.max(axis=1), actual.max(axis=1)), 400),
        "sce": (by_class.mean(), 150 if classes == 10 else 50),
        "classwise_ece": (by_class, 1000 // classes),
    }
    cumulative, row = actual.cumsum(axis=1)[:, :-1], {}
    for metric, (truth, trials) in plans.items():
        found = []
        for trial in range(max(1, round(effort * trials))):
            rows = rng.integers(POOL, size=samples)
            labels = (cumulative[rows] < rng.random((samples, 1))).sum(axis=1)
            found.append(metrics.interval(stated[rows], labels, metric=metric, seed=trial))
        low, high = np.moveaxis(np.array(found), 1, 0)
        row[f"{metric} held"] = f"{100 * np.mean((low <= truth) & (truth <= high)):.1f}"
        if metric != "classwise_ece":
            unit = 100 if metric == "ece" else 1000
            ends = f"[{unit * low.mean():.2f}, {unit * high.mean():.2f}]"
            row[f"{metric} truth, mean interval"] = f"{unit * truth:.2f} {ends}"
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies the trials")
    effort = parser.parse_args().effort
    table = [
        {"K": classes, "N": samples, "model": name, **measure(classes, sharpening, samples, effort)}
        for classes, samples, (name, sharpening) in itertools.product(
            SPREAD, (1_000, 10_000), SHARPENING.items()
        )
    ]
    print("Coverage of 95 % intervals, in %. ECE is in % and SCE in 1e-3.")
    print(pd.DataFrame(table).to_string(index=False))
