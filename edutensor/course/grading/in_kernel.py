"""The first thing that a kernel runs when it marks a notebook, before any of the student's code."""

import os
import sys
from importlib import import_module
from typing import Any


def prepare(shell: Any, memory: int, modules: list[str]) -> None:
    """Limit the memory, drop all output but errors, and undo changes to the checks' modules."""
    os.environ["NBGRADER_EXECUTION"] = "autograde"
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
    shell.display_formatter.format = lambda *args, **kwargs: ({}, {})
    tables = [vars(import_module(name)) for name in ("edutensor.course.checking", *modules)]
    saved = [dict(table) for table in tables]

    def restore(info: object) -> None:
        os.environ["NBGRADER_EXECUTION"] = "autograde"
        for table, names in zip(tables, saved, strict=True):
            table.update(names)

    shell.events.register("pre_run_cell", restore)
