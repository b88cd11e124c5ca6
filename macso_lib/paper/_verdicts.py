"""Comparing two methods seed by seed, and the rule that turns a difference into a verdict."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from macso_lib._checks import check_choice
from macso_lib.training import Run

from . import _points

RULE = (
    "Subtract the rival's score from the method's within each seed, and take Student's 95 % "
    "interval for the mean. Do so again with each score less its noise floor (for Figure 2's r, "
    "its null). The claim is supported if both intervals lie wholly on its side of 0, and "
    "contradicted if both lie wholly on the other. Otherwise, or with fewer than three seeds, it "
    "is inconclusive. With no seed in common it is not run."
)
UNITS = {"ece": 100, "sce": 1000, "corrupted_ece": 100, "corrupted_sce": 1000, "r": 1}
_FEWEST_SEEDS = 3


def compare(
    runs: Sequence[Run],
    rivals: Sequence[Run],
    metric: str = "ece",
    *,
    scaled: bool = False,
    higher: bool = False,
) -> pd.Series:
    """Judge the claim that `runs` score lower than `rivals` (or `higher`), seed by seed.

    `metric` is "ece" (in %) or "sce" (in 1e-3) on test data, "corrupted_ece" or "corrupted_sce"
    for their means over the corruptions, or Figure 2's "r". With `scaled`, both sides are scored
    after temperature scaling. The result has each side's mean score and floor, their `difference`
    with its 95 % interval from `low` to `high`, and the `verdict`.
    """
    check_choice("metric", metric, UNITS)
    if scaled and metric == "r":
        raise ValueError("Figure 2's r is not recorded after temperature scaling.")
    ours, theirs = (_by_seed(side, metric, scaled) for side in (runs, rivals))
    ours, theirs = ours.align(theirs, join="inner", axis=0)
    change = ours - theirs
    # A binned error overshoots the true one by anything from 0 to about its floor, so we read it
    # both ways. A method must not win merely by having a lower floor, nor a higher one.
    plain, net = _interval(change["score"]), _interval(change["score"] - change["floor"])
    return pd.Series(
        {
            "seeds": len(change),
            **ours.mean(),
            **theirs.mean().add_prefix("rival_"),
            "difference": change["score"].mean(),
            "low": plain[0],
            "high": plain[1],
            "verdict": _verdict(len(change), np.array([*plain, *net]) * (-1 if higher else 1)),
        }
    )


def _verdict(seeds: int, ends: np.ndarray) -> str:
    """RULE, given the ends of both intervals, with the claim's side of 0 as the negative one."""
    if seeds == 0:
        return "not run"
    if seeds >= _FEWEST_SEEDS and (ends < 0).all():
        return "supported"
    if seeds >= _FEWEST_SEEDS and (ends > 0).all():
        return "contradicted"
    return "inconclusive"


def _interval(changes: pd.Series) -> tuple[float, float]:
    half = stats.t.ppf(0.975, len(changes) - 1) * changes.sem()  # NaN for fewer than two
    return changes.mean() - half, changes.mean() + half


def _by_seed(runs: Sequence[Run], metric: str, scaled: bool) -> pd.DataFrame:
    seeds = [run.record["config"]["seed"] for run in runs]
    if len(set(seeds)) < len(seeds):
        raise ValueError(f"Give one method's runs, one for each seed; got the seeds {seeds}.")
    rows = [_score_and_floor(run, metric, "scaled" if scaled else "raw") for run in runs]
    return UNITS[metric] * pd.DataFrame(rows, seeds, ["score", "floor"], dtype=float).dropna()


def _score_and_floor(run: Run, metric: str, stage: str) -> Any:
    """NaN where the run did not record the metric."""
    if metric == "r":
        if "null" not in run.record:
            return np.nan, np.nan
        panel = _points.panel_r([run])
        return panel["r"], panel["null_r"]
    name = metric.removeprefix("corrupted_")
    tests = [run.record["test"]] if name == metric else run.record["corruptions"]
    pairs = [(test[stage][name], test[stage][f"{name}_floor"]) for test in tests]
    return np.mean(pairs, axis=0) if pairs else (np.nan, np.nan)
