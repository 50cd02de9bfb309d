"""The course: thirteen lessons, and the checks of their exercises.

Each lesson is one Markdown file in `lessons/`, from which its notebooks are made, and one module
of checks, `lesson01` to `lesson13`. A check is a plain function that raises `AssertionError`.
"""

from edutensor.course.checking import Unanswered, attempt, check, exercise, require, solved

__all__ = ["Unanswered", "attempt", "check", "exercise", "require", "solved"]
