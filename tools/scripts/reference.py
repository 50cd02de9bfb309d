"""Finds the public names, and adds new ones to tests/surface.json.

A documented name must stay and keep taking its arguments, unless CHANGELOG.md has an upgrade step.
"""

import argparse
import dataclasses
import enum
import functools
import importlib
import inspect
import json
import pkgutil
import re
from pathlib import Path

import edutensor as et
from edutensor import cli
from edutensor.course import handouts

ROOT = Path(__file__).parents[2]
RECORD = ROOT / "tests" / "surface.json"

PARTS = "autograd nn nn.functional nn.init nn.utils optim optim.lr_scheduler utils.data"
PARTS += (
    " utils.checkpoint nn.utils.rnn nn.parallel distributions linalg compat cuda accelerator amp"
)
PARTS += " autograd.functional profiler serialization utils.tensorboard"
PARTS += " backends random datasets workitems viz plugin testing course"
RECEIVERS = ("self", "input", "x", "tensor")
PLUGINS = ["edutensor_cpu", "edutensor_meta", "edutensor_sim", "edutensor_opencl"]


def returned():
    """Classes that nobody imports, by the public path that gives one. Their modules may move."""
    x = et.ones(2, requires_grad=True)
    with et.record() as rec:
        y = x * x
    examples = {
        "Tensor.storage()": x.storage(),
        "memory_stats()": et.memory_stats(),
        "Tensor.register_hook()": x.register_hook(print),
        "Tensor.max()": x.max(0),
        "Recording.log": rec.log,
        "viz.graph()": et.viz.graph(rec),
        "viz.conversions()": et.viz.conversions(rec),
        "viz.timeline()": et.viz.timeline(rec),
        "viz.training()": et.viz.training(),
    }
    kinds = {path: [type(example)] for path, example in examples.items()}
    kinds["Tensor.grad_fn"] = [type(y.grad_fn)]
    tables = vars(inspect.getmodule(type(rec.log))).values()
    kinds["Recording.log"] = list(filter(dataclasses.is_dataclass, tables))
    return {f"edutensor.{path}": {k.__name__: k for k in found} for path, found in kinds.items()}


@functools.cache
def modules():
    lessons = [m.name for m in pkgutil.iter_modules(et.course.__path__) if m.name[:6] == "lesson"]
    parts = [*PARTS.split(), *(f"course.{name}" for name in lessons if name[6:].isdigit())]
    parts += [f"projects.{name}" for name in handouts.NAMES]
    return ["edutensor", *(f"edutensor.{part}" for part in parts), *PLUGINS]


def resolved(path):
    """A module by its public path. A few are attributes, whose files lie elsewhere."""
    return getattr(et, path.removeprefix("edutensor."), None) or importlib.import_module(path)


def _is_ours(kind):
    return kind.__module__.startswith("edutensor")


def _members(kind, listed):
    """What a class offers, apart from what it inherits unchanged from another listed class."""
    if hasattr(kind, "next_functions"):  # the rest of a node is the walk's own business
        return {name: getattr(kind, name) for name in ("name", "next_functions", "variable")}
    found = {}
    for base in filter(_is_ours, reversed(kind.__mro__)):
        if base is not kind and base in listed:
            found.clear()
            continue
        names = [*vars(base), *vars(base).get("__annotations__", ())]
        found |= {name: getattr(kind, name, None) for name in names if name[0] != "_"}
    return found


def public_objects():
    """Every public object, by the public module or call that gives it, and then by its name."""
    tops = {
        path: {name: getattr(module, name) for name in module.__all__}
        for path, module in zip(modules(), map(resolved, modules()), strict=True)
    } | returned()
    listed = {x for names in tops.values() for x in names.values() if inspect.isclass(x)}
    seen, result = set(), {}
    for module, names in tops.items():
        objects = result[module] = {}
        for name, value in sorted(names.items()):
            if inspect.ismodule(value):
                continue
            objects[name] = value
            if inspect.isclass(value) and value not in seen:
                seen.add(value)
                members = sorted(_members(value, listed).items())
                objects |= {f"{name}.{member}": x for member, x in members}
    return result


def is_function_or_class(value):
    return callable(value) and (
        inspect.isroutine(value) or (inspect.isclass(value) and _is_ours(value))
    )


def parameters(value):
    """Each parameter as `name`, `name=default`, `*name` or `**name`, with `/` and `*` as marks."""
    if not is_function_or_class(value):
        return None
    if inspect.isclass(value):
        makers = [base for base in value.__mro__ if {"__init__", "__new__"} & set(vars(base))]
        if not _is_ours(makers[0]) or issubclass(value, enum.Enum):
            return None
    plain = [
        p.replace(
            annotation=p.empty, default=p.default if p.default is p.empty else _Shown(p.default)
        )
        for p in inspect.signature(value).parameters.values()
    ]
    return [part for part in str(inspect.Signature(plain))[1:-1].split(", ") if part]


@dataclasses.dataclass
class _Shown:
    default: object

    def __repr__(self):
        text = repr(self.default).replace(", ", ",")
        return "..." if re.search(r"<|\(.+=", text) else text


def commands():
    """The arguments of each command, as `--flag` or as the name of a positional one."""
    found = {}
    for name, command in cli._COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        module = importlib.import_module(f"edutensor.cli.{command.module}")
        getattr(module, command.add_arguments)(parser)
        for action in parser._actions:
            for flag in action.option_strings or [action.dest]:
                found[f"edutensor {name} {flag}"] = None
    return found


def recorded_parameters(module, name, value):
    """A method's first parameter is always `self`. A class that only a call gives has none."""
    given = parameters(value)
    if inspect.isclass(value) and module not in modules():
        return None
    is_method = "." in name and given and given[0] in RECEIVERS
    return ["self", *given[1:]] if is_method else given


def surface():
    """The parameters of every name that the reference lists, or None for one that is not called."""
    return commands() | {
        f"{module}:{name}": recorded_parameters(module, name, value)
        for module, objects in public_objects().items()
        for name, value in objects.items()
    }


if __name__ == "__main__":
    recorded = json.loads(RECORD.read_text("utf-8")) if RECORD.exists() else {}
    entries = sorted((surface() | recorded).items())
    rows = ",\n".join(f"{json.dumps(name)}: {json.dumps(given)}" for name, given in entries)
    RECORD.write_text(f"{{\n{rows}\n}}\n", "utf-8")
