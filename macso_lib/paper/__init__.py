"""The paper's experiments: studies, and the figures, tables and verdicts from their records."""

from . import figures
from ._claims import scorecard
from ._results import load_results, results_frame
from ._runner import run_study
from ._tables import published, table
from ._verdicts import compare

__all__ = [
    "compare",
    "figures",
    "load_results",
    "published",
    "results_frame",
    "run_study",
    "scorecard",
    "table",
]
