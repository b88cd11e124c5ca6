"""What a release made public keeps working. `python THIS_FILE` adds new names to interface.json."""

import importlib
import inspect
import json
import pkgutil
import re
from pathlib import Path

import pytest
import typer

import macso_lib
from macso_lib.cli import _app

RELEASED = Path(__file__).with_name("interface.json")
API = (Path(__file__).parents[2] / "docs" / "api.rst").read_text("utf-8")
MODULES = re.findall(r"automodule:: (\S+)", API)


def parameters(function):
    """As written: "x", or "x=1" with a default. A "*" comes before the keyword-only ones."""
    written = []
    for p in inspect.signature(function).parameters.values():
        if p.kind in (p.VAR_POSITIONAL, p.KEYWORD_ONLY) and "*" not in written:
            written.append("*")
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and not p.name.startswith("_"):
            default = "" if p.default is p.empty else f"={p.default!r}"
            written.append(p.name + default.partition(" at 0x")[0])
    return written


def interface():
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, key = getattr(module, name), f"{module.__name__}.{name}"
            found[key] = parameters(value) if callable(value) else []
            members = vars(value) if inspect.isclass(value) else {}
            for member, part in members.items():
                if member[0] != "_" and isinstance(part, property):
                    found[f"{key}.{member}"] = []
                elif member[0] != "_" and inspect.isfunction(part):
                    found[f"{key}.{member}"] = parameters(part)
    for name, command in typer.main.get_command(_app).commands.items():
        flags = (p.opts[0] + "=" * (not p.required) for p in command.params)
        found[f"macso {name}"] = ["*", *flags]
    return found


def still_works(old, new):
    """Old calls are valid: positions and defaults stay, and whatever is new is optional."""
    positional = old[: old.index("*")] if "*" in old else old
    added = set(new) - set(old) - {"*"}
    kept = new[: len(positional)] == positional and set(old) - {"*"} <= set(new)
    return kept and all("=" in parameter for parameter in added)


@pytest.mark.parametrize(
    "new, works",
    [("a b=1 * c=2 d=3", True), ("a b=1 c=2", True), ("a * b=1 c=2", False)]
    + [("a b=2 * c=2", False), ("a b=1", False), ("a b=1 * c=2 d", False)],
)
def test_the_check_knows_a_break(new, works):
    assert still_works(["a", "b=1", "*", "c=2"], new.split()) == works


def test_released_names_and_flags_still_work():
    released, now = json.loads(RELEASED.read_text("utf-8")), interface()
    assert sorted(released.keys() ^ now.keys()) == []
    assert [name for name in released if not still_works(released[name], now[name])] == []


def test_the_api_reference_has_every_public_module():
    public = (m.name for m in pkgutil.iter_modules(macso_lib.__path__) if m.name[0] != "_")
    assert {f"macso_lib.{name}" for name in public} <= set(MODULES)


if __name__ == "__main__":
    names = interface() | json.loads(RELEASED.read_text("utf-8"))
    lines = (f"{json.dumps(name)}: {json.dumps(names[name])}" for name in sorted(names))
    RELEASED.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
