"""How an answer is judged.

A check raises `AssertionError` with the likely misconception, which is what a grader wants. In a
notebook it is called through `check`, which prints the verdict instead, so "Run All" runs all.
"""

import functools
import sys
import textwrap
import traceback
from collections.abc import Callable
from types import FrameType
from typing import ParamSpec

__all__ = ["Unanswered", "check", "exercise", "require", "solved"]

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
        try:
            return judge(*args, **kwargs)
        except AssertionError:
            raise
        except Exception as error:
            if type(error) is NotImplementedError and not error.args:
                # The function may be an earlier exercise's, on which this one builds.
                name = traceback.extract_tb(error.__traceback__)[-1].name
                raise Unanswered(
                    f"In `{name}`, put your code in place of `raise NotImplementedError`, and run "
                    "its cell again."
                ) from None
            raise AssertionError(_describe(error)) from error

    return checked


def check(judge: Callable[_Answer, str], /, *args: _Answer.args, **kwargs: _Answer.kwargs) -> None:
    """Call a check on an answer and print its verdict, without raising."""
    try:
        print(_wrapped(f"✓ Right. {judge(*args, **kwargs)}"))
    except Unanswered as blank:
        print(_wrapped(f"○ Not answered yet. {blank}"))
    except AssertionError as mistake:
        print(_wrapped(f"✗ Not yet. {mistake}"), file=sys.stderr)


def solved(judge: Callable[_Answer, str], /, *args: _Answer.args, **kwargs: _Answer.kwargs) -> bool:
    """Whether an answer passes a check, for a cell that builds on an exercise."""
    try:
        judge(*args, **kwargs)
    except AssertionError:
        return False
    return True


def _has_blank(answer: object) -> bool:
    if isinstance(answer, dict):
        answer = list(answer.values())
    if isinstance(answer, list | tuple | set):
        return any(map(_has_blank, answer))
    return answer is ...


def _describe(error: Exception) -> str:
    """The error, under the last line of the student's own that led to it."""
    what = f"{type(error).__name__}:\n{error}"
    calls = [call for call in traceback.walk_tb(error.__traceback__) if _is_students(call[0])]
    if calls and (line := traceback.StackSummary.extract(calls)[-1].line):
        return f"The line `{line}` raised {what}"
    if not calls and isinstance(error, AttributeError | TypeError):
        return (
            "The check could not use your answer. Is a `return` missing, or is it of another type "
            f"than the exercise asks for? Using it raised {what}"
        )
    return f"Trying your answer raised {what}"


def _is_students(frame: FrameType) -> bool:
    """Python's and numpy's code can lie on both sides of the student's, as a decorator does."""
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return not (package in _LIBRARIES or package.startswith("edutensor"))


def _wrapped(text: str) -> str:
    return "\n  ".join(
        textwrap.fill(line, 92, subsequent_indent="  ", break_on_hyphens=False)
        for line in text.splitlines()
    )
