"""Runs the check of an exercise, and reports its verdict.

A check raises `AssertionError` with what is wrong, which is what a grader wants. In a notebook it
is called through `check`, which prints the verdict instead, so "Run All" runs all.
"""

import functools
import inspect
import os
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import FrameType
from typing import Any, ParamSpec

import edutensor as et
from edutensor.ops import sampling

__all__ = ["Unanswered", "attempt", "check", "exercise", "require", "solved"]

_Answer = ParamSpec("_Answer")
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "pyopencl", "pytools"}


class Unanswered(AssertionError):
    """The exercise's blank has not been filled in."""


def require(condition: object, misconception: str) -> None:
    """Reject the answer unless the condition holds. Unlike `assert`, `python -O` keeps it."""
    if not condition:
        raise AssertionError(misconception)


def exercise(judge: Callable[_Answer, str]) -> Callable[_Answer, str]:
    """Make a check reject blanks, and answers that crash, as it rejects wrong ones.

    The check returns the sentence that the student reads on success.
    """

    @functools.wraps(judge)
    def checked(*args: _Answer.args, **kwargs: _Answer.kwargs) -> str:
        if any(map(_has_blank, [*args, *kwargs.values()])):
            raise Unanswered("Put your answer in place of each `...`, and run the cell again.")
        with _usual_settings(), tried():
            return judge(*args, **kwargs)

    return checked


@contextmanager
def _usual_settings() -> Iterator[None]:
    """A verdict does not depend on the notebook's settings, and leaves its random numbers alone."""
    generator = sampling.default_generator()
    state = dict(vars(generator))
    generator.manual_seed(0)
    try:
        with et.device("cpu"), et.enable_grad():
            yield
    finally:
        vars(generator).update(state)


@contextmanager
def tried(case: str = "", advice: Mapping[str, str] | None = None) -> Iterator[None]:
    """Reject an answer that raises an error, and say on which `case` it did.

    The library's remedy may be just what an exercise forbids. An error whose text holds a key of
    `advice` is reported with that key's value instead.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, AssertionError) and error.args:  # a bare one is a student's `assert`
            raise
        if _is_blank(error):
            # The function may be an earlier exercise's, on which this one builds.
            name = _frames(error)[-1][0].f_code.co_name
            raise Unanswered(
                f"In `{name}`, put your code in place of `raise NotImplementedError`, and run it "
                "again."
            ) from None
        text = next((v for key, v in (advice or {}).items() if key in str(error)), str(error))
        said = describe(error, text)
        raise AssertionError(f"{case}, {said}" if case else said[0].upper() + said[1:]) from error


@contextmanager
def building_on(
    answer: object, name: str, judge: Callable[[Any], str], number: str
) -> Iterator[None]:
    """Blame a rejection on the earlier exercise `number`, if the answer uses a wrong `name`."""
    try:
        yield
    except Exception as error:
        earlier = _functions_used(answer).get(name)
        if earlier is None or _is_blank(error) or isinstance(error, Unanswered):
            raise
        if solved(judge, earlier):
            raise
        raise AssertionError(
            f"This uses `{name}`, which does not pass its own check yet. Finish exercise {number} "
            "first, and then run this cell again."
        ) from error


def _functions_used(answer: Any) -> dict[str, Any]:
    """The functions of its notebook that a function names, and those that they name in turn."""
    function = inspect.unwrap(answer)
    if not inspect.isfunction(function):
        return {}
    found: dict[str, Any] = {}
    codes = [function.__code__]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
        for name in set(code.co_names) - set(found):
            if inspect.isfunction(value := function.__globals__.get(name)):
                found[name] = value
                codes.append(inspect.unwrap(value).__code__)
    return found


@contextmanager
def attempt() -> Iterator[None]:
    """For lines that show an answer at work. If they raise, say where, and go on with the cell."""
    try:
        yield
    except Exception as error:
        where = f" in `{line}`" if (line := students_line(error)) else ""
        # The cause alone, since the remedy that follows it may be one that the exercise forbids.
        cause = f"{type(error).__name__}: {error}".partition(". ")[0].rstrip(".: ")
        reason = "is not written yet" if _is_blank(error) else f"raised {cause}"
        print(_wrapped(f"Nothing to show: the code{where} {reason}."))


def check(judge: Callable[_Answer, str], /, *args: _Answer.args, **kwargs: _Answer.kwargs) -> None:
    """Call a check on an answer and print its verdict. It raises only while nbgrader is marking."""
    try:
        print(_wrapped(f"✓ Right. {exercise(judge)(*args, **kwargs) or ''}".rstrip()))
    except AssertionError as mistake:
        if os.environ.get("NBGRADER_EXECUTION"):
            raise
        if isinstance(mistake, Unanswered):
            print(_wrapped(f"○ Not answered yet. {mistake}"))
        else:
            print(_wrapped(f"✗ Not yet. {mistake}"), file=sys.stderr)


def solved(judge: Callable[_Answer, str], /, *args: _Answer.args, **kwargs: _Answer.kwargs) -> bool:
    """Whether an answer passes a check, for a cell that builds on an exercise."""
    try:
        exercise(judge)(*args, **kwargs)
    except AssertionError:
        return False
    return True


def _has_blank(answer: object) -> bool:
    if isinstance(answer, dict):
        answer = list(answer.values())
    if isinstance(answer, list | tuple | set):
        return any(map(_has_blank, answer))
    return answer is ...


def _is_blank(error: Exception) -> bool:
    return type(error) is NotImplementedError and not error.args


def _frames(error: BaseException) -> list[tuple[FrameType, int]]:
    return list(traceback.walk_tb(error.__traceback__))


def students_line(error: BaseException) -> str | None:
    """The last line of the student's own that led to an error."""
    if isinstance(error, SyntaxError) and error.text:
        return error.text.strip()
    calls = [call for call in _frames(error) if _is_students(call[0])]
    return traceback.StackSummary.extract(calls)[-1].line if calls else None


def describe(error: BaseException, text: str) -> str:
    """A clause that quotes the student's line, and gives the error with `text` as its message."""
    what = f"{type(error).__name__}:\n{text}" if text else f"{type(error).__name__}."
    if line := students_line(error):
        return f"the line `{line}` raised {what}"
    return f"trying your answer raised {what}"


def _is_students(frame: FrameType) -> bool:
    """A library's code can lie on both sides of the student's, as a decorator does."""
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    is_installed = f"-packages{os.sep}" in frame.f_code.co_filename
    return not (is_installed or package in _LIBRARIES or package.startswith("edutensor"))


def _wrapped(text: str) -> str:
    return "\n  ".join(
        textwrap.fill(line, 92, subsequent_indent="  ", break_on_hyphens=False)
        for line in text.splitlines()
    )
