"""Files that a release stored still open, whole. Never remake these: add a folder for a new format.

`format1` holds a two-run study on the `small_npz` data. Seed 1 was stopped after epoch 2 of 3.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from macso_lib import metrics, paper, training


@pytest.fixture
def stored(tmp_path, small_npz):
    folder = shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "format1")
    shutil.copy(small_npz, folder)
    return folder


def test_a_run_gives_its_scores_logits_and_model(stored):
    (run,) = paper.load_results(stored / "results")["small"]["nll+macso"]
    assert metrics.ece(run.probs(), run.labels()) == pytest.approx(run.record["test"]["raw"]["ece"])
    images = training.load_dataset(stored / "small.npz").test.images / 255
    (mean,), (std,) = run.record["data"]["mean"], run.record["data"]["std"]
    with torch.no_grad():
        np.testing.assert_allclose(run.model()((images - mean) / std), run.logits(), atol=1e-3)


def test_a_study_carries_on_from_its_checkpoint(stored):
    checkpoint = stored / "results" / "small" / "nll+macso" / "beta3-seed1" / "checkpoint.pt"
    before = torch.load(checkpoint, weights_only=True)["history"]
    assert paper.run_study(stored / "small.toml", stored / "results") == {}
    _, resumed = paper.load_results(stored / "results")["small"]["nll+macso"]
    assert len(before) == 2 and len(resumed.history) == 3
    times = [epoch["seconds"] for epoch in before]
    assert resumed.history["seconds"][:2].tolist() == pytest.approx(times)  # not trained again
