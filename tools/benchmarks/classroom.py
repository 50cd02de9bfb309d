"""A whole class: how marking grows with its size, and how long the site takes to start.

Run it from the repository's root, on a quiet machine: `python -m tools.benchmarks.classroom`.
"""

import argparse
import gzip
import json
import statistics
import subprocess
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from edutensor.cli import main as edutensor
from edutensor.course.sources import lessons
from tests.browser.lab import launch
from tests.browser.site import visit

VISITS = 3


def marked(folder, students):
    """CPU seconds, the command's peak memory, and that of it with its sandboxes."""
    lesson = lessons()[0]
    (folder / "in").mkdir(parents=True)
    for n in range(students):
        (folder / f"in/{n}.ipynb").write_text(json.dumps(lesson.notebook(solutions=n % 3 > 0)))
    command = [sys.executable, "-m", "edutensor.cli", "grade", "in", "--out", "marks"]
    seconds, own, whole = {}, 0, 0
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            tree = [process, *process.children(recursive=True)]
            # The time of a sandbox's processes is not added to their parent's, so it is sampled.
            seconds |= {x.pid: sum(x.cpu_times()[:2]) for x in tree}
            sizes = [x.memory_info().rss for x in tree]
            own, whole = max(own, sizes[0]), max(whole, sum(sizes))
        time.sleep(0.05)
    scores = [x.split(",")[2] for x in (folder / "marks/grades.csv").read_text().split()[1:]]
    assert (len(scores), scores.count("0")) == (students, students // 3)
    return sum(seconds.values()), own / 1e6, whole / 1e6


def marking(folder):
    print("| Submissions | CPU seconds | The command, MB | With its sandboxes, MB |")
    print("|--:|--:|--:|--:|")
    few, many = (marked(folder / str(students), students) for students in (30, 300))
    for students, figures in ((30, few), (300, many)):
        print(f"| {students} |", *(f"{x:.0f} |" for x in figures))
    print("| ratio |", *(f"{b / a:.2f} |" for a, b in zip(few, many, strict=True)))


def first_visit(browser, site):
    """Seconds to the front page's picture and to lesson 1's first, and the files fetched."""
    with visit(browser, site) as student:
        page, start = student.page, time.perf_counter()
        page.goto(student.url)
        page.frame_locator("iframe").locator("#frame svg").wait_for()
        front = time.perf_counter() - start
        page.locator("li a").first.click()
        student.wait_for_the_text()
        student.wait_for_the_kernel()
        page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
        page.wait_for_function(
            """[...jupyterapp.shell.currentWidget.model.cells].some(cell =>
                JSON.stringify(cell.outputs?.toJSON() ?? "").includes("<iframe"))""",
            polling=100,
        )
        return front, time.perf_counter() - start, student.served


def site(folder):
    with redirect_stdout(sys.stderr):
        assert edutensor(["site", str(folder / "course")]) == 0
    with launch() as browser:
        visits = [first_visit(browser, folder / "course") for _ in range(VISITS)]
    fronts, firsts, (files, *_) = zip(*visits, strict=True)
    packed = sum(len(gzip.compress(path.read_bytes(), 6)) for path in files)
    print("| What | Measured |\n|---|--:|")
    print(f"| the front page's picture | {statistics.median(fronts):.1f} s |")
    print(f"| lesson 1's first picture | {statistics.median(firsts):.1f} s |")
    print(f"| fetched by then | {sum(files.values()) / 1e6:.1f} MB |")
    print(f"| the same files, gzipped | {packed / 1e6:.1f} MB |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tools.benchmarks.classroom", description=__doc__)
    parser.add_argument("--only", choices=("marking", "site"))
    only = parser.parse_args().only
    for part in (marking, site):
        if only in (None, part.__name__):
            with TemporaryDirectory() as name:
                part(Path(name))
