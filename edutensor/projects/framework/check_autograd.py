"""The checks of stages 5 to 7, on `autograd.py`."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

import edutensor as et
from edutensor.course.checking import require, tried
from edutensor.projects.framework import stand_ins
from edutensor.projects.framework.bridge import as_numpy, from_numpy, mirrored, ours
from edutensor.projects.framework.harness import random_array, stages
from edutensor.projects.stages import Code, agrees

_GRADIENT_HINTS = {
    "relu": "It is the given gradient where the input is above 0, and 0 elsewhere, also at 0.",
    "windows": "The images and the gradient may have any strides. So read the gradient with "
    ".flat(), and find the places in the array of sums from that array's own strides. Add with "
    "`np.add.at`, since `+=` adds only once at a place that repeats.",
}
_VALUE_HINTS = {
    "conv2d": "`view` never reorders elements. To move the filters' axis, in the weight or in the "
    "result, use `transpose`.",
    "cross_entropy": "It is the mean, over the rows, of -log of the label's probability.",
}


def compare_op(
    code: Code, name: str, op: Any, reference: Any, leaves: list[Any], *rest: Any, hint: str = ""
) -> Any:
    """An op's value, and what its rules give each input, against ours."""
    what = f"{name}({', '.join([*(f'shape {x.shape}' for x in leaves), *map(str, rest)])})"
    inputs = [ours(x.value, tracked=True) for x in leaves]
    expected = reference(*inputs, *rest)
    with tried(f"In {what}"):
        out = op(*leaves, *rest)
    kind = type(out).__name__
    require(isinstance(out, code.Tensor), f"{what} should return a Tensor, not a {kind}.")
    agrees(
        what,
        as_numpy(out.value, f"The value of {what}"),
        expected,
        hint or _VALUE_HINTS.get(name, ""),
    )
    seed = random_array(code, *out.shape)
    for number, (parent, rule) in enumerate(out.parents):
        is_tensor = isinstance(parent, code.Tensor)
        require(is_tensor, f"Parent {number + 1} of {what} should be a Tensor, such as `a` itself.")
        with tried(f"In rule {number + 1} of {what}"):
            share = as_numpy(rule(seed), f"What rule {number + 1} of {what} gives")
        require(
            share.shape == parent.shape,
            f"Rule {number + 1} of {what} gives shape {share.shape} to a parent of shape "
            f"{parent.shape}. A gradient has its tensor's shape, so undo any broadcasting "
            "with `sum_to`, and undo a permutation with its inverse.",
        )
    with tried(f"In the backward of {what}"):
        twins = mirrored(code, out)
        twins[out].backward(ours(seed))
    truths = et.autograd.grad(expected, inputs, ours(seed))
    hint = _GRADIENT_HINTS.get(
        name, "A rule must use the gradient that it is given, in any strides."
    )
    for number, (x, truth) in enumerate(zip(leaves, truths, strict=True), 1):
        fix = "Build it from ops, or list it in `parents`."
        require(x in twins, f"No rule of {what} leads to input {number}. {fix}")
        agrees(f"The gradient of {what} for input {number}", twins[x].grad, truth, hint)
    return out


def _check_op(code: Code, name: str, shapes: list[tuple[int, ...]], *rest: Any) -> tuple[Any, Any]:
    leaves = [code.Tensor(random_array(code, *shape)) for shape in shapes]
    buffer = leaves[0].value.buffer
    buffer[:] = abs(buffer) + 0.1 if name == "log" else buffer * (np.arange(len(buffer)) != 1)
    reference, _ = stand_ins.OUR_OPS[name]
    return leaves[0], compare_op(code, name, getattr(code, name), reference, leaves, *rest)


@stages.stage(5, *stand_ins.OPS)
def ops(code: Code) -> str:
    """Stage 5: nine ops, with their derivatives."""
    for name in ("add", "mul"):
        for shapes in ([(2, 3), (2, 3)], [(3, 1), (2, 1, 4)], [(2,), ()]):
            _check_op(code, name, list(shapes))
    for name in ("exp", "log", "relu"):
        _check_op(code, name, [(2, 3)])
    for name, setting in (("total", (0, 2)), ("view", (6, 4)), ("transpose", (1, 2, 0))):
        _check_op(code, name, [(2, 3, 4)], setting)
    _check_op(code, "dot", [(2, 3), (3, 4)])
    return "All nine agree with edutensor, forward and backward."


def _grad_of(leaf: Any, case: str) -> Any:
    require(
        leaf.grad is not None,
        f"{case}, the leaf's .grad is still None. Set it when the leaf is ready. A tensor never "
        "gets ready if its count is too high, so count each tensor's parents only once.",
    )
    return as_numpy(leaf.grad, f"{case}, the leaf's .grad")


@stages.stage(6, *stand_ins.WALK)
def walk(code: Code) -> str:
    """Stage 6: `backward`."""
    calls: Counter[object] = Counter()

    def scaled(*terms: tuple[Any, float]) -> Any:
        def rule(factor: float, key: object) -> Any:
            def call(grad: Any) -> Any:
                calls[key] += 1
                require(
                    calls[key] == 1,
                    "A rule is called twice. Call a tensor's rules only when all the shares of "
                    "its gradient have arrived.",
                )
                values = as_numpy(grad, "The gradient that a rule gets")
                # A share may be the gradient itself, so the walk must not write into one.
                return grad if factor == 1 else from_numpy(code, values * factor)

            return call

        parents = [(x, rule(factor, object())) for x, factor in terms]
        return code.Tensor(code.array([1.0]), "sum", parents)

    def expect(case: str, root: Any, leaf: Any, truth: float, hint: str) -> None:
        too_deep = "the graph is too deep for recursion. Keep a list as your stack."
        with tried(case, {"recursion": too_deep}):
            code.backward(root)
        agrees(f"{case}, x.grad", _grad_of(leaf, case), [truth], hint)

    x = code.tensor([1.0])
    hint = "Start from a gradient of 1, in the root's shape."
    expect("For 3 * (2 * x)", scaled((scaled((x, 2)), 3)), x, 6, hint)
    hint = "A leaf's new gradient is added to its old .grad."
    expect("After a second backward, of 4 * x", scaled((x, 4)), x, 10, hint)
    for turn in (1, -1):
        h = scaled((x := code.tensor([1.0]), 2))
        root = scaled(*[(h, 1), (scaled((h, 3), (h, 5)), 1)][::turn])
        hint = "A tensor that is used several times gets the sum of its shares."
        expect("For h = 2 * x and h + (3 * h + 5 * h)", root, x, 18, hint)
    h = scaled((x := code.tensor([1.0]), 2))
    for which, truth in (("first", 6), ("second", 12)):
        calls.clear()
        hint = "Only leaves keep a gradient. Keep the others in a dict that each call starts anew."
        expect(
            f"After the {which} backward through the same h = 2 * x", scaled((h, 3)), x, truth, hint
        )
    for shape in ((), (1, 1)):
        x = code.tensor(np.ones(shape))
        with tried(case := f"For a root of shape {shape} that is a leaf"):
            code.backward(x)
        hint = "The first gradient is a 1 in the root's shape."
        agrees(f"{case}, its .grad", _grad_of(x, case), np.ones(shape), hint)
    x = code.tensor([1.0])
    root = scaled((scaled((x, 1)), 1), (scaled((x, 1)), 1), (scaled((x, 1)), 1))
    expect("For x + x + x", root, x, 3, "Several shares may be one Array. Add them into a new one.")
    y = x = code.tensor([1.0])
    for _ in range(3500):
        y = scaled((y, 0.5), (y, 0.5))
    expect("For a chain of 3,500 ops", y, x, 1, "")
    return "Each rule ran once, with a complete gradient."


@stages.stage(7, *stand_ins.CONVOLUTION)
def convolution(code: Code) -> str:
    """Stage 7: `windows` and `conv2d`."""
    images, out = _check_op(code, "windows", [(2, 3, 4, 5)], 2)
    require(
        out.value.buffer is images.value.buffer,
        "windows has the right values, but it is a copy. Keep the images' buffer, and give "
        "each of the six axes one of the images' strides.",
    )
    _check_op(code, "conv2d", [(2, 3, 5, 4), (4, 3, 2, 2)])
    _check_op(code, "conv2d", [(1, 2, 3, 5), (1, 2, 3, 3)])
    return "Your convolution agrees with edutensor's, forward and backward."
