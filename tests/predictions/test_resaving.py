"""However a table is saved again, it reads as the same predictions; a fault is never passed."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from macso_lib.predictions import read

NAMES = ["zebra", "café", "ant", "sea lion", "shark, white", "=1+1", "$x$", "B52", "owl", "yak"]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

styles = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t"),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "case": st.sampled_from([str, str.upper, str.title]),
        "number": st.sampled_from(["{:.4f}", "{:.4e}", "{:.2%}", "{:g}"]),
        "decimal": st.sampled_from(".,"),
        "label": st.sampled_from(["name", "{}", "{}.0"]),
        "padding": st.sampled_from(["", " "]),
        "title": st.sampled_from([[], [["Model 2, test set"], []], [["# Exported: 2024"]]]),
        "index": st.booleans(),
        "remarks": st.booleans(),
        "gap": st.booleans(),
        "trailing": st.booleans(),
    }
)


@st.composite
def tables(draw):
    """Probabilities at four decimals, and their labels."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    n, k = draw(st.integers(10, 130)), draw(st.integers(3, len(NAMES)))
    labels = np.r_[0, k - 1, 1, rng.integers(k, size=n - 3)]
    return np.array([rng.dirichlet(0.3 + np.eye(k)[y]) for y in labels]).round(4), labels


def cells(probs, labels, style, top_1):
    def number(value):
        return style["number"].format(value).replace(".", style["decimal"])

    def label(j):
        return NAMES[j] if style["label"] == "name" else style["label"].format(j)

    if top_1:
        header = ["true_label", "pred_label", "confidence"]
        rest = [[label(p.argmax()), number(p.max())] for p in probs]
    else:
        header = ["label", *NAMES[: probs.shape[1]]]
        rest = [list(map(number, p)) for p in probs]
    return [header] + [[style["case"](label(y)), *row] for y, row in zip(labels, rest, strict=True)]


def save(rows, style, path):
    rows = [[style["case"](name) for name in rows[0]], *rows[1:]]
    rows = [[style["padding"] + cell + style["padding"] for cell in row] for row in rows]
    for i, row in enumerate(rows):
        row[:0] = [str(i - 1) if i else ""] * style["index"]
        row += ["checked" if i else "Remarks"] * style["remarks"] + [""] * style["trailing"]
    rows[2:2] = [[""] * len(rows[0]), []] * style["gap"]
    out = io.StringIO()
    csv.writer(
        out, delimiter=style["separator"], lineterminator=style["newline"], quoting=style["quoting"]
    ).writerows(style["title"] + rows)
    path.write_bytes(out.getvalue().encode(style["encoding"]))
    return path


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("resaved") / "p.csv"


@pytest.mark.slow
@seeded
@given(tables(), styles, st.booleans())
def test_any_resaving_gives_the_clean_result(path, table, style, top_1):
    probs, labels = table
    found = read(save(cells(probs, labels, style, top_1), style, path))
    assert_array_equal(found.top.confidence, probs.max(axis=1))
    assert_array_equal(found.top.correct, probs.argmax(axis=1) == labels)
    if not top_1:
        assert_array_equal(found.probs, probs)
        assert_array_equal(found.labels, labels)


@pytest.mark.slow
@seeded
@given(tables(), styles, st.booleans(), st.sampled_from(["", "NaN", "n/a", "#DIV/0!"]), st.data())
def test_a_missing_value_anywhere_is_refused_with_its_line(path, table, style, top_1, hole, data):
    rows = cells(*table, style, top_1)
    i, j = data.draw(st.integers(1, len(rows) - 1)), data.draw(st.integers(0, len(rows[0]) - 1))
    rows[i][j] = hole
    line = 1 + i + len(style["title"]) + 2 * (style["gap"] and i > 1)
    with pytest.raises(ValueError, match=rf"line {line}\b"):
        read(save(rows, style, path))


@pytest.mark.slow
@seeded
@given(tables(), styles, st.booleans(), st.floats(0, 1), st.binary(max_size=3))
def test_a_damaged_file_raises_nothing_but_value_errors(path, table, style, top_1, kept, junk):
    whole = save(cells(*table, style, top_1), style, path).read_bytes()
    path.write_bytes(whole[: int(kept * len(whole))] + junk)
    try:
        found = read(path)
    except ValueError as error:
        assert str(error).startswith("p.csv: ")
    else:  # cut between rows or within a last value: every row before that one is intact
        confidence = found.top.confidence[:-1]
        assert_array_equal(confidence, table[0].max(axis=1)[: len(confidence)])
