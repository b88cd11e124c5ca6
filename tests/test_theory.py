import itertools
import math

import numpy as np
import pytest
import torch

from macso_lib import losses, theory

TRUTH = torch.tensor([0.1, 0.3, 0.4, 0.9], dtype=torch.float64)
GUESS = torch.tensor([0.5, 0.2, 0.7, 0.6], dtype=torch.float64)
LEVELS = np.linspace(0.5, 1, 20)
OVERCONFIDENT = theory.Population(LEVELS, LEVELS - 0.1)


def macso(truth=TRUTH, alpha=0.8):
    return lambda s, previous: theory.population_loss(s, previous, truth, alpha)


def random_probs(rows, classes, seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(rows, classes, generator=generator, dtype=torch.float64).softmax(dim=1)


def test_population_loss_is_the_correlation_over_the_listed_population():
    labels = (torch.arange(10) < (10 * TRUTH).round()[:, None]).double().flatten()
    s, previous = GUESS.repeat_interleave(10), GUESS.flip(0).repeat_interleave(10)
    r = np.corrcoef(s.numpy(), (0.3 * previous + 0.7 * labels).numpy())[0, 1]
    loss = theory.population_loss(GUESS, GUESS.flip(0), TRUTH, 0.3)
    assert loss.item() == pytest.approx(1 - r, abs=1e-12)


def test_population_loss_averages_over_classes():
    probs, previous, truth = (random_probs(6, 3, seed) for seed in range(3))
    columns = [macso(truth[:, j])(probs[:, j], previous[:, j]).item() for j in range(3)]
    assert macso(truth)(probs, previous).item() == pytest.approx(np.mean(columns))


def test_a_constant_prediction_has_loss_one_and_no_gradient():
    s = torch.full_like(TRUTH, 0.1, requires_grad=True)
    loss = macso()(s, GUESS)
    loss.backward()
    assert loss.item() == 1 and not s.grad.any()


@pytest.mark.parametrize("size", [1, 2, 3])
def test_batch_loss_is_the_mean_of_the_library_loss_over_all_batches(size):
    outcomes = [(i, y) for i in range(3) for y in (0, 1)]
    expected = 0.0
    for batch in itertools.product(outcomes, repeat=size):
        i, y = torch.tensor(batch).T
        chance = (torch.where(y == 1, TRUTH[i], 1 - TRUTH[i]) / 3).prod()
        targets = 0.25 * TRUTH[i] + 0.75 * y
        expected += float(chance * (1 - losses.pearson(GUESS[i, None], targets[:, None])))
    loss = theory.batch_loss(GUESS[:3], TRUTH[:3], TRUTH[:3], 0.25, size)
    assert loss.item() == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("goal", [TRUTH, random_probs(5, 3, seed=0)], ids=["binary", "three"])
def test_minimise_finds_a_known_minimum_and_leaves_its_start_alone(goal):
    start = goal.flip(0)
    found = theory.minimise(lambda s: ((s - goal) ** 2).sum(), start)
    assert torch.allclose(found, goal, atol=1e-6)
    assert torch.equal(start, goal.flip(0))


@pytest.mark.parametrize(
    ("probs", "alpha", "fixed"),
    [
        (TRUTH, 0.0, True),
        (TRUTH, 0.8, True),
        (0.2 * TRUTH + 0.7, 0.8, True),
        (1 - TRUTH, 0.6, True),
        (1 - TRUTH, 0.4, False),  # the worst prediction: no slope, so only the second start sees it
        (TRUTH**2, 0.8, False),
    ],
)
def test_fixed_points(probs, alpha, fixed):
    assert theory.is_fixed_point(macso(alpha=alpha), probs) is fixed


def test_the_truth_is_a_fixed_point_for_several_classes():
    truth = random_probs(6, 3, seed=0)
    assert theory.is_fixed_point(macso(truth), truth)


def test_the_fixed_point_check_fails_for_targets_that_move_with_the_prediction():
    assert not theory.is_fixed_point(lambda s, previous: macso()(s, s), TRUTH)


@pytest.mark.parametrize(("rows", "classes"), [(3, 2), (8, 3), (128, 10)])
def test_equation_five_matches_autograd_and_wrong_formulas_do_not(rows, classes):
    probs, targets = random_probs(rows, classes, 0), random_probs(rows, classes, 1)
    one, two = theory.gradient_terms(probs, targets)
    assert theory.matches_autograd(one - two, probs, targets)
    for wrong in (one, one + two, two - one, classes * (one - two), one * math.nan, one[:1]):
        assert not theory.matches_autograd(wrong, probs, targets)


def test_term_two_is_the_projection_of_term_one_on_the_centred_confidences():
    probs, targets = random_probs(9, 3, 0), random_probs(9, 3, 1)
    one, two = theory.gradient_terms(probs, targets)
    ds = probs - probs.mean(dim=0)
    assert torch.allclose(two, (one * ds).sum(dim=0) / (ds**2).sum(dim=0) * ds)


def test_a_constant_column_has_no_terms():
    probs, targets = random_probs(3, 3, 0), random_probs(3, 3, 1)
    probs[:, 0], targets[:, 1] = 0.1, 0.0
    one, two = theory.gradient_terms(probs, targets)
    assert not one[:, :2].any() and not two[:, :2].any()
    assert theory.matches_autograd(one - two, probs, targets)


def test_population_errors_by_hand():
    population = theory.Population([0.5, 0.9], [0.7, 0.8])
    assert population.ece == pytest.approx(0.15)
    assert population.mmce == pytest.approx(math.sqrt(0.1**2 + 0.05**2 - 0.01 * math.exp(-1)))


def test_a_sample_mmce_is_one_that_the_library_loss_gives():
    population = theory.Population([0.6, 0.9], [0.5, 0.5])
    possible = []
    for batch in itertools.product(itertools.product([0.6, 0.9], [0, 1]), repeat=2):
        logits = torch.tensor([[r, 1 - r] for r, _ in batch], dtype=torch.float64).log()
        possible.append(losses.mmce_loss(logits, torch.tensor([y for _, y in batch])).item())
    sampled = population.sample_mmce(2, draws=20_000)
    assert np.abs(sampled[:, None] - possible).min(axis=1).max() < 1e-6
    assert sampled.mean() == pytest.approx(np.mean(possible), abs=0.005)


@pytest.mark.parametrize("size", [100, 10_000, 1_000_000])
def test_theorem_two_covers(size):
    bound = (4 + math.sqrt(2 * math.log(1 / 0.05))) / math.sqrt(size)
    assert theory.bound_coverage(bound, OVERCONFIDENT, size) >= 0.95


def test_a_bound_with_the_wrong_rate_does_not_cover():
    wrong = (4 + math.sqrt(2 * math.log(1 / 0.05))) / 10_000
    assert theory.bound_coverage(wrong, OVERCONFIDENT, 10_000) < 0.5


def test_theorem_three_holds_and_cannot_be_improved():
    rng = np.random.default_rng(0)
    for levels in rng.integers(1, 30, size=200):
        population = theory.Population(rng.random(levels), rng.random(levels))
        assert population.mmce <= population.ece + 1e-15
    one_level = theory.Population([0.9], [0.7])
    assert one_level.mmce == pytest.approx(one_level.ece)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.population_loss(GUESS, GUESS, TRUTH, 1.5), "alpha.*1.5"),
        (lambda: theory.population_loss(GUESS[:, None], GUESS, TRUTH, 0.5), r"\(4, 1\)"),
        (lambda: theory.population_loss(GUESS, GUESS, 2 * TRUTH, 0.5), "between 0 and 1"),
        (lambda: theory.batch_loss(GUESS, GUESS, TRUTH, 0.5, 128), "million.*128"),
        (lambda: theory.batch_loss(GUESS, GUESS, TRUTH, 0.5, 0), "positive size"),
        (lambda: theory.minimise(torch.sum, TRUTH.round()), "strictly between"),
        (lambda: theory.gradient_terms(GUESS, TRUTH), r"\(B, K\)"),
        (lambda: theory.Population([0.5, math.nan], [0.5, 0.5]), "confidence"),
        (lambda: theory.Population([0.5], []), "accuracy"),
        (lambda: theory.Population([0.5, 0.5], [0.4, 0.6]), "1 distinct"),
        (lambda: OVERCONFIDENT.sample_mmce(0), "at least 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
