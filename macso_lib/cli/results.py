"""`macso figures`, `macso tables` and `macso scorecard`."""

from pathlib import Path
from typing import Annotated

from typer import Option

Source = Annotated[str, Option(help="A shipped study's name, or a folder from `macso study`.")]
Files = Annotated[Path | None, Option(help="Also write Markdown, CSV and LaTeX here.")]


def figures(
    out: Annotated[Path, Option(help="The folder for the PNG, PDF and CSV files.")],
    results: Source = "quick",
    dataset: Annotated[
        str | None, Option(help="Your own data's file or folder, for Figure 1's images.")
    ] = None,
) -> None:
    """Draw Figures 1 to 6 from a study's saved runs."""
    from macso_lib.paper import _export, load_results

    print(*_export.write_figures(load_results(results), out, dataset), sep="\n")


def tables(results: Source = "laptop", out: Files = None) -> None:
    """Print Tables 1 to 4 from a study's saved runs, beside the paper's numbers."""
    from macso_lib.paper import _export, load_results

    print(*_export.write_tables(load_results(results), out), sep="\n")


def scorecard(results: Source = "laptop", out: Files = None) -> None:
    """Print a verdict on each of the paper's claims, from a study's saved runs."""
    from macso_lib.paper import _export, load_results

    print(_export.write_scorecard(load_results(results), out))
