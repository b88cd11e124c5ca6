"""A study's dry run: its runs, and what they would cost on this machine."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from macso_lib.training import Config, Dataset, Split, _hardware, load_dataset
from macso_lib.training._learner import Learner
from macso_lib.training.config import _resolved

from . import _plan, _workers
from ._results import stored_outcomes
from ._study import load_study

# Image shape, classes, and training, validation and test sizes: a dry run needs no download.
_KNOWN = {
    "cifar10": ((3, 32, 32), 10, (45_000, 5_000, 10_000)),
    "cifar100": ((3, 32, 32), 100, (45_000, 5_000, 10_000)),
    "svhn": ((3, 32, 32), 10, (65_931, 7_326, 26_032)),
    "tiny-imagenet": ((3, 64, 64), 200, (90_000, 10_000, 10_000)),
    "mendeley": ((1, 224, 224), 2, (4_709, 523, 624)),
    "pneumoniamnist": ((1, 28, 28), 2, (4_708, 524, 624)),
    "fashion-mnist-full": ((1, 28, 28), 10, (54_000, 6_000, 10_000)),
}
_TEST_PASSES = {"none": 1, "generated": 41, "official": 76}
_FORWARD_SHARE = 1 / 3  # of a training step's arithmetic


def describe(source: str, out: Path, *, workers: int, only: list[str] | None) -> Iterator[str]:
    """Lines that list every run and estimate the time left. Nothing is written."""
    study, outcomes = load_study(source).narrowed(only), stored_outcomes(out)
    runs, left, seconds = 0, 0, 0.0
    for experiment in study.experiments:
        base, certain = experiment.base, _plan.plan(experiment, outcomes).jobs
        jobs = _plan.plan(experiment, outcomes, assume=True).jobs
        yield f"{experiment.name}: {base.model}, {base.epochs + base.finetune} epochs"
        for folder in jobs:
            state = "finished" if folder in outcomes else "to run"
            caveat = "" if folder in certain else ", with settings still to be chosen"
            yield f"  {folder}: {state}{caveat}"
        to_run = sum(folder not in outcomes for folder in jobs)
        runs, left = runs + len(jobs), left + to_run
        if to_run:
            try:
                each = _run_seconds(base)
            except FileNotFoundError as error:  # pretrained weights, or the user's own data
                yield f"  {to_run} to run, left out of the estimate. {error}"
                continue
            seconds += to_run * each
            yield f"  {to_run} to run, about {_duration(each)} each"
    yield (
        f"{runs} runs, {left} to run: about {_duration(seconds / workers)} on this machine "
        f"with {workers} worker{'s' * (workers > 1)}."
    )


def _run_seconds(config: Config) -> float:
    if config.dataset in _KNOWN and config.imbalance == 1:
        shape, classes, (train, val, test) = _KNOWN[config.dataset]
    else:
        data = load_dataset(config.dataset, imbalance=config.imbalance)
        _, channels, height, width = data.train.images.shape
        shape, classes = (channels, height, width), len(data.classes)
        train, val, test = (len(split.labels) for split in (data.train, data.val, data.test))
    epochs = config.epochs + config.finetune
    evaluated = epochs * val + _TEST_PASSES[config.corruptions] * test
    images = epochs * (config.train_size or train) + _FORWARD_SHARE * evaluated
    return images * _image_seconds(replace(config, compile=False), shape, classes)


@cache
def _image_seconds(config: Config, shape: tuple[int, int, int], classes: int) -> float:
    """Time real steps on noise. Where 4 images already take long, scale up from those."""
    device = _hardware.pick_device(config.device)
    blank = Split(torch.zeros(2, *shape, dtype=torch.uint8), torch.zeros(2, dtype=torch.long))
    data = Dataset("noise", tuple(map(str, range(classes))), blank, blank, blank, "")
    learner = Learner(_resolved(config), data, device)
    learner.start_epoch(1)
    for size, steps in ((4, 3), (config.batch_size, 10)):
        images = torch.randn(size, *shape, device=device).to(memory_format=torch.channels_last)
        labels = torch.zeros(size, dtype=torch.long, device=device)
        fastest = math.inf
        with _workers.one_thread():
            for _ in range(steps):
                started = time.perf_counter()
                learner.step(images, labels, labels).item()
                fastest = min(fastest, time.perf_counter() - started)
        if device.type == "cpu" and fastest > 0.1:
            break
    return fastest / size


def _duration(seconds: float) -> str:
    for unit, length in {"days": 86_400, "hours": 3_600, "minutes": 60}.items():
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} seconds"
