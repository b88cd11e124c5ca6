"""The paper's experiments: studies, and the figures and tables drawn from their records."""

from ._results import load_results, results_frame
from ._runner import run_study

__all__ = ["load_results", "results_frame", "run_study"]
