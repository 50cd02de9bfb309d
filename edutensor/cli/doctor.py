"""`edutensor doctor`: which devices work on this machine, and what to do about the others."""

import argparse
import json
from dataclasses import asdict

from edutensor.testing.diagnosis import diagnose


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the same facts as JSON")


def run(args: argparse.Namespace) -> int:
    diagnosis = diagnose()
    facts = {"format": 1, "healthy": diagnosis.healthy, **asdict(diagnosis)}
    print(json.dumps(facts, indent=2) if args.json else diagnosis)
    return 0 if diagnosis.healthy else 1
