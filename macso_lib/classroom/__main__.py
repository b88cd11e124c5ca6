"""`python -m macso_lib.classroom [DIR]`: write DIR/exercises from DIR/solutions."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from macso_lib._files import shipped

from ._copies import write_copies


def _main(
    course: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="Default: the project's notebooks.")
    ] = None,
) -> None:
    """Write the student copies in DIR/exercises from the notebooks in DIR/solutions."""
    try:
        written = write_copies((course or shipped("notebooks")).expanduser())
    except (ValueError, OSError) as error:
        sys.exit(f"Error: {error}")
    print(f"Wrote {len(written)} student copies.")


if __name__ == "__main__":
    typer.run(_main)
