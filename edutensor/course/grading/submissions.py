"""Finds the lessons and projects among each student's files, however they were named and packed."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from edutensor.course import handouts
from edutensor.course.grading.downloads import AmbiguousLayout, Upload, uploads_in
from edutensor.course.grading.exercises import Cell, cells_of
from edutensor.course.grading.folders import LARGEST, Entries, Folders, is_file, is_folder
from edutensor.course.sources import Lesson

_COPY_MARK = re.compile(r"(?i)\.ipynb.*|\.zip\b|\(\d\d?\)|copy of |[ -]copy ?\d*|[\W_]")
"""What Jupyter, browsers and file managers add to the name of a copy, and all punctuation."""


class Submission(NamedTuple):
    student: str
    name: str
    lesson: Lesson
    notebook: Path | None
    """A project need not have one."""
    files: dict[str, Path]
    """All that lies in its folder, by relative path."""

    @property
    def is_project(self) -> bool:
        return handouts.is_guide(self.lesson)

    def code_cells(self) -> list[Cell]:
        return [x for x in _cells(self.notebook) if x.kind == "code"] if self.notebook else []


class Unmarked(NamedTuple):
    student: str
    name: str
    cause: str


class SubmissionFinder:
    def __init__(self, lessons: Sequence[Lesson], folders: Folders) -> None:
        self._folders = folders
        self._projects = {
            x: set(handouts.starters_of(x.name)) for x in lessons if handouts.is_guide(x)
        }
        self._titles = {f"# {lesson.title}": lesson for lesson in lessons}
        self._sources = {lesson: lesson.path.read_text("utf-8") for lesson in lessons}

    def in_class(self, path: Path) -> list[Submission | Unmarked]:
        """Every student appears, and every file that their work does not use."""
        platform, uploads = uploads_in(path, self._folders)
        found = [each for upload in uploads for each in self._in_upload(upload)]
        doubts = _unrelated_copies(work := [x for x in found if isinstance(x, Submission)])
        # Canvas's names are only words and numbers, which a course's own convention can resemble.
        is_false_canvas = platform == "Canvas" and 2 * sum(map(len, doubts.values())) > len(work)
        if doubts and (not platform or is_false_canvas):
            raise AmbiguousLayout(
                "these may be the work of several students each, so nothing was marked:\n"
                + "".join(f"  {student}: {', '.join(x)}\n" for student, x in doubts.items())
                + f"Give each student an entry of their own in {path}. Where the copies are one "
                "student's, remove those that should not count."
            )
        return found

    def _in_upload(self, upload: Upload) -> list[Submission | Unmarked]:
        student, attempt, entries = upload
        entries = {k: v for k, v in entries.items() if not self._folders.is_ignored(k, v)}
        found = list(self._in_folder(student, attempt, entries))
        return found or [Unmarked(student, attempt or ", ".join(upload.entries), "it is empty")]

    def _in_folder(
        self, student: str, folder: str, entries: Entries
    ) -> Iterator[Submission | Unmarked]:
        notebooks: dict[str, Lesson] = {}
        others: dict[str, list[Submission | Unmarked]] = {}
        places = {name: f"{folder}/{name}".lstrip("/") for name in entries}
        projects = [x for x, own in self._projects.items() if 2 * len(own & {*entries}) >= len(own)]
        for name, path in entries.items():
            try:
                if folder.count("/") > 8:
                    raise ValueError("it lies too deep")
                if is_folder(path):
                    inner = self._folders.entries(path)
                    others[name] = list(self._in_folder(student, places[name], inner))
                elif (lesson := self._lesson_of(name, path)) in self._projects.keys() - projects:
                    raise ValueError("it is a project's guide, without the source files beside it")
                else:
                    notebooks[name] = lesson
            except (ValueError, OSError) as error:
                others[name] = [Unmarked(student, places[name], str(error))]
        files = self._folders.files_in(entries) if notebooks or projects else {}
        guides = {lesson: entries[name] for name, lesson in notebooks.items()}
        work = [Submission(student, folder or ".", x, guides.get(x), files) for x in projects]
        work += [
            Submission(student, places[name], lesson, entries[name], files)
            for name, lesson in notebooks.items()
            if lesson not in projects
        ]
        yield from work
        used = self._used_by(work, entries)
        for name, found in others.items():
            # Work is always accounted for, even in a folder that a notebook reads.
            yield from (x for x in found if name not in used or _is_work(x))

    def _used_by(self, work: list[Submission], entries: Entries) -> set[str]:
        """The entries that need no mark of their own, since they are part of some work."""
        code = [cell.source for x in work for cell in x.code_cells()]
        for project in (x.lesson for x in work if x.is_project):
            code += map(repr, [*self._projects[project], f"test_{project.name}.py"])
        readable = {k: v for k, v in entries.items() if not v.is_symlink()}
        return handouts.used_by("\n".join(code), readable).keys() - self._folders.handed_out.keys()

    def _lesson_of(self, name: str, path: Path) -> Lesson:
        if not is_file(path):
            raise ValueError("it is a link or a device, which is not followed")
        if name in self._folders.handed_out:
            raise ValueError("it differs from the file that was handed out, which is used instead")
        sources = [cell.source for cell in _cells(path)]
        firsts = (text.partition("\n")[0].strip() for text in sources)
        call = re.search(r"check\(lesson\d\d\.", "\n".join(sources))
        guesses = [
            *(self._titles[line] for line in firsts if line in self._titles),
            *(x for x, source in self._sources.items() if call and call[0] in source),
            *(x for x in self._sources if x.name in name),
        ]
        if not guesses:
            raise ValueError("it is none of the lessons that are being marked")
        return guesses[0]


def _is_work(found: Submission | Unmarked) -> bool:
    return isinstance(found, Submission) or ".ipynb" in found.name.lower()


def _cells(path: Path) -> list[Cell]:
    if path.stat().st_size > LARGEST:
        raise ValueError(f"it is larger than {LARGEST >> 20} MiB")
    try:
        return cells_of(json.loads(path.read_bytes())["cells"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        if ".ipynb" in path.name.lower():
            raise ValueError("it is damaged, or no notebook") from None
        raise ValueError("it is no notebook, and no marked work uses it") from None


def _unrelated_copies(submissions: list[Submission]) -> dict[str, list[str]]:
    """For each student, the copies of one lesson whose names could be those of different people."""
    copies = defaultdict(list)
    for submission in submissions:
        copies[submission.student, submission.lesson.name].append(submission.name)
    doubts = {}
    for (student, lesson), names in copies.items():
        start = os.path.commonprefix(names).rfind("/") + 1  # noqa: RUF071
        labels = {_COPY_MARK.sub("", name[start:].replace(lesson, "")) for name in names}
        if len(labels - {""}) > 1:
            doubts[student] = names
    return doubts
