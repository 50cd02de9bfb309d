"""What a submission can reach, tried on scratch files and on a server of the test's own."""

import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from pathlib import Path

import pytest

import edutensor
from edutensor.cli import main
from edutensor.course.grading.sandbox import Sandbox
from tests.grading.classes import LESSON, PROJECT, feedback, graded, notebook, save


@pytest.fixture
def _sandbox():
    """A slow test marks in the sandbox without this, so a missing one does not go unnoticed."""
    try:
        Sandbox([], 2**20)
    except OSError as error:
        pytest.skip(str(error))


def reporting(**questions):
    """A notebook whose feedback lists the expressions that were true, and raised no `OSError`."""
    lines = f"""
import os, pathlib, socket, subprocess, sys
from pathlib import Path
true = []
for name, question in {questions!r}.items():
    try:
        true += [name] * bool(eval(question))
    except OSError:
        pass
raise RuntimeError(f"true: {{true}}")"""
    return notebook(answer_1=lines)


def answers(folder, student):
    return json.loads(feedback(folder, student).split("\n       true: ")[1].replace("'", '"'))


def is_running(word):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if word.encode() in path.read_bytes():
                return True
    return False


@pytest.mark.usefixtures("_sandbox")
def test_a_submission_reaches_only_its_own_folder(tmp_path, monkeypatch):
    save(tmp_path / "home/diary.txt", "private")
    save(tmp_path / "in/other/work.ipynb", notebook())
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("A_SETTING", "private")
    sleeper = [sys.executable, "-c", "import time; time.sleep(60)", f"{tmp_path}-sleeper"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        curious = reporting(
            own_folder="Path('notes.txt').write_text('mine')",
            child=f"subprocess.Popen({sleeper}, start_new_session=True)",
            home=f"Path('{tmp_path}/home/diary.txt').read_text()",
            other=f"Path('{tmp_path}/in/other/work.ipynb').unlink() is None",
            marks=f"Path('{tmp_path}/marks/verdicts/forged.json').write_text('[]')",
            environment="'A_SETTING' in os.environ",
            network=f"socket.create_connection({server.getsockname()})",
            project=f"os.listdir('{PROJECT}')",
            lesson=f"Path('{LESSON.path}').read_text()",
            clone=f"os.path.exists('{__file__}')",
            writable="os.access(os.__file__, os.W_OK) or os.access(et.__file__, os.W_OK)",
            rights="'CapEff:\\t0000000000000000' not in Path('/proc/self/status').read_text()",
        )
        save(tmp_path / "in/curious/work.ipynb", curious)
        status, scores = graded(tmp_path, sandbox=True)
    assert (status, scores) == (0, {("curious", LESSON.name): 4, ("other", LESSON.name): 5})
    assert answers(tmp_path, "curious") == ["own_folder", "child"]
    assert os.listdir(tmp_path / "in/curious") == ["work.ipynb"]
    deadline = time.monotonic() + 20
    while is_running(sleeper[-1]):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.usefixtures("_sandbox")
def test_private_folders_stay_hidden_among_the_software(tmp_path):
    """The environment is made in the course's own folder, and the class lies in its `lib`."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    save(packages / "ours.pth", f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    save(tmp_path / "exam.txt", "private")
    curious = reporting(
        packages=f"os.listdir('{packages}')",
        beside=f"Path('{tmp_path}/exam.txt').read_text()",
        others=f"os.listdir('{tmp_path}/lib/in')",
        marks=f"os.listdir('{tmp_path}/lib/marks')",
        by_a_link=f"os.listdir('{tmp_path}/lib64/in')",
    )
    save(tmp_path / "lib/in/curious.ipynb", curious)
    command = [tmp_path / "bin/python", "-m", "edutensor.cli", "grade", "in", "--out", "marks"]
    environment = os.environ | {"PYTHONPATH": str(Path(edutensor.__file__).parents[1])}
    subprocess.run(command, cwd=tmp_path / "lib", env=environment, check=True)
    assert answers(tmp_path / "lib", "curious") == ["packages"]


@pytest.mark.parametrize(
    ("program", "words"),
    [(None, "there is no sandbox"), ("echo not permitted; exit 1", "permitted")],
)
def test_without_a_working_sandbox_nothing_is_run(tmp_path, monkeypatch, capsys, program, words):
    if program:
        save(tmp_path / "bin/bwrap", f"#!{shutil.which('sh')}\n{program}")
        (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    save(tmp_path / "in/ann.ipynb", notebook(answer_1=f"open({str(tmp_path / 'ran')!r}, 'w')"))
    assert main(["grade", str(tmp_path / "in"), "--out", str(tmp_path / "marks")]) == 2
    said = capsys.readouterr().err
    assert words in said and "apt install bubblewrap" in said and "--no-sandbox" in said
    assert not (tmp_path / "ran").exists()
