"""Derivatives of a function at a point: Jacobians, Hessians, and their products with vectors.

All come from backward passes. A Jacobian takes one for each element of the output. `jvp`
differentiates a backward pass, which is linear in the gradient that it starts from.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from edutensor import absent, core
from edutensor.autograd.gradients import grad
from edutensor.autograd.modes import enable_grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Func = Callable[..., Any]


def _tensors(given: Any, name: str) -> tuple[Any, ...]:
    each = given if isinstance(given, tuple) else (given,)
    if not all(isinstance(x, core.Tensor) for x in each):
        raise TypeError(f"{name} must be a tensor or a tuple of tensors.")
    return each


def _like(given: Any, results: Sequence[Any]) -> Any:
    return tuple(results) if isinstance(given, tuple) else results[0]


def _finished(given: Any, results: Sequence[Any], create_graph: bool) -> Any:
    return _like(given, [x if create_graph else x.detach() for x in results])


def _called(func: Func, inputs: Any, create_graph: bool) -> tuple[Any, Any, Any]:
    """The tensors to differentiate by, what `func` returns for them, and that as a tuple."""
    xs = [
        x.clone() if create_graph and x.requires_grad else x.detach().requires_grad_()
        for x in _tensors(inputs, "inputs")
    ]
    returned = func(*xs)
    return xs, returned, _tensors(returned, "The function's result")


def _pulled_back(ys: Any, xs: Any, seeds: Any, create_graph: bool, strict: bool) -> list[Any]:
    """`grad`, with zeros where an output does not depend on an input."""
    used = [(y, seed) for y, seed in zip(ys, seeds, strict=True) if y.requires_grad]
    outputs, starts = [y for y, _ in used], [seed for _, seed in used]
    found = grad(outputs, xs, starts, True, create_graph, True, True) if used else [None] * len(xs)
    if strict and (len(used) < len(ys) or any(g is None for g in found)):
        raise RuntimeError("An output does not depend on an input. For zeros, pass strict=False.")
    return [x.new_zeros(x.shape) if g is None else g for x, g in zip(xs, found, strict=True)]


def _vectors(v: Any, like: Any) -> Sequence[Any]:
    if v is None and len(like) == 1 and like[0].numel() == 1:
        return [like[0].new_ones(like[0].shape)]
    shapes = [tuple(x.shape) for x in like]
    if v is None or [x.shape for x in _tensors(v, "v")] != shapes:
        raise RuntimeError(f"v must have a tensor for each of the shapes {shapes}.")
    return _tensors(v, "v")


def _gradient_of(func: Func, strict: bool, values: list[Any]) -> Func:
    """The gradient of a function, as a function. The function's own result goes into `values`."""

    def gradient(*xs: Any) -> Any:
        y = func(*xs)
        if not isinstance(y, core.Tensor) or y._array.size != 1:
            raise RuntimeError("A Hessian needs a function that returns a tensor of one element.")
        values.append(y)
        return tuple(_pulled_back([y], xs, [None], True, strict))

    return gradient


def vjp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The function's result, and `v` times its Jacobian."""
    with enable_grad():
        xs, returned, ys = _called(func, inputs, create_graph)
        product = _pulled_back(ys, xs, _vectors(v, ys), create_graph, strict)
    return _finished(returned, ys, create_graph), _finished(inputs, product, create_graph)


def jvp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The function's result, and its Jacobian times `v`."""
    with enable_grad():
        xs, returned, ys = _called(func, inputs, create_graph)
        seeds = [y.new_zeros(y.shape, requires_grad=True) for y in ys]
        linear = _pulled_back(ys, xs, seeds, True, strict)
        product = _pulled_back(linear, seeds, _vectors(v, xs), create_graph, strict)
    return _finished(returned, ys, create_graph), _finished(returned, product, create_graph)


def jacobian(
    func: Func,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For each output and input, the derivatives in the shape `output.shape + input.shape`.

    `vectorize` and `strategy` are hints for speed.
    """
    blocks = []
    with enable_grad():
        xs, returned, ys = _called(func, inputs, create_graph)
        for y in ys:
            tables = [x.new_zeros(y.numel(), *x.shape) for x in xs]
            for n, element in enumerate(y.reshape(-1)):
                rows = _pulled_back([element], xs, [None], create_graph, strict)
                for table, row in zip(tables, rows, strict=True):
                    table[n] = row
            blocks.append(_like(inputs, [t.reshape((*y.shape, *t.shape[1:])) for t in tables]))
    return _like(returned, blocks)


def hessian(
    func: Func,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The Jacobian of the gradient of a function whose result is one number."""
    return _like(inputs, jacobian(_gradient_of(func, strict, []), inputs, create_graph, strict))


def vhp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The function's result, and `v` times its Hessian. As that is symmetric, `hvp` is the same."""
    values: list[Any] = []
    product = vjp(_gradient_of(func, strict, values), inputs, v, create_graph, strict)[1]
    return _finished(None, values, create_graph), product


hvp = vhp

absent.explain_missing_names(globals())
