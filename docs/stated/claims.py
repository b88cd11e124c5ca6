"""The finding, and the paper's claims."""

from functools import cache
from statistics import fmean

import pandas as pd

from macso_lib import paper, plots, studies
from macso_lib._files import shipped
from macso_lib.paper._tables import as_markdown
from macso_lib.training import Run, load_run

STUDIES = ["replication", "laptop", "beyond-images"]
READINGS = [("ece", False), ("ece", True), ("nll", True)]  # a score, and whether it is scaled
NO_BREAK = "\N{NO-BREAK SPACE}"
_load, _shipped = cache(paper.load_results), cache(paper.shipped_results)


@cache
def _card() -> pd.DataFrame:
    return paper.scorecard(_shipped())


def _duels(ours: str, rival: str, metric: str = "ece", scaled: bool = False) -> pd.DataFrame:
    """One comparison in every experiment that has finished both methods, so that none is picked."""
    rows = {}
    for study in STUDIES:
        for name, runs in _load(study).items():
            if all(method in runs and not runs[method].note.missing for method in (ours, rival)):
                found = studies.compare(runs[ours], runs[rival], metric, scaled=scaled)
                rows[f"{study}/{name}"] = found
    return pd.DataFrame(rows).T


def _wins_and_losses(verdicts: pd.Series) -> tuple[int, int]:
    return (verdicts == "supported").sum(), (verdicts == "contradicted").sum()


def _interval(found: pd.Series, style: str = "+.2f") -> str:
    mean, low, high = (format(found[key], style) for key in ("difference", "low", "high"))
    return f"{mean}{NO_BREAK}[{low},{NO_BREAK}{high}]"


def finding() -> str:
    first, proper = _card().loc[1], _duels("nll+macso", "nll", "nll", scaled=True)
    cifar100, (lower, higher) = proper.loc["replication/cifar100"], _wins_and_losses(proper.verdict)
    soft = _duels("nll_soft", "nll", "nll", scaled=True).loc["replication/cifar100"]
    return (
        "- **It works on an overconfident network.** On CIFAR-100, MACSO lowers the mean gap "
        "between confidence and accuracy, the expected calibration error (ECE), from "
        f"{first.rival_score:.1f} to {first.score:.1f} %.\n"
        "- **A temperature does as well in ECE.** Dividing the logits by one fitted number gives "
        f"{first.rival_score_scaled:.1f} % without MACSO, and {first.score_scaled:.1f} % with it.\n"
        "- **Sometimes a small gain remains that a temperature cannot give.** After a "
        "temperature, we compare the test cross-entropy (NLL), a *proper score*: one that only "
        f"the true probabilities minimise. Added to NLL, MACSO lowers it in {lower} of "
        f"{len(proper)} experiments and raises it in {higher}; in the rest we cannot tell. On "
        f"CIFAR-100 it falls from {cifar100.rival_score:.3f} to {cifar100.score:.3f}.\n"
        f"- **On CIFAR-100, a simpler, older method lowers it further, to {soft.score:.3f}.** "
        "PS-KD trains on *soft targets*: the labels, blended with the network's earlier "
        "predictions. MACSO's term borrows them. Neither method wins everywhere."
    )


def tally() -> str:
    card = _card()
    counts, supported = card.verdict.value_counts(), card.query("verdict == 'supported'")
    kept = supported.query("verdict_scaled == 'supported'")
    small = kept.scale.str.startswith("laptop")
    return (
        f"Of the paper's {len(card)} claims that we test, {counts.get('supported', 0)} are "
        f"supported, {counts.get('contradicted', 0)} contradicted and "
        f"{counts.get('inconclusive', 0)} inconclusive. Once both sides have a temperature, "
        f"{(supported.verdict_scaled == 'contradicted').sum()} of the supported ones is reversed "
        f"and {len(kept)} remain. Claim {kept.index[small].item()} rests on our weakest network, "
        f"and claim {kept.index[~small].item()} is not about MACSO's term."
    )


def scale() -> str:
    """How accurate the two networks are, and which claims still rest on the small one."""
    large, small = (
        studies.compare(runs["nll"], runs["nll"], "accuracy").score
        for runs in (_load(study)["cifar100"] for study in ("replication", "laptop"))
    )
    theirs = paper.published().query("table == 2 and dataset == 'cifar100'")
    theirs = theirs.query("metric == 'accuracy'")["mean"]
    return (
        "**Our networks are less accurate than the paper's.** On CIFAR-100 its ResNets are right "
        f"{theirs.min():.0f} to {theirs.max():.0f} % of the time, our larger network (`convnet`) "
        f"{large:.0f} %, and our smaller one (`laptop`) {small:.0f} %. We judge "
        f"{_card().scale.str.startswith('laptop').sum()} claims on `laptop`, as `convnet` has not "
        "finished their methods."
    )


def rule() -> str:
    return studies.RULE


def scorecard() -> str:
    card, text = _card(), paper.scorecard(_shipped(), text=True)
    data = card.data.str.replace(r".*, a stand-in for", "a stand-in for", regex=True)
    columns = {
        "Claim": card.index.astype(str) + ". " + card.text + " (" + data + ")",
        "Network": card.scale.str.partition(",")[0],
        **text[["Verdict", "After scaling"]],
        "By scaled NLL": text["NLL after scaling"],
        **text[["Ours", "Difference [95 %]", "Paper"]].replace(" ", NO_BREAK, regex=True),
        "Remark": text["Remark"],
    }
    return as_markdown(pd.DataFrame(columns))


def rivals() -> str:
    """MACSO against MDCA on the same task loss, and against MbLS, which always goes with NLL."""
    rows = []
    for ours, rival in [
        ("nll+macso", "nll"),
        ("fl+macso", "fl"),
        ("nll+macso", "nll+mdca"),
        ("fl+macso", "fl+mdca"),
        ("nll+macso", "nll+mbls"),
        ("fl+macso", "nll+mbls"),
    ]:
        readings = [_duels(ours, rival, *score).verdict for score in READINGS]
        counts = ["{} : {}".format(*_wins_and_losses(verdicts)) for verdicts in readings]
        rows.append((plots.label(ours), plots.label(rival), str(len(readings[0])), *counts))
    columns = ["Method", "Rival", "Experiments", "ECE", "Scaled ECE", "Scaled NLL"]
    return as_markdown(pd.DataFrame(rows, columns=columns))


def focal() -> str:
    small = _duels("fl+macso", "fl").loc["laptop/cifar100"]
    return (
        "**Claims 3 and 4 are supported with `laptop`, and inconclusive with `convnet`.** With "
        f"`laptop`, FL's ECE falls from {small.rival_score:.1f} to {small.score:.1f} %. "
        "`convnet`'s FL leaves less to correct, and our intervals hold both 0 and the paper's "
        "gains."
    )


def harm() -> str:
    runs = _load("replication")["cifar100-augmented"]
    tuned = studies.compare(runs["nll+macso"], runs["nll"])
    heavy = load_run(
        shipped("data") / "results/replication/cifar100-augmented/nll+macso/beta3-seed0"
    )
    return (
        "**Where NLL alone is calibrated, we detect no gain.** With augmentation, the ECE on "
        f"CIFAR-100 is {tuned.rival_score:.1f} % without MACSO and {tuned.score:.1f} % at the "
        f"tuned weight, a difference of {_interval(tuned, '+.1f')}. Three times that weight makes "
        f"the network underconfident ({100 * heavy.record['test']['raw']['ece']:.1f} %, one seed)."
    )


def xrays() -> str:
    runs = _load("beyond-images")["mendeley"]["fl"]
    raw, scaled = (studies.compare(runs, runs, scaled=each).score for each in (False, True))
    return (
        f"**A temperature can fail too.** On the X-rays it raises FL's test ECE from {raw:.1f} to "
        f"{scaled:.1f} %, so claim 8's scaled readings say little."
    )


def soft_targets() -> str:
    """NLL+MACSO minus PS-KD, wherever both have three seeds."""
    rows = []
    for study in [*STUDIES, "mechanism"]:
        for name, runs in _load(study).items():
            if min(len(runs.get(method, [])) for method in ("nll+macso", "nll_soft")) >= 3:
                pair = runs["nll+macso"], runs["nll_soft"]
                ece, nll = studies.compare(*pair), studies.compare(*pair, "nll", scaled=True)
                both = f"{ece.rival_score:.1f}{NO_BREAK}→{NO_BREAK}{ece.score:.1f}"
                temperature = fmean(run.record["temperature"] for run in runs["nll_soft"])
                row = {
                    "Experiment": f"`{study}/{name}`",
                    "ECE %, PS-KD → MACSO": both,
                    "Difference": _interval(ece),
                    "Difference in scaled NLL": _interval(nll, "+.3f"),
                    "PS-KD's T": f"{temperature:.2f}",
                }
                rows.append(row)
    return as_markdown(pd.DataFrame(rows))


def _noise_accuracies(run: Run) -> tuple[float, float]:
    """The accuracy in percent on clean images, and at the mildest Gaussian noise."""
    copies = {(each["name"], each["severity"]): each for each in run.record["corruptions"]}
    clean, noisy = run.record["test"], copies["gaussian_noise", 1]
    return 100 * clean["raw"]["accuracy"], 100 * noisy["raw"]["accuracy"]


def noise() -> str:
    full = _load("replication")["cifar100"]["nll"][0]
    whitened, plain = (_load("whitening")[name]["nll"][0] for name in ("whitened", "plain"))
    falls = [
        "from {:.0f} to {:.0f} %".format(*_noise_accuracies(r)) for r in (full, whitened, plain)
    ]
    return (
        "**`convnet` is fragile under pixel noise.** At the mildest Gaussian noise its CIFAR-100 "
        f"accuracy falls {falls[0]} (seed 0). In [one short pair of runs]"
        f"(../data/whitening/whitening.toml) it falls {falls[1]} with its whitening layer, which "
        f"amplifies fine detail, and {falls[2]} without. So that layer magnifies the noise."
    )


def tables() -> str:
    return paper.write_tables(None, None, None, "ece")
