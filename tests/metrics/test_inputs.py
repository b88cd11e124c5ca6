import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax

from macso_lib import metrics

PROBS, LABELS = [[0.75, 0.25], [0.125, 0.875]], [0, 1]
EVERY_METRIC = [
    metrics.ece,
    metrics.sce,
    metrics.accuracy,
    metrics.nll,
    metrics.brier,
    metrics.interval,
    lambda probs, labels: metrics.classwise_ece(probs, labels, binning="mass"),
]


@pytest.mark.parametrize(
    ("probs", "labels"),
    [
        (np.float32(PROBS), np.uint16(LABELS)),
        (np.asfortranarray(PROBS), [0.0, 1.0]),
        (np.array(PROBS, ">f4"), [False, True]),
        (pd.DataFrame(PROBS, index=[7, 3]), pd.Series(LABELS, index=[3, 7])),
        (pd.DataFrame(PROBS, dtype="Float64"), pd.DataFrame(LABELS, dtype="Int64")),
        (torch.tensor(PROBS, requires_grad=True), torch.tensor(LABELS)),
        (torch.tensor(PROBS, dtype=torch.bfloat16), torch.tensor(LABELS, dtype=torch.uint8)),
    ],
)
def test_every_container_gives_the_same(probs, labels):
    for metric in EVERY_METRIC:
        assert metric(probs, labels) == pytest.approx(metric(PROBS, LABELS))


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_tensors_on_a_gpu():
    assert metrics.ece(torch.tensor(PROBS).cuda(), torch.tensor(LABELS).cuda()) == 0.1875


def test_the_input_is_left_alone():
    probs = np.array(PROBS)
    for metric in EVERY_METRIC:
        metric(probs, LABELS)
    assert probs.tolist() == PROBS


@pytest.mark.parametrize(
    ("probs", "labels", "message"),
    [
        ([[0.9, 0.1], [3, 0]], LABELS, "row 1 has 3.*softmax"),
        ([[0.9, 0.1], [-0.1, -2.3]], LABELS, "row 1 has -0.1.*softmax"),
        ([[1.004, 0]], [0], "row 0 has 1.004"),
        ([[0.9, 0.1], [np.inf, 0]], LABELS, "row 1 has inf"),
        ([[0.9, 0.1], [np.nan, 1]], LABELS, "row 1 has NaN"),
        ([[0.9, 0.1], [0.2, 0.3]], LABELS, "row 1 sums to 0.5"),
        ([[0.512, 0.479]], [0], "sums to 0.991"),
        (np.full((1, 100), 0.009001234), [0], "sums to 0.9001"),
        (np.zeros((1, 1000)), [0], "sums to 0,"),
        (np.pad([[0.7, 0.7]], [(0, 0), (0, 998)]), [0], "sums to 1.4"),
        ([], [], "probs is empty"),
        (np.empty((0, 3)), [], "probs is empty"),
        ([0.9, 0.1], LABELS, r"got \(2,\).*1 - p, p"),
        ([[0.9], [0.1]], LABELS, "at least 2 classes"),
        ([PROBS], LABELS, r"got \(1, 2, 2\)"),
        ([[0.9, 0.1], [1]], LABELS, "one array of numbers"),
        ([[0.9 + 1j, 0.1]], [0], "real numbers"),
        (np.ma.masked_less(PROBS, 0.2), LABELS, "none missing"),
        (pd.DataFrame([[0.9, None]], dtype="Float64"), [0], "none missing|NaN"),
        (PROBS, None, "labels are missing"),
        (PROBS, [0], "2 rows of predictions but 1 of labels"),
        (PROBS, np.eye(2), "one-hot"),
        (PROBS, ["cat", "dog"], "labels must hold real numbers.*cat"),
        (PROBS, [0, 0.5], "whole numbers; row 1 has 0.5"),
        (PROBS, [0, np.nan], "row 1 has NaN"),
        (PROBS, [0, -1], "from 0 to 1 for 2 columns; row 1 has -1.$"),
        (np.eye(3), [1, 2, 3], "counted from 1"),
    ],
)
def test_bad_input_is_named(probs, labels, message):
    for metric in EVERY_METRIC:
        with pytest.raises(ValueError, match=message):
            metric(probs, labels)


@pytest.mark.parametrize("value", [np.nan, 0.1])
def test_a_bad_row_deep_in_a_large_input_is_numbered(value):
    probs = np.full((200_000, 2), 0.5)
    probs[150_001, 1] = value
    with pytest.raises(ValueError, match="row 150001 "):
        metrics.sce(probs, np.zeros(len(probs)))


@pytest.mark.parametrize("classes", [3, 100, 1000])
def test_rounding_is_accepted(classes):
    rng = np.random.default_rng(0)
    logits, labels = 3 * rng.standard_normal((300, classes)), rng.integers(classes, size=300)
    probs = softmax(logits, axis=1)
    versions = [probs.round(d).astype(dtype) for d in (2, 3, 4) for dtype in ("f4", "f8")]
    versions += [torch.tensor(logits).to(t).softmax(1) for t in (torch.float16, torch.bfloat16)]
    for version in versions:
        assert metrics.brier(version, labels) == pytest.approx(metrics.brier(probs, labels), 0.01)


def test_rows_are_not_renormalised():
    assert metrics.ece([[0.667, 0.167, 0.167]], [0]) == pytest.approx(0.333)
    assert metrics.ece([[0.9] + [0.0] * 99], [0]) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 0}, "bins must be a whole number, at least 1; got 0"),
        ({"bins": 2.5}, "got 2.5"),
        ({"bins": True}, "got True"),
        ({"binning": "quantile"}, "'quantile'; choose from width, mass"),
    ],
)
def test_bad_options(options, message):
    for metric in (metrics.ece, metrics.sce, metrics.interval):
        with pytest.raises(ValueError, match=message):
            metric(PROBS, LABELS, **options)


@pytest.mark.parametrize(
    ("confidence", "correct", "message"),
    [
        ([90, 80], [1, 0], "fraction from 0 to 1; row 0 has 90"),
        ([0.9, np.nan], [1, 0], "row 1 has NaN"),
        ([0.9, 0.8], [1, 2], "True or False; row 1 has 2"),
        ([0.9, 0.8], [1], "2 rows of predictions but 1 of correct"),
        ([], [], "confidence is empty"),
    ],
)
def test_bad_top_label_rows(confidence, correct, message):
    with pytest.raises(ValueError, match=message):
        metrics.TopLabel(confidence, correct)


def test_top_label_rows_cannot_give_a_class_wise_metric():
    top = metrics.TopLabel([0.9], [True])
    with pytest.raises(ValueError, match="every class's probability"):
        metrics.interval(top, metric="sce")
    with pytest.raises(ValueError, match="every class's probability"):
        metrics.noise_floor(top, metric="sce")
    with pytest.raises(ValueError, match="leave labels out"):
        metrics.ece(top, [0])
