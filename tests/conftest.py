import numpy as np
import pytest
import torch
from hypothesis import settings

from macso_lib import training

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU, and this machine has none")


@pytest.fixture(scope="session")
def small_npz(tmp_path_factory):
    """A few real images of four classes, at half size: a run on them takes a moment."""
    data, arrays = training.load_dataset("fashion-mnist"), {}
    for name, each in {"train": 24, "val": 10, "test": 20}.items():
        split = getattr(data, name)
        rows = torch.cat([(split.labels == j).nonzero()[:each, 0] for j in range(4)])
        arrays[f"{name}_images"] = split.images[rows, 0, ::2, ::2].numpy()
        arrays[f"{name}_labels"] = split.labels[rows].numpy()
    path = tmp_path_factory.mktemp("data") / "small.npz"
    np.savez(path, classes=["=A1", "café", "$x^$", "dress"], **arrays)
    return path


@pytest.fixture
def small(small_npz):
    """Make a Config for `small_npz`."""

    def make(**changes):
        usual = {"epochs": 3, "width": 4, "batch_size": 16, "device": "cpu", "precision": "float32"}
        return training.Config(**{"dataset": small_npz, **usual, **changes})

    return make
