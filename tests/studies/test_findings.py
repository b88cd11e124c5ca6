"""What the README and the manual say of our results in words holds for the shipped records."""

from functools import cache
from itertools import product

import numpy as np
import pytest

from macso_lib import metrics, paper, studies, training
from macso_lib._files import shipped
from macso_lib.studies._results import read_index, stored_outcomes

RESULTS = shipped("data") / "results"
load, on_the_papers_data = cache(studies.load_results), cache(paper.shipped_results)


def mean_score(runs, metric, scaled=False):
    return np.mean([run.record["test"]["scaled" if scaled else "raw"][metric] for run in runs])


def test_the_finding():
    card = paper.scorecard(on_the_papers_data())
    readings = card.loc[1, ["verdict", "verdict_scaled", "verdict_nll"]]
    assert readings.tolist() == ["supported", "inconclusive", "supported"]
    kept = card.query("verdict == 'supported' and verdict_scaled == 'supported'")
    assert kept.index[~kept.scale.str.startswith("laptop")].tolist() == [7]  # It has no term.
    assert card.index[card.higher].tolist() == [7, 18]

    studied = [load(name) for name in ("replication", "laptop", "beyond-images")]
    experiments = [runs for results in studied for runs in results.values()]
    temperature_wins = [
        mean_score(runs["nll"], "ece", scaled=True) <= mean_score(runs["nll+macso"], "ece")
        for runs in experiments
    ]
    assert np.mean(temperature_wins) > 2 / 3


def test_on_focal_loss_the_gain_is_clear_only_with_the_small_network():
    small, large = (load(study)["cifar100"] for study in ("laptop", "replication"))
    for claim, metric in {3: "ece", 4: "sce"}.items():
        assert studies.compare(small["fl+macso"], small["fl"], metric).verdict == "supported"
        assert mean_score(large["fl"], metric) < mean_score(small["fl"], metric)
        row = paper.scorecard(on_the_papers_data()).loc[claim]
        assert row.low < row.paper_score - row.paper_rival_score < 0 < row.high

    tried = {
        record["config"]["beta"]: record["val"]["raw"]
        for run, record in stored_outcomes(RESULTS / "replication").items()
        if run.startswith("cifar100/fl+macso/") and run.endswith("seed0")
    }
    alone = large["fl"][0].record["val"]["raw"]
    assert large["fl+macso"][0].config.beta == min(tried)
    assert alone["ece"] < min(scores["ece"] for scores in tried.values())
    val_ece = [studies.by_seed(large[method], "val", ["ece"]).ece for method in ("fl", "fl+macso")]
    assert (val_ece[0] < val_ece[1]).tolist() == [True, False, False]
    assert alone["accuracy"] < max(scores["accuracy"] for scores in tried.values()) - 0.01


def test_soft_targets_alone_gain_more_on_cifar100():
    runs = load("replication")["cifar100"]
    pair = runs["nll_soft"], runs["nll+macso"]
    assert studies.compare(*pair, "nll", scaled=True).verdict == "supported"
    leads = []
    for soft, macso in zip(*pair, strict=True):
        leads.append(mean_score([macso], "nll", True) - mean_score([soft], "nll", True))
        precisions = {run.record["hardware"]["precision"] for run in (soft, macso)}
        assert (len(precisions) == 1) == (soft.config.seed == 0)
    assert 0 < leads[0] == min(leads)


def test_soft_targets_alone_win_in_ece_on_part_of_cifar10_but_not_on_all():
    expected = {"laptop": "supported", "mechanism": "supported", "replication": "contradicted"}
    for study, verdict in expected.items():
        runs = load(study)["cifar10"]
        assert studies.compare(runs["nll_soft"], runs["nll+macso"]).verdict == verdict
    whole = load("replication")["cifar10"]
    for method, machine in {"nll_soft": "EPYC", "nll+macso": "Xeon"}.items():
        assert all(machine in run.record["hardware"]["name"] for run in whole[method])


def test_the_rivals_were_still_improving_at_the_end_of_their_grids():
    records = stored_outcomes(RESULTS / "laptop")
    for method, setting in [("fl", "gamma"), ("fl+mdca", "beta"), ("nll+mbls", "beta")]:
        tried = {
            record["config"][setting]: record["val"]["raw"]["ece"]
            for run, record in records.items()
            if run.startswith(f"cifar100/{method}/") and run.endswith("seed0")
        }
        chosen = getattr(load("laptop")["cifar100"][method][0].config, setting)
        assert len(tried) == 3 and chosen == max(tried) == min(tried, key=tried.get)


def test_whitening_magnifies_noise():
    def kept(run):
        copies = {(each["name"], each["severity"]): each for each in run.record["corruptions"]}
        return copies["gaussian_noise", 1]["raw"]["accuracy"] / mean_score([run], "accuracy")

    whitened, plain = (load("whitening")[name]["nll"][0] for name in ("whitened", "plain"))
    assert kept(whitened) < 0.5 and kept(plain) > 0.9


def test_only_half_of_figure_1_holds():
    runs = load("mechanism")["cifar100"]
    for metric in ("confidence_right", "confidence_wrong"):
        assert studies.compare(runs["nll+macso"], runs["nll"], metric).high < 0


def test_what_the_controls_show():
    results = load("mechanism")
    runs = results["cifar100"]

    def against_macso(rival):
        return studies.compare(runs["nll+macso"], rival, "nll", scaled=True).verdict

    decayed = results["cifar100-decay-2e-3"]["nll"]
    assert against_macso(runs["nll"]) == against_macso(runs["nll+macso_squared"]) == "inconclusive"
    assert against_macso(results["cifar100-short-6"]["nll"]) == "supported"
    for better in (decayed, runs["nll_soft"]):
        assert against_macso(better) == "contradicted"
    for size, verdict in [(32, "contradicted"), (512, "supported")]:
        other = results[f"cifar100-batch-{size}"]
        found = studies.compare(other["nll+macso"], other["nll"], "nll", scaled=True)
        assert found.verdict == verdict
    assert studies.compare(decayed, runs["nll+macso"], "ece").high < 0
    assert studies.compare(decayed, runs["nll+macso"], "accuracy").low > 0


def test_figures_2_to_6_are_from_the_largest_runs_on_the_papers_data():
    data = ["cifar10", "svhn cifar10", "cifar100 tiny-imagenet", "cifar100 svhn", "cifar10"]
    for number, names in enumerate(data, 2):
        points = paper.figures.points(number, on_the_papers_data())
        assert list(points["experiment"].unique()) == [f"replication/{n}" for n in names.split()]


@pytest.mark.parametrize("data, rounding", [("cifar100", 1e-3), ("cifar10", 1e-6)])
def test_the_shipped_logits_give_the_recorded_scores(data, rounding):
    for method, metric in product(["nll", "nll+macso"], ["accuracy", "ece", "sce"]):
        run = load("laptop")[data][method][0]
        found = getattr(metrics, metric)(run.probs(), run.labels())
        assert found == pytest.approx(run.record["test"]["raw"][metric], abs=rounding, rel=0)


def test_the_answer_on_a_calibrated_network():
    runs = load("replication")["cifar100-augmented"]
    for metric, scaled in product(["ece", "sce", "corrupted_ece"], [False, True]):
        found = studies.compare(runs["nll+macso"], runs["nll"], metric, scaled=scaled)
        assert (found.seeds, found.verdict) == (3, "inconclusive")

    folder = RESULTS / "replication" / "cifar100-augmented" / "nll+macso"
    light, heavy = (training.load_run(folder / f"beta{beta}-seed0") for beta in (0.3, 3))
    chosen = runs["nll+macso"][0]
    assert heavy.config.beta == 3 * chosen.config.beta
    bins = heavy.record["test"]["raw"]["bins"]
    assert sum(bins["correct_sum"]) - sum(bins["confidence_sum"]) > 0.02 * sum(bins["count"])
    passed_over, winner = light.record["val"]["raw"], chosen.record["val"]["raw"]
    assert passed_over["ece"] < winner["ece"]
    assert 0.01 < winner["accuracy"] - passed_over["accuracy"] < 0.012


@pytest.mark.parametrize(
    "experiment, method",
    [
        ("replication/cifar10", "nll+macso"),
        ("replication/cifar10", "fl+mdca"),
        ("laptop/cifar10", "nll+macso"),
        ("laptop/cifar100", "nll+macso"),
    ],
)
def test_where_the_best_calibrated_weight_cost_too_much_accuracy(experiment, method):
    study, name = experiment.split("/")
    tried = {
        record["config"]["beta"]: record["val"]["raw"]
        for run, record in stored_outcomes(RESULTS / study).items()
        if run.startswith(f"{name}/{method}/") and run.endswith("seed0")
    }
    assert min(tried, key=lambda beta: tried[beta]["ece"]) == 30
    assert load(study)[name][method][0].config.beta != 30


def test_the_findings_beyond_images():
    # Plain lists keep each term at its best weight, also where it lost to no term.
    results = {e: {m: list(ms[m]) for m in ms} for e, ms in load("beyond-images").items()}
    table = studies.comparison(results).set_index(["method", "experiment"]).sort_index()
    nll, macso, mdca, mmce, weighted = (
        table.loc[method]
        for method in ("nll", "nll+macso", "nll+mdca", "nll+mmce", "nll+mmce_weighted")
    )
    text = ["20newsgroups", "imdb"]
    assert len(macso) == 4 and macso.query("high < 0").index.tolist() == [
        "20newsgroups",
        "har",
        "imdb",
    ]
    assert (nll["ece_scaled"] < macso["ece"]).drop("mendeley").all()
    assert (2 * nll["ece_scaled"] < macso["ece"])[text].all()
    assert macso.query("high_scaled < 0").index.tolist() == ["imdb"]
    for name in (*text, "har"):
        pair = results[name]["nll+macso"], results[name]["nll"]
        assert studies.compare(*pair, "nll", scaled=True).verdict == "supported"
    assert mdca["ece_scaled"]["imdb"] < macso["ece_scaled"]["imdb"]
    assert min(mdca["accuracy"]["imdb"], macso["accuracy"]["imdb"]) > nll["accuracy"]["imdb"] + 1
    assert mmce["low"]["20newsgroups"] > 0 and (mmce["high"][["imdb", "har"]] < 0).all()
    assert (weighted["high"][text] < 0).all()

    xrays = results["mendeley"]
    against = studies.comparison({"": xrays}, "fl+macso").set_index("method")["verdict"]
    assert against[["flsd", "fl"]].tolist() == ["inconclusive"] * 2
    assert table["ece"][:, "mendeley"].idxmin() == "fl+macso"
    assert set(against[["fl+mdca", "nll+mdca", "nll+mbls"]]) == {"contradicted"}
    assert nll["ece_scaled"]["mendeley"] > nll["ece"]["mendeley"]
    temperatures = {m: np.mean([run.record["temperature"] for run in xrays[m]]) for m in xrays}
    assert set(sorted(temperatures, key=temperatures.get)[:3]) == {"fl", "fl+macso", "flsd"}


def test_where_no_term_would_have_won():
    wins = read_index(RESULTS / "beyond-images")["no_term_wins"]
    found = {(name, method) for name in wins for method in wins[name] if wins[name][method]}
    assert found >= {
        ("20newsgroups", "nll+mmce"),
        ("mendeley", "nll+macso"),
        ("mendeley", "fl+macso"),
    }
