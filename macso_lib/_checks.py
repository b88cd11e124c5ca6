"""Argument checks that several modules share."""

from collections.abc import Collection
from difflib import get_close_matches


def check_choice(name: str, value: object, allowed: Collection[str]) -> None:
    """Refuse a value that is not one of `allowed`, and suggest the nearest that is."""
    if isinstance(value, str) and value in allowed:
        return
    nearest = get_close_matches(str(value).lower(), list(allowed), n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise ValueError(f"Unknown {name} {value!r}; choose from {', '.join(allowed)}.{hint}")
