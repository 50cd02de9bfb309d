"""Writes edutensor/__init__.pyi, so that editors and type checkers see the exported names."""

import ast
from pathlib import Path

from edutensor import public

PACKAGE = Path(__file__).parents[2] / "edutensor"
STUB = PACKAGE / "__init__.pyi"
TABLES = ("FunctionsAndMethods", "Functions", "Names", "LaterNames")
IN_COMPAT = ("accelerator", "amp", "backends", "cuda", "random")


def entries(file):
    """Each name of a file's tables, with the dotted path of its value."""
    nodes = list(ast.walk(ast.parse((PACKAGE / file).read_text("utf-8"))))
    homes = {"math": "math"} | {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    tables = [node for node in nodes if isinstance(node, ast.ClassDef) and node.name in TABLES]
    for line in (line for table in tables for line in table.body):
        first, _, rest = ast.unparse(line.value).partition(".")
        for target in line.targets:
            yield target.id, f"{homes.get(first, first)}.{rest}"


def text():
    imports, assignments = ["import builtins as _builtins"], ["__version__: _builtins.str"]
    for name in public.MODULES.split():
        home = "edutensor.compat" if name in IN_COMPAT else "edutensor"
        imports.append(f"from {home} import {name} as {name}")
    for name, path in (*entries("ops/table.py"), *entries("public.py")):
        module, _, member = path.rpartition(".")
        if module in ("layout", "memory_format"):
            assignments.append(f"{name} = {path}")
        elif member == name:
            imports.append(f"from {module} import {name} as {name}")
        else:
            alias = "_" + module.rpartition(".")[2]
            imports.append(f"import {module} as {alias}")
            assignments.append(f"{name} = {alias}.{member}")
    heading = "# `make reference` writes this file from ops/table.py and public.py."
    return "\n".join([heading, *sorted(set(imports)), "", *assignments, ""])


if __name__ == "__main__":
    STUB.write_text(text(), "utf-8")
