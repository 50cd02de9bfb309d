"""What `capture` knows of code that it cannot read. Whatever is not listed here keeps a step eager.

A function is pure if its result follows from its arguments, and it changes nothing but them.
"""

import functools
import types
from typing import Any

import numpy as np


def _in(module: str, names: str) -> set[str]:
    return {f"{module}.{name}" for name in names.split()}


# `print` is on the list because a traced call that prints is refused.
_PURE = {
    *_in("builtins", "abs all any ascii bin callable chr divmod format hash hex isinstance iter"),
    *_in("builtins", "issubclass len max min next oct ord pow print repr round sorted sum"),
    *_in("builtins", "getattr hasattr setattr delattr vars dir"),
    *_in("numpy", "arange array asarray ascontiguousarray empty eye full identity ones tri zeros"),
    *_in("numpy", "dtype errstate finfo iinfo ndarray"),
    *_in("types", "GenericAlias SimpleNamespace UnionType"),
    *_in("typing", "Generic cast"),
}
_PURE_MODULES = {"abc", "cmath", "collections", "functools", "itertools", "math", "operator"}
_PURE_MODULES |= {"_bisect", "_collections", "_functools", "_heapq", "_operator", "_typing"}

# These types are written in C. An instance of the first kind never changes in a way that matters.
CONSTANTS = {
    *_in("builtins", "getset_descriptor member_descriptor NotImplementedType"),
    *_in("collections", "_tuplegetter") | _in("_collections", "_tuplegetter"),
    *_in("sys", "float_info version_info"),
    *_in("functools", "_lru_list_elem") | _in("_abc", "_abc_data"),
}
# An instance of the second kind has no state but the objects that it refers to.
WRAPPERS = {
    *_in("builtins", "classmethod method property slice staticmethod"),
    *_in("builtins", "dict_items dict_keys dict_values mappingproxy"),
    *_in("functools", "_lru_cache_wrapper partial"),
    *_in("operator", "itemgetter"),
    *_in("types", "GenericAlias UnionType"),
}

# A widget keeps its values in one table, beside its connection to the browser. The search takes
# the named ones from there, which is all that these two functions do.
TRAIT_GETTERS = _in("traitlets.traitlets", "TraitType.__get__ TraitType.get")

# The parts of edutensor that do more than compute: they use files, counters or settings.
_IMPURE_PARTS = {
    "profiler",
    "tensorboard",
    "checkpoints",
    "datasets",
    "hints",
    "testing",
    "viz",
    "workers",
    "workitems",
}
_IMPURE_FUNCTIONS = {
    *("memory_stats", "reset_peak_memory_stats", "empty_cache", "set_capacity", "mem_get_info"),
    *("initial_seed", "get_rng_state", "get_state", "data_ptr", "storage_offset"),
    *("current_device", "set_device", "register_device", "set_printoptions", "load_recording"),
    "set_default_dtype",
}
_IMPURE_METHODS = ("TimingEvent.", "Optimizer.__repr__")


@functools.cache
def is_ours(module: str | None) -> bool:
    return str(module).partition(".")[0] == "edutensor"


@functools.cache
def has_effects(module: str, function: str) -> bool:
    """Whether one of our own functions does something that a replay would not repeat."""
    is_listed = function.rpartition(".")[2] in _IMPURE_FUNCTIONS
    is_part = not _IMPURE_PARTS.isdisjoint(module.split("."))
    return is_listed or is_part or function.startswith(_IMPURE_METHODS)


def full_name(value: Any) -> str:
    return f"{value.__module__}.{value.__qualname__}"


def is_pure(value: Any) -> bool:
    """Whether a function or a class is pure, so that there is no need to look inside it."""
    if isinstance(value, np.ufunc):  # `frompyfunc` makes others, around any function
        return vars(np).get(value.__name__) is value
    if isinstance(value, type(np.sum)):  # numpy's functions of arrays
        return not value.__name__.startswith("save")
    if isinstance(value, type) and is_native(value):
        is_plain = value.__module__ == "builtins" or issubclass(value, np.number | np.bool_)
        return is_plain or value.__module__ in _PURE_MODULES or full_name(value) in _PURE
    if isinstance(value, types.BuiltinFunctionType):
        return value.__module__ in _PURE_MODULES or full_name(value) in _PURE
    return value.__module__ == "abc" or full_name(value) in _PURE


def is_trait(kind: type) -> bool:
    return any(full_name(x) == "traitlets.traitlets.BaseDescriptor" for x in kind.__mro__)


def is_large(value: Any) -> bool:
    """To compare an array of over 1 MiB at every call would cost more than a replay saves."""
    return isinstance(value, np.ndarray) and value.nbytes > 2**20


def is_native(kind: type) -> bool:
    """Whether a class is written in C, so that its instances may have state that Python hides."""
    members, is_immutable = vars(kind), kind.__flags__ & 1 << 8
    methods = (
        types.MethodDescriptorType,
        types.ClassMethodDescriptorType,
        types.WrapperDescriptorType,
    )
    return bool(
        is_immutable
        or getattr(members.get("__new__"), "__self__", None) is kind
        or any(type(x) in methods and x.__objclass__ is kind for x in members.values())
    )
