"""The table of methods. A method is TASK[+AUX]; a new one is a function and a row here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from macso_lib import losses
from macso_lib._checks import check_choice

SETTINGS = ("beta", "gamma", "smoothing", "margin")


@dataclass(frozen=True)
class Loss:
    """One row: `function(logits, labels or soft targets, **settings)`."""

    function: Callable[..., Tensor]
    title: str
    source: str
    defaults: Mapping[str, float] = field(default_factory=dict)
    soft: bool = False  # takes Eq. 1's soft targets in place of the labels
    distance: str | None = None  # where it is a mean of `losses.macso_terms`

    def __call__(self, logits: Tensor, labels: Tensor, targets: Tensor, config: Any) -> Tensor:
        settings = {name: getattr(config, name) for name in self.defaults if name != "beta"}
        return self.function(logits, targets if self.soft else labels, **settings)


def _macso(distance: str, title: str, beta: float, source: str = "the MACSO paper") -> Loss:
    function = partial(losses.macso_loss, distance=distance)
    return Loss(function, title, source, {"beta": beta}, soft=True, distance=distance)


def _smoothed(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    return F.cross_entropy(logits, labels, label_smoothing=smoothing)


# fmt: off
TASKS = {
    "nll": Loss(F.cross_entropy, "Cross-entropy", "the usual loss"),
    "fl": Loss(losses.focal_loss, "Focal loss", "Lin et al. 2017", {"gamma": 1.0}),
    "flsd": Loss(losses.flsd_loss, "Sample-dependent focal loss", "Mukhoti et al. 2020"),
    "dfl": Loss(losses.dual_focal_loss, "Dual focal loss", "Tao et al. 2023", {"gamma": 5.0}),
    "bs": Loss(losses.brier_loss, "Brier score", "Brier 1950"),
    "ls": Loss(_smoothed, "Label smoothing", "Szegedy et al. 2016", {"smoothing": 0.05}),
    "nll_soft": Loss(F.cross_entropy, "Cross-entropy, soft targets", "Kim et al. 2021", soft=True),
    "fl_soft": Loss(losses.focal_loss, "Focal loss, soft targets", "the MACSO paper",
                    {"gamma": 1.0}, soft=True),
}
AUXILIARIES = {
    "macso": _macso("pearson", "MACSO", beta=10.0),
    "macso_mean": _macso("mean", "MACSO, aligning means", beta=5.0),
    "macso_kl": _macso("kl", "MACSO, KL divergence", beta=1.0),
    "macso_term1": _macso("term1", "MACSO without term II", beta=10.0, source="our ablation"),
    "mdca": Loss(losses.mdca_loss, "Class-wise confidence gap", "Hebbalaguppe et al. 2022",
                 {"beta": 5.0}, distance="mean"),
    "dca": Loss(losses.dca_loss, "Confidence gap", "Liang et al. 2020", {"beta": 3.0}),
    "mbls": Loss(lambda logits, _, margin: losses.mbls_loss(logits, margin=margin),
                 "Margin-based label smoothing", "Liu et al. 2022", {"beta": 0.1, "margin": 10.0}),
    "mmce": Loss(losses.mmce_loss, "Kernel calibration error", "Kumar et al. 2018", {"beta": 3.0}),
    "mmce_weighted": Loss(partial(losses.mmce_loss, weighted=True), "Weighted MMCE",
                          "Kumar et al. 2018", {"beta": 2.0}),
    "entropy": Loss(lambda logits, _: losses.entropy_penalty(logits), "Entropy penalty",
                    "Pereyra et al. 2017", {"beta": 0.1}),
}
# fmt: on


def parse(method: str) -> tuple[Loss, Loss | None]:
    """The task loss and the auxiliary term, if any, that a name such as "fl+macso" stands for."""
    task, plus, auxiliary = method.partition("+")
    if method in AUXILIARIES:
        raise ValueError(f"The method {method!r} needs a task loss too: try 'nll+{method}'.")
    check_choice(f"method {method!r}: no task loss", task, TASKS)
    if plus:
        check_choice(f"method {method!r}: no auxiliary term", auxiliary, AUXILIARIES)
    return TASKS[task], AUXILIARIES.get(auxiliary)


def defaults(method: str) -> dict[str, float]:
    """The settings that a method takes, with their usual values."""
    task, auxiliary = parse(method)
    return {**task.defaults, **(auxiliary.defaults if auxiliary else {})}
