"""Which column holds the labels, which the predicted labels, and which the scores."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from ._cells import (
    BOOKKEEPING,
    IDENTIFIER,
    LABEL,
    PREDICTED,
    Column,
    are_integers,
    is_whole,
    listing,
    spelling,
)

_WORD = r"(log[ _]?)?(prob(a|as|s|ability|abilities)?|softmax)|logits?|scores?|conf(idences?)?"
_SCORE = re.compile(  # a column or array of scores that names no class
    rf"((y|max|top ?1?|pred|predicted|prediction|test|val) ?)?({_WORD}|p|outputs?)"
    r"( (score|pct|percent))?"
)
_PER_CLASS = [  # prob_dog, P(dog), p3 and dog_prob; `name` is the class
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<stem>{_WORD}|p) ?[(\[](y ?= ?)?(?P<name>.+)[)\]]",
        rf"\.?(?P<stem>((y|pred)[_ ])?({_WORD}|p|z|pred|class))([_ .:]+|(?=\d))"
        r"(class[_ ]?(?=\d))?(?P<name>.+)",
        rf"(?P<name>.+?)[_ .]+(?P<stem>{_WORD})",
        r"(?P<stem>[a-z_ ]*)(?P<name>\d{1,5})",
    )
]


def class_of(column: Column) -> tuple[str | None, str]:
    """The stem that a column shares with its siblings, if it has one, and its class's name."""
    name = re.sub(r"\s*[(\[]?%[)\]]?$", "", column.name)
    for pattern in () if _SCORE.fullmatch(column.words) else _PER_CLASS:
        if match := pattern.fullmatch(name):
            return match["stem"].casefold(), spelling(match["name"])
    return None, spelling(name)


def declared_kind(columns: Sequence[Column]) -> str | None:
    """Whether the columns' own names say that they hold logits or probabilities."""
    text = class_of(columns[0])[0] or columns[0].words
    if re.search(r"logit|log[ _]?(prob|softmax)", text):
        return "logits"
    return "probs" if re.search(r"\bprob|softmax", text) and re.search(_WORD, text) else None


def take(columns: list[Column], usual: re.Pattern, given: str | None, flag: str) -> Column | None:
    """Remove and return the column that the user named or numbered, or that has a usual name."""
    if given is None:
        found = [c for c in columns if usual.fullmatch(c.words)]
        found = [c for c in found if usual is LABEL or (c.values.ndim == 1 and is_whole(c.values))]
    else:
        found = [c for c in columns if c.name.casefold() == given.strip().casefold()]
        found = found or [c for c in columns if str(c.position) == given]
        if not found:
            raise ValueError(f"{flag} {given!r} is none of {listing(c.name for c in columns)}.")
    if len(found) > 1:
        raise ValueError(f"Choose between the columns {listing(c.name for c in found)}: {flag}.")
    if found:
        columns.remove(found[0])
    return found[0] if found else None


def take_labels(columns: list[Column], given: str | None) -> Column:
    """Remove and return the labels."""
    if found := take(columns, LABEL, given, "--label-column"):
        return found
    flat = [c for c in columns if c.values.ndim == 1 and not PREDICTED.fullmatch(c.words)]
    if flat and sorted(c.values.ndim for c in columns) == [1, 2]:  # a bare (scores, labels) pair
        columns.remove(flat[0])
        return flat[0]
    raise ValueError(
        f"Found no labels among {listing(c.name for c in columns if c.name)}. Name their column "
        "with --label-column (a name, or a position from 1), or give their file with --labels."
    )


def matching(columns: list[Column], patterns: Sequence[str], flag: str) -> list[Column]:
    """The columns whose names fit one of the patterns, in which * stands for any text."""
    found: list[Column] = []
    for pattern in patterns:
        glob = pattern.strip().casefold().replace("[", "[[]")
        hits = [c for c in columns if fnmatchcase(c.name.casefold(), glob)]
        if not hits:
            raise ValueError(f"{flag} {pattern!r} is none of {listing(c.name for c in columns)}.")
        found += [c for c in hits if c not in found]
    return found


def find_scores(columns: list[Column], label_names: set[str], kind: str | None) -> list[Column]:
    """The columns of scores, by the strongest evidence that the file gives."""
    classes = {c for c in columns if spelling(c.name).casefold() in label_names}
    columns = [c for c in columns if c in classes or not is_bookkeeping(c)]
    numeric = [c for c in columns if c in classes or _is_numeric(c.values)]
    plain = [c for c in columns if c not in classes and _SCORE.fullmatch(c.words)]
    families: dict[str | None, list[Column]] = {}
    for column in columns:
        families.setdefault(class_of(column)[0], []).append(column)
    families.pop(None, None)

    groups = [
        [c] for c in numeric if c.values.ndim > 1 and (c in plain or PREDICTED.fullmatch(c.words))
    ]
    groups += [
        family
        for stem, family in families.items()
        if len(family) > 1
        and classes <= set(family)  # or a label names a column that the family lacks
        and re.search(rf"{_WORD}|^(p|z|pred|class|)$", stem or "")
        and any(c in numeric for c in family)
    ]
    if not groups and len(classes) < 2:
        groups = [[c] for c in plain]
    if not groups:
        rest = [c for c in numeric if c not in plain]
        if (
            len(rest) > 1
            and len(rest[0].values) >= 20
            and not all(is_whole(c.values) for c in rest)
        ):
            # Twenty whole numbers in a row, beside columns of fractions, are counts or codes.
            rest = [c for c in rest if c in classes or not _is_count(c.values)]
        groups = [[c] for c in rest] if any(c.values.ndim > 1 for c in rest) else [rest]
    if not groups[0]:
        raise ValueError("Found no column of probabilities, logits or confidences.")
    are_logits = [declared_kind(group) == "logits" for group in groups]
    both = len(set(are_logits)) == 2
    if both and kind:
        groups = [g for g, z in zip(groups, are_logits, strict=True) if z == (kind == "logits")]
    if len(groups) > 1:
        raise ValueError(
            f"It has several sets of scores, starting at {listing(g[0].name for g in groups)}. "
            f"Choose with {'--logits, --probs or ' if both and not kind else ''}--scores NAMES."
        )
    return groups[0]


def name_classes(
    columns: list[Column], label_names: set[str], given: list[str]
) -> tuple[list[Column], list[str]]:
    """The score columns in the order of their classes, and the classes' names if any are known."""
    stems, names = map(list, zip(*map(class_of, columns), strict=True))
    whole = [spelling(c.name) for c in columns]
    if len(set(stems)) > 1 or label_names <= {name.casefold() for name in whole}:
        names = whole
    if len(columns) == 1 or stems[0] == "column ":  # an array, or a table with no header
        return columns, given
    folded, wanted = ([name.casefold() for name in each] for each in (names, given))
    order = list(range(len(columns)))
    if sorted(folded) == sorted(wanted) and len(set(folded)) == len(folded):
        order = [folded.index(name) for name in wanted]
    elif are_integers(names):
        order.sort(key=lambda j: int(names[j]))  # p10 comes after p9
    return [columns[j] for j in order], given or [names[j] for j in order]


def is_bookkeeping(column: Column) -> bool:
    return bool(IDENTIFIER.fullmatch(column.words) or BOOKKEEPING.fullmatch(column.words))


def _is_numeric(values: np.ndarray) -> bool:
    """Mostly numbers counts: a score column with a bad cell must be reported, not passed over."""
    if values.dtype != object:
        return values.dtype.kind in "fiu"
    filled = [isinstance(value, float) for value in values.flat if value != ""]
    return 2 * sum(filled) >= len(filled) > 0


def _is_count(values: np.ndarray) -> bool:
    return values.dtype != object and is_whole(values) and bool(values.max() > 1)
