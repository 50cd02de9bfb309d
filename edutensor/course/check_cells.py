"""An exercise is two cells in a notebook, as nbgrader requires: the answer, and then its check."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

_LAST_CHECK = re.compile(r"^check\(\s*(\w+)", re.MULTILINE)


def imports_in(codes: Iterable[str]) -> dict[str, str]:
    """For each name that some cells import, what comes before it in its import statement."""
    found: dict[str, str] = {}
    for code in codes:
        with suppress(SyntaxError):  # a cell may hold IPython's magic
            for node in ast.parse(code).body:
                if isinstance(node, ast.Import | ast.ImportFrom):
                    head = (
                        f"from {node.module} import"
                        if isinstance(node, ast.ImportFrom)
                        else "import"
                    )
                    found |= {alias.name: head for alias in node.names if not alias.asname}
    return found


def split(code: str, imports: dict[str, str]) -> tuple[str, str]:
    """The answer and the check, which repeats its imports in case a name was rebound."""
    if not (calls := list(_LAST_CHECK.finditer(code))):
        return code, ""
    lines: dict[str, list[str]] = {}
    for name in ("check", calls[-1][1]):
        if name in imports:
            lines.setdefault(imports[name], []).append(name)
    heading = "".join(f"{head} {', '.join(names)}\n" for head, names in lines.items())
    start = calls[-1].start()
    return code[:start].rstrip(), f"{heading}\n{code[start:]}".lstrip()


def for_nbgrader(kind: str, number: int) -> dict[str, Any]:
    """The metadata of an "answer", of a "check", which is worth a point, or of a "setup" cell."""
    roles = {"solution": kind == "answer", "grade": kind == "check", "locked": kind != "answer"}
    points = {"points": 1} if kind == "check" else {}
    return {"grade_id": f"{kind}-{number}", "schema_version": 3, "task": False} | roles | points
