"""The course: thirteen lessons, and the checks of their exercises.

Each lesson is a Markdown file, from which its notebooks are made, beside a module of checks:
`lesson01-one-line.md` and `lesson01.py`. A check is a plain function that raises `AssertionError`.
`grading/` marks a class's notebooks, and `site/` builds the course as a static site.
"""

from edutensor.course.checking import Unanswered, attempt, check, exercise, require, solved

__all__ = ["Unanswered", "attempt", "check", "exercise", "require", "solved"]
