import json
import os
import re
import socket
import subprocess
import sys
import sysconfig
import time
import urllib.request
from pathlib import Path

import nbformat
import pytest

from edutensor.cli import main
from edutensor.course.sources import lessons
from tests.servers import is_listening

FIRST = "01-one-line.ipynb"


def test_lessons_writes_a_valid_student_copy_of_each(tmp_path):
    folder = tmp_path / "Zoë's course" / "week 1"
    assert main(["lessons", str(folder)]) == 0
    assert sorted(os.listdir(folder)) == [lesson.filename for lesson in lessons()]
    for lesson in lessons():
        notebook = json.loads((folder / lesson.filename).read_text("utf-8"))
        nbformat.validate(notebook)
        assert notebook == lesson.notebook(solutions=False)


def test_a_students_work_is_kept_and_what_is_missing_is_written(tmp_path, capsys):
    (tmp_path / FIRST).write_text("my work")
    assert main(["lessons", str(tmp_path)]) == 0
    assert (tmp_path / FIRST).read_text() == "my work"
    assert len(os.listdir(tmp_path)) == len(lessons())
    assert "kept 1 already in" in capsys.readouterr().out


def test_solutions_have_names_of_their_own(tmp_path):
    assert main(["lessons", str(tmp_path), "--solutions"]) == 0
    assert not (tmp_path / FIRST).exists()
    written = json.loads((tmp_path / "01-one-line-solutions.ipynb").read_text("utf-8"))
    assert written == lessons()[0].notebook(solutions=True)


def test_a_file_in_the_folders_place_is_named_and_left_alone(tmp_path, capsys):
    (file := tmp_path / "notes").write_text("mine")
    assert main(["lessons", str(file)]) == 2
    assert "notes is a file" in capsys.readouterr().err
    assert file.read_text() == "mine"


def test_lab_without_jupyterlab_writes_the_lessons_and_says_how_to_get_it(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(sys.modules, "jupyterlab", None)
    monkeypatch.chdir(tmp_path)
    assert main(["lab"]) == 2
    assert f"{sys.executable} -m pip install jupyterlab" in capsys.readouterr().err
    assert (tmp_path / "lessons" / FIRST).exists()


@pytest.mark.parametrize("port", ["0", "-1", "65536", "http", "80.5"])
def test_lab_refuses_what_is_no_port_before_it_writes(port, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["lab", str(tmp_path / "lessons"), f"--port={port}"])
    assert "from 1 to 65535" in capsys.readouterr().err
    assert os.listdir(tmp_path) == []


def commands_found_in_a_terminal(root, token, answer):
    from websocket import create_connection

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{root}/api/terminals{token}", b"{}") as reply:
        address = f"ws{root[4:]}/terminals/websocket/{json.load(reply)['name']}{token}"
    terminal = create_connection(address, timeout=60, http_no_proxy=["127.0.0.1"])
    line = f"(command -v edutensor; command -v pip) > '{answer}'; exit\n"
    terminal.send(json.dumps(["stdin", line]))
    while json.loads(terminal.recv())[0] != "disconnect":
        pass
    terminal.close()
    return answer.read_text().splitlines()


@pytest.mark.slow
def test_lab_serves_the_lessons_keeps_work_and_puts_its_commands_on_the_path(tmp_path):
    folder, log = tmp_path / "my lessons", tmp_path / "log"
    folder.mkdir()
    (work := folder / lessons()[-1].filename).write_text("my work")
    private = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"]
    environment = os.environ | {name: str(tmp_path / name) for name in private}
    environment |= {"PATH": os.defpath, "HOME": str(tmp_path)}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = f"--port={free.getsockname()[1]}"
    command = [sys.executable, "-m", "edutensor.cli", "lab", folder, "--no-browser", port]
    with log.open("w") as output:
        server = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        deadline, address = time.monotonic() + 90, r"(http://127\.0\.0\.1:\d+)(\S+)(\?token=\w+)\s"
        while not ((found := re.search(address, log.read_text())) and is_listening(found[1])):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        root, page, token = found.groups()
        assert page == f"/lab/tree/{FIRST}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{root}/api/contents{token}") as reply:
            names = sorted(entry["name"] for entry in json.load(reply)["content"])
        assert names == [lesson.filename for lesson in lessons()]
        ours = [str(Path(sysconfig.get_path("scripts"), name)) for name in ("edutensor", "pip")]
        assert commands_found_in_a_terminal(root, token, tmp_path / "answer") == ours
    finally:
        server.kill()
        server.wait()
    assert work.read_text() == "my work"
