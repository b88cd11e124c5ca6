"""CSV, TSV and xlsx files as columns: the encoding, the separator, the header and the rows."""

import codecs
import csv
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import mode

import numpy as np

from ._cells import LABEL, Column, check_size, listing, parse, words

Row = tuple[int, list[str]]  # a line number and its cells
_HEAD = 100  # rows from which the layout is worked out
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}


def read_text(path: Path, label_column: str | None, notes: list[str]) -> list[Column]:
    """The columns of a delimited text file."""
    encoding = _encoding(path)
    with path.open(encoding=encoding) as file:
        head = list(islice(file, _HEAD))
        separator = _separator([line for line in head if line.strip()])
        notes.append(f"Text in {encoding}, split at {_SEPARATORS.get(separator, 'line ends')}.")
        # np.savetxt writes "# " before its header.
        lines = chain((line.removeprefix("# ") for line in head), file)
        return _columns(_split(lines, separator, notes), label_column, notes, pad=False)


def read_workbook(
    path: Path, sheet: str | None, label_column: str | None, notes: list[str]
) -> list[Column]:
    """The columns of a workbook's one sheet with values, or of the sheet named."""
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for page in book.worksheets:
            page.reset_dimensions()  # some programs state too few rows, which would be lost
        names = [page.title for page in book.worksheets if any(map(any, page.values))]
        chosen = [name for name in names if sheet in (None, name)]
        if len(chosen) != 1:
            raise ValueError(f"Sheets with values: {listing(names) or 'none'}. Pass --sheet NAME.")
        notes.append(f"Sheet {chosen[0]!r}.")
        cells = (["" if v is None else str(v) for v in row] for row in book[chosen[0]].values)
        return _columns(enumerate(cells, 1), label_column, notes, pad=True)


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(200)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "UTF-16"
        for encoding, high_bytes in (("UTF-16-LE", start[1::2]), ("UTF-16-BE", start[::2])):
            if high_bytes.count(0) > len(start) / 3:
                return encoding
        if start.startswith((b"PK\x03\x04", b"\x93NUMPY", b"\x80", b"\xd0\xcf", b"\x1f\x8b")):
            raise ValueError("It is not text. Give it the extension of its real format.")
        try:
            for _ in codecs.iterdecode(chain([start], iter(lambda: file.read(2**20), b"")), "utf8"):
                pass
        except UnicodeDecodeError:
            return "Windows-1252"
    return "UTF-8-SIG" if start.startswith(codecs.BOM_UTF8) else "UTF-8"


def _separator(lines: list[str]) -> str:
    """The first separator that most lines hold. Commas come late, since they may be decimal."""

    def most(pattern: str) -> bool:
        return sum(bool(re.search(pattern, line)) for line in bare) > len(bare) / 2

    bare = [re.sub(r'"[^"]*"', '""', line) for line in lines[len(lines) // 2 :]]  # below any title
    one_heading = bool(lines) and "," not in lines[0] and not any(map(str.isalpha, lines[-1]))
    if most(r"^-?\d+,\d{4,}$") or (one_heading and most(r"^-?\d+,\d+ ?%?$")):
        return "\x1f"  # one column with decimal commas: split at a character that it lacks
    spaced = most(r"^[-+.\deE]+ +[-\d]|\S +-?\d*\.\d")  # "golden retriever" is one cell
    return next((s for s in "\t;|," if most(re.escape(s))), " " if spaced else "\x1f")


def _split(lines: Iterable[str], separator: str, notes: list[str]) -> Iterator[Row]:
    last = ["", ""]

    def remembered() -> Iterator[str]:
        for line in lines:
            last[:] = last[1], line
            yield "\n" if line.startswith("```") else line

    reader = csv.reader(remembered(), delimiter=separator, skipinitialspace=True, strict=True)
    line = 0
    try:
        for cells in reader:
            yield line + 1, cells
            line = reader.line_num
    except csv.Error as error:
        raise ValueError(f"A quote on line {line + 1} is misplaced or open ({error}).") from None
    above, final = (text.strip().rpartition(separator)[2] for text in last)
    if line > 2 and not last[1].endswith("\n") and 0 < len(final) < len(above) and final != "```":
        notes.append(f"Line {line} stops at {final!r} with no line end: is the file cut off?")


def _width(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def _find_header(rows: list[list[str]], label_column: str | None) -> int | None:
    """Which row names the columns: the best of those above the first row of data."""
    usual = mode(map(_width, reversed(rows)))
    numbers = [[v for v in map(parse, row) if isinstance(v, float)] for row in rows]
    numeric = sum(map(bool, numbers)) >= len(rows) / 2
    # Positions count from 1, so "0" can only be the name that pandas gives a first column.
    given = words(label_column or "")
    given = "" if given.isdigit() and (given != "0" or usual > 1) else given
    ranked = []
    for index, (row, values) in enumerate(zip(rows, numbers, strict=True)):
        named = any(LABEL.fullmatch(w) or w == given for w in map(words, row) if w)
        counting = values in (list(range(len(values))), list(range(1, len(values) + 1)))
        counting = counting and (len(values) != 1 or row[:2] == ["", "0"])  # true of no numbers
        heading = all(v.is_integer() for v in values) and (named or (counting and numeric))
        if heading and _width(row) >= min(usual, 2):
            ranked.append((named, _width(row), -index))
        if _width(row) >= usual and not (heading and numeric and given != "0"):
            break
    return -max(ranked)[2] if ranked else None


def _columns(
    rows: Iterable[Row], label_column: str | None, notes: list[str], *, pad: bool
) -> list[Column]:
    filled = (row for row in rows if _width(row[1]))
    head = list(islice(filled, _HEAD))
    if not head:
        raise ValueError("It is empty.")
    header = _find_header([cells for _, cells in head], label_column)
    if header is None:
        width = mode(_width(cells) for _, cells in head)
        names = [f"column {j + 1}" for j in range(width)]
        titles = (width > 1 and _width(c) == 1 and isinstance(parse(c[0]), str) for _, c in head)
        skipped = start = next((i for i, title in enumerate(titles) if not title), 0)
        notes.append("No header.")
    else:
        line, cells = head[header]
        names = [name.strip() for name in cells[: _width(cells)]]
        skipped, start = header, header + 1
        notes.append(f"Header on line {line}.")
    if skipped:
        notes.append(f"Skipped above the table: {listing(c[0] for _, c in head[:skipped])}.")

    width, body = len(names), chain(head[start:], filled)
    lines: list[int] = []
    parts: list[list[np.ndarray]] = [[] for _ in names]
    while block := list(islice(body, 1 + 200_000 // width)):  # text is bulky: convert as we go
        for line, cells in block:
            if _width(cells) > width or (len(cells) < width and not pad):
                cause = "Is the file cut off?" if len(cells) < width else "Is a separator astray?"
                raise ValueError(f"Line {line} has {len(cells)} cells, not {width}. {cause}")
            cells[width:] = [""] * (width - len(cells))
            lines.append(line)
        check_size(values=len(lines) * width)
        for part, texts in zip(parts, zip(*(c for _, c in block), strict=True), strict=True):
            part.append(_values(texts))
    if not lines:
        raise ValueError("It has a header and no rows.")
    where = np.array(lines)
    return [Column(name, np.concatenate(parts.pop(0)), where, j) for j, name in enumerate(names, 1)]


def _values(texts: tuple[str, ...]) -> np.ndarray:
    try:
        return np.array(texts, dtype=float)
    except ValueError:
        cells = [parse(text) for text in texts]
        return np.array(cells, dtype=object if str in map(type, cells) else float)
