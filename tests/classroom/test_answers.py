"""Each check against a right answer unlike the solution, and against students' likely mistakes."""

import math
from copy import deepcopy
from importlib import import_module

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import special, stats

from macso_lib import losses, metrics, posthoc, theory
from macso_lib.classroom._feedback import SHEETS, find

# Answers with switches: the defaults are right, and each switch makes one mistake.


def binned(values, hits, bins, weigh=True, place=lambda x, bins: max(math.ceil(x * bins) - 1, 0)):
    groups = [
        [(v, h) for v, h in zip(values, hits, strict=True) if place(v, bins) == b]
        for b in range(bins + 1)
    ]
    groups = [np.array(group) for group in groups if group]
    gaps = [abs(group[:, 0].mean() - group[:, 1].mean()) for group in groups]
    return np.average(gaps, weights=[len(group) if weigh else 1 for group in groups])


def ece(**slip):
    return lambda p, y, bins: binned(p.max(1), p.argmax(1) == y, bins, **slip)


def sce(pool=np.mean, **slip):
    return lambda p, y, bins: pool([binned(s, y == j, bins, **slip) for j, s in enumerate(p.T)])


def targets(alpha=lambda t, T: 0.8 * t / T * (t > 1), cut=torch.detach):
    return lambda y, s, t, T: torch.lerp(torch.eye(s.shape[1]).to(s)[y], cut(s), alpha(t, T))


def macso(dim=0, probs=lambda z: z.softmax(1), centre=1):
    def answer(z, t):
        a, b = (v - centre * v.mean(dim, keepdim=True) for v in (probs(z), t))
        return 1 - F.cosine_similarity(a, b, dim=dim).mean()

    return answer


def mixed_divisors(z, t):
    s = z.softmax(1)
    return 1 - (((s - s.mean(0)) * (t - t.mean(0))).mean(0) / s.std(0) / t.std(0)).mean()


def correlation(constant=lambda v: len(v.unique()) == 1):
    return lambda a, b: 0 if constant(a) or constant(b) else np.corrcoef(a, b)[0, 1]


def padded(epsilon):
    def answer(a, b):
        a, b = a - a.mean(), b - b.mean()
        return a @ b / (a.norm() * b.norm() + epsilon)

    return answer


def population(noise=1):
    def answer(s, previous, truth, a):
        c = np.cov(s, a * previous + (1 - a) * truth, bias=True)
        extra = noise * (1 - a) ** 2 * (truth * (1 - truth)).mean().item()
        return 1 - c[0, 1] / math.sqrt(c[0, 0] * (c[1, 1] + extra))

    return answer


def step(teacher):
    def answer(probs, truth, a):
        s = probs.clone().requires_grad_()
        loss = theory.population_loss(s, teacher(s, probs, truth), truth, a)
        return probs - 0.1 * torch.autograd.grad(loss, s)[0]

    return answer


def terms(power=2, sign=1):
    def answer(s, t):
        ds, dy = s - s.mean(), t - t.mean()
        one, two = ds.norm() * dy.norm() * dy, ds @ dy * dy.norm() / ds.norm() * ds
        return [term / (ds.norm() * dy.norm()) ** power for term in (one, sign * two)]

    return answer


def exchange(read_first=True, cut=torch.detach, write=True):
    def answer(table, logits, indices):
        old = table.clone()
        if write:
            table.index_copy_(0, indices, cut(logits).softmax(-1))
        return (old if read_first else table).index_select(0, indices)

    return answer


def report(choose="val_ece", by=np.mean, final=np.mean):
    def answer(runs):
        beta = min(set(runs.beta), key=lambda b: by(runs[choose][runs.beta == b]))
        return final(runs.test_ece[runs.beta == beta])

    return answer


def pooled(batches):
    return metrics.ece([row for p, _ in batches for row in p], [i for _, y in batches for i in y])


# Exercise -> a right answer, and then {part of the advice: a wrong answer}.
FUNCTIONS = {
    "measuring.ece": (ece(), {
        "Weight each": ece(weigh=False),
        "exactly 1": ece(place=lambda x, bins: int(x * bins)),
        "upper edge": ece(place=lambda x, bins: min(int(x * bins), bins - 1)),
        "cancel": lambda p, y, bins: abs(p.max(1).mean() - (p.argmax(1) == y).mean()),
        "15 bins, whatever": lambda p, y, bins: ece()(p, y, 15),
        "percentage": lambda *case: 100 * ece()(*case),
        "yourself": lambda p, y, bins: metrics.ece(p, y, bins=bins),
    }),
    "measuring.sce": (sce(), {
        "That is ECE": ece(),
        "their mean": sce(pool=sum),
        "never the label": lambda p, y, bins: sce()(p[:, : y.max() + 1], y, bins),
        "exactly 1 and 0": sce(place=lambda x, bins: math.ceil(x * bins) - 1),
        "yourself": lambda p, y, bins: metrics.class_reliability(p, y, bins=bins).error.mean(),
    }),
    "measuring.pooling": (pooled, {
        "still a mean": lambda batches: sum(metrics.ece(*b) for b in batches) / len(batches),
        "Weighting by size": lambda batches: (
            sum(len(y) * metrics.ece(p, y) for p, y in batches) / sum(len(y) for _, y in batches)
        ),
        "was expected": lambda batches: pooled(batches[:-1]),
    }),
    "measuring.floor": (lambda p, n: 0.798 * math.sqrt((p - p * p) / n), {
        "standard deviation": lambda p, n: math.sqrt(p * (1 - p) / n),
        "number right": lambda p, n: math.sqrt(2 * n * p * (1 - p) / math.pi),
    }),
    "loss.targets": (targets(), {
        "labels alone": targets(lambda t, T: 0.8 * t / T),
        "gave it to the label": targets(lambda t, T: 1 - 0.8 * t / T),
        "climbs to 1": targets(lambda t, T: t / T),
        "counted from 1": targets(lambda t, T: 0.8 * (t - 1) / T),
        "Gradient flows": targets(cut=torch.clone),
        "class is absent": lambda y, s, t, T: targets()(y, s, t, T) + 0 * F.one_hot(y),
        "yourself": lambda y, s, t, T: losses.soft_targets(y, s, 0.8 * t / T * (t > 1)),
    }),
    "loss.macso": (macso(), {
        "across classes": macso(dim=1),
        "the logits": macso(probs=torch.clone),
        "centres": macso(centre=0),
        "not their sum": lambda z, t: z.shape[1] * macso()(z, t),
        "softmax runs down": macso(probs=lambda z: z.softmax(0)),
        "B - 1": mixed_divisors,
        "should be low": lambda z, t: 1 - macso()(z, t),
        "No gradient": lambda z, t: macso()(z, t).item(),
        "detached": macso(probs=lambda z: z.exp() / z.exp().sum(1, keepdim=True).detach()),
        "yourself": losses.macso_loss,
    }),
    "loss.correlation": (correlation(), {
        "near 1e-6": padded(1e-8),
        "near 1e-30": padded(1e-24),
        "NaN": padded(0),
        "threshold": correlation(lambda v: v.std() < 1e-15),
        "rounding": correlation(lambda v: (v - v.mean()).norm() == 0),
        "yourself": losses.pearson,
    }),
    "loss.hard": (lambda a, b, q, sd: q * (a - q * a - (1 - q) * b) / sd / math.sqrt(q - q * q), {
        "spread is missing": lambda a, b, q, sd: (a - b) / sd,
        "not divided": lambda a, b, q, sd: (a - b) * q * (1 - q) / sd,
    }),
    "fixed_point.population": (population(), {
        "label's place": population(noise=0),
        "gave it to the label": lambda s, s0, truth, a: population()(s, s0, truth, 1 - a),
        "the new model": lambda s, s0, truth, a: population()(s, s, truth, a),
        "yourself": theory.population_loss,
    }),
    "fixed_point.step": (step(lambda s, probs, truth: probs), {
        "moving the targets": step(lambda s, probs, truth: s.clone()),
        "teacher is the truth": step(lambda s, probs, truth: truth),
        "was expected": lambda probs, truth, a: probs,
    }),
    "fixed_point.lowest": (lambda m, V, a: 1 - (1 + (1 - a) ** 2 * ((m - m * m) / V - 1)) ** -0.5, {
        "best correlation": lambda m, V, a: (V / (V + (1 - a) ** 2 * (m - m * m - V))) ** 0.5,
        "of variances": lambda m, V, a: 1 - V / (V + (1 - a) ** 2 * (m - m * m - V)),
        "square": lambda m, V, a: 1 - (V / (V + (1 - a) * (m - m * m - V))) ** 0.5,
    }),
    "gradient.terms": (terms(), {
        "positive factor": terms(power=0),
        "minus sign": terms(sign=-1),
        "wrong order": lambda s, t: terms()(s, t)[::-1],
        "shape": lambda s, t: torch.sub(*terms()(s, t)),
        "yourself": lambda s, t: [x[:, 0] for x in theory.gradient_terms(s[:, None], t[:, None])],
    }),
    "gradient.softmax": (
        lambda s, g: [(p.diag() - p.outer(p)) @ row for p, row in zip(s, g, strict=True)], {
        "whole row": lambda s, g: s * (1 - s) * g,
        "rule for exp": lambda s, g: s * g,
        "yourself": lambda s, g: torch.func.grad(lambda z: (z.softmax(1) * g).sum())(s.log()),
    }),
    "gradient.kl": (lambda s, t: (t / t.sum() - s / s.sum()) / s, {
        "sum constant": lambda s, t: t / t.sum() / s,
        "its opposite": lambda s, t: 1 / s.sum() - t / t.sum() / s,
    }),
    "training.teacher": (exchange(), {
        "before you write": exchange(read_first=False),
        "tied to the graph": exchange(cut=torch.clone),
        "never changes": exchange(write=False),
        "not logits": lambda table, z, i: (table[i], table.index_copy_(0, i, z.detach()))[0],
    }),
    "training.predict": (lambda model, x: deepcopy(model).eval()(x), {
        "batch norm learned": torch.no_grad()(lambda model, x: model(x)),
        "mode in which it came": lambda model, x: model.eval()(x),
        "one in eval mode": lambda model, x: (model.eval()(x), model.train())[0],
        "was expected": lambda model, x: deepcopy(model)(x),
    }),
    "training.temperature": (lambda g, q: g / special.logit(q), {
        "1 / T": lambda g, q: special.logit(q) / g,
        "natural": lambda g, q: g / math.log10(q / (1 - q)),
        "yourself": lambda g, q: posthoc.fit_temperature([[g, 0]] * 4, [0, 0, 0, 1]),
    }),
    "judging.gap": (lambda a, sa, b, sb, n: (a - b) * n**0.5 / math.hypot(sa, sb), {
        "one trial": lambda a, sa, b, sb, n: (a - b) / math.hypot(sa, sb),
        "variances that add": lambda a, sa, b, sb, n: (a - b) * n**0.5 / (sa + sb),
        "sign": lambda a, sa, b, sb, n: (b - a) * n**0.5 / math.hypot(sa, sb),
    }),
    "judging.tuning": (report(), {
        "luckiest": report("test_ece", min, min),
        "test set still chooses": report("test_ece"),
        "One lucky seed": report(by=min),
        "best seed": report(final=min),
        "one run": lambda runs: runs.sort_values("val_ece").test_ece.iloc[0],
    }),
    "judging.seeds": (lambda m, sd: m - stats.halfnorm.mean(scale=sd * 2**0.5) / 2, {
        "worse of the two": lambda m, sd: m + sd / math.sqrt(math.pi),
        "varies more": lambda m, sd: m - sd * math.sqrt(2 / math.pi) / 2,
    }),
}  # fmt: skip

PREDICTIONS = {
    "measuring.ruler": "up same up down",
    "loss.changes": "same same up down",
    "fixed_point.candidates": "yes no no yes",
    "gradient.sizes": "same up same down",
    "training.scaling": "same down down down",
    "judging.drift": "weak strong weak strong",
}


def test_every_exercise_is_covered_here_and_set_in_a_sheet(solutions, answers_in):
    modules = {sheet: import_module(f"macso_lib.classroom._sheets.{sheet}") for sheet in SHEETS}
    names = {f"{sheet}.{key}" for sheet, module in modules.items() for key in module.EXERCISES}
    assert names == {*FUNCTIONS, *PREDICTIONS}
    assert names == {name for sheet in solutions.values() for name in answers_in(sheet)}
    assert len(names) >= 24
    assert all(len(set(wrong) - {"yourself"}) >= 2 for _, wrong in FUNCTIONS.values())


@pytest.mark.parametrize("name", FUNCTIONS)
def test_another_right_answer_passes(name, verdict):
    assert verdict(name, FUNCTIONS[name][0]).startswith("Right.")


@pytest.mark.parametrize(
    ("name", "advice"), [(name, advice) for name in FUNCTIONS for advice in FUNCTIONS[name][1]]
)
def test_a_wrong_answer_gets_its_own_advice(name, advice, verdict):
    printed = verdict(name, FUNCTIONS[name][1][advice])
    assert printed.startswith("Not yet.") and advice in printed


@pytest.mark.parametrize("seed", range(3))
def test_no_single_seed_may_choose_beta(seed, verdict):
    def answer(runs):
        beta = runs[runs.seed == seed].set_index("beta").val_ece.idxmin()
        return runs.test_ece[runs.beta == beta].mean()

    assert "One lucky seed" in verdict("judging.tuning", answer)


@pytest.mark.parametrize("name", PREDICTIONS)
def test_a_prediction_passes_only_with_every_word_right(name, verdict):
    exercise = find(name)
    right = dict(zip(exercise.nudges, PREDICTIONS[name].split(), strict=True))
    reworded = {key: f" {word.title()}" for key, word in reversed(right.items())}
    assert verdict(name, reworded.copy).startswith("Right.")
    for key, word in right.items():
        other = next(each for each in exercise.words if each != word)
        _, *nudges = verdict(name, (right | {key: other}).copy).splitlines()
        assert nudges == [f"  {key}: {exercise.nudges[key]}"]
