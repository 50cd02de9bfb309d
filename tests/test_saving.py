"""Whatever is saved to a path, a checkpoint, a recording or a view, treats the old file alike."""

import errno
import os

import pytest

import edutensor as et
from tests.recording import programs

SAVERS = {
    "checkpoint.safetensors": lambda path: et.save("new", path),
    "recording.json": lambda path: programs.crossing().save(path),
    "view.svg": lambda path: et.viz.graph(programs.nothing()).save(path),
    "chrome.json": lambda path: et.viz.timeline(programs.nothing()).save(path),
}
pytestmark = pytest.mark.parametrize(("name", "save"), SAVERS.items(), ids=SAVERS)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_write_that_fails_leaves_the_old_file_and_no_other(
    name, save, error, tmp_path, monkeypatch
):
    def fail(descriptor):
        raise error

    (path := tmp_path / name).write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error), match=f"No space.*{name}" if error.args else None):
        save(path)
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", [name])


@pytest.mark.skipif(os.name != "posix", reason="needs links and permissions")
def test_saving_again_follows_a_link_and_keeps_the_permissions(name, save, tmp_path):
    (path := tmp_path / name).write_text("old")
    path.chmod(0o640)
    (link := tmp_path / f"latest-{name}").symlink_to(path)
    save(link)
    assert link.is_symlink()
    assert path.read_bytes() != b"old"
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_missing_folder_is_named(name, save, tmp_path):
    with pytest.raises(FileNotFoundError, match=f"{name}: its folder does not exist"):
        save(tmp_path / "absent" / name)
