"""Running a student's function, and working out what is wrong with it."""

import io
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr
from copy import deepcopy
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np

_OFF_LIMITS = ("macso_lib.", "torch.autograd:")  # starts of "module:function"


class Wrong(Exception):
    """An answer did not pass. The message is the advice."""


class Blank(Wrong):
    """The answer is still the stub."""


def watched(answer: Callable, allowed: tuple[str, ...] = ()) -> Callable:
    """The answer, raising Wrong if it fails or has the library or autograd do its work.

    We watch the calls that it makes rather than read its source, so an alias or a wrapper is
    noticed too. `allowed` holds the starts of the names that it may use all the same.
    """
    borrowed: list[str] = []

    def note(frame: FrameType, event: str, _: Any) -> None:
        name = f"{frame.f_globals.get('__name__')}:{frame.f_code.co_name}"
        if event == "call" and name.startswith(_OFF_LIMITS) and not name.startswith(allowed):
            caller = frame.f_back.f_globals.get("__name__", "") if frame.f_back else ""
            if caller == __name__ or not caller.startswith("macso_lib."):
                borrowed.append(frame.f_code.co_name)

    def call(*args: Any) -> Any:
        profiler = sys.getprofile()
        # nbgrader gives 0 to a cell that writes to stderr, be it only a warning.
        with redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            sys.setprofile(note)
            try:
                result = answer(*args)
            except (Exception, SystemExit) as error:
                raise _explain(error) from None
            finally:
                sys.setprofile(profiler if callable(profiler) else None)
        if borrowed:
            raise Wrong(f"Not yet. That leaves the work to `{borrowed[0]}`. Write it yourself.")
        if result is None:
            raise Wrong("Not yet. Your function returned nothing. Is a `return` missing?")
        return result

    return call


def _explain(error: BaseException) -> Wrong:
    if isinstance(error, NotImplementedError) and not error.args:  # torch's own carry a message
        return Blank("Not answered yet. When you are ready, replace the `raise` line above.")
    own = traceback.extract_tb(error.__traceback__)[1:2]
    where = f"\n  in the line: {own[0].line}" if own and own[0].line else ""
    return Wrong(f"Not yet. Your function raised {type(error).__name__}: {error}{where}")


def numbers(value: Any) -> np.ndarray:
    """A number, array, tensor or sequence of them, as one float64 array."""
    if isinstance(value, list | tuple):
        return np.array([numbers(item) for item in value])
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value, dtype=float)


@dataclass(frozen=True)
class Exercise:
    """A function to write, mend or derive.

    `expected` and each of the `mistakes` map a case's arguments to a result. They lean on the
    library or on brute force, so that reading them is not reading the solution. `run` calls the
    answer on a case, and raises Wrong for a fault that the result would not show.
    """

    cases: Callable[[np.random.Generator], dict[str, tuple]]  # description -> arguments
    expected: Callable
    mistakes: dict[str, Callable]  # advice -> the result that calls for it
    lesson: str
    run: Callable = lambda answer, *args: answer(*args)
    allowed: tuple[str, ...] = ()
    rtol: float = 1e-5

    def judge(self, answer: Callable, seed: int) -> None:
        for about, args in self.cases(np.random.default_rng(seed)).items():
            try:
                got = numbers(self.run(watched(answer, self.allowed), *deepcopy(args)))
            except Blank:
                raise
            except Wrong as advice:
                raise Wrong(f"{advice}\nTried on: {about}.") from None
            except Exception as error:  # such as text where a number was asked for
                raise Wrong(f"Not yet. The result is not of the kind asked for: {error}") from None
            if advice_text := self._diagnose(got, args):
                raise Wrong(f"Not yet. {advice_text}\nTried on: {about}.")

    def _diagnose(self, got: np.ndarray, args: tuple) -> str | None:
        def matches(result: Any) -> bool:
            result = numbers(result)
            return got.shape == result.shape and np.allclose(got, result, self.rtol, atol=1e-7)

        expected = numbers(self.expected(*deepcopy(args)))
        if matches(expected):
            return None
        if got.shape != expected.shape:
            return f"Expected a result of shape {expected.shape}, and yours has {got.shape}."
        if not np.isfinite(got).all():
            return "The result is NaN or infinite. Look for a division by zero or an empty mean."
        for advice, mistake in self.mistakes.items():
            with warnings.catch_warnings(action="ignore"):  # a mistake may well divide by zero
                if matches(mistake(*deepcopy(args))):
                    return advice
        if matches(-expected):
            return "The size is right and the sign is not."
        if matches(100 * expected):
            return "That is a percentage. Return a fraction."
        worst = np.abs(got - expected).argmax()
        return f"Where {expected.flat[worst]:.6g} was expected, yours has {got.flat[worst]:.6g}."


@dataclass(frozen=True)
class Prediction:
    """A word to choose for each of several questions. The outcomes are computed, not stored."""

    outcomes: Callable[[], list[str]]
    nudges: dict[str, str]  # question -> what to think about, in the order of the outcomes
    lesson: str
    words: tuple[str, ...] = ("up", "down", "same")

    def judge(self, answer: Callable, seed: int) -> None:
        got = watched(answer)()
        if not isinstance(got, dict) or set(got) != set(self.nudges):
            raise Wrong(f"Not yet. Return a dict with the keys {list(self.nudges)}.")
        said = {key: str(word).strip().lower() for key, word in got.items()}
        if strange := [word for word in said.values() if word not in self.words]:
            raise Wrong(f"Not yet. Choose from {', '.join(self.words)}; got {strange[0]!r}.")
        pairs = zip(self.nudges.items(), self.outcomes(), strict=True)
        if missed := [f"  {key}: {nudge}" for (key, nudge), true in pairs if said[key] != true]:
            raise Wrong("\n".join(["Not yet. Think again about:", *missed]))


def directions(before: Any, after: Any) -> list[str]:
    """Whether each value went "up" or "down", or stayed the "same" but for rounding."""
    before, after = numbers(before), numbers(after)
    moved = np.where(after > before, "up", "down")
    return np.where(np.isclose(after, before, rtol=1e-9, atol=0), "same", moved).tolist()
