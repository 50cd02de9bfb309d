"""Turning the device that a notebook has defined into a package that pip can install."""

import ast
import inspect
import symtable
import sys
import textwrap
import zlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from edutensor.plugin import Backend
from edutensor.saving import replace_file


def write_package(folder: Path, pyproject: str, make_backend: Callable[[], Backend]) -> None:
    """Write `pyproject.toml` and `edutensor_slate.py`, unless that would lose someone's edits."""
    module = module_text(make_backend, "from edutensor.plugin import Plugin")
    module += f"\n\nplugin = Plugin(contract=1, backends=lambda: [{make_backend.__name__}()])\n"
    files = {folder / "pyproject.toml": pyproject, folder / "edutensor_slate.py": module}
    for path in filter(Path.exists, files):
        first_line, _, rest = path.read_text("utf-8", "replace").partition("\n")
        if first_line != _stamp(rest):
            print(
                f"Nothing was written: {path} holds changes that are not from this notebook. To "
                "get a fresh package, rename its folder, and run this cell again.",
                file=sys.stderr,
            )
            return
    folder.mkdir(exist_ok=True)
    for path, text in files.items():
        replace_file(path, f"{_stamp(text)}\n{text}".encode())
        print(f"wrote {path.as_posix()}")


def _stamp(text: str) -> str:
    checksum = zlib.crc32(text.encode())
    return f"# Written by lesson 11, which replaces it unless you edit it. CRC-32: {checksum:08x}"


def module_text(function: Callable[..., object], *more_imports: str) -> str:
    """The source of a notebook's function, after that of all that it uses, with their imports.

    Raises ValueError if it uses a variable whose value cannot be written as code.
    """
    names = inspect.unwrap(function).__globals__
    imports = list(more_imports)
    definitions: list[str] = []
    seen: set[str] = set()

    def add(name: str) -> None:
        seen.add(name)
        value = names[name]
        home, own = getattr(value, "__module__", None), getattr(value, "__name__", None)
        if isinstance(value, ModuleType):
            imports.append(f"import {own}" + f" as {name}" * (own != name))
        elif home != names["__name__"] and (place := _importable(value, home, own)):
            imports.append(f"from {place} import {own}" + f" as {name}" * (own != name))
        else:
            text = _definition(name, value)
            for used in _globals_in(text):
                if used in names and used not in seen:
                    add(used)
            definitions.append(text)

    add(function.__name__)
    return "\n\n\n".join(["\n".join(sorted(set(imports), key=_import_order)), *definitions]) + "\n"


def _import_order(line: str) -> tuple[bool, str]:
    return line.startswith("from"), line


def _importable(value: object, home: str | None, name: str | None) -> str | None:
    """The shortest name of a module that offers the value, since inner modules may move."""
    parts = (home or "numpy").split(".")  # older ufuncs name no module
    places = (".".join(parts[: count + 1]) for count in range(len(parts)))
    return next((p for p in places if getattr(sys.modules.get(p), name or "", None) is value), None)


def _definition(name: str, value: Any) -> str:
    own = getattr(value, "__name__", name)
    alias = f"\n\n\n{name} = {own}" * (own != name)
    if inspect.isfunction(inspect.unwrap(value)) and own != "<lambda>":
        return textwrap.dedent(inspect.getsource(value)).rstrip() + alias
    if inspect.isclass(value):  # Python cannot find a class's source in a notebook
        members = [
            _definition(key, getattr(member, "fget", member))
            for key, member in vars(value).items()
            if callable(member) or not key.startswith(("__", "_abc_"))
        ]
        bases = ", ".join(base.__name__ for base in value.__bases__)
        body = textwrap.indent("\n\n".join(members or ["pass"]), "    ")
        return f"class {own}({bases}):\n{body}{alias}"
    return f"{name} = {_literal(name, value)}"


def _literal(name: str, value: Any) -> str:
    """A constant, or a table of numpy's functions such as {"sum": np.sum}."""
    if isinstance(value, dict):
        pairs = (f"{_literal(name, key)}: {_literal(name, each)}" for key, each in value.items())
        return "{" + ", ".join(pairs) + "}"
    own = getattr(value, "__name__", None)
    if own and _importable(value, "numpy", own):
        return f"np.{own}"
    try:
        ast.literal_eval(repr(value))
    except (SyntaxError, ValueError):
        raise ValueError(
            f"Your code uses the variable `{name}`, whose value cannot be written into a module. "
            "Set it inside the function that needs it, or define it with `def`."
        ) from None
    return repr(value)


def _globals_in(text: str) -> list[str]:
    """The global names that some code reads, at any depth of nesting."""
    found, tables = [], [symtable.symtable(text, "<notebook>", "exec")]
    for table in tables:
        # In a class, `matmul = staticmethod(matmul)` reads the global before it sets its own.
        is_class = isinstance(table, symtable.Class)
        read = [symbol for symbol in table.get_symbols() if symbol.is_referenced()]
        found += [symbol.get_name() for symbol in read if symbol.is_global() or is_class]
        tables += table.get_children()
    return found
