"""Running a study: skip what is finished, resume what is broken, and carry on past a failure."""

import json
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from macso_lib._files import atomic
from macso_lib.training import Config, Dataset, Run, _folder, _hardware, load_dataset, load_run
from macso_lib.training.config import _resolved

from . import _plan, _workers
from ._results import FORMAT_VERSION, INDEX, read_index, stored_outcomes
from ._study import Study, load_study


def run_study(
    study: str | Path,
    out: str | Path,
    *,
    workers: int = 1,
    scheduler: str | None = None,
    download: bool = False,
    only: list[str] | None = None,
) -> dict[str, str]:
    """Train the runs of a study (a shipped name or a TOML file) that `out` does not yet hold.

    `workers` starts that many local processes, and `scheduler` uses a running Dask cluster.
    `only` narrows this call to some experiments, as "NAME" or "NAME/METHOD". Returns the runs
    that failed, each with its reason.
    """
    if workers < 1:
        raise ValueError(f"workers must be at least 1, got {workers}.")
    if workers > 1 and scheduler:
        raise ValueError("Give workers or a scheduler, not both: a cluster has its own workers.")
    whole, out = load_study(study), Path(out)
    wanted = whole.narrowed(only)
    if (out / INDEX).exists() and (other := read_index(out)["name"]) != whole.name:
        raise FileExistsError(f"{out} holds the study {other!r}. Choose another folder.")
    for experiment in wanted.experiments if scheduler is None else ():
        _hardware.pick_device(experiment.base.device)
    names = (f"{e.name}/{method}" for e in wanted.experiments for method in e.methods)
    order = {name: position for position, name in enumerate(names)}

    @cache
    def loaded(source: str, train_size: int | None, imbalance: float) -> Dataset:
        return load_dataset(source, download=download, train_size=train_size, imbalance=imbalance)

    def data_for(config: Config) -> Dataset:
        return loaded(config.dataset, config.train_size, config.imbalance)

    def rank(job: _plan.Job) -> int:
        """Runs start in the file's order, so a study cut short has finished what comes first."""
        return order.get(job.folder.rpartition("/")[0], 0)

    def finished(job: _plan.Job) -> Run | None:
        return _folder.finished_run(out / job.folder, _resolved(job.config), data_for(job.config))

    outcomes: dict[str, dict[str, Any] | None] = {}
    on_disk: dict[str, dict[str, Any] | None] = {}  # also what `only` leaves to another command
    failures: dict[str, str] = {}
    running: dict[Path, str] = {}
    with ExitStack() as stack:
        pool = None
        while True:
            jobs = _jobs(wanted, outcomes)
            new = [job for job in jobs if job.folder not in {*outcomes, *running.values()}]
            if found := {job.folder: run.record for job in new if (run := finished(job))}:
                outcomes |= found  # they may settle a choice, and so reveal more runs
                continue
            on_disk |= stored_outcomes(out, skip=on_disk)
            _write_index(whole, out, on_disk | outcomes)
            for job in new:
                pool = pool or stack.enter_context(_workers.pool(workers, scheduler, download))
                pool.submit(job.config, out / job.folder, data_for(job.config), rank(job))
                running[out / job.folder] = job.folder
            if pool is None or not running:
                return failures
            path, error = pool.wait()
            folder = running.pop(path)
            outcomes[folder] = None if error else load_run(path).record
            if error:
                failures[folder] = f"{type(error).__name__}: {error}"
            total = len(_jobs(wanted, outcomes, assume=True))
            verdict = f"FAILED. {failures[folder]}" if error else "done"
            print(f"[{len(outcomes)}/{total}] {folder}: {verdict}", file=sys.stderr, flush=True)


def _jobs(study: Study, outcomes: _plan.Outcomes, *, assume: bool = False) -> list[_plan.Job]:
    plans = (_plan.plan(experiment, outcomes, assume=assume) for experiment in study.experiments)
    return [job for plan in plans for job in plan.jobs.values()]


def _write_index(study: Study, out: Path, outcomes: _plan.Outcomes) -> None:
    """List each method's reported runs, for the whole study and not only this call's part."""
    experiments = {
        experiment.name: {
            method: [job.folder for job in jobs if outcomes.get(job.folder)]
            for method, jobs in _plan.plan(experiment, outcomes).reported.items()
        }
        for experiment in study.experiments
    }
    index = {
        "format_version": FORMAT_VERSION,
        "name": study.name,
        "complete": all(outcomes.get(job.folder) for job in _jobs(study, outcomes)),
        "rule": _plan.RULE,
        "failed": [folder for folder, record in outcomes.items() if record is None],
        "experiments": experiments,
    }
    with atomic(out / INDEX) as partial:
        partial.write_text(json.dumps(index, indent=1) + "\n", encoding="utf-8")
