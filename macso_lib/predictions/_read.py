"""From a file to predictions: find the parts, check that they fit, and note each decision."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from macso_lib._checks import check_choice
from macso_lib.metrics import TopLabel

from . import _labels, _roles
from ._cells import CORRECT, IDENTIFIER, LABEL, PREDICTED, Column, is_whole, listing, spelling
from ._labels import Labels
from ._load import load
from ._scores import as_scores, softmax


@dataclass(frozen=True, eq=False)
class Predictions:
    """One model's predictions for N samples. Top-1 rows give `top` alone; the rest is None."""

    name: str
    top: TopLabel
    probs: np.ndarray | None = None  # (N, K)
    labels: np.ndarray | None = None  # (N,), indices into `classes`
    logits: np.ndarray | None = None  # (N, K), where the file holds them
    classes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # how the file was read


def assemble(
    name: str,
    scores: np.ndarray,
    kind: str,
    labels: np.ndarray,
    classes: Sequence[str],
    notes: Sequence[str],
) -> Predictions:
    """Predictions from checked (N, K) scores of either kind and class indices."""
    probs, logits = (softmax(scores), scores) if kind == "logits" else (scores, None)
    top = TopLabel(probs.max(axis=1), probs.argmax(axis=1) == labels)
    return Predictions(name, top, probs, labels, logits, tuple(classes), tuple(notes))


def read(
    path: str | Path,
    labels: str | Path | None = None,
    *,
    kind: str | None = None,
    label_column: str | None = None,
    pred_column: str | None = None,
    scores: Sequence[str] = (),
    ignore: Sequence[str] = (),
    classes: Sequence[str] = (),
    first_label: int | None = None,
    sheet: str | None = None,
) -> Predictions:
    """Read a .npy, .npz, .pt, .csv, .tsv, .txt or .xlsx file, and its labels' file if it has one.

    Whatever is ambiguous raises a ValueError that names the flag of `macso evaluate` that settles
    it. Each keyword here is that flag; `kind` is "logits" or "probs".
    """
    if kind is not None:
        check_choice("kind", kind, ("logits", "probs"))
    if first_label not in (None, 0, 1):
        raise ValueError(f"The first label must be 0 or 1, got {first_label!r}.")
    if any(isinstance(names, str) for names in (scores, ignore, classes)):
        raise ValueError("scores, ignore and classes each take a list of names, not one string.")
    name, notes = Path(path).name, list[str]()
    with _blaming(name):
        columns = load(Path(path), sheet, None if labels else label_column, notes)
    if labels:
        with _blaming(Path(labels).name):
            beside = load(Path(labels), None, label_column, [], for_labels=True)
            truth = Labels.of(_only_labels(beside, label_column))

    with _blaming(f"{name} with {Path(labels).name}" if labels else name):
        stored = [c for c in columns if c.lines is None and c.words in ("classes", "class names")]
        given = [spelling(c) for c in classes or (stored[0].values.tolist() if stored else ())]
        chosen = _roles.matching(columns, scores, "--scores")
        aside = stored + chosen + _roles.matching(columns, ignore, "--ignore")
        left, outcomes = [c for c in columns if c not in aside], None
        if labels:
            left = [c for c in left if not (LABEL.fullmatch(c.words) and is_whole(c.values))]
            notes.append(f"Labels from {Path(labels).name!r}.")
        else:
            if not label_column and not any(LABEL.fullmatch(c.words) for c in left):
                outcomes = _roles.take(left, CORRECT, None, "--ignore")
            truth = Labels.of(outcomes or _roles.take_labels(left, label_column))
            notes.append(f"{'Outcomes' if outcomes else 'Labels'} from {truth.column.name!r}.")
        guess = _roles.take(left, PREDICTED, pred_column, "--pred-column")
        chosen = chosen or _roles.find_scores(left, truth.folded, kind)
        chosen, given = _roles.name_classes(chosen, truth.folded, given)
        guess = guess if len(chosen) == 1 and chosen[0].values.ndim == 1 else None
        _check_rows([*chosen, guess] if guess else chosen, truth)
        if labels:
            _check_order(columns, beside)
        used = {truth.column, guess, *chosen, *stored}
        if unused := [c.name or f"column {c.position}" for c in columns if c not in used]:
            notes.append(f"Not used: {listing(unused)}.")

        values, kind = as_scores(chosen, kind, notes)
        source = f"{len(values):,} rows from {listing(c.name for c in chosen)}."
        if values.shape[1] == 1:
            guesses = Labels.of(guess) if guess else None
            scored = _scored_class(chosen[0], values[:, 0], truth, None if pred_column else guesses)
            if outcomes or (guesses and not scored):
                if kind == "logits":
                    raise ValueError("Top-1 rows need confidences; one logit of many gives none.")
                hits = _labels.top_label_hits(
                    truth, None if outcomes else guesses, given, first_label, notes
                )
                notes.insert(0, f"Top-1 confidences: {source}")
                return Predictions(name, TopLabel(values[:, 0], hits), notes=tuple(notes))
            if not given and not scored and "conf" in chosen[0].words and values.min() >= 0.5:
                raise ValueError(
                    "These look like top-1 confidences: name the predicted labels with "
                    "--pred-column. For one class's scores, pass --classes NEGATIVE,POSITIVE."
                )
            given = given or _labels.binary_classes(truth, scored or "", first_label)
            values = _two_columns(values[:, 0], kind, given, scored, notes)
        elif outcomes:
            raise ValueError("Scores for each class need labels: pass --label-column or --labels.")

        k = values.shape[1]
        if given and len(given) != k:
            raise ValueError(f"{len(given)} classes are named, but the scores are for {k}.")
        given = given or [str(j) for j in range(k)]
        indices, given = _labels.class_indices(truth, given, values.argmax(1), first_label, notes)
        what = "Logits" if kind == "logits" else "Probabilities"
        notes.insert(0, f"{what} for {k:,} classes: {source}")
        return assemble(name, values, kind, indices, given, notes)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    except MemoryError:
        raise ValueError(f"{name}: It does not fit in this computer's memory.") from None


def _only_labels(columns: list[Column], given: str | None) -> Column:
    """The labels in a file that is there to hold them."""
    rest = [c for c in columns if not _roles.is_bookkeeping(c)]
    return rest[0] if len(rest) == 1 and not given else _roles.take_labels(list(columns), given)


def _check_rows(columns: list[Column], truth: Labels) -> None:
    for column in columns:
        rows, count = len(column.values), len(truth.codes)
        if rows != count:
            headless = count == rows + 1 and truth.column.name == "column 1"
            hint = f" If {truth.names[0]!r} is a header, pass it to --label-column."
            raise ValueError(
                f"{column.name!r} has {rows:,} rows, but there are {count:,} labels."
                + (hint if headless else "")
            )


def _check_order(columns: list[Column], beside: list[Column]) -> None:
    """Two files are paired row by row, so an identifier that both hold must agree."""
    theirs = {c.words: c for c in beside if IDENTIFIER.fullmatch(c.words)}
    for ours in (c for c in columns if c.words in theirs):
        for row, (a, b) in enumerate(zip(ours.values, theirs[ours.words].values, strict=False)):
            if spelling(a) != spelling(b):
                raise ValueError(
                    f"The rows are not in the same order: {ours.name!r} on {ours.where(row)} is "
                    f"{spelling(a)!r} in one file and {spelling(b)!r} in the other. Sort both."
                )


def _scored_class(
    column: Column, scores: np.ndarray, truth: Labels, guesses: Labels | None
) -> str | None:
    """The class that one column of scores is for, where its name or the predictions show it."""
    names = (name.casefold() for name in (spelling(column.name), _roles.class_of(column)[1]))
    binary = len(truth.folded) <= 2 and not column.name.startswith("column ")
    known = truth.folded | {"0", "1"} if truth.folded <= {"0", "1"} else truth.folded
    by_name = next((name for name in names if binary and name in known), None)
    return by_name or (_labels.thresholded_class(scores, truth, guesses) if guesses else None)


def _two_columns(
    scores: np.ndarray, kind: str, classes: list[str], scored: str | None, notes: list[str]
) -> np.ndarray:
    j = 0 if classes[0].casefold() == scored else -1
    notes.append(f"The one column of scores is for class {classes[j]!r}.")
    scores = scores.astype(float)
    # Rounding puts 1 - 0.8 on the same side of a bin's edge as a 0.2 that was typed.
    other = np.zeros_like(scores) if kind == "logits" else (1 - scores).round(15)
    return np.column_stack([scores, other] if j == 0 else [other, scores])
