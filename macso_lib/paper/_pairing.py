"""Matching a study's experiments to the paper's data sets, and saying where they differ."""

from collections.abc import Iterable, Sequence

import numpy as np

from macso_lib.training import Run

from ._results import Results

TITLES = {
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "tiny-imagenet": "Tiny-ImageNet",
    "svhn": "SVHN",
    "mendeley": "Mendeley V2",
}
NAMES = TITLES | {"fashion-mnist": "Fashion-MNIST", "pneumoniamnist": "PneumoniaMNIST"}
_SVHN_IMBALANCE = 2.7
Methods = dict[str, list[Run]]


def any_run(methods: Methods) -> Run:
    return next(iter(methods.values()))[0]


def counterpart(methods: Methods) -> str | None:
    """The paper's data set that this experiment uses, or stands in for."""
    config = any_run(methods).config
    if config.imbalance != 1:
        return "svhn" if config.imbalance == _SVHN_IMBALANCE else None
    name = "mendeley" if config.dataset == "pneumoniamnist" else config.dataset
    return name if name in TITLES else None


def title(name: str, methods: Methods) -> str:
    """An experiment's name, and what it stands in for."""
    config, theirs = any_run(methods).config, counterpart(methods)
    if config.imbalance != 1:
        stand_in = ", a stand-in for SVHN's imbalance" if theirs else ""
        return f"{name} (long tail of factor {config.imbalance:g}{stand_in})"
    if theirs and theirs != config.dataset:
        return f"{name} (a stand-in for {TITLES[theirs]})"
    return name


def pick(results: Results, paper_data: Sequence[str], needs: Iterable[str]) -> Results:
    """The experiments for a figure: those on the paper's data, or else the study's fullest one.

    Each of `needs` is the end of a method's name, and an experiment must have at least one.
    """
    endings = tuple(needs)
    able = [name for name in results if any(m.endswith(endings) for m in results[name])]
    ranked = sorted(able or results, key=lambda name: -len(results[name]))
    matches = ([n for n in ranked if counterpart(results[n]) == theirs] for theirs in paper_data)
    names = [found[0] for found in matches if found] or ranked[:1]
    return {name: results[name] for name in names}


def better_task(methods: Methods, term: str) -> str | None:
    """NLL or FL with this auxiliary term, whichever has the lower mean validation SCE."""
    present = [f"{task}+{term}" for task in ("nll", "fl") if f"{task}+{term}" in methods]
    scores = {m: np.mean([run.record["val"]["raw"]["sce"] for run in methods[m]]) for m in present}
    return min(scores, key=lambda method: scores[method], default=None)


def scale(runs: Sequence[Run]) -> str:
    """The data, the model, the seeds and the scale of these runs, for a caption."""
    config, sizes = runs[0].config, runs[0].record["data"]["sizes"]
    seeds = sorted({run.config.seed for run in runs})
    ragged = len(runs) < len(seeds) * len({run.config.method for run in runs})
    model = f"laptop network of width {config.width}" if config.model == "laptop" else config.model
    return (
        f"{config.dataset}, {sizes['train']:,} training images, {model}, "
        f"{config.epochs + config.finetune} epochs, "
        f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
        f"{' (fewer for some methods)' * ragged}"
    )
