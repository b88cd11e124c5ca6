"""Sheet 4: the gradient."""

import torch
from numpy.random import Generator
from torch import Tensor
from torch.func import grad

from macso_lib import theory

from .._judge import Exercise, Prediction, directions


def _columns(rng: Generator) -> dict[str, tuple]:
    return {f"a column of {n}": tuple(torch.tensor(rng.uniform(0.05, 1, (2, n)))) for n in (8, 3)}


def _terms(s: Tensor, target: Tensor) -> Tensor:
    return torch.stack(theory.gradient_terms(s[:, None], target[:, None]))[..., 0]


def _sizes() -> list[str]:
    s = torch.linspace(0.1, 0.8, 8, dtype=torch.float64)
    t = 0.6 * (torch.arange(8) % 3 > 0) + 0.4 * s
    pairs = (s, t), (s + 0.1, t), (s / 2, t), (s, t / 2), (s.repeat(2), t.repeat(2))
    before, *after = (_terms(*pair).diff(dim=0).norm() for pair in pairs)
    return directions(before, after)


def _tables(rng: Generator) -> dict[str, tuple]:
    tables = (torch.tensor(rng.normal(size=(2, n, k))) for n, k in [(5, 3), (4, 4), (6, 2)])
    return {f"shape {tuple(z.shape)}": (z.softmax(dim=1), push) for z, push in tables}


def _kl_push(s: Tensor, target: Tensor, *, whole: bool = True) -> Tensor:
    def loss(s: Tensor) -> Tensor:
        total = s.sum() if whole else s.sum().detach()
        return torch.kl_div((s / total).log(), target / target.sum()).mean() * len(s)

    return -grad(loss)(s)


EXERCISES = {
    "terms": Exercise(
        _columns,
        _terms,
        {
            "Those are the terms as the paper prints them. Include the positive factor.": (
                lambda s, t: _terms(s, t) * s.var() * t.var() * (len(s) - 1) ** 2
            ),
            "Return term II without its minus sign, so that the push is I - II.": (
                lambda s, t: _terms(s, t) * torch.tensor([[1], [-1]])
            ),
            "The terms are in the wrong order.": lambda s, t: _terms(s, t).flip(0),
        },
        "Their difference is exactly what autograd finds.",
    ),
    "sizes": Prediction(
        _sizes,
        {
            "confidences + 0.1": "the terms use only centred columns. Does a shift change those?",
            "confidences halved": "r is unchanged, but how far does a step now turn the column?",
            "targets halved": "count the powers of the targets' length in each term.",
            "batch twice": "r is unchanged. What happens to the length of the centred column?",
        },
        "The loss ignores the spread of the confidences, but its gradient does not.",
    ),
    "softmax": Exercise(
        _tables,
        lambda probs, push: grad(lambda z: (z.softmax(dim=1) * push).sum())(probs.log()),
        {
            "Each logit still moves only its own confidence. It moves its whole row.": (
                lambda probs, push: probs * (1 - probs) * push
            ),
            "That is the rule for exp. Softmax also divides by the row's sum.": torch.mul,
        },
        "The pushes on a row of logits now sum to 0, as they must.",
    ),
    "kl": Exercise(
        _columns,
        _kl_push,
        {
            "You held the column's sum constant, but it depends on every confidence.": (
                lambda s, t: _kl_push(s, t, whole=False)
            ),
            "That is the gradient. The push is its opposite.": lambda s, t: -_kl_push(s, t),
        },
        "KL has a term II of its own, which stops it from raising every confidence at once.",
    ),
}
