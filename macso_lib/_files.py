"""Finding the files that ship with the package, and writing files safely."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def shipped(folder: str) -> Path:
    """The `data` or `notebooks` folder: inside an installed wheel, or on top of a checkout."""
    package = Path(__file__).resolve().parent
    in_wheel = package / "_shipped" / folder
    return in_wheel if in_wheel.is_dir() else package.parent / folder


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())  # or a power cut could keep the rename and lose the content
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
