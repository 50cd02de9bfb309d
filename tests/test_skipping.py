"""`make test-oracle` runs what `make test` lists as skipped, so that list must be whole."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_modules_that_skip_through_one_helper_are_all_listed(tmp_path):
    (tmp_path / "helper.py").write_text("import pytest\npytest.importorskip('no_such_package')")
    for name in ("test_a.py", "test_b.py"):
        (tmp_path / name).write_text("import helper")
    options = ["-p", "tests.conftest", "-n", "1", f"--list-skipped={tmp_path / 'skipped.txt'}"]
    command = [sys.executable, "-m", "pytest", *options, f"--rootdir={tmp_path}", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=False)
    assert (tmp_path / "skipped.txt").read_text().split() == ["test_a.py", "test_b.py"]
