"""An `Op` joins a forward function on arrays to one derivative rule for each of its inputs.

    MUL = Op("mul", lambda a, b: elementwise("multiply", a, b),
             a=lambda grad, b: grad * b,
             b=lambda grad, a: grad * a)

A rule has the name of one of the forward's parameters. It takes `grad`, the gradient of the result,
and returns the gradient of that parameter. After `grad` it lists what else it needs, and only that
is saved: any parameter of the forward, or `out` for the result. A rule that needs only the shape,
dtype or device of its input asks for `source`, the input's node, which holds no memory.

Rules are written in tensor ops. So they run on every device, and can be differentiated in turn.
They need not undo broadcasting or promotion: the backward pass does that. A parameter with no rule
is a setting, such as an axis or a mask, and gets no gradient.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from edutensor.core import dtypes, errors, launch
from edutensor.core.array import Array, Shape
from edutensor.core.dtypes import DType, Number
from edutensor.core.events import caller, intercept, state
from edutensor.core.launch import elementwise
from edutensor.core.tensor import Node, Tensor

if TYPE_CHECKING:
    from edutensor.core.backward import Walk

T = TypeVar("T", bound=Tensor)


class Op:
    """One differentiable function. One with no rules, such as a comparison, cuts the graph."""

    def __init__(self, name: str, forward: Callable[..., Array], /, **rules: Callable[..., Any]):
        self.name, self.forward, self.parameters = name, forward, _parameters(forward)
        # Both tables go by the position of the input: its rule, and the names that the rule needs.
        self.rules: dict[int, Callable[..., Any]] = {}
        self.needs: dict[int, tuple[str, ...]] = {}
        for parameter, rule in rules.items():
            errors.check_rule(name, forward, parameter, rule)
            position = self.parameters.index(parameter)
            self.rules[position], self.needs[position] = rule, _parameters(rule)[1:]

    def __str__(self) -> str:
        return self.name

    def __call__(self, x: T, /, *others: Any) -> T:
        apply: Callable[..., T] = self.apply
        if state.handlers:
            return intercept("op", partial(apply, x, *others), self, (x, *others))
        return apply(x, *others)

    def apply(self, *args: Any) -> Any:
        """Run the forward on the tensors' arrays, and give the result its place in the graph."""
        first: Any = None
        arrays: list[Any] = list(args)
        inputs, cut = {}, None
        for position, x in enumerate(args):
            if isinstance(x, Tensor):
                if first is None:
                    first = x
                elif x._array.device is not first._array.device:
                    return self.apply(*_on_one_device(self, args))
                arrays[position], inputs[position] = x._array, x._node
                cut = cut or x._cut

        array = self.forward(*arrays)
        if not isinstance(array, Array):
            raise errors.not_an_array(self.name, array)
        out = Tensor(array)

        if not any(inputs.values()):  # no input requires grad
            out._cut = cut
        elif state.grad_enabled and self.rules and array.dtype.is_floating_point:
            out._node = Node(self, inputs, array)
            self.save(out._node, args, array)
        else:  # if backward is called on what comes of this, the error names this line
            out._cut = errors.cut_by(self.name, array.dtype, state.grad_enabled, caller())
        if array.storage is first._array.storage and self.rules:
            first._note_view(out)
        return out

    def save(self, node: Node, args: Sequence[Any], out: Array) -> None:
        """Keep what the rules name, for those inputs that require grad."""
        needed: list[str] = []
        for position, source in node.inputs.items():
            needed += self.needs.get(position, ()) if source else ()
        for position, name in enumerate(self.parameters):
            if name in needed:
                value = args[position]
                is_tensor = isinstance(value, Tensor)
                node.saved[name] = Saved(value._array, value._node) if is_tensor else value
                # The 2 of `x * 2` is an operand, which backward releases as it would a tensor.
                node.holds_values |= is_tensor or position in self.rules
        if "out" in needed:
            node.saved["out"], node.holds_values = Saved(out, None, is_output=True), True

    def backward(self, node: Node, grad: Tensor, walk: Walk) -> None:
        """Given the gradient of the result, send a gradient to each input that the walk wants."""
        known: dict[str, Any] = {}
        for name, value in node.saved.items():
            known[name] = value.unpack(node) if isinstance(value, Saved) else value
        for position, source in node.inputs.items():
            if source in walk.sums and position in self.rules:  # only those have a sum
                known["source"] = source
                needed = map(known.get, self.needs[position])
                walk.add(source, self.rules[position](grad, *needed))


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _on_one_device(op: Op, args: Sequence[Any]) -> list[Any]:
    """Tensors on two devices are an error. A PyTorch program may bring a 0-d one from the host."""
    tensors = [x for x in args if isinstance(x, Tensor)]
    lead = next(x for x in tensors if x.device.type != "cpu")
    moved = [lead._operand(x) if isinstance(x, Tensor) else x for x in args]
    if any(isinstance(x, Tensor) and x.device is not lead.device for x in moved):
        raise errors.two_devices(op.name, tensors)
    return moved


class Saved:
    """A tensor's values, kept for backward, with the version that its storage had then."""

    def __init__(self, array: Array, node: Node | None, is_output: bool = False) -> None:
        if array.storage._is_shared:
            array = launch.copy(array, "saved from shared memory")
        array.storage._was_saved = True
        self.array, self.version = array, array.storage.version
        # A node's own output is saved without that node, which would otherwise refer to itself.
        self.node, self.is_output = node, is_output

    def unpack(self, holder: Node) -> Tensor:
        """The tensor again. For a second derivative, it needs its history too."""
        if self.array.storage.version != self.version:
            raise errors.changed_in_place(holder, self.array)
        tensor = Tensor(self.array)
        if state.grad_enabled:
            tensor._node = holder if self.is_output else self.node
        return tensor


# Promotion. A kernel takes operands of one dtype. A tensor of another dtype is cast by an ordinary
# op, so the cast is in the graph, and its gradient finds the way back. A number stays a number.


class BinaryOp(Op):
    """An elementwise op on two operands, of which one may be a number. It promotes them."""

    def __call__(self, a: T, b: Any, /) -> T:
        # Usually there is nothing to promote: float32 meets float32, or a Python number.
        x, other = (a, b) if isinstance(a, Tensor) else (b, a)
        dtype = x._array.dtype if isinstance(x, Tensor) else None
        if isinstance(other, Tensor):
            agree = other._array.dtype is dtype
        else:
            agree = type(other) is float or type(other) is int
        if not (agree and (dtype is dtypes.float32 or dtype is dtypes.float64)):
            a, b = promote(a, b, self.name)
        apply: Callable[..., T] = self.apply
        return (
            intercept("op", partial(apply, a, b), self, (a, b)) if state.handlers else apply(a, b)
        )


def promote(a: Any, b: Any, name: str = "") -> tuple[Any, Any]:
    """The two operands of the op `name`, in their common dtype.

    PyTorch has three special cases: bools cannot be subtracted, a true division gives floats, and
    a number that multiplies or divides a 16-bit float is not rounded to 16 bits first.
    """
    tensor = a if isinstance(a, Tensor) else b
    if not isinstance(tensor, Tensor):
        raise errors.not_a_tensor(a)
    a, b = tensor._operand(a), tensor._operand(b)
    if name == "sub":
        errors.check_subtraction(a, b)
    dtype = result_type(a, b)
    if name == "div" and not dtype.is_floating_point:
        dtype = dtypes.default
    rounds = name != "mul" and "div" not in name
    return as_dtype_of(a, dtype, rounds), as_dtype_of(b, dtype, rounds)


def result_type(*operands: Tensor | Number) -> DType:
    """A tensor with axes counts for more than a 0-d tensor, and that for more than a number."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    return dtypes.promoted(
        [x.dtype for x in tensors if x.ndim],
        [x.dtype for x in tensors if not x.ndim],
        [dtypes.of_number(x) for x in operands if not isinstance(x, Tensor)],
    )


def as_dtype_of(x: T | Number, dtype: DType, rounds: bool = True) -> T | Number:
    """An operand in a dtype. A number stays a number, which a 16-bit float usually rounds."""
    if isinstance(x, Tensor):
        return cast(x, dtype, "promotion")
    if rounds and dtype in (dtypes.float16, dtypes.bfloat16):
        with np.errstate(over="ignore"):
            return float(np.float32(x).astype(dtype.numpy))
    return x


def cast(x: T, dtype: DType, cause: str) -> T:
    return x if x._array.dtype is dtype else CAST(x, dtype, cause)


def floating(x: T) -> T:
    """A tensor as it is if it holds floats, and otherwise in the default dtype."""
    if not isinstance(x, Tensor):
        raise errors.not_a_tensor(x)
    return x if x._array.dtype.is_floating_point else CAST(x, dtypes.default, "promotion")


# Arithmetic

ADD = BinaryOp(
    "add",
    lambda a, b: elementwise("add", a, b),
    a=lambda grad: grad,
    b=lambda grad: grad,
)
SUB = BinaryOp(
    "sub",
    lambda a, b: elementwise("subtract", a, b),
    a=lambda grad: grad,
    b=lambda grad: -grad,
)
MUL = BinaryOp(
    "mul",
    lambda a, b: elementwise("multiply", a, b),
    a=lambda grad, b: grad * b,
    b=lambda grad, a: grad * a,
)
DIV = BinaryOp(
    "div",
    lambda a, b: elementwise("divide", a, b),
    a=lambda grad, b: grad / b,
    b=lambda grad, a, b: -grad * (a / b / b),
)
MATMUL: Op = Op(
    "matmul",
    launch.matmul,
    a=lambda grad, b: MATMUL(grad, b.mT),
    b=lambda grad, a: MATMUL(a.mT, grad),
)
NEG = Op("neg", lambda x: elementwise("negative", x), x=lambda grad: -grad)
LOG = Op("log", lambda x: elementwise("log", x), x=lambda grad, x: grad / x)
EXP = Op("exp", lambda x: elementwise("exp", x), x=lambda grad, out: grad * out)
TANH = Op("tanh", lambda x: elementwise("tanh", x), x=lambda grad, out: grad * (1 - out * out))

# Views and sums. Summing and broadcasting are each other's derivative.

RESHAPE: Op = Op("reshape", launch.reshape, x=lambda grad, source: RESHAPE(grad, source.shape))
EXPAND = Op("expand", lambda x, shape: x.expand(shape), x=lambda grad: grad)
PERMUTE: Op = Op(
    "permute",
    lambda x, order: x.permute(order),
    x=lambda grad, order: PERMUTE(grad, tuple(order.index(axis) for axis in range(len(order)))),
)
SUM = Op(
    "sum",
    lambda x, axes, keep: launch.reduce("sum", x, axes, keep),
    x=lambda grad, axes, source: spread(grad, axes, source.shape),
)


def spread(reduced: T, axes: Shape, shape: Shape) -> T:
    """Repeat a reduced tensor along the axes that it lost. This copies nothing."""
    return EXPAND(RESHAPE(reduced, launch.kept_shape(shape, axes)), shape)


def sum_to(x: T, shape: Shape) -> T:
    """Undo broadcasting: sum over the axes that were added to `shape`, or stretched."""
    added = x.ndim - len(shape)
    sizes = enumerate(x._array.shape)
    axes = tuple(axis for axis, size in sizes if axis < added or size != shape[axis - added])
    total = SUM(x, axes, not added) if axes else x
    return total if total._array.shape == shape else RESHAPE(total, shape)


# Copies. The gradient of a cast or a move is the cast or the move back.

CLONE = Op("clone", lambda x: launch.copy(x, "clone"), x=lambda grad: grad)
DETACH = Op("detach", lambda x: x)
CAST: Op = Op("to", launch.cast, x=lambda grad, source: CAST(grad, source.dtype, "gradient"))
MOVE: Op = Op(
    "to",
    lambda x, device, cause: launch.move(x, Array.empty(x.shape, x.dtype, device), cause),
    x=lambda grad, source: MOVE(grad, source.device, "gradient"),
)
