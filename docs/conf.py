"""The book: `make book` has Sphinx read the checkout, with the README as the front page."""

import re
import shutil
from pathlib import Path

from sphinx.application import Sphinx

project = html_title = "MACSO"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.viewcode", "sphinx-mathjax-offline"]
root_doc = "README"
include_patterns = [
    "README.md",
    "docs/*.md",
    "docs/*.rst",
    "data/*/README.md",
    "notebooks/*.ipynb",
    "notebooks/exercises/*.ipynb",
]

nb_execution_mode = "off"  # the notebooks are committed with their outputs, and nbval checks them
nb_render_markdown_format = "myst"  # so that a table in a cell's output is a table
myst_enable_extensions = ["dollarmath", "html_image"]
myst_heading_anchors = 3

default_role = "literal"  # docstrings use `single` backticks
autodoc_default_options = {"members": True, "undoc-members": True, "member-order": "bysource"}
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # the docstrings give shapes, which say more

smartquotes = False  # it would turn --flag into a dash
html_theme = "furo"
html_show_copyright = html_copy_source = False
html_static_path = ["book.css"]
html_css_files = ["book.css"]

_MANUAL = ["results", "tables", "methods", "measuring", "data", "studies", "evaluate"]
_MANUAL += ["your-own-loop", "instructor", "speed", "formats", "contributing"]
_CONTENTS = {
    "The course": ["notebooks/*"],
    "Exercises": ["notebooks/exercises/*"],
    "Manual": [f"docs/{page}" for page in _MANUAL],
    "Reference": ["docs/api", "data/*/README"],
}


def _add_contents(_app: Sphinx, name: str, source: list[str]) -> None:
    """The sidebar. It is added here so that the README stays plain Markdown."""
    if name == root_doc:
        for caption, pages in _CONTENTS.items():
            options = [":hidden:", ":glob:" * any("*" in page for page in pages)]
            lines = ["```{toctree}", f":caption: {caption}", *options, "", *pages, "```"]
            source[0] += "\n" + "\n".join(lines) + "\n"


def _plain_docstring(_app: Sphinx, *about: object) -> None:
    """Docstrings are plain text: an indented block is shown as typed, and |x| is a formula."""
    lines = about[-1]
    assert isinstance(lines, list)
    text = re.sub(r"\n\n(?=    \S)", "\n\n::\n\n", "\n".join(lines))
    lines[:] = [
        line if line.startswith("    ") else line.replace("|", r"\|") for line in text.split("\n")
    ]


def _add_index(app: Sphinx, error: Exception | None) -> None:
    if error is None and app.builder.name == "html":
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_contents)
    app.connect("autodoc-process-docstring", _plain_docstring)
    app.connect("build-finished", _add_index)
