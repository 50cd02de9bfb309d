"""How a notebook shows a recording, and the `%%edutensor` magic, which records a whole cell.

`edutensor.public` registers both, so this module imports nothing heavy until a cell needs it.
"""

import ast
import keyword
import re
import sys
from functools import partial, update_wrapper
from typing import Any

from edutensor import viz
from edutensor.recording.core import viewers

_DEPTH = r"(?<!\S)depth\s*=\s*(\d+)(?!\S)"


def register() -> None:
    """Show recordings as their views, and add the magic to the IPython shell, if one is running."""
    viewers.append(lambda recording: viz.tabs(recording))
    ipython = sys.modules.get("IPython")
    if shell := ipython and ipython.get_ipython():
        magic = update_wrapper(partial(_run_cell, shell), _run_cell)
        shell.register_magic_function(magic, "cell", "edutensor")


def _run_cell(shell: Any, line: str, cell: str) -> None:
    """Record this cell and show its views.

    `%%edutensor rec` also keeps the recording as `rec`, and `depth=2` opens two levels of modules.
    """
    from IPython.core.error import UsageError
    from IPython.display import display

    words = line.partition("#")[0]
    depths = re.findall(_DEPTH, words)
    name, depth = re.sub(_DEPTH, "", words, count=1).strip(), int(depths[0]) if depths else None
    if name and (not name.isidentifier() or keyword.iskeyword(name)):
        raise UsageError(
            f"%%edutensor takes at most a name for the recording, and depth=N, not {name!r}."
        )

    variables = shell.user_ns
    # IPython has taken off the magic's own line, and takes off blank ones. They are put back, so
    # that lines have the numbers that the student sees.
    blank = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = "\n" * (1 + blank) + shell.transform_cell(cell)
    file = shell.compile.cache(source, len(variables.get("In", " ")) - 1)
    body = ast.parse(source, file).body
    if body and isinstance(last := body[-1], ast.Expr):
        body[-1] = ast.copy_location(
            ast.Assign([ast.Name("_result_", ast.Store())], last.value), last
        )
    # The `with` must be part of the cell, as a recording takes names from the code around it.
    program: Any = ast.parse("with __import__('edutensor').record() as _recording_: pass")
    program.body[0].body += body
    code = compile(ast.fix_missing_locations(program), file, "exec")

    try:
        exec(code, shell.user_global_ns, variables)
    finally:  # After an error, the views show how far the cell got.
        result, recording = variables.pop("_result_", None), variables.pop("_recording_", None)
        if name:
            variables[name] = recording
        if result is not None and not cell.rstrip().endswith(";"):
            display(result)  # type: ignore[no-untyped-call]
        display(viz.tabs(recording, depth))  # type: ignore[no-untyped-call]
