"""A choice of lessons, from the course and from an instructor's own folder."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edutensor.course import handouts
from edutensor.course.sources import Lesson, lessons


class Material(NamedTuple):
    lessons: list[Lesson]
    files: dict[str, Path]
    """What goes beside the notebooks, by name: modules of checks, and data."""
    kept_back: Sequence[str] = ()
    """The other files of the instructor's folder."""

    def report(self) -> None:
        """Say which of the instructor's files students get."""
        if self.files:
            print(f"Students also get: {', '.join(self.files)}", flush=True)
        if self.kept_back:
            print(f"Not handed out: {', '.join(self.kept_back)}", flush=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only",
        nargs="+",
        metavar="LESSON",
        help="just these, by number or by name (default: all)",
    )
    parser.add_argument(
        "--from",
        dest="own",
        type=Path,
        metavar="FOLDER",
        help="take the lessons in this folder; --only may then add those of the course",
    )


def chosen(only: Sequence[str] | None, own: Path | None, others: Sequence[Lesson] = ()) -> Material:
    """A number means a lesson of the course, and a name one of `own`, the course or `others`."""
    course, mine, paths = lessons(), [], []
    if own is not None:
        paths = sorted(x for x in own.expanduser().iterdir() if x.is_file() and x.name[0] != ".")
        mine = [Lesson(x) for x in paths if x.suffix == ".md" and x.stem.upper() != "README"]
        if not mine:
            raise FileNotFoundError(f"{own} has no lesson, which is a file that ends in .md.")
    known = {str(x.number): x for x in course} | {x.name: x for x in (*course, *others, *mine)}
    picked = mine or [*course, *others]
    if only:
        keys = [str(int(x)) if x.isdecimal() else x.removesuffix(".md") for x in only]
        if unknown := [key for key in keys if key not in known]:
            names = ", ".join(key for key in known if not key.isdecimal())
            raise FileNotFoundError(f"there is no lesson {unknown[0]}. There are {names}.")
        picked = list(dict.fromkeys(known[key] for key in keys))
    files: dict[str, Path] = {}
    try:
        for lesson in picked:
            lesson.notebook(solutions=False)
            files |= handouts.beside(lesson, paths) if lesson in mine else {}
    except (ValueError, LookupError, ImportError) as error:
        raise OSError(f"{lesson.path} cannot be used: {error}") from None
    return Material(picked, files, [x.name for x in paths if x.name not in files])
