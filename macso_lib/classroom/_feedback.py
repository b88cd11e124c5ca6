"""What a sheet calls: a check for the student, and a hidden test for nbgrader."""

from collections.abc import Callable
from importlib import import_module

from macso_lib._checks import check_choice

from ._judge import Blank, Exercise, Prediction, Wrong, watched

SHEETS = ("measuring", "loss", "fixed_point", "gradient", "training", "judging")


def check(name: str, answer: Callable) -> None:
    """Try an answer to the exercise called `name`, and print advice. No answer makes it raise."""
    exercise = find(name)
    try:
        exercise.judge(answer, seed=0)
    except Wrong as advice:
        print(advice)
    else:
        print(f"Right. {exercise.lesson}")


def require(name: str, answer: Callable, *, seed: int = 1) -> None:
    """Raise AssertionError unless the answer passes `check`, and also inputs drawn from `seed`."""
    exercise = find(name)
    try:
        for each in (0, seed):
            exercise.judge(answer, seed=each)
    except Wrong as advice:
        raise AssertionError(str(advice)) from None


def answered(answer: Callable, *args: object) -> bool:
    """Whether `answer(*args)` runs. It holds back an experiment until its prediction is made."""
    try:
        watched(answer)(*args)
    except Wrong as advice:
        print("This cell waits for your answer above." if isinstance(advice, Blank) else advice)
        return False
    return True


def find(name: str) -> Exercise | Prediction:
    """The exercise called SHEET.NAME. Only that sheet is imported, as some need no torch."""
    sheet = str(name).partition(".")[0]
    check_choice("sheet", sheet, SHEETS)
    exercises = import_module(f"._sheets.{sheet}", __package__).EXERCISES
    check_choice("exercise", name, [f"{sheet}.{key}" for key in exercises])
    return exercises[name.partition(".")[2]]
