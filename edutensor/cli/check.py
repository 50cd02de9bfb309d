"""`edutensor check DEVICE`: the conformance kit, with an exit status of 1 if the device fails."""

import argparse

from tqdm import tqdm

from edutensor.registry import Device
from edutensor.testing.kit import run_checks, select
from edutensor.testing.report import Report


def _checks(words: str) -> list[str]:
    try:
        return select(words)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("device", metavar="DEVICE", help="a name such as cpu or sim:1")
    parser.add_argument("--quick", action="store_true", help="try fewer and smaller cases")
    parser.add_argument(
        "--only",
        type=_checks,
        default="",
        metavar="WORDS",
        help="run the checks whose names have these words, as in --only 'reduce sum'",
    )


def run(args: argparse.Namespace) -> int:
    device = Device(args.device)
    checks = []
    with tqdm(total=len(args.only), unit="check", leave=False, disable=None) as progress:
        results = run_checks(device.backend, args.only, args.quick)
        for name in args.only:
            progress.set_description(name)  # it stays on the screen if the driver crashes
            checks.append(next(results))
            progress.update()
    report = Report(str(device), tuple(checks))
    print(report)
    return 0 if report.passed else 1
