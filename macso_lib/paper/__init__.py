"""The paper's experiments: studies, and the figures and tables drawn from their records."""

from . import figures
from ._results import load_results, results_frame
from ._runner import run_study
from ._tables import published, table

__all__ = ["figures", "load_results", "published", "results_frame", "run_study", "table"]
