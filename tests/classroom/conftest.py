import re

import nbformat
import pytest
import torch

from macso_lib import classroom
from macso_lib._files import shipped


@pytest.fixture(scope="session")
def solutions():
    """File name -> notebook."""
    paths = sorted((shipped("notebooks") / "solutions").glob("*.ipynb"))
    return {path.name: nbformat.read(path, as_version=4) for path in paths}


@pytest.fixture(scope="session")
def answers_in():
    """A function from a sheet to {exercise: its answer}, running only set-up and answer cells."""

    def collect(notebook):
        scope, found, dtype = {}, {}, torch.get_default_dtype()
        with torch.random.fork_rng(devices=[]):
            for cell in notebook.cells:
                grading = cell.metadata.get("nbgrader", {})
                if grading.get("solution") or grading.get("grade_id") == "setup":
                    exec(cell.source, scope)
                elif call := re.match(r'classroom\.check\("(.+)", (\w+)\)', cell.source):
                    found[call[1]] = scope[call[2]]
        torch.set_default_dtype(dtype)
        return found

    return collect


@pytest.fixture
def verdict(capsys):
    """What `check` prints, after making sure that the hidden test agrees with it."""

    def run(name, answer):
        assert classroom.check(name, answer) is None
        printed = capsys.readouterr()
        assert not printed.err
        if printed.out.startswith("Right."):
            for seed in (1, 2):
                classroom.require(name, answer, seed=seed)
        else:
            with pytest.raises(AssertionError):
                classroom.require(name, answer)
        return printed.out

    return run
