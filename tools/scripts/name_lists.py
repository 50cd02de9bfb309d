"""Writes the lists of names in docs/coming-from-pytorch.md, from the library itself."""

import importlib
import inspect
from collections import defaultdict
from pathlib import Path

import edutensor as et
from edutensor import absent

PAGE = Path(__file__).parents[2] / "docs" / "coming-from-pytorch.md"
START, END = "<!-- `make reference` writes these lists. -->\n", "<!-- End of the lists. -->\n"

MODULES = """autograd autograd.functional nn nn.functional nn.init nn.utils nn.utils.rnn nn.parallel
optim optim.lr_scheduler utils.data utils.checkpoint distributions linalg cuda accelerator amp
backends random profiler serialization"""
OWN_METHODS = {"options", "shares_storage", "mutable_data", "to_numpy"}
OWN_NAMES = """Device devices best_device register_device synchronize memory_stats empty_cache
reset_peak_memory_stats set_capacity TensorOptions from_blob record load_recording Recording viz
course datasets testing compat capture CaptureError CaptureWarning workitems"""


def groups():
    """The names of `edutensor` and of a tensor, by what they are."""
    methods = {name for name in dir(et.Tensor) if name[0] != "_"} - OWN_METHODS
    top = set(et.__all__) - set(OWN_NAMES.split())
    found = defaultdict(list)
    for name in sorted(methods | top, key=str.lower):
        is_function = name in top and inspect.isroutine(getattr(et, name))
        if name in methods and is_function:
            found["both functions and methods"].append(name)
            continue
        if name in methods:
            kind = (
                "methods that work in place" if name[-1] == "_" else "other methods and attributes"
            )
            found[kind].append(name)
        if name in top:
            found["other functions" if is_function else "classes, constants and modules"].append(
                name
            )
    own = {
        "functions that PyTorch lacks": OWN_NAMES.split(),
        "methods that PyTorch lacks": OWN_METHODS,
    }
    return dict(sorted(found.items())) | {kind: sorted(names) for kind, names in own.items()}


def module(path):
    return getattr(et, path, None) or importlib.import_module(f"edutensor.{path}")


def page():
    rows = {kind: names for kind, names in groups().items() if "lacks" in kind}
    rows["in `backends`"] = sorted(module("backends").__all__)
    rows["packages that only import"] = absent.PACKAGES
    table = "".join(f"| {kind} | `{' '.join(names)}` |\n" for kind, names in rows.items())
    text = PAGE.read_text("utf-8")
    before, after = text.split(START)[0], text.split(END)[1]
    return f"{before}{START}\n| Kind | Names |\n|---|---|\n{table}\n{END}{after}"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
