"""`macso init`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to put the course.")],
    solutions: Annotated[bool, Option("--solutions", help="Add the exercises' solutions.")] = False,
) -> None:
    """Copy the course and its exercises into a folder. No file is overwritten."""
    from macso_lib.classroom._course import copy_course

    folder = folder.expanduser()  # Windows shells leave ~ as it is
    copied, kept = copy_course(folder, solutions=solutions)
    print(f"Copied {len(copied)} notebook(s) to {folder}.")
    if kept:
        print(f"Kept the {len(kept)} already there. For a fresh copy of one, rename yours first.")
    print(f'Open the course with: jupyter lab "{folder}"')
