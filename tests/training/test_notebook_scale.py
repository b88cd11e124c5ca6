from dataclasses import replace

import matplotlib.pyplot as plt
import nbformat
import pytest

from macso_lib import training
from macso_lib._files import shipped


@pytest.mark.slow
def test_one_setting_moves_the_training_notebook_to_resnet56_on_cifar100(mirror, monkeypatch):
    """The notebook's own cells, on a miniature of the archive, with two epochs in place of 200."""
    mirror.publish("cifar100")
    recipe = training.recipe
    monkeypatch.setattr(training, "recipe", lambda *a, **k: replace(recipe(*a, **k), epochs=2))
    plt.switch_backend("agg")
    names = {}
    for cell in nbformat.read(shipped("notebooks") / "05_training.ipynb", 4).cells:
        if "parameters" in cell.metadata.get("tags", []):
            names |= {"SCALE": "cifar100", "DOWNLOAD": True}
        elif cell.cell_type == "code":
            exec(cell.source, names)
    plt.close("all")
    run = names["aligned"]
    assert (run.config.model, run.config.method) == ("resnet56", "nll+macso")
    assert run.logits().shape[1] == 100 and len(run.history) == 2
