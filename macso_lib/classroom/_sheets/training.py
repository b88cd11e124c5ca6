"""Sheet 5: training."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch
from numpy.random import Generator
from scipy.special import softmax
from torch import Tensor, nn

from macso_lib import losses, metrics, paper, posthoc

from .._judge import Exercise, Prediction, Wrong, directions


def _epochs(rng: Generator) -> dict[str, tuple]:
    def steps(n: int, k: int) -> list[tuple[Tensor, Tensor]]:
        orders = (torch.tensor(rng.permutation(n)) for _ in range(3))
        batches = (indices for order in orders for indices in order.split(4))
        return [(torch.tensor(rng.normal(size=(len(i), k))), i) for i in batches]

    return {f"three epochs over {n} samples": (steps(n, k), n) for n, k in [(8, 3), (9, 2)]}


def _teach(exchange: Callable, steps: list[tuple[Tensor, Tensor]], n: int) -> Tensor:
    """All that `exchange` returns over a run, starting from an empty table."""
    table = steps[0][0].new_zeros(n, steps[0][0].shape[1])
    returned = [exchange(table, logits.requires_grad_(), indices) for logits, indices in steps]
    if table.requires_grad:
        raise Wrong("Not yet. The table is tied to the graph, so it would keep every step alive.")
    if table.min() < 0:
        raise Wrong("Not yet. The table has negative entries. Store confidences, not logits.")
    return torch.cat(returned)


def _remembered(steps: list[tuple[Tensor, Tensor]], n: int) -> Tensor:
    macso = losses.MACSO(n, steps[0][0].shape[1], epochs=1).double()
    seen = []
    for logits, indices in steps:
        seen.append(macso.table[indices])
        macso.set_epoch(1)
        macso(logits, 0 * indices, indices)
    return torch.cat(seen)


def _networks(rng: Generator) -> dict[str, tuple]:
    with torch.random.fork_rng(devices=[]):  # leave the student's random numbers alone
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout()).double()
    weights = torch.tensor(rng.normal(size=sum(p.numel() for p in model.parameters())))
    nn.utils.vector_to_parameters(weights, model.parameters())
    x = torch.tensor(rng.normal(size=(9, 3)))
    return {"a model in train mode": (model, x), "one in eval mode": (deepcopy(model).eval(), x)}


def _state(model: nn.Module) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in model.state_dict().values()])


def _harmless(answer: Callable, model: nn.Module, x: Tensor) -> Tensor:
    before, mode = _state(model), model.training
    logits = answer(model, x)
    if not torch.equal(before, _state(model)):
        raise Wrong("Not yet. Predicting changed the model: batch norm learned from these inputs.")
    if any(layer.training != mode for layer in model.modules()):
        raise Wrong("Not yet. The model should be left in the mode in which it came.")
    return logits


def _scaling() -> list[str]:
    run = paper.load_results("quick")["fashion-mnist"]["nll"][0]
    logits, labels = run.logits().astype(float), run.labels()

    def measure(probs: np.ndarray) -> list[float]:
        top, right = probs.max(axis=1), probs.argmax(axis=1) == labels
        return [right.mean(), top[~right].mean(), top[right].mean(), metrics.ece(probs, labels)]

    return directions(
        *(measure(softmax(logits / T, axis=1)) for T in (1, run.record["temperature"]))
    )


def _fitted(gap: float, percent: int) -> float:
    return posthoc.fit_temperature([[gap, 0]] * 100, (np.arange(100) >= percent).astype(int))


EXERCISES = {
    "teacher": Exercise(
        _epochs,
        _remembered,
        {
            "You returned this step's confidences. Read the table before you write to it.": (
                lambda steps, n: torch.cat([logits.softmax(dim=1) for logits, _ in steps])
            ),
            "The table never changes. Write in place.": lambda steps, n: 0 * _remembered(steps, n),
        },
        "The teacher costs a look-up, and no second forward pass.",
        run=_teach,
    ),
    "predict": Exercise(
        _networks,
        lambda model, x: model.eval()(x),
        {},
        "Measuring no longer changes what is measured.",
        run=_harmless,
    ),
    "scaling": Prediction(
        _scaling,
        {
            "accuracy": "can dividing a row by a positive number change which entry is largest?",
            "confidence when wrong": "is the best T above 1 for an overconfident network?",
            "confidence when right": "can a temperature tell which predictions are right?",
            "ECE": "which way was the gap between confidence and accuracy?",
        },
        "One number fitted after training is the baseline that a new loss has to beat.",
    ),
    "temperature": Exercise(
        lambda rng: {f"{q} % right": (rng.uniform(1, 6), q) for q in (75, 90, 55)},
        _fitted,
        {
            "That is 1 / T. The logits are divided by T.": lambda *case: 1 / _fitted(*case),
            "Use the natural logarithm.": lambda *case: np.log(10) * _fitted(*case),
        },
        "The best temperature makes this model's confidence equal to its accuracy.",
        run=lambda answer, gap, percent: answer(gap, percent / 100),
    ),
}
