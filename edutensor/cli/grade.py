"""`edutensor grade` marks a folder of submissions, on all cores. A stopped run resumes."""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from edutensor.course import handouts, material
from edutensor.course.grading import reports
from edutensor.course.grading.exercises import exercises_of
from edutensor.course.grading.folders import Folders
from edutensor.course.grading.marking import Limits, Marker
from edutensor.course.grading.sandbox import Sandbox, Unconfined
from edutensor.course.grading.submissions import Submission, SubmissionFinder, Unmarked
from edutensor.recording.units import count


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"a whole number above 0 is needed, not {text}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="a folder or a zip, with an entry for each student"
    )
    parser.add_argument(
        "--out", type=Path, metavar="MARKS", required=True, help="the folder for the results"
    )
    material.add_arguments(parser)
    parser.add_argument(
        "--timeout", type=_positive, default=120, metavar="S", help="seconds for one cell (120)"
    )
    parser.add_argument(
        "--memory",
        type=_positive,
        default=2048,
        metavar="MIB",
        help="for one notebook, on Linux (2048)",
    )
    parser.add_argument(
        "--jobs", type=_positive, default=os.cpu_count(), help="notebooks at once (all cores)"
    )
    parser.add_argument(
        "--no-sandbox", action="store_true", help="run the students' code with all your rights"
    )


def run(args: argparse.Namespace) -> int:
    chosen = material.chosen(args.only, args.own, list(map(handouts.guide_of, handouts.NAMES)))
    folder, out = args.folder.expanduser(), args.out.expanduser()
    limits = Limits(args.timeout, args.memory << 20)
    if not folder.exists():
        raise FileNotFoundError(f"there is no {folder}.")
    with TemporaryDirectory() as scratch:
        finder = SubmissionFinder(chosen.lessons, Folders(Path(scratch), out, chosen.files))
        try:
            found = finder.in_class(folder)
        except ValueError as error:
            raise OSError(f"{folder} is no folder, and {error}.") from None
        if not found:
            raise FileNotFoundError(f"{folder} is empty.")
        (out / "verdicts").mkdir(parents=True, exist_ok=True)
        private = [folder, out, Path(scratch), *([args.own.expanduser()] if args.own else [])]
        sandbox = Unconfined() if args.no_sandbox else Sandbox(private, limits.memory)
        marker = Marker(sandbox, limits, chosen.files, out / "verdicts")
        marked, unmarked = _mark_all(found, marker, args.jobs)
        doubts = reports.write(out, marked, sorted(unmarked))
    print(
        f"Marked {count(len(marked), 'submission')} of "
        f"{count(len({x.submission.student for x in marked}), 'student')}. "
        f"See {out / 'grades.csv'}, feedback/ and misconceptions.csv."
    )
    if doubts:
        print(f"{out / 'review.csv'} lists {count(doubts, 'mark')} to look at.")
    if unmarked:
        print(
            f"{count(len(unmarked), 'file')} could not be marked. {out / 'unmarked.csv'} says why."
        )
    return 1 if unmarked else 0


def _mark_all(
    found: list[Submission | Unmarked], marker: Marker, at_once: int
) -> tuple[list[reports.Marked], list[Unmarked]]:
    marked, unmarked = [], [x for x in found if isinstance(x, Unmarked)]
    submissions = [x for x in found if isinstance(x, Submission)]
    exercises = {lesson: exercises_of(lesson) for lesson in {x.lesson for x in submissions}}
    pool = ThreadPoolExecutor(at_once)
    try:
        jobs = {pool.submit(marker.result, x, exercises[x.lesson]): x for x in submissions}
        for job in tqdm(as_completed(jobs), "marking", len(jobs), unit="notebook"):
            work = jobs[job]
            if fault := job.exception():  # it costs this notebook, and the next run tries again
                unmarked.append(Unmarked(work.student, work.name, f"marking failed: {fault}"))
            else:
                marked.append(reports.Marked(work, exercises[work.lesson], job.result()))
    finally:
        marker.sandbox.close()
        pool.shutdown(cancel_futures=True)
    return marked, unmarked
