"""Lesson 10 stands without a driver, on a recording that is real and belongs to no one machine."""

import json
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from edutensor.course import lesson10
from edutensor.course.sources import lessons

(LESSON,) = (lesson for lesson in lessons() if lesson.number == 10)
KERNELS = Path(__file__).parents[2] / "plugins/opencl/edutensor_opencl/cl"
HIDE_WGPU = "import sys\nsys.modules['wgpu'] = None"
HIDE_DRIVERS = f"{HIDE_WGPU}\nimport pyopencl\npyopencl.get_platforms = lambda: []"
HIDE_PYOPENCL = f"{HIDE_WGPU}\nsys.modules['pyopencl'] = None"


@pytest.mark.parametrize(
    ("hide", "solutions"),
    [(HIDE_DRIVERS, True), pytest.param(HIDE_PYOPENCL, False, marks=pytest.mark.slow)],
    ids=["staff copy, no driver", "student copy, no pyopencl"],
)
def test_without_a_driver_it_says_so_opens_the_recording_and_runs_on(hide, solutions, tmp_path):
    notebook = nbformat.reads(json.dumps(LESSON.notebook(solutions=solutions)), as_version=4)
    hiding = f"from contextlib import suppress\nwith suppress(ImportError):\n    exec({hide!r})"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(hiding))
    NotebookClient(notebook).execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    said = "".join(output.get("text", "") for output in outputs)
    assert "webgpu" in said.lower() and "Using" not in said
    assert "a recording from another machine" in said
    assert re.search(r"^matmul_naive .* ms .* ms", said, re.MULTILINE)
    assert said.count("✓") == (5 if solutions else 0)
    assert sum("edutensor-view" in str(output.get("data")) for output in outputs) == 4 + solutions


def test_the_recording_holds_measured_times_of_three_queued_kernels():
    log = lesson10.shipped_recording().log
    runs = [work for event in log.events for work in event.activities if work.kind == "run"]
    assert [run.name for run in runs[:2]] == ["matmul_naive", "matmul_tiled"]
    assert len(runs) == 3
    assert all(run.device.startswith("opencl") and not run.simulated for run in runs)
    # What the lesson reads off it: the host had queued all three before the first was done.
    assert runs[-1].issued < runs[0].end


def test_the_recording_names_no_folder():
    log = lesson10.shipped_recording().log
    files = {event.source.file for event in log.events} | {each.file for each in log.listings}
    assert files == {"record_matmuls.py"}


def test_the_kernel_that_the_lesson_shows_is_the_one_that_the_plugin_has():
    current = (KERNELS / "matmul_gpu.cl").read_text("utf-8")
    assert lesson10.kernel_text("matmul_tiled") in current, "run tools/scripts/record_matmuls.py"


def test_the_lesson_defines_each_macro_of_the_kernel_that_it_shows():
    kernel = (KERNELS / "matmul_gpu.cl").read_text("utf-8").split("void matmul_tiled")[1]
    lesson = lesson10.RECORDING.with_name("lesson10-kernels-and-queues.md").read_text("utf-8")
    defined = " ".join(re.findall(r"^\| `(.*?) \|", lesson, re.MULTILINE))
    macros = r"\b[A-Z][A-Z_]*\b"
    assert set(re.findall(macros, kernel)) - set(re.findall(macros, defined)) == set()


def test_asking_for_an_unknown_kernel_lists_those_there_are():
    with pytest.raises(ValueError, match="matmul_naive, matmul_tiled"):
        lesson10.kernel_text("matmul")
