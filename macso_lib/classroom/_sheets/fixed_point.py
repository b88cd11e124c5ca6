"""Sheet 3: the fixed point."""

from collections.abc import Callable

import torch
from numpy.random import Generator
from torch import Tensor

from macso_lib.losses import pearson
from macso_lib.theory import population_loss

from .._judge import Exercise, Prediction


def _worlds(models: int) -> Callable[[Generator], dict[str, tuple]]:
    """Cases of `models` columns of probabilities, the last being the truth, and then alpha."""
    return lambda rng: {
        f"{n} inputs at alpha = {alpha}": (*torch.tensor(rng.beta(2, 3, (models, n))), alpha)
        for n, alpha in [(9, 0.6), (41, 0.25), (5, 0.0)]
    }


def _candidates() -> list[str]:
    truth = torch.linspace(0.1, 0.9, 41, dtype=torch.float64)
    models = truth / 2 + 0.25, (truth.logit() / 2).sigmoid(), 1 - truth / 2, 0.9 - 0.8 * truth
    fits = (pearson(s, torch.lerp(truth, s, 0.6)) for s in models)  # notebook 3, step 4
    return ["yes" if r > 1 - 1e-12 else "no" for r in fits]


def _step_towards(teacher: Callable[[Tensor, Tensor], Tensor]) -> Callable:
    def step(probs: Tensor, truth: Tensor, alpha: float) -> Tensor:
        push = torch.func.grad(lambda s: -population_loss(s, teacher(s, truth), truth, alpha))
        return probs + 0.1 * push(probs)

    return step


EXERCISES = {
    "population": Exercise(
        _worlds(3),
        population_loss,
        {
            "You put the truth in the label's place. The label is 0 or 1, and so varies more.": (
                lambda s, s0, truth, a: 1 - pearson(s, torch.lerp(truth, s0, a))
            ),
            "Alpha is the previous model's share, and you gave it to the label.": (
                lambda s, s0, truth, a: population_loss(s, s0, truth, 1 - a)
            ),
            "Your target is built from the new model. It should hold the previous one.": (
                lambda s, s0, truth, a: population_loss(s, s, truth, a)
            ),
        },
        "An expectation over a small world is a finite sum, so this is exact.",
    ),
    "candidates": Prediction(
        _candidates,
        {
            "smoothed": "is it a straight-line function of the truth? Is its mean target?",
            "tempered": "a straight line in the logits: is it one in the probabilities?",
            "gentle mirror": "work out the slope of its mean target. Does the sign match its own?",
            "steep mirror": "as for the gentle one: the sign of the mean target's slope decides.",
        },
        "Being a fixed point has little to do with being close to the truth.",
        words=("yes", "no"),
    ),
    "step": Exercise(
        _worlds(2),
        _step_towards(lambda s, truth: s.detach()),
        {
            "The step gains by moving the targets too.": _step_towards(lambda s, truth: s),
            "Your teacher is the truth, which no real model has. Keep the model as teacher.": (
                _step_towards(lambda s, truth: truth)
            ),
        },
        "Theorem 1 is about frozen targets. Without them the truth is not even a resting place.",
        allowed=("macso_lib.theory:population_loss", "torch"),
    ),
    "lowest": Exercise(
        _worlds(1),
        lambda truth, alpha: population_loss(truth, truth, truth, alpha),
        {
            "That is the best correlation. The loss is what it lacks to reach 1.": (
                lambda truth, a: 1 - population_loss(truth, truth, truth, a)
            ),
            "A correlation is a ratio of standard deviations, and yours is of variances.": (
                lambda truth, a: 1 - (1 - population_loss(truth, truth, truth, a)) ** 2
            ),
            "Scaling the noise by a factor scales its variance by that factor's square.": (
                lambda truth, a: population_loss(truth, truth, truth, 1 - (1 - a) ** 0.5)
            ),
        },
        "Even a perfect model's loss falls as alpha grows, so a falling curve proves nothing.",
        run=lambda answer, truth, a: answer(truth.mean().item(), truth.var(correction=0).item(), a),
    ),
}
