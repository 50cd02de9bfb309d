"""Finds what each student handed in, however it was named and packed."""

from __future__ import annotations

import filecmp
import json
import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

from edutensor.course import handouts
from edutensor.course.material import Material
from edutensor.course.sources import Lesson

LARGEST = 2**28  # bytes of a file, or of all that one student's archive holds
_IGNORED = {
    ".ipynb_checkpoints",
    "__MACOSX",
    "__pycache__",
    ".pytest_cache",
    ".DS_Store",
    "Thumbs.db",
    ".git",
}
_PLATFORMS = re.compile(
    r"(.+?_\d+)_assignsubmission_|(.+?_(?:LATE_)?\d+)_\d+_|.+?_([^_]+)_attempt_\d"
)
"""How Moodle, Canvas and Blackboard put the student into a name."""


class Submission(NamedTuple):
    student: str
    name: str
    path: Path
    """A notebook, or a project's folder."""
    lesson: Lesson


class Unmarked(NamedTuple):
    student: str
    name: str
    cause: str


def code_cells(path: Path) -> list[tuple[str, str]]:
    """Each code cell's `grade_id`, or "", and its source."""
    return [(name, text) for kind, name, text in _cells(path) if kind == "code"]


def _cells(path: Path) -> list[tuple[str, str, str]]:
    """nbformat's reader would refuse a notebook for faults that do not matter here."""
    if path.stat().st_size > LARGEST:
        raise ValueError(f"it is larger than {LARGEST >> 20} MiB")
    try:
        cells: Any = json.loads(path.read_bytes())["cells"]
        return [
            (
                cell["cell_type"],
                str(cell.get("metadata", {}).get("nbgrader", {}).get("grade_id", "")),
                "".join(cell.get("source", "")).replace("\r\n", "\n"),
            )
            for cell in cells
        ]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        is_named = ".ipynb" in path.name.lower()
        raise ValueError(
            "it is damaged, or no notebook" if is_named else "it is no notebook"
        ) from None


class SubmissionFinder:
    """Archives are unpacked into `scratch`."""

    def __init__(self, material: Material, scratch: Path, skipped: Path) -> None:
        lessons, self._handed_out = material
        self._scratch, self._skipped = scratch, os.path.realpath(skipped)
        self._projects = {
            x: set(handouts.starters_of(x.name)) for x in lessons if handouts.is_guide(x)
        }
        self._titles = {f"# {lesson.title}": lesson for lesson in lessons}
        self._lessons = lessons

    def in_class(self, path: Path) -> Iterator[Submission | Unmarked]:
        """One entry for each student: a folder, an archive or a notebook."""
        folder = path if path.is_dir() else self._unpacked(path, 64 * LARGEST)
        entries = self._entries(folder)
        if (
            folder != path
            and len(entries) == 1
            and entries[0].is_dir()
            and not _PLATFORMS.match(entries[0].name)
        ):
            entries = self._entries(entries[0])  # the folder that was packed
        for entry in entries:
            named = _PLATFORMS.match(entry.name)
            student = (
                next(filter(None, named.groups())).replace("_LATE", "")
                if named
                else entry.name
                if entry.is_dir()
                else entry.stem
            )
            if folder == path and _is_class_archive(entry):
                try:
                    yield from self.in_class(entry)
                except ValueError as error:
                    yield Unmarked(student, entry.name, str(error))
            elif found := list(
                self._of_student(student, entry, "" if entry.is_dir() else entry.name, 0)
            ):
                yield from found
            else:
                yield Unmarked(student, entry.name, "it is empty")

    def _entries(self, folder: Path) -> list[Path]:
        paths = (x for x in folder.iterdir() if x.name not in _IGNORED and not self._is_ours(x))
        return sorted(paths)

    def _is_ours(self, path: Path) -> bool:
        """The folder of marks, or a file that comes back as it was handed out."""
        original = self._handed_out.get(path.name)
        if original and path.is_file():
            return filecmp.cmp(path, original, shallow=False)
        return os.path.realpath(path) == self._skipped

    def _of_student(
        self, student: str, path: Path, name: str, depth: int
    ) -> Iterator[Submission | Unmarked]:
        try:
            if path.is_symlink() or not (path.is_dir() or path.is_file()):
                raise ValueError("it is a link or a device, which is not followed")
            if depth > 8:
                raise ValueError("it lies too deep")
            if path.is_dir() or path.suffix.lower() == ".zip":
                folder = path if path.is_dir() else self._unpacked(path, LARGEST)
                entries = self._entries(folder)
                for project, files in self._projects.items():
                    if 2 * len(files & {x.name for x in entries}) >= len(files):
                        yield Submission(student, name or ".", folder, project)
                        own = {*files, project.filename, f"test_{project.name}.py"}
                        entries = [x for x in entries if x.name not in own]
                for entry in entries:
                    yield from self._of_student(
                        student, entry, f"{name}/{entry.name}".lstrip("/"), depth + 1
                    )
            else:
                yield Submission(student, name, path, self._lesson_of(path))
        except (ValueError, OSError) as error:
            yield Unmarked(student, name or path.name, str(error))

    def _lesson_of(self, path: Path) -> Lesson:
        cells = _cells(path)
        firsts = (text.partition("\n")[0].strip() for _, _, text in cells)
        modules = re.findall(r"check\(lesson(\d\d)\.", "\n".join(text for *_, text in cells))
        guesses = [
            *(self._titles[line] for line in firsts if line in self._titles),
            *(
                x
                for x in self._lessons
                if modules and f"check(lesson{modules[0]}." in x.path.read_text("utf-8")
            ),
            *(x for x in self._lessons if x.name in path.name),
        ]
        if not guesses:
            raise ValueError("it is none of the lessons that are being marked")
        if guesses[0] in self._projects:
            raise ValueError(
                "it is a project's guide, without the project's source files beside it"
            )
        return guesses[0]

    def _unpacked(self, path: Path, most: int) -> Path:
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(each.file_size + 4096 for each in archive.infolist()) > most:
                    raise ValueError(f"it would unpack to more than {most >> 20} MiB")
                archive.extractall(folder := Path(mkdtemp(dir=self._scratch)))
        except ValueError:
            raise
        except Exception as error:  # damaged, encrypted, or packed in a way that Python lacks
            raise ValueError(f"it cannot be unpacked: {error}") from None
        return folder


def _is_class_archive(path: Path) -> bool:
    """Whether an archive among the students is a course platform's download of many."""
    if path.suffix.lower() != ".zip" or not zipfile.is_zipfile(path):
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name.split("/") for name in archive.namelist()]
    except (zipfile.BadZipFile, NotImplementedError):
        return False
    folders = {name[0] for name in names if name[1:]} - {
        *_IGNORED,
        *handouts.NAMES,
        "lessons",
        "edutensor-slate",
    }
    return len(folders) > 1 or any(_PLATFORMS.match(part) for name in names for part in name[:2])
