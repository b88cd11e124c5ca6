import json
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch

from macso_lib import losses, metrics, training
from macso_lib.training import _hardware, _measure, _methods, _progress, _store
from macso_lib.training._batches import Batches
from macso_lib.training._learner import Learner
from macso_lib.training.config import _resolved

EVERY_LOSS = [*_methods.TASKS, *(f"nll+{term}" for term in _methods.AUXILIARIES), "fl_soft+macso"]


def train(config, out=None, **options):
    return training.train(config, out, progress=False, **options)


def learner_and_batches(config, device):
    data, device = training.load_dataset(config.dataset), torch.device(device)
    return Learner(_resolved(config), data, device), Batches(data.train, ([0.3], [0.3]), device)


@pytest.mark.parametrize("teacher", ["table", "frozen"])
@pytest.mark.parametrize("method", EVERY_LOSS)
def test_a_step_runs_on_the_meta_device(small, method, teacher):
    """Meta tensors have no values, so .item() or a tensor left on the CPU raises."""
    learner, batches = learner_and_batches(small(method=method, teacher=teacher), "meta")
    for epoch in (1, 2):
        learner.start_epoch(epoch)
        assert learner.step(*next(batches.shuffled(16, "crop-flip", 0, epoch))).is_meta
    assert all(weight.grad.is_meta for weight in learner.model.parameters())


def test_the_step_is_equation_three(small):
    learner, batches = learner_and_batches(small(method="fl+macso", beta=7, gamma=2), "cpu")
    images, labels, indices = next(batches.shuffled(16, "none", 0, 1))
    learner.start_epoch(1)
    first = learner.model(images)
    assert learner.step(images, labels, indices) == losses.focal_loss(first, labels, gamma=2)
    learner.start_epoch(2)
    second, targets = learner.model(images), losses.soft_targets(labels, first.softmax(1), 1.6 / 3)
    total = losses.focal_loss(second, labels, gamma=2) + 7 * losses.macso_loss(second, targets)
    torch.testing.assert_close(learner.step(images, labels, indices), total)


def test_a_run_learns_and_its_record_matches_its_logits(small):
    state = torch.get_rng_state()
    run = train(small(method="nll+macso", epochs=8))
    assert torch.equal(state, torch.get_rng_state())
    test = run.record["test"]["raw"]
    assert test["accuracy"] > 0.6
    assert test["ece"] == pytest.approx(metrics.ece(run.probs(), run.labels()), abs=1e-6)
    assert run.history["lr"].tolist() == [0.1] * 4 + [0.01] * 2 + [0.001] * 2
    assert run.history["val_sce"].iloc[-1] == run.record["val"]["raw"]["sce"]


def test_recorded_terms_and_gradient_are_autograds_with_the_earlier_teacher(small):
    torch.manual_seed(0)
    head, features, labels = torch.nn.Linear(5, 3), torch.randn(40, 5), torch.randint(3, (40,))
    previous = torch.randn(40, 3).softmax(1)
    watcher = _measure.ClassTerms(small(method="nll+macso"), labels)
    recorded = watcher.measure(features, head(features).detach(), previous, 0.5)
    terms, norms = [], []
    for rows in watcher.rows:
        targets = losses.soft_targets(labels[rows], previous[rows], 0.5)
        terms.append(losses.macso_terms(head(features[rows]), targets))
        gradients = torch.autograd.grad(terms[-1].mean(), list(head.parameters()))
        norms.append(torch.cat([g.flatten() for g in gradients]).norm().item())
    assert recorded["class_terms"] == pytest.approx(torch.stack(terms).mean(0).tolist(), abs=1e-6)
    assert recorded["grad_norm"] == pytest.approx(np.mean(norms), rel=1e-4)


def test_mdca_is_recorded_with_hard_targets(small):
    logits, labels = torch.randn(16, 3), torch.arange(16) % 3
    watcher = _measure.ClassTerms(small(method="nll+mdca"), labels)
    recorded = watcher.measure(logits, logits, logits.softmax(1), 0.8)
    assert recorded["term"] == pytest.approx(losses.mdca_loss(logits, labels).item(), abs=1e-6)


KILLED_AFTER_TWO_EPOCHS = """
import json, os, sys, torch
from macso_lib import training
from macso_lib.training._progress import Progress
torch.set_num_threads(int(sys.argv[3]))
Progress.end_epoch = lambda self, history: len(history) == 2 and os._exit(9)
training.train(training.Config(**json.loads(sys.argv[1])), sys.argv[2], progress=False)
"""


def assert_same_run(first, second):
    states = [_store.read_checkpoint(folder / _store.CHECKPOINT) for folder in (first, second)]
    for part in ("model", "macso"):
        torch.testing.assert_close(*(state["learner"][part] for state in states), rtol=0, atol=0)
    records = [training.load_run(folder).record for folder in (first, second)]
    for row in (row for record in records for row in record["history"]):
        del row["seconds"]
    assert records[0] == records[1]


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_result(small, tmp_path):
    config = small(method="nll+macso", epochs=4, augment="crop-flip", report="best")
    arguments = [json.dumps(asdict(config)), tmp_path / "broken", str(torch.get_num_threads())]
    assert subprocess.call([sys.executable, "-c", KILLED_AFTER_TWO_EPOCHS, *arguments]) == 9
    before = _store.read_checkpoint(tmp_path / "broken" / _store.CHECKPOINT)["history"]
    resumed = train(config, tmp_path / "broken")
    assert resumed.record["history"][:2] == _store.plain(before)  # with their times: not redone
    train(config, tmp_path / "whole")
    assert_same_run(tmp_path / "broken", tmp_path / "whole")


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes", [{"teacher": "frozen"}, {"optimizer": "adam", "lr": 0.01}, {"precision": "bfloat16"}]
)
def test_ctrl_c_within_an_epoch(small, tmp_path, monkeypatch, changes):
    config, step, calls = small(method="nll+macso", **changes), Learner.step, iter(range(15))

    def interrupted(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return step(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "step", interrupted)
        train(config, tmp_path / "broken")
    with pytest.raises(FileNotFoundError, match="unfinished"):
        training.load_run(tmp_path / "broken")
    for folder in ("broken", "whole"):
        train(config, tmp_path / folder)
    assert_same_run(tmp_path / "broken", tmp_path / "whole")


def test_the_best_epoch_does_not_share_memory_with_the_live_model(small, monkeypatch):
    first_epoch, headline = train(small(epochs=1, drops=())), _measure.headline
    accuracies = iter([0.9, 0.5, 0.5])
    monkeypatch.setattr(
        _measure, "headline", lambda *a: headline(*a) | {"accuracy": next(accuracies, 0)}
    )
    run = train(small(epochs=3, drops=(), report="best"))
    assert run.record["reported_epoch"] == 1
    assert np.array_equal(run.logits(), first_epoch.logits())


def test_test_labels_do_not_leak(small):
    config = small(report="best")
    data = training.load_dataset(config.dataset)
    relabelled = replace(data, test=replace(data.test, labels=data.test.labels.roll(20)))
    one, other = (train(config, data=d).record for d in (data, relabelled))
    assert all(one[key] == other[key] for key in ("reported_epoch", "temperature", "val"))
    assert one["test"] != other["test"]


def test_validation_images_are_not_augmented_and_saved_weights_give_the_logits(small, tmp_path):
    train(small(augment="crop-flip"), tmp_path)
    run, images = training.load_run(tmp_path), training.load_dataset(small().dataset).val.images
    (mean,), (std,) = run.record["data"]["mean"], run.record["data"]["std"]
    logits = run.model()((images / 255 - mean) / std).detach()
    np.testing.assert_allclose(logits, run.logits("val"), atol=1e-4)


def test_prediction_leaves_no_trace(small):
    learner, batches = learner_and_batches(small(), "cpu")
    learner.model.features.append(torch.nn.Dropout())
    before = {name: value.clone() for name, value in learner.model.state_dict().items()}
    assert torch.equal(learner.predict(batches)[1], learner.predict(batches)[1])
    torch.testing.assert_close(dict(learner.model.state_dict()), before, rtol=0, atol=0)
    assert learner.model.training


def test_nine_rows_at_batch_size_four(small):
    nine = training.Split(torch.arange(9 * 16).byte().view(9, 1, 4, 4), torch.arange(9) // 5)
    data = training.Dataset("nine", ("a", "b"), nine, nine, nine, "0")
    run = train(small(method="nll+macso", batch_size=4), data=data)
    assert np.isfinite(run.history[["train_loss", "grad_norm"]]).all(axis=None)
    assert run.logits().shape == (9, 2)


def test_fine_tuning_continues_the_plain_run(small):
    plain, control, tuned = (
        train(small(**changes)).history["val_nll"].tolist()
        for changes in ({}, {"finetune": 1}, {"finetune": 1, "method": "nll+mmce"})
    )
    assert plain == control[:3] == tuned[:3] and control[3] != tuned[3]


def test_divergence_is_named(small):
    with pytest.raises(FloatingPointError, match="diverged in epoch .* lower lr"):
        train(small(lr=1e20))


def test_a_notebook_gets_live_curves(small, monkeypatch):
    shown = []
    handle = type("Handle", (), {"update": lambda self, item, **_: shown.append(item)})()
    monkeypatch.setattr(_progress, "_in_notebook", lambda: True)
    monkeypatch.setattr("IPython.display.display", lambda *_, **__: handle)
    training.train(small(epochs=2))
    assert sum(getattr(item, "format", None) == "png" for item in shown) == 2
    assert "epoch 2/2" in shown[-1]["text/plain"]


@pytest.mark.slow
def test_a_compiled_run_matches(small):
    try:
        compiled = train(small(method="nll+macso", epochs=2, lr=0.01, compile=True))
    except ValueError as error:
        assert "C++ compiler" in str(error)
        pytest.skip("needs a C++ compiler")
    eager = train(small(method="nll+macso", epochs=2, lr=0.01))
    np.testing.assert_allclose(compiled.logits(), eager.logits(), atol=0.02)


def test_compiling_without_a_compiler(small, monkeypatch):
    monkeypatch.setattr(_hardware.shutil, "which", lambda name: None)
    with pytest.raises(ValueError, match=r"needs a C\+\+ compiler"):
        train(small(compile=True))


@pytest.mark.gpu
@pytest.mark.parametrize("changes", [{}, {"precision": "float16"}, {"compile": True}])
def test_on_a_gpu(small, tmp_path, changes):
    on_gpu = {"method": "nll+macso", "epochs": 8, "device": "cuda", "precision": "auto"}
    run = train(small(**on_gpu | changes), tmp_path)
    assert run.record["hardware"]["precision"] != "float32"
    assert run.record["test"]["raw"]["accuracy"] > 0.6


@pytest.mark.gpu
def test_a_gpu_step_never_waits(small):
    learner, batches = learner_and_batches(small(method="nll+macso", precision="auto"), "cuda")
    for epoch, mode in {1: "default", 2: "error"}.items():
        learner.start_epoch(epoch)
        batch = next(batches.shuffled(16, "crop-flip", 0, epoch))
        torch.cuda.set_sync_debug_mode(mode)
        try:
            loss = learner.step(*batch)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
