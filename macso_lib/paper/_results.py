"""Reading a study's results: its index, and the records that the index lists."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from macso_lib._files import read_versioned, shipped
from macso_lib.training import Run, _methods, load_run
from macso_lib.training._store import RECORD

from ._study import SHIPPED

FORMAT_VERSION = 1
INDEX = "study.json"
Results = dict[str, dict[str, list[Run]]]  # experiment -> method -> a run for each seed

_METRICS = ("accuracy", "ece", "sce", "nll", "brier", "ece_floor", "sce_floor")


def default_folder(study: str) -> Path:
    """Where a study's results go: a checkout keeps those of the shipped studies in `data`."""
    in_checkout = (shipped("data").parent / "pyproject.toml").is_file()
    if study in SHIPPED and in_checkout:
        return shipped("data") / "results" / study
    return Path("runs") / Path(study).stem


def read_index(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / INDEX, FORMAT_VERSION, ("name", "experiments"))


def stored_outcomes(folder: Path, skip: Container[str] = ()) -> dict[str, dict[str, Any] | None]:
    """Every readable record under a study's folder, tuning runs included."""
    outcomes: dict[str, dict[str, Any] | None] = {}
    for path in sorted(folder.glob(f"*/*/*/{RECORD}")):
        if (name := path.parent.relative_to(folder).as_posix()) not in skip:
            with suppress(ValueError):  # a damaged one is named when the study needs it
                outcomes[name] = load_run(path).record
    return outcomes


def load_results(source: str | Path = "quick") -> Results:
    """A study's finished runs, at the weights chosen on validation data.

    `source` is a shipped study's name or a folder that `macso study` wrote. The result is indexed
    as `results[experiment][method][i]`, with a run for each seed.
    """
    folder = Path(source)
    if str(source) in SHIPPED and not (folder / INDEX).is_file():
        folder = shipped("data") / "results" / source
    if not (folder / INDEX).is_file():
        command = f"macso study {source if str(source) in SHIPPED else 'NAME'} --out {folder}"
        raise FileNotFoundError(f"No study's results in {folder}. Make them with: {command}")
    experiments = {
        name: {m: [load_run(folder / run) for run in runs] for m, runs in methods.items() if runs}
        for name, methods in read_index(folder)["experiments"].items()
    }
    return {name: methods for name, methods in experiments.items() if methods}


def results_frame(results: Results) -> pd.DataFrame:
    """A row a run: its settings, and its test metrics as fractions.

    Columns that end in `_scaled` are measured after temperature scaling.
    """
    rows = []
    for experiment, methods in results.items():
        for method, runs in methods.items():
            for record in (run.record for run in runs):
                test = record["test"]
                rows.append(
                    {"experiment": experiment, "method": method}
                    | {name: record["config"][name] for name in ("seed", *_methods.SETTINGS)}
                    | {name: _score(test["raw"][name]) for name in _METRICS}
                    | {"temperature": record["temperature"]}
                    | {f"{name}_scaled": _score(test["scaled"][name]) for name in _METRICS}
                )
    return pd.DataFrame(rows)


def _score(stored: float | None) -> float:
    return float("inf") if stored is None else stored  # or a mean would skip an infinite NLL
