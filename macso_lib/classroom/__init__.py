"""Exercises that check themselves. `python -m macso_lib.classroom` writes the student copies."""

from ._feedback import answered, check, require

__all__ = ["answered", "check", "require"]
