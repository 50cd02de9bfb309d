"""Says whose files are whose, in a folder of students or in a course platform's download.

The platform is decided once, from the names of all entries. Two entries go to one student only if
the platform gave both the same identifier. Anything in doubt raises `AmbiguousLayout`.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edutensor.course.grading.folders import LARGEST, Entries, Folders, is_file, is_folder

_PATTERNS = {
    "Blackboard": re.compile(r"(?P<who>.+?)_attempt_(?P<attempt>\d+(-\d+)+)(\.txt|_(?P<file>.+))"),
    "Moodle": re.compile(r"(?P<who>.+?_\d+)_assignsubmission_[a-z]+_?(?P<file>.*)"),
    "Canvas": re.compile(
        r"(?P<who>(LATE_)?anon_[^\W_]+|[^\WA-Z]+?(_LATE)?_\d+)"
        r"_(\d+_|(?=(text|link)\.html$))(?P<file>.+)"
    ),
}
_GRADESCOPE = "submission_metadata.yml"


class AmbiguousLayout(OSError):
    """The files do not show whose they are."""


class Upload(NamedTuple):
    """What a student handed in at one time."""

    student: str
    attempt: str
    entries: Entries


def uploads_in(path: Path, folders: Folders) -> tuple[str, list[Upload]]:
    """The platform that made a folder or a zip, or "" for none, and each student's files."""
    entries = folders.entries(path, 64 * LARGEST)
    if len(entries) == 1 and not _platform_of(entries) and is_folder(only := min(entries.values())):
        with suppress(ValueError):  # then it is one student's damaged zip
            inner = folders.entries(only, 64 * LARGEST)
            if _platform_of(inner) or (only.is_dir() and not path.is_dir()):
                entries = inner  # the download, or the folder that was packed
    match platform := _platform_of(entries):
        case "":
            uploads = [Upload(_without_suffix(x), "", {x: path}) for x, path in entries.items()]
        case "Gradescope":
            uploads = list(_from_gradescope(entries, folders))
        case _:
            return platform, _from_names(platform, entries)
    for student, count in Counter(x.student for x in uploads).items():
        if count > 1:
            names = " and ".join(
                x.attempt or min(x.entries) for x in uploads if x.student == student
            )
            raise AmbiguousLayout(
                f"{names} would both be the student {student}. Rename or remove one of them."
            )
    return platform, uploads


def _without_suffix(name: str) -> str:
    return re.sub(r"(?i)(\.ipynb(\.\w+)?|\.zip)$", "", name)


def _platform_of(entries: Entries) -> str:
    if _GRADESCOPE in entries:
        return "Gradescope"
    for platform, pattern in _PATTERNS.items():
        others = [name for name in entries if not pattern.fullmatch(name)]
        if 2 * len(others) < len(entries):
            if others:
                raise AmbiguousLayout(
                    f"this looks like a download from {platform}, except for {', '.join(others)}. "
                    "Move those to a folder of their own, and mark that separately."
                )
            return platform
    return ""


def _from_names(platform: str, entries: Entries) -> list[Upload]:
    """These platforms put the student in front of the name of each file."""
    found = {
        x: path for name, path in entries.items() if (x := _PATTERNS[platform].fullmatch(name))
    }
    students = {x["who"]: x["who"].replace("LATE_", "") for x in found}
    if platform == "Blackboard":
        students = _blackboard_users(found)
    uploads: dict[tuple[str, str], Entries] = {}
    for match, path in found.items():
        files = uploads.setdefault(
            (students[match["who"]], match.groupdict().get("attempt", "")), {}
        )
        if match["file"] is None:  # a receipt
            continue
        name = match["file"] or match[0]
        if platform == "Canvas":  # it numbers a file that is handed in again, which breaks imports
            original = re.sub(r"-\d\d?(?=\.(py|cl)$)", "", name)
            is_taken = any((x["who"], x["file"]) == (match["who"], original) for x in found)
            name = name if is_taken or original in files else original
        if name in files:
            raise AmbiguousLayout(
                f"{files[name].name} and {match[0]} have the form of {platform}'s names, in which "
                "they are one file of one student. If they are two students', rename them."
            )
        files[name] = path
    return [Upload(*key, files) for key, files in uploads.items()]


def _blackboard_users(found: dict[re.Match[str], Path]) -> dict[str, str]:
    """A name starts with the assignment and the user, and both may hold underscores.

    A receipt states the user. Without one, the assignment is what all the names start with.
    """
    starts = sorted({x["who"] for x in found})
    assignment = os.path.commonprefix(starts).rpartition("_")[0]  # noqa: RUF071
    users = {start: start.removeprefix(f"{assignment}_") for start in starts}
    stated = {}
    for match, path in found.items():
        if match["file"] is None and is_file(path):
            user = re.match(r".*\((.+)\)", path.read_text("utf-8", errors="replace"))
            if user and match["who"].endswith(f"_{user[1]}"):
                stated[match["who"]] = user[1]
    return stated if stated.keys() == users.keys() else users


def _from_gradescope(entries: Entries, folders: Folders) -> Iterator[Upload]:
    """Folders have numbers, and a file says who sent each. All members of a group get its mark."""
    try:
        import yaml
    except ImportError:
        raise OSError("Gradescope's export needs PyYAML, which is in the extra `grade`.") from None
    try:
        # The base loader keeps every value as text, so an identifier keeps its leading zeros.
        metadata = yaml.load(entries[_GRADESCOPE].read_bytes(), yaml.BaseLoader)
        senders = {
            name: [f"{x[':name']}_{x.get(':sid') or x[':email']}" for x in each[":submitters"]]
            for name, each in metadata.items()
        }
    except (yaml.YAMLError, LookupError, TypeError, AttributeError) as error:
        raise AmbiguousLayout(f"{_GRADESCOPE} cannot be read: {error!r}") from None
    if unknown := [name for name in entries if name != _GRADESCOPE and not senders.get(name)]:
        raise AmbiguousLayout(f"{_GRADESCOPE} does not say who sent {', '.join(unknown)}.")
    for name, students in senders.items():
        files = {name: entries[name]} if name in entries else {}
        if files and entries[name].is_dir():
            files = {k: v for k, v in folders.entries(entries[name]).items() if k != "metadata.yml"}
        yield from (Upload(student, name, files) for student in students)
