"""Making the student copies from the solutions."""

import hashlib
import re
from copy import deepcopy
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from macso_lib._files import atomic

FORMAT_VERSION = 1

# nbgrader's markers, each with what nbgrader puts in its place by default.
_STUBS = {
    "SOLUTION": r"\1# YOUR CODE HERE\n\1raise NotImplementedError()\n",
    "HIDDEN TESTS": "",
    "MARK SCHEME": "",
}


def student_copy(solution: NotebookNode) -> NotebookNode:
    """The notebook without its solutions, hidden tests and outputs."""
    copy = deepcopy(solution)
    # Saved widget state is output too, and the Python version changes with each machine.
    copy.metadata.pop("widgets", None)
    copy.metadata["language_info"] = {"name": "python"}
    for cell in copy.cells:
        source, cell.source = cell.source, _student_source(cell)
        if cell.source != source:
            cell.pop("attachments", None)  # a picture may belong to the answer
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
            cell.metadata.pop("execution", None)
    copy.metadata["macso"] = {"format_version": FORMAT_VERSION, "checksum": _checksum(copy)}
    return copy


def _student_source(cell: NotebookNode) -> str:
    is_answer = cell.metadata.get("nbgrader", {}).get("solution", False)
    if is_answer and "BEGIN SOLUTION" not in cell.source:  # the whole cell is the answer
        return "# YOUR CODE HERE" if cell.cell_type == "code" else "YOUR ANSWER HERE"
    source = cell.source + "\n"
    for marker, stub in _STUBS.items():
        stub = r"YOUR ANSWER HERE\n" if stub and cell.cell_type != "code" else stub
        region = rf"^([ \t]*).*BEGIN {marker}.*\n(?:(?!.*BEGIN {marker}).*\n)*?.*END {marker}.*\n"
        source = re.sub(region, stub, source, flags=re.MULTILINE)
        if re.search(f"(BEGIN|END) {marker}", source):
            raise ValueError(f"BEGIN and END {marker} do not pair up in this cell:\n{cell.source}")
    return source.rstrip("\n")


def _checksum(notebook: NotebookNode) -> str:
    sources = (cell.source for cell in notebook.cells if cell.source)
    return hashlib.sha256("\0".join(sources).encode()).hexdigest()[:16]


def _read(path: Path) -> NotebookNode:
    try:
        return nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise ValueError(f"{path} is not a notebook: {error}") from error


def write_copies(course: Path) -> list[Path]:
    """Write course/exercises from course/solutions, unless that would lose someone's answers."""
    solutions = sorted((course / "solutions").glob("[!.]*.ipynb"))
    if not solutions:
        raise FileNotFoundError(
            f"No notebooks in {course / 'solutions'}. Get them with: macso init DIR --solutions"
        )
    copies = {course / "exercises" / path.name: student_copy(_read(path)) for path in solutions}
    for path in filter(Path.exists, copies):
        old = _read(path)
        if old.metadata.get("macso", {}).get("checksum") != _checksum(old):
            raise FileExistsError(f"{path} was edited, so nothing was written. Move it away first.")
    for path, copy in copies.items():
        with atomic(path) as partial:
            partial.write_text(nbformat.writes(copy) + "\n", encoding="utf-8", newline="\n")
    return list(copies)
