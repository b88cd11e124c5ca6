"""Training a classifier with any method, and the saved runs that result."""

from .config import Config, recipe
from .corruptions import corrupted_splits
from .datasets import Dataset, Split, load_dataset
from .loop import train
from .models import build_model
from .runs import Run, load_run

__all__ = [
    "Config",
    "Dataset",
    "Run",
    "Split",
    "build_model",
    "corrupted_splits",
    "load_dataset",
    "load_run",
    "recipe",
    "train",
]
