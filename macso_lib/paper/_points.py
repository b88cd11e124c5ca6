"""The numbers behind each figure, as tables. `figures.py` only draws them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from macso_lib.training import Run

from . import _pairing
from ._results import Results

PAIR = ("nll", "nll+macso")
FIGURE2_TERMS = ("mdca", "macso_mean", "macso")
FIGURE3_TERMS = ("mdca", "mbls", "macso")
# The data behind each figure in the paper. It does not say for Figures 1 and 2.
PAPER_DATA = {
    1: ("cifar10",),
    2: ("cifar10",),
    3: ("svhn", "cifar10"),
    4: ("cifar100", "tiny-imagenet"),
    5: ("cifar100", "svhn"),
    6: ("cifar10",),
}


def select(number: int, results: Results) -> Results:
    """The experiments and the methods that a figure shows, of those that were run."""
    terms = {2: FIGURE2_TERMS, 3: FIGURE3_TERMS, 6: ("macso",)}.get(number)
    needs = [f"+{term}" for term in terms] if terms else ["nll+macso"]
    chosen = {}
    for name, methods in _pairing.pick(results, PAPER_DATA[number], needs).items():
        wanted: Sequence[str | None] = PAIR
        if number == 3:
            wanted = [_pairing.better_task(methods, term) for term in FIGURE3_TERMS]
        elif terms:  # one task loss in every panel: the paper's FL, unless NLL fills more of them
            options = ([f"{task}+{term}" for term in terms] for task in ("fl", "nll"))
            wanted = max(options, key=lambda names: sum(m in methods for m in names))
        chosen[name] = {m: methods[m] for m in wanted if m is not None and m in methods}
    return chosen


def _each(selected: Results) -> Iterator[tuple[dict[str, Any], Run]]:
    for experiment, methods in selected.items():
        for method, runs in methods.items():
            for run in runs:
                yield {"experiment": experiment, "method": method, "seed": run.config.seed}, run


def _stack(tables: list[dict[str, Any]]) -> pd.DataFrame:
    frames = [pd.DataFrame(table) for table in tables]
    empty = pd.DataFrame(columns=["experiment", "method", "seed"])
    return pd.concat(frames, ignore_index=True) if frames else empty


def correlation(x: Any, y: Any) -> float:
    """Pearson's r, or NaN where too few points or a constant leave it undefined."""
    x, y = np.ravel(x), np.ravel(y)
    defined = len(x) > 2 and np.ptp(x) > 0 and np.ptp(y) > 0
    return float(np.corrcoef(x, y)[0, 1]) if defined else np.nan


EXAMPLE_RULE = (
    "Of the test images that both models get wrong, those at the quartiles of the change in "
    "confidence; of those that both get right with NLL under 90 %, those at its tertiles."
)


def examples(selected: Results) -> pd.DataFrame:
    """Figure 1: five images by EXAMPLE_RULE, and each model's three likeliest classes."""
    tables = []
    for experiment, methods in selected.items():
        if len(methods) < 2:
            continue
        runs = [methods[method][0] for method in PAIR]
        probs, labels = np.stack([run.probs() for run in runs]), runs[0].labels()  # (2, N, K)
        right, confidence = probs.argmax(axis=2) == labels, probs.max(axis=2)
        by_change = np.argsort(confidence[1] - confidence[0], kind="stable")
        groups = {3: ~right.any(axis=0), 2: right.all(axis=0) & (confidence[0] < 0.9)}
        images: list[int] = []
        for count, member in groups.items():
            ranked = by_change[member[by_change]]
            places = len(ranked) * np.arange(1, count + 1) // (count + 1)
            images += ranked[np.unique(places)].tolist() if len(ranked) else []
        names = np.array(runs[0].record["data"]["classes"])
        for image in images:
            for method, run, row in zip(PAIR, runs, probs[:, image], strict=True):
                top = np.argsort(-row)[:3]
                tables.append(
                    {"experiment": experiment, "method": method, "seed": run.config.seed}
                    | {"image": image, "truth": names[labels[image]]}
                    | {"class": names[top], "confidence": row[top]}
                )
    return _stack(tables)


def class_terms(selected: Results) -> pd.DataFrame:
    """Figure 2: each class's loss term and ECE on validation data, with each panel's r."""
    return _stack(
        [
            key
            | {"class": run.record["data"]["classes"], "term": _terms(run), "ece": _val_eces(run)}
            | panel_r(selected[key["experiment"]][key["method"]])
            for key, run in _each(selected)
        ]
    )


def _terms(run: Run) -> list[float]:
    return run.record["history"][run.record["reported_epoch"] - 1]["class_terms"]


def _val_eces(run: Run) -> list[float]:
    return run.record["val"]["raw"]["classwise_ece"]


def panel_r(runs: Sequence[Run]) -> dict[str, float]:
    """r over classes and seeds, its 95 % interval, and the same for a calibrated model."""
    x, y = np.array([_terms(run) for run in runs]), np.array([_val_eces(run) for run in runs])
    # Seeds repeat the same classes, so resample classes and keep each one's seeds together.
    picks = np.random.default_rng(0).integers(x.shape[1], size=(1000, x.shape[1]))
    resampled = _rows_r(*(values.T[picks].reshape(len(picks), -1) for values in (x, y)))
    low, _, high = _spread(resampled)

    n = x.size
    s = {k: np.sum([run.record["null"][k] for run in runs], axis=0) for k in runs[0].record["null"]}
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = np.sqrt((n * s["xx"] - s["x"] ** 2) * (n * s["yy"] - s["y"] ** 2))
        null = _spread((n * s["xy"] - s["x"] * s["y"]) / spread)
    names = ("r", "r_low", "r_high", "null_low", "null_r", "null_high")
    values = (correlation(x, y), low, high, *null) if n > 2 else (np.nan,) * 6
    return dict(zip(names, values, strict=True))


def _rows_r(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    varies = (np.ptp(x, axis=1) > 0) & (np.ptp(y, axis=1) > 0)
    return stats.pearsonr(x[varies], y[varies], axis=1).statistic if varies.any() else np.empty(0)


def _spread(values: np.ndarray) -> list[float]:
    finite = values[np.isfinite(values)]
    return np.quantile(finite, [0.025, 0.5, 0.975]).tolist() if len(finite) else [np.nan] * 3


def class_errors(selected: Results) -> pd.DataFrame:
    """Figure 3: each class's ECE on test data, and its noise floor."""
    tables = []
    for key, run in _each(selected):
        test = run.record["test"]["raw"]
        errors = {"ece": test["classwise_ece"], "floor": test["classwise_floor"]}
        tables.append(key | {"class": run.record["data"]["classes"]} | errors)
    return _stack(tables)


def bins(selected: Results) -> pd.DataFrame:
    """Figures 4 and 5: the sums in each bin of top-label confidence, on test data."""
    tables = []
    for key, run in _each(selected):
        sums = run.record["test"]["raw"]["bins"]
        edges = np.linspace(0, 1, len(sums["count"]) + 1)
        wrong = np.subtract(sums["count"], sums["correct_sum"])
        tables.append(key | {"low": edges[:-1], "high": edges[1:]} | sums | {"wrong": wrong})
    return _stack(tables)


def epochs(selected: Results) -> pd.DataFrame:
    """Figure 6: a point an epoch, from the second on, which is when MACSO starts to act."""
    columns = ["epoch", "val_sce", "term", "grad_norm"]
    points = _stack([key | dict(run.history[columns][1:]) for key, run in _each(selected)])
    if points.empty:
        return points
    steps = points.groupby("seed")[columns].diff().dropna()
    for x in ("term", "grad_norm"):  # both drift with time, which alone would correlate them
        points[f"r_{x}"] = correlation(points[x], points["val_sce"])
        points[f"r_{x}_differences"] = correlation(steps[x], steps["val_sce"])
    return points


TABLES = {1: examples, 2: class_terms, 3: class_errors, 4: bins, 5: bins, 6: epochs}
