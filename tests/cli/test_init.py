from pathlib import Path

import pytest

from macso_lib._files import shipped
from macso_lib.classroom import _course
from macso_lib.cli import main


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A checkout's notebooks, with the litter that working in them leaves."""
    folder = tmp_path / "source"
    for name in (
        "01_a.ipynb",
        "exercises/1.ipynb",
        "solutions/1.ipynb",
        ".ipynb_checkpoints/01_a-checkpoint.ipynb",
        "solutions/.ipynb_checkpoints/1-checkpoint.ipynb",
        "exercises/.~1.ipynb",
        "runs/nll/record.json",
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name, encoding="utf-8")
    monkeypatch.setattr(_course, "shipped", lambda _: folder)
    return folder


def test_a_student_gets_the_real_course_and_no_solution(tmp_path):
    course = tmp_path / "my café" / "course"
    assert main(["init", str(course)]) == 0
    assert {"02_the_macso_loss.ipynb", "exercises/1_measuring.ipynb"} <= files(course)
    for name in files(course):
        content = (course / name).read_bytes()
        assert content == (shipped("notebooks") / name).read_bytes()
        assert b"BEGIN SOLUTION" not in content


def test_solutions_come_on_request_and_work_is_kept(source, tmp_path, capsys):
    course = tmp_path / "course"
    main(["init", str(course)])
    assert files(course) == {"01_a.ipynb", "exercises/1.ipynb"}
    (course / "exercises" / "1.ipynb").write_text("mine", encoding="utf-8")
    (course / "01_a.ipynb").unlink()

    assert main(["init", str(course), "--solutions"]) == 0
    assert files(course) == {"01_a.ipynb", "exercises/1.ipynb", "solutions/1.ipynb"}
    assert (course / "exercises" / "1.ipynb").read_text(encoding="utf-8") == "mine"
    assert "Kept the 1 already there" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["course", "course/exercises"])
def test_a_file_in_a_folders_place_is_named_and_kept(source, tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine", encoding="utf-8")
    before = files(tmp_path)
    assert main(["init", str(tmp_path / "course")]) == 1
    assert "is a file" in capsys.readouterr().err and files(tmp_path) == before


def test_a_copy_cut_short_is_not_mistaken_for_work(source, tmp_path, monkeypatch):
    def full_disk(path, content):
        path.touch()
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    assert main(["init", str(tmp_path / "course")]) == 1
    assert not files(tmp_path / "course")


def test_an_install_without_notebooks_is_an_error(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(_course, "shipped", lambda _: tmp_path / "nothing")
    assert main(["init", str(tmp_path / "course")]) == 1
    assert "no notebooks" in capsys.readouterr().err
