"""`edutensor grade` marks a folder of submissions, on all cores. A stopped run resumes."""

import argparse
import json
import os
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from edutensor.course import handouts, material
from edutensor.recording.units import count
from edutensor.saving import replace_file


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


def run(args: argparse.Namespace) -> int:
    if find_spec("nbgrader") is None:
        raise FileNotFoundError("marking needs nbgrader. Install edutensor with its extra `grade`.")
    from edutensor.course.grading import marking, reports
    from edutensor.course.grading.submissions import Submission, SubmissionFinder, Unmarked

    chosen = material.chosen(args.only, args.own, list(map(handouts.guide_of, handouts.NAMES)))
    limits, folder, out = (
        marking.Limits(args.timeout, args.memory << 20),
        args.folder.expanduser(),
        args.out.expanduser(),
    )
    if not folder.exists():
        raise FileNotFoundError(f"there is no {folder}.")
    with TemporaryDirectory() as scratch:
        try:
            found = list(SubmissionFinder(chosen, Path(scratch), out).in_class(folder))
        except ValueError as error:
            raise OSError(f"{folder} is no folder, and {error}.") from None
        if not found:
            raise FileNotFoundError(f"{folder} is empty.")
        (out / "verdicts").mkdir(parents=True, exist_ok=True)

        def marked(submission: Submission) -> tuple[Submission, Path]:
            path = (
                out / "verdicts" / f"{marking.fingerprint(submission, chosen.files, limits)}.json"
            )
            if not path.exists():
                replace_file(
                    path, json.dumps(marking.mark(submission, chosen.files, limits)).encode()
                )
            return submission, path

        unmarked, done = [x for x in found if isinstance(x, Unmarked)], []
        pool = ThreadPoolExecutor(args.jobs)
        try:
            jobs = {pool.submit(marked, x): x for x in found if isinstance(x, Submission)}
            for job in tqdm(as_completed(jobs), "marking", len(jobs), unit="notebook"):
                if fault := job.exception():  # it costs this notebook, and the next run tries again
                    unmarked.append(Unmarked(*jobs[job][:2], f"marking failed: {fault}"))
                else:
                    done.append(job.result())
        finally:
            pool.shutdown(cancel_futures=True)
    reports.write(out, done, sorted(unmarked))
    print(
        f"Marked {count(len(done), 'submission')}. See {out / 'grades.csv'}, feedback/ and "
        "misconceptions.csv."
    )
    if unmarked:
        print(
            f"{count(len(unmarked), 'file')} could not be marked. {out / 'unmarked.csv'} says why."
        )
    return 1 if unmarked else 0
