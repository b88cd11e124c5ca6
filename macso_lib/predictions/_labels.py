"""Labels as class indices. Names are matched by name, and nothing is guessed from sorted order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ._cells import Column, are_integers, listing, spelling

_MISSING = re.compile(r"|nan|n/?a|<na>|null|[-?]|#.*[!?]|#n/a|-?inf", re.IGNORECASE)
_BINARY = (("no", "yes"), ("negative", "positive"), ("-1", "1"))
_NAME_THEM = "--classes A,B,... names the classes in the order of the scores"


@dataclass(frozen=True, eq=False)
class Labels:
    """A column of labels, as its distinct names and each row's index into them."""

    column: Column
    names: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, column: Column) -> "Labels":
        values = column.values
        if values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
            values = values.argmax(axis=1)  # one-hot
        if values.ndim != 1:
            raise ValueError(f"Labels must be one a row, or one-hot; got shape {values.shape}.")
        seen: dict[object, int] = {}
        codes = np.array([seen.setdefault(value, len(seen)) for value in values.tolist()], int)
        return cls(column, [spelling(value) for value in seen], codes)

    @property
    def folded(self) -> set[str]:
        return {name.casefold() for name in self.names if name}

    def each(self, per_name: Sequence[object]) -> np.ndarray:
        """One value a name, as one value a row."""
        return np.array(per_name)[self.codes]

    def refuse(self, bad: Sequence[bool], why: str) -> None:
        """Raise for the first row whose name is marked bad, if there is one."""
        if any(bad):
            row = int(self.each(bad).argmax())
            name = self.names[self.codes[row]]
            why = "is a missing value. Fix or remove that row" if _MISSING.fullmatch(name) else why
            where = f"{listing([name])} on {self.column.where(row)}"
            raise ValueError(f"In {self.column.name!r}, the label {where} {why}.")

    def find(self, classes: Sequence[str]) -> list[int | None]:
        """Each name's place among the classes. Letter case counts only where it tells two apart."""
        exact = {name: j for j, name in enumerate(classes) if classes.count(name) == 1}
        folded = [name.casefold() for name in classes]
        loose = {name: j for j, name in enumerate(folded) if folded.count(name) == 1}
        return [exact.get(name, loose.get(name.casefold())) for name in self.names]


def class_indices(
    labels: Labels, classes: list[str], predicted: np.ndarray, first: int | None, notes: list[str]
) -> tuple[np.ndarray, list[str]]:
    """Each row's column of the scores, and the classes' names. Unnamed ones are "0", "1", ..."""
    k, found = len(classes), labels.find(classes)
    start = next((s for s in (0, 1) if classes == [str(j + s) for j in range(k)]), None)
    if start is None and None not in found:
        notes.append("Labels are matched to the classes by name.")
        return labels.each(found), classes
    if not are_integers(labels.names) or (start is None and are_integers(classes)):
        # Blame a name that is no number before a number that is no name.
        whole = [are_integers([name]) and not are_integers(classes) for name in labels.names]
        bad = [j is None and not number for j, number in zip(found, whole, strict=True)]
        labels.refuse(bad, f"is not exactly one of the classes {listing(classes)}; {_NAME_THEM}")

    numbers = [int(name) for name in labels.names]
    values, low, high = labels.each(numbers), min(numbers), max(numbers)
    if first is None:
        first = 1 if start == 1 and low >= 1 else 0
        if low >= 1 and high < k and len(set(numbers)) > 1:  # both ways of counting would fit
            _check_count_start(values, predicted, first)
    hint = ". If labels are counted from 1, pass --first-label 1" if low >= 1 and high == k else ""
    outside = [not first <= number < first + k for number in numbers]
    labels.refuse(outside, f"is outside {first} to {first + k - 1}, for {k} classes{hint}")
    notes.append(f"Labels are counted from {first}, in the order of the classes.")
    return values - first, classes if start is None else [str(j + first) for j in range(k)]


def binary_classes(labels: Labels, scored: str, first: int | None) -> list[str]:
    """The two classes behind one column of scores, the negative first, where labels tell."""
    labels.refuse([bool(_MISSING.fullmatch(name)) for name in labels.names], "")
    seen = sorted(labels.folded)
    if len(seen) > 2:
        raise ValueError(
            f"One column of scores fits two classes, but the labels are {listing(seen)}. For "
            "top-1 rows, name the predicted labels with --pred-column."
        )
    for pair in (("1", "2") if first == 1 else ("0", "1"), *_BINARY):
        if set(seen) <= set(pair):
            return list(pair)
    if len(seen) == 2 and scored in seen:
        return sorted(seen, key=scored.__eq__)
    hint = " If labels are counted from 1, pass --first-label 1." if seen == ["1", "2"] else ""
    raise ValueError(
        f"Which of {listing(seen)} are the scores for? Pass --classes NEGATIVE,POSITIVE.{hint}"
    )


def thresholded_class(scores: np.ndarray, labels: Labels, guesses: Labels) -> str | None:
    """The class that one column of scores is for, if they cannot be top-1 confidences.

    `label,pred,score` is both a top-1 layout and a binary one. The better of two classes never
    has a confidence under one half, and a binary prediction is a threshold on its score.
    """
    classes = labels.folded | guesses.folded
    if len(classes) != 2 or (scores.min() >= 0.5 and scores.max() <= 1):
        return None
    predicted = guesses.each([name.casefold() for name in guesses.names])
    for name in classes:
        high, low = scores[predicted == name], scores[predicted != name]
        if high.min(initial=np.inf) >= low.max(initial=-np.inf) and (
            low.size and (high.size or np.median(low) < 0.5)
        ):
            return name
    if len(scores) < 20:  # so few rows may well show two classes of many
        return None
    raise ValueError(
        f"With two classes, a top-1 confidence cannot be {scores.min():.4g}. For one class's "
        f"scores pass --ignore {guesses.column.name}; for top-1 rows, pass --pred-column."
    )


def top_label_hits(
    labels: Labels, guesses: Labels | None, classes: list[str], first: int | None, notes: list[str]
) -> np.ndarray:
    """Whether each top-1 prediction is right. Without guesses, `labels` says so itself."""
    if guesses is None:
        labels.refuse(
            [name not in ("0", "1") for name in labels.names], "is not 0, 1, true or false"
        )
        return labels.each([name == "1" for name in labels.names])
    both = (labels, guesses)
    if classes:
        for side in both:
            side.refuse([j is None for j in side.find(classes)], "is not one of --classes")
        return labels.each(labels.find(classes)) == guesses.each(guesses.find(classes))
    for side, other in (both, both[::-1]):
        side.refuse([bool(_MISSING.fullmatch(name)) for name in side.names], "")
        if are_integers(other.names):
            bad = [not are_integers([name]) for name in side.names]
            side.refuse(bad, f"is no whole number, unlike all of {other.column.name!r}")
    if are_integers(labels.names):
        true, predicted = (side.each([int(name) for name in side.names]) for side in both)
        negative = [int(name) < 0 and name not in guesses.names for name in labels.names]
        labels.refuse(negative, "is negative and never predicted. Remove unlabelled rows")
        return true - _offset(true, predicted, first, notes) == predicted
    names = {*labels.names, *guesses.names}
    if len({name.casefold() for name in names}) < len(names):
        notes.append("Labels that differ only in letter case are one class; --classes parts them.")
    true, predicted = (side.each([name.casefold() for name in side.names]) for side in both)
    if set(true).isdisjoint(predicted) and len(true) >= 20:
        raise ValueError(
            f"No label ({listing(labels.names, 3)}) is among the predictions "
            f"({listing(guesses.names, 3)}). Spell the classes alike in both columns."
        )
    return true == predicted


def _offset(true: np.ndarray, predicted: np.ndarray, first: int | None, notes: list[str]) -> int:
    """1 if only the labels are counted from 1, -1 if only the predictions are, and else 0."""
    offset = int(true.min() >= 1) - int(predicted.min() >= 1)
    plain, shifted = (np.mean(true - by == predicted) for by in (0, offset))
    if shifted <= plain:
        return 0
    implied = max(offset, 0)  # what the labels would be counted from
    reading = f"Labels are counted from {implied} and predicted labels from {1 - implied}"
    if first is None:
        raise ValueError(
            f"Are both columns counted alike? The accuracy is {plain:.1%} if so, and {shifted:.1%} "
            f"if {reading.lower()}. Pass --first-label {implied} for that, or {1 - implied} if not."
        )
    if first != implied:
        return 0
    notes.append(f"{reading}.")
    return offset


def _check_count_start(values: np.ndarray, predicted: np.ndarray, first: int) -> None:
    accuracy = [np.mean(values - start == predicted) for start in (0, 1)]
    if accuracy[1 - first] > accuracy[first]:
        raise ValueError(
            f"Are the labels counted from 0 or from 1? The accuracy would be {accuracy[0]:.1%} or "
            f"{accuracy[1]:.1%}. Pass --first-label 0 or --first-label 1."
        )
