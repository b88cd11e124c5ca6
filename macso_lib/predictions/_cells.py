"""What a cell or a column's name means, however it was typed."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

MAX_VALUES = 1_000_000_000  # twenty times ImageNet's 50,000 x 1,000
MAX_BYTES = 8 * MAX_VALUES

# Column names, as `Column.words` spells them.
LABEL = re.compile(
    r"((test|val) )?((true|actual|gold|gt) ?)?(labels?|targets?|class|y)( (true|test|val))?"
    r"|true|actual|gold|gt|(ground ?)?truth"
)
PREDICTED = re.compile(r"(y ?)?(preds?|predicted|predictions?|hat)( ?(labels?|class))?|argmax")
CORRECT = re.compile(r"(is ?)?correct")
IDENTIFIER = re.compile(r"((sample|image|row) ?)?(id|idx|index)|(image|file) ?(name|path)?|path")
BOOKKEEPING = re.compile(r"|unnamed \d+( \d+)?|fold|split|seed|epoch|step|batch")


@dataclass(frozen=True, eq=False)
class Column:
    """A table's column or an archive's array. An object array holds both floats and text."""

    name: str
    values: np.ndarray
    lines: np.ndarray | None = None  # each value's line in the file
    position: int | None = None  # in a table, from 1

    @property
    def words(self) -> str:
        return words(self.name)

    def where(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"


def check_size(values: int = 0, size: int = 0) -> None:
    """Refuse a file past the limits on its number of values and its unpacked size in bytes."""
    for amount, limit, unit in ((values, MAX_VALUES, "values"), (size, MAX_BYTES, "bytes")):
        if amount > limit:
            raise ValueError(f"It holds {amount:,} {unit}, past the limit of {limit:,}.")


def parse(cell: str) -> float | str:
    """A cell's number (0.5, 0,5 and 50 % are one number), or else its text without padding."""
    text = cell.strip(" \t\r\n\0\xa0\ufeff\u200b")
    number = unicodedata.normalize("NFKC", text).replace(",", ".").replace("\N{MINUS SIGN}", "-")
    try:
        if number.endswith("%"):
            return round(float(number[:-1]) / 100, 14)  # rounding keeps 33.3 % equal to 0.333
        return float(number)
    except ValueError:
        return text


def spelling(value: object) -> str:
    """A label as text, with 1, 1.0, "1" and TRUE spelled alike."""
    cell = parse(value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value))
    if isinstance(cell, str):
        text = " ".join(unicodedata.normalize("NFKC", cell).split())
        return {"false": "0", "true": "1"}.get(text.casefold(), text)
    return str(int(cell)) if cell.is_integer() else str(cell)


def words(name: str) -> str:
    """A name in lower case with single spaces for its punctuation: `True_Label` is `true label`."""
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def are_integers(names: Iterable[str]) -> bool:
    return all(re.fullmatch(r"-?\d{1,15}", name) for name in names)


def is_whole(values: np.ndarray) -> bool:
    """Whether no value has a fractional part."""
    return values.dtype.kind != "f" or not (abs(np.modf(values)[0]) > 0).any()


def listing(names: Iterable[object], most: int = 6) -> str:
    """Quote the first few names, for a message."""
    quoted = [repr(str(name)[:60]) for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
