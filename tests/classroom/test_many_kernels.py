import os
import subprocess
import sys

import pytest

import edutensor as et

RUN_IN_A_KERNEL = """
import sys, nbclient, nbformat
lesson = nbformat.read(sys.argv[1], 4)
lesson.cells.append(nbformat.v4.new_code_cell("import edutensor as et; print(et.best_device())"))
# Sockets in the student's own folder: kernels that start at once would race for free ports.
client = nbclient.NotebookClient(lesson, timeout=1500, startup_timeout=600)
client.km = client.create_kernel_manager()
client.km.transport, client.km.ip = "ipc", "kernel"
client.execute(cleanup_kc=True)
print("".join(output.text for output in lesson.cells[-1].outputs), end="")  # it may come in parts
"""


@pytest.mark.slow
def test_twenty_kernels_that_share_an_empty_cache_all_finish_a_lesson(opencl, tmp_path):
    command = [
        sys.executable,
        "-m",
        "edutensor.cli",
        "lessons",
        "--solutions",
        tmp_path / "lessons",
    ]
    subprocess.run(command, check=True, capture_output=True)
    first = min((tmp_path / "lessons").glob("*.ipynb"))
    shared = dict.fromkeys(("XDG_CACHE_HOME", "POCL_CACHE_DIR"), str(tmp_path / "cache"))
    shared["OPENBLAS_NUM_THREADS"] = "1"
    students = []
    for number in range(20):
        (folder := tmp_path / str(number)).mkdir()
        students.append(
            subprocess.Popen(
                [sys.executable, "-c", RUN_IN_A_KERNEL, first],
                cwd=folder,
                env=os.environ | shared,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
    results = [(*student.communicate(), student.returncode) for student in students]
    assert [errors for _, errors, status in results if status] == []
    assert {printed for printed, _, _ in results} == {f"{et.best_device()}\n"}
    assert any((tmp_path / "cache").rglob("*.so")) or opencl.kind == "gpu"
