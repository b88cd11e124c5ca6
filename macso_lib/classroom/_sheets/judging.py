"""Sheet 6: judging a paper."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import integrate, stats

from .._judge import Exercise, Prediction


def _summaries(rng: Generator) -> dict[str, tuple]:
    return {f"{n} trials each": (*rng.uniform(0.2, 4, 4), n) for n in (10, 3, 25)}


def _welch(mean_a: float, std_a: float, mean_b: float, std_b: float, n: float) -> float:
    return stats.ttest_ind_from_stats(mean_a, std_a, n, mean_b, std_b, n, equal_var=False)[0]


def _sweeps(rng: Generator) -> dict[str, tuple]:
    def sweep(betas: tuple[float, ...], lucky_seed: int) -> pd.DataFrame:
        """Made so that each wrong way of choosing lands on another beta."""
        best, lucky, tested = rng.permutation(betas)[:3]
        runs = pd.DataFrame(
            [(b, seed) for b in betas for seed in range(3)], columns=["beta", "seed"]
        )
        noise = rng.uniform(0.04, 0.045, (2, len(runs)))
        fluke = (runs.beta == lucky) & (runs.seed == lucky_seed)
        val = noise[0] - 0.02 * (runs.beta == best) - 0.03 * fluke
        runs = runs.assign(val_ece=val, test_ece=noise[1] - 0.02 * (runs.beta == tested))
        return runs.sample(frac=1, random_state=rng, ignore_index=True)

    grids = (1, 3, 10), (0.5, 2, 5, 20), (3, 10, 30)  # no one seed can be trusted in all three
    return {f"betas {betas}": (sweep(betas, seed),) for seed, betas in enumerate(grids)}


def _reported(split: str, choose: str, report: str) -> Callable[[pd.DataFrame], float]:
    def result(runs: pd.DataFrame) -> float:
        table = runs.groupby("beta").agg({f"{split}_ece": choose}).squeeze()
        return runs.test_ece[runs.beta == table.idxmin()].agg(report)

    return result


def _drift() -> list[str]:
    a, b = np.random.default_rng(0).normal(0, 0.05, (2, 200, 40))
    trend = np.linspace(1, 0, 40)
    pairs = (a, b), (trend + a, trend + b), np.diff([trend + a, trend + b])
    shared = np.diff([trend + a, trend + a + b / 4])
    found = (stats.pearsonr(*pair, axis=-1)[0].mean() for pair in (*pairs, shared))
    return ["strong" if r > 0.5 else "weak" for r in found]


def _best_of_two(mean: float, std: float) -> float:
    """By brute force: one run lands at z, and the other lands above it."""
    z = np.linspace(-9, 9, 2001)
    return integrate.trapezoid((mean + std * z) * 2 * stats.norm.pdf(z) * stats.norm.sf(z), z)


EXERCISES = {
    "gap": Exercise(
        _summaries,
        _welch,
        {
            "That is in standard deviations of one trial. A mean of n is steadier than one.": (
                lambda m, s, m2, s2, n: _welch(m, s, m2, s2, n) / n**0.5
            ),
            "You added the two standard errors. It is variances that add.": (
                lambda m, s, m2, s2, n: _welch(m, s + s2, m2, 0, n)
            ),
        },
        "This is Welch's t. With ten trials each, a gap under about 2 could well be luck.",
    ),
    "tuning": Exercise(
        _sweeps,
        _reported("val", "mean", "mean"),
        {
            "That is still the luckiest run on the test set.": lambda runs: runs.test_ece.min(),
            "The test set still chooses beta.": _reported("test", "mean", "mean"),
            "That is one run, not a mean over seeds.": lambda r: r.test_ece[r.val_ece.idxmin()],
            "One lucky seed chooses beta. Use them all.": _reported("val", "min", "mean"),
            "Beta is well chosen, but you report its best seed.": _reported("val", "mean", "min"),
        },
        "The test set is now used once, after every choice has been made.",
    ),
    "drift": Prediction(
        _drift,
        {
            "noise alone": "the two series have nothing in common.",
            "with a trend": "compare the size of the trend with that of the noise.",
            "changes": "what is left of a straight line in its epoch-to-epoch changes?",
            "changes, linked": "which part of the two series survives differencing?",
        },
        "Any two curves that fall with time correlate. Their changes are the harder test.",
        words=("strong", "weak"),
    ),
    "seeds": Exercise(
        lambda rng: {f"mean {m}": (m, rng.uniform(0.1, 0.8)) for m in (3.19, 1.06, 9.17)},
        _best_of_two,
        {
            "That is the worse of the two runs.": lambda mean, std: _best_of_two(mean, -std),
            "The difference of two runs varies more than one run does.": (
                lambda mean, std: _best_of_two(mean, std / 2**0.5)
            ),
        },
        "One spare seed buys over half a standard deviation, with no better method at all.",
    ),
}
