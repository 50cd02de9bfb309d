"""The checks of the project "A framework of your own". Each takes the project's folder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import edutensor as et
import edutensor.nn.functional as F
from edutensor.course.checking import require, tried
from edutensor.projects.framework import stand_ins
from edutensor.projects.framework.bridge import (
    as_numpy,
    from_numpy,
    mirrored,
    ours,
    recorded,
    strided,
)
from edutensor.projects.stages import Code, Stages, agrees

__all__ = [
    "STAGES",
    "adam",
    "broadcasting",
    "convolution",
    "digits",
    "layers",
    "layout",
    "load",
    "ops",
    "recorded",
    "reductions",
    "strided",
    "views",
    "walk",
]

_stages = Stages("arrays", "autograd", "layers")
STAGES, load = _stages.checks, _stages.load
_GRADIENT_HINTS = {
    "relu": "It is the given gradient where the input is above 0, and 0 elsewhere, also at 0.",
    "windows": "`+=` adds only once at a place that repeats. `np.add.at` adds each time.",
}
_LAYOUTS = [
    ((2, 3, 4), (12, 4, 1), 0),
    ((3, 2, 4), (1, 30, -3), 14),
    ((2, 1, 3), (3, 7, 1), 5),
    ((2, 3, 2), (0, 2, 9), 1),
]


def _samples(code: Code) -> Iterator[tuple[str, Any]]:
    for shape, strides, offset in _LAYOUTS:
        a = code.Array(np.sin(np.arange(60.0)), shape, strides, offset)
        yield f"For shape {shape}, strides {strides} and offset {offset}", a


def _normal(code: Code, *shape: int) -> Any:
    """Random values that lie in reverse, so that code which ignores strides is caught."""
    values = et.randn(shape, dtype=et.float64).numpy().copy()
    return from_numpy(code, np.flip(values) if shape else values, values.reshape(-1))


def _compare(
    code: Code, case: str, name: str, *args: Any, is_view: bool = False, hint: str = ""
) -> Any:
    """Call a function of arrays.py, and the stand-in that numpy gives for it."""
    every = (*stand_ins.VIEWS, *stand_ins.BROADCASTING, *stand_ins.REDUCTIONS)
    expected = as_numpy(next(x for x in every if x.__name__ == name)(code, *args)).copy()
    settings = ", ".join(
        "a" if isinstance(x, code.Array) else getattr(x, "__name__", str(x)) for x in args
    )
    what, inputs = f"{case}, {name}({settings})", [x for x in args if isinstance(x, code.Array)]
    before = [(x.buffer.tolist(), x.shape, x.strides, x.offset) for x in inputs]
    with tried(what):
        found = getattr(code, name)(*args)
    agrees(what, as_numpy(found, what), expected, hint)
    require(
        before == [(x.buffer.tolist(), x.shape, x.strides, x.offset) for x in inputs],
        f"{what} changes its argument.",
    )
    require(
        not is_view or found.buffer is inputs[0].buffer,
        f"{what} has the right values, but it is a copy. Keep the buffer.",
    )
    return found


def _refuses(call: str, function: Callable[[], object]) -> None:
    try:
        function()
    except ValueError:
        return
    raise AssertionError(f"{call} should raise ValueError.")


@_stages.stage(*stand_ins.LAYOUT)
def layout(code: Code) -> str:
    """Stage 1: `contiguous_strides`, `positions` and `is_contiguous`."""
    strides_of, places_of, is_dense = stand_ins.LAYOUT
    for shape in ((2, 3), (4, 2, 3), (5,), ()):
        agrees(
            f"contiguous_strides({shape})",
            code.contiguous_strides(shape),
            strides_of(code, shape),
            "Neighbours along the last axis are 1 apart.",
        )
        is_whole = all(isinstance(n, int | np.integer) for n in code.contiguous_strides(shape))
        require(
            is_whole, f"contiguous_strides({shape}) holds a float. `np.prod` of nothing is 1.0."
        )
    for case, a in [
        *_samples(code),
        ("For shape () and offset 2", code.Array(np.zeros(3), (), (), 2)),
    ]:
        with tried(case):
            found, dense = code.positions(a), code.is_contiguous(a)
        agrees(
            f"{case}, positions",
            found,
            places_of(code, a),
            "Start at the offset, and let the last axis change fastest.",
        )
        require(
            np.asarray(found).dtype.kind == "i", f"{case}, positions should be ints, to index with."
        )
        require(
            dense == is_dense(code, a),
            f"{case}, is_contiguous should be {is_dense(code, a)}. The offset does not "
            "matter, nor the stride of an axis of size 1.",
        )
    return "An array is three small facts about a flat buffer."


@_stages.stage(*stand_ins.VIEWS)
def views(code: Code) -> str:
    """Stage 2: `permute`, `narrow` and `reshape`."""
    for case, a in _samples(code):
        _compare(
            code,
            case,
            "permute",
            a,
            (1, 2, 0),
            is_view=True,
            hint="Sizes and strides move together, and the offset stays.",
        )
        for part in ((2, 1, 1), (0, 1, 2, -1), (2, 0, (a.shape[2] + 1) // 2, 2)):
            _compare(
                code,
                case,
                "narrow",
                a,
                *part,
                is_view=True,
                hint="The offset moves by `start` of the old strides.",
            )
        _compare(
            code,
            case,
            "reshape",
            a,
            (2, a.size // 2),
            is_view=as_numpy(a).flags.c_contiguous,
            hint="Only a contiguous array can keep its buffer, and then it keeps its offset too.",
        )
    _refuses("reshape of 6 elements to (4,)", lambda: code.reshape(code.array([0] * 6), (4,)))
    return "None of your views moved a number."


@_stages.stage(*stand_ins.BROADCASTING)
def broadcasting(code: Code) -> str:
    """Stage 3: `broadcast_shape`, `expand` and `elementwise`."""
    for first, second in (((3, 1), (1, 4)), ((2, 3), (3,)), ((4,), (2, 3, 1)), ((), (2,))):
        shape, case = np.broadcast_shapes(first, second), f"For shapes {first} and {second}"
        with tried(case):
            agrees(
                f"broadcast_shape({first}, {second})",
                code.broadcast_shape(first, second),
                shape,
                "Line them up at the right.",
            )
        a, b = _normal(code, *first), _normal(code, *second)
        _compare(
            code,
            f"For shape {second}",
            "expand",
            b,
            shape,
            is_view=True,
            hint="Along an axis that is new or stretched, a step goes nowhere.",
        )
        _compare(code, case, "elementwise", np.subtract, a, b)
        _compare(code, case, "elementwise", np.where, a, b, a)
    _compare(code, "For shape (2, 3)", "elementwise", np.exp, _normal(code, 2, 3))
    _refuses("broadcast_shape((2, 3), (2,))", lambda: code.broadcast_shape((2, 3), (2,)))
    return "A stride of 0 is all there is to broadcasting."


@_stages.stage(*stand_ins.REDUCTIONS)
def reductions(code: Code) -> str:
    """Stage 4: `reduce`, `sum_to` and `matmul`."""
    for case, a in _samples(code):
        for function, axes in ((np.add, (2,)), (np.maximum, (0,)), (np.add, (0, 2)), (np.add, ())):
            _compare(
                code,
                case,
                "reduce",
                function,
                a,
                axes,
                hint="What is combined must lie side by side first, and its axes stay with size 1.",
            )
    for shape in ((4,), (3, 1), (2, 1, 4), (2, 3, 4), ()):
        _compare(code, "For shape (2, 3, 4)", "sum_to", _normal(code, 2, 3, 4), shape)
    _compare(code, "For (2, 3) and (3, 4)", "matmul", _normal(code, 2, 3), _normal(code, 3, 4))
    return "Your arrays can do all that a network needs."


def _compare_op(
    code: Code, name: str, op: Any, reference: Any, leaves: list[Any], *rest: Any, hint: str = ""
) -> Any:
    """An op's value, and what its rules give each input, against ours."""
    what = f"{name}({', '.join([*(f'shape {x.shape}' for x in leaves), *map(str, rest)])})"
    inputs = [ours(x.value, tracked=True) for x in leaves]
    expected = reference(*inputs, *rest)
    with tried(f"In {what}"):
        out = op(*leaves, *rest)
    require(
        isinstance(out, code.Tensor), f"{what} should return a Tensor, not a {type(out).__name__}."
    )
    agrees(what, as_numpy(out.value, f"The value of {what}"), expected, hint)
    seed = _normal(code, *out.shape)
    for number, (parent, rule) in enumerate(out.parents):
        with tried(f"In rule {number + 1} of {what}"):
            share = as_numpy(rule(seed), f"What rule {number + 1} of {what} gives")
        require(
            share.shape == parent.shape,
            f"Rule {number + 1} of {what} gives shape {share.shape} to a parent of shape "
            f"{parent.shape}. A gradient has its tensor's shape, so undo what the op did to "
            "it: undo any broadcasting, and permute by the inverse.",
        )
    with tried(f"In the backward of {what}"):
        twins = mirrored(code, out)
        twins[out].backward(ours(seed))
    for number, (x, truth) in enumerate(
        zip(leaves, et.autograd.grad(expected, inputs, ours(seed)), strict=True)
    ):
        require(
            x in twins,
            f"No rule of {what} leads to input {number + 1}. Build it from ops, or list it "
            "in `parents`.",
        )
        agrees(
            f"The gradient of {what} for input {number + 1}",
            twins[x].grad,
            truth,
            _GRADIENT_HINTS.get(name, "A rule must use the gradient that it is given."),
        )
    return out


def _check_op(code: Code, name: str, shapes: list[tuple[int, ...]], *rest: Any) -> tuple[Any, Any]:
    leaves = [code.Tensor(_normal(code, *shape)) for shape in shapes]
    buffer = leaves[0].value.buffer
    buffer[:] = abs(buffer) + 0.1 if name == "log" else buffer * (np.arange(len(buffer)) != 1)
    return leaves[0], _compare_op(
        code, name, getattr(code, name), stand_ins.OUR_OPS[name][0], leaves, *rest
    )


@_stages.stage(*stand_ins.OPS)
def ops(code: Code) -> str:
    """Stage 5: nine ops, with their derivatives."""
    for name in ("add", "mul"):
        for shapes in ([(2, 3), (2, 3)], [(3, 1), (2, 1, 4)]):
            _check_op(code, name, list(shapes))
    for name in ("exp", "log", "relu"):
        _check_op(code, name, [(2, 3)])
    for name, setting in (("total", (0, 2)), ("view", (6, 4)), ("transpose", (1, 2, 0))):
        _check_op(code, name, [(2, 3, 4)], setting)
    _check_op(code, "dot", [(2, 3), (3, 4)])
    return "All nine agree with edutensor, forward and backward."


@_stages.stage(*stand_ins.WALK)
def walk(code: Code) -> str:
    """Stage 6: `backward`."""
    calls: Counter[object] = Counter()

    def scaled(*terms: tuple[Any, float]) -> Any:
        def rule(factor: float, key: object) -> Any:
            def call(grad: Any) -> Any:
                calls[key] += 1
                require(
                    calls[key] == 1,
                    "A rule is called twice. Wait until all the shares of its tensor's "
                    "gradient have come.",
                )
                values = as_numpy(grad, "The gradient that a rule gets")
                # A share may be the gradient itself, so the walk must not write into one.
                return grad if factor == 1 else from_numpy(code, values * factor)

            return call

        return code.Tensor(
            code.array([1.0]), "sum", [(x, rule(factor, object())) for x, factor in terms]
        )

    def expect(case: str, root: Any, leaf: Any, truth: float, hint: str) -> None:
        with tried(
            case, {"recursion": "the graph is too deep for recursion. Keep a list as your stack."}
        ):
            code.backward(root)
        agrees(f"{case}, x.grad", as_numpy(leaf.grad, f"{case}, x.grad"), [truth], hint)

    x = code.tensor([1.0])
    expect("For 3 * (2 * x)", scaled((scaled((x, 2)), 3)), x, 6, "Start from a gradient of 1.")
    expect(
        "After a second backward, of 4 * x", scaled((x, 4)), x, 10, "A leaf's .grad is added to."
    )
    for turn in (1, -1):
        h = scaled((x := code.tensor([1.0]), 2))
        root = scaled(*[(h, 1), (scaled((h, 3), (h, 5)), 1)][::turn])
        expect(
            "For h = 2 * x and h + (3 * h + 5 * h)",
            root,
            x,
            18,
            "A tensor that is used several times gets the sum of its shares.",
        )
    x = code.tensor([1.0])
    root = scaled((scaled((x, 1)), 1), (scaled((x, 1)), 1), (scaled((x, 1)), 1))
    expect("For x + x + x", root, x, 3, "Several shares may be one Array. Add them into a new one.")
    y = x = code.tensor([1.0])
    for _ in range(3500):
        y = scaled((y, 0.5), (y, 0.5))
    expect("For a chain of 3,500 ops", y, x, 1, "")
    return "Each rule ran once, with a complete gradient."


@_stages.stage(*stand_ins.CONVOLUTION)
def convolution(code: Code) -> str:
    """Stage 7: `windows` and `conv2d`."""
    images, out = _check_op(code, "windows", [(2, 3, 4, 5)], 2)
    require(
        out.value.buffer is images.value.buffer,
        "windows has the right values, but it is a copy. Moving the window, and moving "
        "inside it, are both just strides.",
    )
    _check_op(code, "conv2d", [(2, 3, 5, 4), (4, 3, 2, 2)])
    return "A convolution is a view and a matrix product."


@_stages.stage(*stand_ins.LAYERS)
def layers(code: Code) -> str:
    """Stage 8: `Linear`, `Conv2d` and `cross_entropy`."""
    cases: list[Any] = [
        ("Linear", (50, 40), (50, 40), 50, (3, 50), lambda x, w, b: x @ w + b),
        ("Conv2d", (8, 40, 3), (40, 8, 3, 3), 72, (2, 8, 4, 5), F.conv2d),
    ]
    for name, sizes, shape, inputs, batch, reference in cases:
        layer = getattr(code, name)(*sizes, np.random.default_rng(0))
        for part in ("weight", "bias"):
            require(
                isinstance(getattr(layer, part, None), code.Tensor),
                f"{name} needs a Tensor in `self.{part}`.",
            )
        agrees(f"The shape of the weight of {name}{sizes}", layer.weight.shape, shape)
        agrees(f"The bias of {name}{sizes}", as_numpy(layer.bias.value), np.zeros(40))
        agrees(
            f"The deviation of the weight of {name}{sizes}",
            as_numpy(layer.weight.value).std(),
            (2 / inputs) ** 0.5,
            f"One output sees {inputs} inputs.",
            0.012,
        )
        again = getattr(code, name)(*sizes, np.random.default_rng(0))
        is_seeded = np.array_equal(as_numpy(again.weight.value), as_numpy(layer.weight.value))
        require(is_seeded, f"{name} should draw from the `random` that it is given.")
        layer.bias.value = _normal(code, 40)
        leaves = [code.Tensor(_normal(code, *batch)), layer.weight, layer.bias]
        _compare_op(
            code, f"{name}.forward", lambda x, *_, layer=layer: layer.forward(x), reference, leaves
        )
    for scale, hint in (
        (1, ""),
        (
            1000,
            "exp overflows, or gives 0 for the log. Subtract each row's own largest score, "
            "and take the log of the sum alone.",
        ),
    ):
        scores = code.Tensor(from_numpy(code, as_numpy(_normal(code, 3, 4)) * scale))
        with np.errstate(all="ignore"):
            _compare_op(
                code,
                "cross_entropy",
                code.cross_entropy,
                stand_ins.OUR_OPS["cross_entropy"][0],
                [scores],
                np.array([2, 0, 2]),
                hint=hint,
            )
    return "Your layers needed no derivatives of their own."


@_stages.stage(*stand_ins.ADAM)
def adam(code: Code) -> str:
    """Stage 9: `Adam`."""
    parameters = [code.Tensor(_normal(code, 2, 3)), code.Tensor(_normal(code, 2))]
    twins = [ours(x.value, tracked=True) for x in parameters]
    yours, reference = code.Adam(parameters, 0.1), et.optim.Adam(twins, 0.1)
    for step in range(1, 5):
        for number, (x, twin) in enumerate(zip(parameters, twins, strict=True)):
            x.grad = None if (step, number) == (3, 1) else _normal(code, *x.shape)
            if x.grad is not None and not number:
                x.grad.buffer[0] = 1e-6  # where the place of the 1e-8 matters
            twin.grad = None if x.grad is None else ours(x.grad)
        with tried(f"At step {step}" + ", where one parameter has no gradient" * (step == 3)):
            yours.step()
        reference.step()
        hints = {
            1: (
                "Correct both means for their start at 0, put the 1e-8 outside the root, and "
                "read a gradient with .flat(), as it may be a view."
            ),
            2: "Keep m and v from step to step.",
            4: "Each parameter counts its own steps.",
        }
        for x, twin in zip(parameters, twins, strict=True):
            agrees(
                f"After step {step}, a parameter",
                as_numpy(x.value, "A parameter's value"),
                twin,
                hints.get(step, ""),
            )
            require(
                x.grad is None,
                "After a step, each .grad should be None, or the next backward adds to it.",
            )
    return "Four steps agree with edutensor's Adam."


@_stages.stage(is_last=True)
def digits(code: Code) -> str:
    """Stage 10: a CNN of the student's own reads 95% of the held-out digits."""
    (images, labels), (tests, answers) = (
        [x.numpy() for x in et.datasets.digits(flag)] for flag in (True, False)
    )
    losses: list[Any] = []
    network = code.train(
        images.reshape(-1, 1, 8, 8), labels, np.random.default_rng(0), losses.append
    )
    require(
        losses and all(isinstance(x, float) for x in losses),
        "Call report with a float after each step.",
    )
    require(
        callable(network), "train should return the network, as a function from images to scores."
    )
    scores = network(code.tensor(tests.reshape(-1, 1, 8, 8)))
    require(
        isinstance(scores, code.Tensor) and scores.shape == (360, 10),
        "The network should give a Tensor of 10 scores for each image, for a batch of any size.",
    )
    has_filters = sum(len(x.shape) == 4 and not x.parents for x in mirrored(code, scores)) > 1
    require(has_filters, "The network has no convolution.")
    accuracy = (as_numpy(scores.value).argmax(1) == answers).mean()
    require(
        accuracy >= 0.95,
        f"It reads {accuracy:.1%} of the held-out digits, and 95% are asked for. Does the "
        "loss fall? Does Adam get every parameter?",
    )
    return f"Your framework reads {accuracy:.1%} of the held-out digits."
