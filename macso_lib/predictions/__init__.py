"""Read a model's predictions from a file, as people save them.

    found = predictions.read("test.csv")
    metrics.ece(found.probs, found.labels)

`found.notes` says how the file was read. No row is dropped, and nothing ambiguous is guessed.
"""

from ._read import Predictions, read

__all__ = ["Predictions", "read"]
