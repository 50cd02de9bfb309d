"""Lists folders and zips alike, without what systems and editors leave in them."""

import filecmp
import os
import re
import unicodedata
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import TypeAlias

LARGEST = 2**28  # bytes of a notebook, or of all that one student's zip holds
_LITTER = re.compile(r"\.\w.*|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini|pyvenv\.cfg")

Entries: TypeAlias = dict[str, Path]
"""A folder's files and subfolders, by name. A platform may have stored them under other names."""


def is_folder(path: Path) -> bool:
    """Whether a path is a folder or a zip, and not a link to one."""
    is_zip = path.is_file() and path.suffix.lower() == ".zip"
    return (is_zip or path.is_dir()) and not path.is_symlink()


def is_file(path: Path) -> bool:
    """Whether a path is an ordinary file. A link might lead to someone else's."""
    return path.is_file() and not path.is_symlink()


@dataclass
class Folders:
    scratch: Path
    """Where zips are unpacked."""
    marks: Path
    handed_out: Mapping[str, Path]

    def entries(self, path: Path, most_bytes: int = LARGEST) -> Entries:
        """Raises `ValueError` for a zip that cannot be read."""
        folder = path if path.is_dir() else self._unpacked(path, most_bytes)
        paths = [x for x in sorted(folder.iterdir()) if not self.is_ignored(x.name, x)]
        # macOS stores an accent apart from its letter.
        entries = {unicodedata.normalize("NFC", x.name): x for x in paths}
        return entries if len(entries) == len(paths) else {x.name: x for x in paths}

    def is_ignored(self, name: str, path: Path) -> bool:
        """Litter, a virtual environment, the marks, or a file that comes back as it went out."""
        if name in self.handed_out and is_file(path):
            return filecmp.cmp(path, self.handed_out[name], shallow=False)
        if _LITTER.fullmatch(name):
            return True
        if os.path.exists(path / "pyvenv.cfg"):  # unless it was made in the folder of the work
            return not any(x.suffix in (".ipynb", ".py", ".cl") for x in path.iterdir())
        return path.is_dir() and path.resolve() == self.marks.resolve()

    def files_in(self, entries: Entries) -> dict[str, Path]:
        """Every file in some entries and below them, by its relative path."""
        files = {name: path for name, path in entries.items() if is_file(path)}
        for name, path in entries.items():
            if path.is_dir() and not path.is_symlink():
                files |= {f"{name}/{k}": v for k, v in self.files_in(self.entries(path)).items()}
        return files

    def _unpacked(self, path: Path, most_bytes: int) -> Path:
        folder = Path(mkdtemp(dir=self.scratch))
        try:
            with _opened(path) as archive:
                if sum(each.file_size + 4096 for each in archive.infolist()) > most_bytes:
                    raise ValueError(f"it holds more than {most_bytes >> 20} MiB")
                for member in archive.infolist():
                    member.filename = member.filename.replace("\\", "/")  # as PowerShell writes it
                    parts = [x for x in member.filename.split("/") if x != ".."]
                    if len(parts) > 32:
                        raise ValueError("its folders lie too deep")
                    if not member.is_dir() and folder.joinpath(*parts).exists():
                        raise ValueError(f"it holds two files that are called {member.filename}")
                    archive.extract(member, folder)
        except Exception as error:  # damaged, encrypted, or packed in a way that Python lacks
            raise ValueError(f"it cannot be unpacked: {error}") from None
        return folder


def _opened(path: Path) -> zipfile.ZipFile:
    """macOS writes names in UTF-8 without saying so, and Windows in a code page of DOS."""
    try:
        return zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(path, metadata_encoding="cp850")
