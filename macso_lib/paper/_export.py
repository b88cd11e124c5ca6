"""Writing figures, tables and the scorecard to files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
from matplotlib.text import Text

from macso_lib._files import atomic

from . import _claims, _pairing, _tables, _verdicts, figures
from ._results import Results


def write_figures(
    results: Results, out: Path, numbers: Iterable[int], dataset: str | None = None
) -> Iterator[str]:
    """Write each figure as PNG and PDF, with a CSV of its points, and say how it went."""
    for number in numbers:
        options = {"dataset": dataset} if number == 1 else {}
        figure = getattr(figures, f"figure{number}")(results, **options)
        for kind in ("png", "pdf"):
            with atomic(out / f"figure{number}.{kind}") as partial:
                figure.savefig(partial, format=kind, dpi=130)
        try:
            points = figures.points(number, results)
        except FileNotFoundError:  # Figure 1 without logits, as its picture says
            points = pd.DataFrame(columns=["experiment", "method", "seed"])
        _write(out / f"figure{number}.csv", _csv(points))
        gaps = {t.get_text() for t in figure.findobj(Text) if t.get_gid() == "not-run"}
        yield " ".join([str(out / f"figure{number}.png"), *sorted(gaps)]).replace("\n", " ")


def write_tables(results: Results, out: Path | None) -> Iterator[str]:
    """Yield each table as Markdown. With `out`, also write it as Markdown, CSV and LaTeX."""
    note = (
        f"{_scales(results)} Mean ± standard deviation over seeds, on test data. A floor is what "
        "a perfectly calibrated model would score. The paper's columns are its own results, at "
        "its own scale."
    )
    for number, title in _tables.TITLES.items():
        numbers, stem = _tables.table(number, results), out and out / f"table{number}"
        yield _publish(f"Table {number}. {title}", numbers, _tables.as_text(numbers), note, stem)


def write_scorecard(results: Results, out: Path | None) -> str:
    """The same for the scorecard."""
    card = _claims.scorecard(results)
    note = f"{_scales(results)} Arrows lead from the rival to the method. {_verdicts.RULE}"
    return _publish("Scorecard", card, _claims.as_text(card), note, out and out / "scorecard")


def _scales(results: Results) -> str:
    scales = (_pairing.scale([r for runs in m.values() for r in runs]) for m in results.values())
    return f"Our runs: {'; '.join(dict.fromkeys(scales)) or 'none'}."


def _publish(
    title: str, numbers: pd.DataFrame, text: pd.DataFrame, note: str, stem: Path | None
) -> str:
    markdown = f"## {title}\n\n{_tables.as_markdown(text)}\n{note}\n"
    if stem is not None:
        _write(stem.with_suffix(".md"), markdown)
        _write(stem.with_suffix(".csv"), _csv(numbers))
        _write(stem.with_suffix(".tex"), f"% {' '.join(note.split())}\n{_tables.as_latex(text)}")
    return markdown


def _csv(table: pd.DataFrame) -> str:
    def inert(cell: object) -> object:  # a spreadsheet would run a name such as "=A1" as a formula
        is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if is_formula else cell

    return table.map(inert).to_csv(index=False, float_format="%.6g", lineterminator="\n")


def _write(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")
