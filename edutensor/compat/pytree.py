"""Takes nested containers apart into their leaves, and puts them together again."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

Flatten = Callable[[Any], tuple[Iterable[Any], Any]]
Unflatten = Callable[[list[Any], Any], Any]

_NAMED_TUPLE = object()
_containers: dict[Any, tuple[Flatten, Unflatten]] = {
    list: (lambda x: (x, None), lambda values, _: values),
    tuple: (lambda x: (x, None), lambda values, _: tuple(values)),
    _NAMED_TUPLE: (lambda x: (x, type(x)), lambda values, kind: kind(*values)),
}


def register_pytree_node(
    cls: type, flatten_fn: Flatten, unflatten_fn: Unflatten, **for_export: Any
) -> None:
    """Make a class a container. `flatten_fn` gives its values, and what `unflatten_fn` needs."""
    _containers[cls] = flatten_fn, unflatten_fn


def _register_mapping(cls: type) -> None:
    register_pytree_node(
        cls, lambda x: (x.values(), list(x)), lambda xs, keys: cls(zip(keys, xs, strict=True))
    )


_register_mapping(dict)
_register_mapping(OrderedDict)


@dataclass
class TreeSpec:
    """A tree without its leaves. The type of a leaf is None."""

    type: Any = None
    context: Any = None
    children_specs: tuple[TreeSpec, ...] = ()

    @property
    def num_leaves(self) -> int:
        return sum(child.num_leaves for child in self.children_specs) if self.type else 1

    def _filled(self, leaves: Iterator[Any]) -> Any:
        if self.type is None:
            return next(leaves)
        values = [child._filled(leaves) for child in self.children_specs]
        return _containers[self.type][1](values, self.context)


def tree_flatten(tree: Any) -> tuple[list[Any], TreeSpec]:
    """The leaves from left to right, and the structure around them."""
    kind = _NAMED_TUPLE if isinstance(tree, tuple) and hasattr(tree, "_fields") else type(tree)
    if kind not in _containers:
        return [tree], TreeSpec()
    values, context = _containers[kind][0](tree)
    children = [tree_flatten(value) for value in values]
    spec = TreeSpec(kind, context, tuple(spec for _, spec in children))
    return [leaf for leaves, _ in children for leaf in leaves], spec


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    """The tree that has this structure and these leaves."""
    leaves = list(leaves)
    if len(leaves) != treespec.num_leaves:
        raise ValueError(f"This tree has {treespec.num_leaves} leaves, not {len(leaves)}.")
    return treespec._filled(iter(leaves))


def tree_map(func: Callable[[Any], Any], tree: Any) -> Any:
    """The tree with `func(leaf)` in place of each leaf."""
    leaves, spec = tree_flatten(tree)
    return tree_unflatten(map(func, leaves), spec)
