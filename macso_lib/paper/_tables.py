"""The paper's Tables 1 to 4 from a study's records, with its own numbers in separate columns."""

from typing import Any

import pandas as pd

from macso_lib import plots
from macso_lib._files import shipped
from macso_lib.training import Run

from . import _pairing
from ._results import Results

TITLES = {
    1: "MACSO added to a task loss",
    2: "MACSO against other train-time methods",
    3: "Corrupted test images, averaged over corruptions and severities",
    4: "The parts of MACSO",
}
_UNITS = {"accuracy": 100, "ece": 100, "ece_floor": 100, "sce": 1000, "sce_floor": 1000}
_HEADINGS = {"accuracy": "Accuracy %", "ece": "ECE %", "sce": "SCE 1e-3"}


def published() -> pd.DataFrame:
    """The paper's own Tables 1 to 4, a row a number: accuracy and ECE in %, SCE in 1e-3."""
    return pd.read_csv(shipped("data") / "paper" / "published.csv")


def table(number: int, results: Results) -> pd.DataFrame:
    """A row for each data set and method, ours or the paper's, in the paper's units.

    Our means and standard deviations are over seeds, on test data. A row that we did not run has
    0 seeds. The paper's numbers are in the columns that start with `paper_`.
    """
    if number not in TITLES:
        raise ValueError(f"The tables are numbered 1 to 4, got {number!r}.")
    theirs = published().query("table == @number")
    rows: list[dict[str, Any]] = []
    covered = set()
    for name, methods in sorted(results.items(), key=lambda item: _place(item[1])):
        dataset = _pairing.counterpart(methods)
        covered.add(dataset)
        # The first experiment gets a whole table even where the paper has no such data.
        usual = _methods(theirs, dataset) or ([] if rows else _methods(theirs, "cifar100"))
        title = _pairing.title(name, methods)
        if number == 3 and _pairing.any_run(methods).config.corruptions == "generated":
            title += " (generated corruptions, a stand-in for the -C set)"
        for method in dict.fromkeys([*usual, *theirs["method"]]):
            scores = [s for run in methods.get(method, []) if (s := _scores(run, number == 3))]
            if scores or method in usual:
                rows.append(_row(title, method, scores, theirs[theirs["dataset"] == dataset]))
    for dataset, numbers in theirs.groupby("dataset", sort=False):
        if dataset not in covered:
            rows += [_row(str(dataset), m, [], numbers) for m in numbers["method"].unique()]
    return pd.DataFrame(rows)


def _place(methods: _pairing.Methods) -> tuple[bool, int]:
    """The paper's data and its stand-ins come first, as the study lists them; then the fullest."""
    return (False, 0) if _pairing.counterpart(methods) else (True, -len(methods))


def _methods(theirs: pd.DataFrame, dataset: str | None) -> list[str]:
    return list(theirs[theirs["dataset"] == dataset]["method"].unique())


def _scores(run: Run, corrupted: bool) -> dict[str, float]:
    tests = run.record["corruptions"] if corrupted else [run.record["test"]]
    if not tests:
        return {}
    return {k: unit * sum(t["raw"][k] for t in tests) / len(tests) for k, unit in _UNITS.items()}


def _row(
    data: str, method: str, scores: list[dict[str, float]], theirs: pd.DataFrame
) -> dict[str, Any]:
    ours = pd.DataFrame(scores, columns=list(_UNITS), dtype=float)
    paper = theirs[theirs["method"] == method].set_index("metric").reindex(list(_HEADINGS))
    paper = paper.add_prefix("paper_", axis=0)
    return {
        "data": data,
        "method": method,
        "status": "run" if scores else "not run",
        "seeds": len(scores),
        **ours.mean(),
        **ours[list(_HEADINGS)].std().add_suffix("_std"),
        **paper["mean"],
        **paper["std"].add_suffix("_std"),
    }


def as_text(numbers: pd.DataFrame) -> pd.DataFrame:
    """A table's cells as a reader sees them."""

    def cells(column: str, missing: str, style: str) -> list[str]:
        stds = numbers.get(f"{column}_std", pd.Series(float("nan"), numbers.index))
        return [
            missing if pd.isna(mean) else f"{mean:{style}}" + f" ± {std:{style}}" * pd.notna(std)
            for mean, std in zip(numbers[column], stds, strict=True)
        ]

    columns = {
        "Data": numbers["data"],
        "Method": numbers["method"].map(plots.label),
        "Seeds": numbers["seeds"].astype(str),
    }
    for metric, heading in _HEADINGS.items():
        columns[heading] = cells(metric, "not run", ".2f")
        if metric != "accuracy":
            columns[f"{metric.upper()} floor"] = cells(f"{metric}_floor", "not run", ".2f")
    for metric, heading in _HEADINGS.items():
        if numbers[f"paper_{metric}"].notna().any():
            columns[f"Paper's {heading}"] = cells(f"paper_{metric}", "-", "g")
    return pd.DataFrame(columns)


def as_markdown(text: pd.DataFrame) -> str:
    lines = [list(text.columns), ["---"] * text.shape[1], *text.to_numpy().tolist()]
    return "".join(f"| {' | '.join(c.replace('|', '&#124;') for c in line)} |\n" for line in lines)


def as_latex(text: pd.DataFrame) -> str:
    """A tabular for the booktabs package."""
    style = text.style.hide(axis=0).format(escape="latex").format_index(escape="latex", axis=1)
    return style.to_latex(hrules=True).replace("±", r"$\pm$").replace("→", r"$\to$")
