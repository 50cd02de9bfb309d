"""`edutensor run`: run a PyTorch program as `python` would, with `torch` standing for edutensor."""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from edutensor import compat
from edutensor.recording.core import Recording
from edutensor.recording.units import count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        metavar="D",
        help='what "cuda" stands for, such as sim:0, or sim:0,sim:1 for two (default: a real GPU)',
    )
    parser.add_argument(
        "--record",
        metavar="PAGE",
        type=Path,
        help="save the views of one training step as an HTML page",
    )
    parser.add_argument(
        "--step",
        metavar="N",
        type=int,
        help="which step --record saves, counted from 1 through all loops (default: 2)",
    )
    parser.add_argument(
        "script", metavar="SCRIPT [ARGS]", nargs=argparse.PARSER, help="a program and its arguments"
    )


def run(args: argparse.Namespace) -> int:
    script = Path(args.script[0])
    source = script.read_bytes()
    page = args.record and args.record.absolute()  # the program may change the working directory
    if page and (page.suffix.lower() not in (".html", ".htm") or not page.parent.is_dir()):
        raise OSError(f"--record takes an .html file in a folder that exists, not {args.record}.")
    if args.step is not None and not page:
        raise OSError("--step chooses the step that --record saves. Give --record PAGE too.")
    if (step := 2 if args.step is None else args.step) < 1:
        raise OSError(f"--step counts training steps from 1, so it cannot be {step}.")
    compat.install(args.device)
    sys.argv = args.script
    if not sys.flags.safe_path:
        sys.path[0] = str(script.resolve().parent)
    with _saving_a_step(page, step) if page else contextlib.nullcontext():
        return _as_main(source, str(script.absolute()))


def _as_main(source: bytes, file: str) -> int:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__file__=file, __cached__=None, __loader__=SourceFileLoader("__main__", file))
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(main))
    except SystemExit:
        raise
    except BaseException as error:
        own = error.__traceback__ and error.__traceback__.tb_next  # without this function's frame
        sys.excepthook(type(error), error.with_traceback(own), own)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


@contextlib.contextmanager
def _saving_a_step(page: Path, step: int) -> Iterator[None]:
    from edutensor import viz
    from edutensor.compat.one_step import StepWatch, watching

    outcome: list[str] = []

    def save(recording: Recording) -> None:
        try:
            viz.tabs(recording).save(page)
            print(f"edutensor run: saved training step {step} as {page}", file=sys.stderr)
        except OSError as error:  # which is no reason to stop the training
            outcome.append(f"{page} was not written: {error}")

    watch = StepWatch(step, save)
    try:
        with watching(watch):
            yield
    finally:
        if not watch.is_done:
            ran = count(watch.steps, "training step")
            reason = f"the program ended after {ran}, before step {step}"
            outcome.append(f"{page} was not written: {reason}.")
        for problem in outcome:
            print(f"edutensor run: {problem}", file=sys.stderr)
