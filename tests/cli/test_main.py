import os
import subprocess
import sys

import pytest

import edutensor as et
from edutensor.cli import main
from tests.testing.faulty_devices import OverwritesInScatterAdd, backend_with

COMMANDS = ["lab", "lessons", "demo", "doctor", "check", "new-device"]


def exit_status(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(arguments)
    return stopped.value.code


def test_without_a_command_all_are_listed(capsys):
    assert exit_status() == 0
    assert set(COMMANDS) <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    assert exit_status(command, "--help") == 0
    assert capsys.readouterr().out.startswith(f"usage: edutensor {command}")


def test_an_unknown_command_is_a_usage_error(capsys):
    assert exit_status("docter") == 2
    assert "doctor" in capsys.readouterr().err


def test_the_module_runs_and_imports_only_the_chosen_command():
    command = ["-X", "importtime", "-m", "edutensor.cli", "check", "sim", "--only", "description"]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("sim:0 passed 1 of 1 checks. Cases tried: 1.\n")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "edutensor.testing" in imported
    assert not imported & {"edutensor.testing.diagnosis", "matplotlib", "pyopencl"}


def test_check_prints_the_table_and_the_failure_and_exits_with_1(capsys):
    et.register_device("sloppy", backend_with(OverwritesInScatterAdd))
    assert main(["check", "sloppy", "--quick", "--only", "scatter"]) == 1
    out = capsys.readouterr().out
    rows = [line.split() for line in out.splitlines()]
    assert [row[1::2] for row in rows[1:3]] == [["set", "passed"], ["add", "FAILED"]]
    assert ["at", "expected", "actual"] in rows
    assert out.endswith("sloppy:0 FAILED 1 of 2: scatter add.\n")


def test_check_names_the_devices_there_are_when_given_another(capsys):
    assert main(["check", "sim:2"]) == 2
    assert "sim:0 to sim:1" in capsys.readouterr().err


def test_check_names_the_checks_there_are_when_given_another(capsys):
    assert exit_status("check", "cpu", "--only", "matmull") == 2
    assert "reduce argmax, " in capsys.readouterr().err


@pytest.mark.parametrize("command", [["lessons", "."], ["new-device", "abacus"]])
def test_a_full_disk_leaves_nothing_cut_off_and_the_next_run_succeeds(command, tmp_path):
    resource = pytest.importorskip("resource")

    def run(**options):
        arguments = [sys.executable, "-B", "-m", "edutensor.cli", *command]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, **options)

    done = run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048)))
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert "File too large" in done.stderr
    assert run().returncode == 0


def test_a_path_that_the_outputs_encoding_lacks_stops_no_command(tmp_path):
    command = [sys.executable, "-m", "edutensor.cli", "lessons", tmp_path / "урок"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    assert done.stdout.count(b"wrote ") == len(os.listdir(tmp_path / "урок")) > 1
