"""Writes docs/api.md: edutensor's own names with their docstrings, and a list of PyTorch's."""

import inspect
import textwrap

import edutensor as et
from edutensor import absent
from tools.scripts import reference

PAGE = reference.ROOT / "docs" / "api.md"

INTRODUCTION = """# API reference

These are the public names, and later versions keep them working. Whatever else can be imported may
change. `help(name)` gives the arguments and the whole text. `make reference` writes this page.

[edutensor's own names](#edutensors-own-names) come first, and then [PyTorch's](#pytorchs-names).

## edutensor's own names
"""

PYTORCH = """## PyTorch's names

Apart from the [departures](coming-from-pytorch.md#departures), these mean what they mean in
PyTorch. A class also has the public methods that `dir` lists.
"""

OWN_NAMES = {
    "edutensor": """CaptureError CaptureWarning Device Recording TensorOptions best_device capture
        devices empty_cache from_blob load_recording memory_stats record register_device
        reset_peak_memory_stats set_capacity synchronize
        Tensor.mutable_data Tensor.options Tensor.shares_storage Tensor.to_numpy""",
    "edutensor.autograd": "FunctionCtx GradcheckError",
    "edutensor.testing": "Check Failure Report check_device",
}
OWN_MODULES = ("compat", "datasets", "workitems", "viz", "plugin", "course", "projects")
CHECKS = ("edutensor.course.lesson", "edutensor.projects.")


def is_own(module, name):
    if module in OWN_NAMES:
        return not {name, name.partition(".")[0]}.isdisjoint(OWN_NAMES[module].split())
    if module not in reference.modules():
        return not module.startswith("edutensor.Tensor.")
    return module in reference.PLUGINS or module.split(".")[1] in OWN_MODULES


def summary(value):
    """The first paragraph of the docstring of a function, a class or a property."""
    has_one = reference.is_function_or_class(value) or isinstance(value, property)
    text = inspect.getdoc(value) if has_one else ""
    return " ".join((text or "").split("\n\n")[0].split())


def _only_implements_the_contract(objects, name):
    owner, _, member = name.partition(".")
    bases = objects[owner].__mro__[1:] if member and owner in objects else ()
    contract = [base for base in bases if base.__module__.startswith("edutensor.plugin")]
    is_optional = member in et.plugin.FAST_KERNELS | et.plugin.CAPTURE_KERNELS
    return any(is_optional or hasattr(base, member) for base in contract)


def _table(module, objects):
    title = module if module in reference.modules() else f"What {module} gives"
    lines, fields = [f"### {title}\n", "| Name | |", "|---|---|"], {}
    for name, value in objects.items():
        if _only_implements_the_contract(objects, name):
            continue
        given, text = reference.recorded_parameters(module, name, value), summary(value)
        if not text:
            owner, _, field = name.rpartition(".")
            fields.setdefault(owner, []).append(field)
            continue
        if "." in name and given and given[0] in reference.RECEIVERS:
            given = given[1:]
        call = name if given is None else f"{name}({', '.join(given)})"
        lines.append(f"| `{call}` | {text.replace('|', '&#124;')} |")
    for owner, names in fields.items():
        lines.append(f"| {f'Fields of `{owner}`' if owner else 'Values'} | `{' '.join(names)}` |")
    return [*lines, ""]


def _listed(title, names):
    return [f"**{title}**\n", "```text", textwrap.fill(" ".join(names), 110), "```\n"]


def pytorch_names():
    """By module. The members of `Tensor` and of `nn.Module` have entries of their own."""
    found, everything = {}, reference.public_objects()
    for module in reference.modules():
        names = [name for name in everything[module] if not is_own(module, name)]
        found[module] = [name for name in names if "." not in name]
        for kind in ("Tensor", "Module"):
            members = [name.partition(".") for name in names]
            found[f"{module}.{kind}"] = [
                name for owner, _, name in members if name and owner == kind
            ]
    return {title: names for title, names in found.items() if names}


def page():
    lines, checks = [INTRODUCTION], []
    for module, objects in reference.public_objects().items():
        own = {name: value for name, value in objects.items() if is_own(module, name)}
        if module.startswith(CHECKS):
            checks.append(f"| `{module}` | `{' '.join(x for x in own if '.' not in x)}` |")
        elif own:
            lines += _table(module, own)
    lines += ["### The checks of the lessons and projects\n", "| Module | Names |", "|---|---|"]
    lines += [*checks, "", PYTORCH]
    names = pytorch_names()
    methods = set(names["edutensor.Tensor"])
    both = [x for x in names["edutensor"] if x in methods and inspect.isroutine(getattr(et, x))]
    lines += _listed("Both functions of edutensor and methods of Tensor", both)
    for title, listed in names.items():
        if title in ("edutensor", "edutensor.Tensor"):
            title, listed = f"The rest of {title}", [x for x in listed if x not in both]
        lines += _listed(title, listed)
    lines += _listed("Packages that can be imported, and raise when they are used", absent.PACKAGES)
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
