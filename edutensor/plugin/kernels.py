"""The computing half of the contract: five kernels that read and write strided views of buffers.

The core does the thinking first. A kernel can rely on all of this:

- No view is empty, and every index is in range and not negative.
- Operands are already broadcast (a stride may be 0) and promoted to one dtype.
- No two elements of `out` share an address. An input of `elementwise` may be the very same view as
  `out`; apart from that, no input overlaps `out`. Inputs may share a buffer with each other.
- Strides may be negative, and `out` may be strided too, unless a kernel says otherwise.

Results follow numpy's functions of the same names, without warnings: integers wrap, an integer
divided by zero gives 0, and NaN passes through `maximum`, `minimum`, `max` and `min`. float16 and
bfloat16 are computed in float32 and rounded once, on the way out.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np


class ViewFields(NamedTuple):
    """Element `[i, j]` of a `View` is number `offset + i * strides[0] + j * strides[1]`."""

    buffer: Any
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


class View(ViewFields):
    """Element `[i, j]` is number `offset + i * strides[0] + j * strides[1]` of the buffer."""

    memo: Any = None
    """The core passes a tensor's view again and again. A device may keep what it derives here."""


Operand = View | np.generic
"""An input of `elementwise`: a view, or one number that stands for every element."""

_FLOATS = ("float16", "float32", "float64")
_INTEGERS = ("uint8", "int32", "int64")
_NUMBERS = (*_INTEGERS, *_FLOATS)
_ALL = ("bool", *_NUMBERS)

ELEMENTWISE_OPS: dict[str, tuple[int, tuple[str, ...]]] = {
    "copy": (1, _ALL),
    **dict.fromkeys(("negative", "abs"), (1, _NUMBERS)),
    **dict.fromkeys(("floor", "exp", "log", "log1p", "sqrt"), (1, _FLOATS)),
    **dict.fromkeys(("sin", "cos", "tanh", "erf"), (1, _FLOATS)),
    **dict.fromkeys(("add", "multiply", "maximum", "minimum"), (2, _ALL)),
    **dict.fromkeys(("subtract", "floor_divide", "remainder", "pow"), (2, _NUMBERS)),
    "divide": (2, _FLOATS),
    **dict.fromkeys(("equal", "not_equal", "less", "less_equal"), (2, _ALL)),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), (2, ("bool", *_INTEGERS))),
    "where": (3, _ALL),
}
"""For each elementwise op of the contract: how many inputs it has, and the dtypes they may have."""

REDUCE_OPS: dict[str, tuple[str, ...]] = {
    "sum": ("int64", *_FLOATS),
    **dict.fromkeys(("max", "min"), _ALL),
    **dict.fromkeys(("argmax", "argmin"), _NUMBERS),
}
"""For each reduction of the contract: the dtypes that its input may have."""


class Kernels(ABC):
    """The five required kernels. A subclass may add any of `FAST_KERNELS` as further methods."""

    extra_dtypes: tuple[str, ...] = ()
    """Those of `EXTRA_DTYPES` that these kernels take. A subclass that replaces one of the five
    kernels, or `bind`, does not inherit this, since it may have been written without them."""

    extra_terms: tuple[str, ...] = ()
    """Those of `EXTRA_TERMS` that the optional `fused` takes. A subclass that replaces `fused`, or
    the kernel that a term stands for, does not inherit this."""

    @abstractmethod
    def elementwise(self, op: str, out: View, *inputs: Operand) -> None:
        """Set `out[i] = op(inputs[0][i], ...)`, for views that all have the shape of `out`.

        Inputs have the dtype of `out`, with these exceptions. Comparisons write bool. The first
        input of `where` is a bool view. A number that goes with float16 or bfloat16 is a
        `numpy.float32`. And `copy` casts a view of any dtype: to bool by `!= 0`, to bfloat16 by way
        of float32, and from a float to an integer by cutting off the fraction, saturating at int64
        (NaN gives 0) and then wrapping to the dtype.

        At least one input is a view, except that `copy` of a number fills `out`. An integer
        exponent is never negative.
        """

    @abstractmethod
    def reduce(self, op: str, out: View, x: View) -> None:
        """Reduce the trailing axes of `x`, those that the contiguous `out` lacks: at least one.

        `argmax` and `argmin` reduce exactly one axis and write int64. They give the first of equal
        elements, and the first NaN if there is one. The others keep the dtype.
        """

    @abstractmethod
    def matmul(self, out: View, a: View, b: View) -> None:
        """Multiply `(..., n, k)` by `(..., k, m)` into a contiguous `(..., n, m)`.

        The leading axes are the same in all three. The dtype is any but bool.
        """

    @abstractmethod
    def gather(self, out: View, source: View, index: View) -> None:
        """Set `out[..., j] = source[..., index[..., j]]`.

        `index` is int64 and has the shape of `out`. `source` differs only in its last axis.
        """

    @abstractmethod
    def scatter(self, out: View, index: View, values: View, add: bool) -> None:
        """Set `out[..., index[..., j]] = values[..., j]`, or with `add`, `+=`. The rest stays.

        `index` is int64 and has the shape of `values`. `out` differs only in its last axis. Where
        an index repeats, every value is added, or without `add` the one with the last `j` wins.
        """


class Window(NamedTuple):
    """How a window slides over an image. Each field is a pair: rows, then columns."""

    size: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[int, int]
    dilation: tuple[int, int]


FAST_KERNELS: dict[str, str] = {
    "conv2d": "(out, images, weight, window): (n, c, h, w) with (f, c, kh, kw), zero padding",
    "conv2d_input_grad": "(out, grad, weight, window): conv2d's gradient for the images",
    "conv2d_weight_grad": "(out, grad, images, window): conv2d's gradient for the weight",
    "max_pool2d_argmax": "(out, images, window): int64 row * w + column of each window's argmax",
    "relu_grad": "(out, grad, x): 0 where x <= 0, else grad",
    "add_scaled": "(out, a, b, alpha): a + alpha * b, where out may be the very same view as a",
}
"""Optional methods of `Kernels`, each of which replaces a composite of the required five.

The core calls them for float32 only, with contiguous views whose offset may be any, and they must
handle every such case. The three of conv2d are used only when a device has all of them.
"""


class Term(NamedTuple):
    """One op of a `Formula`. An operand is an input, such as "x0", or an earlier term, "t2"."""

    op: str
    operands: tuple[str, ...]


class Formula(NamedTuple):
    """A run of ops: the terms in order, and for each output the one that it gets."""

    terms: tuple[Term, ...]
    results: tuple[str, ...]


FUSED_OPS: dict[str, bool] = {
    op: op in ("equal", "not_equal", "less", "less_equal") or op.startswith("bitwise")
    for op in ELEMENTWISE_OPS
    if op not in ("floor_divide", "remainder")
}
"""The ops that a term may have, and whether each gives bool. All the others give float32."""

EXTRA_TERMS: dict[str, str] = {
    "sum": "reduce",
    "max": "reduce",
    "min": "reduce",
    "matmul": "matmul",
}
"""Terms that need more than one element, each with the kernel that it stands for.

`sum`, `max` and `min` reduce their operand along the last axis, which is longer than 1, and give
the result to every element of that row. An output may then have a last stride of 0, if its term is
the same all along each row. `matmul` is only ever the first term, `matmul(x0, x1)`, of a formula
with no reduction. Those two inputs have the shapes of its operands, serve no other term, and
overlap no output.
"""

CAPTURE_KERNELS: dict[str, str] = {
    "fused": "(formula, outs, inputs): all the terms for each element, in one launch",
    "fused_source": "(formula, outs, inputs): the text of that kernel. The views have no buffers",
    "bind": "(kernel, *arguments): a function that does what kernel(*arguments) does, each time",
}
"""Optional methods of `Kernels`, which only the replay of a captured function uses.

The views of `fused` have one shape, and are float32 or bool; its numbers are float32. A bool
operand counts as 0 or 1. An output may be the very same view as an input, and overlaps no other.
What `bind` gives is called with numpy's warnings off, and only while its buffers are allocated.
On a device that has `bind`, the `out` of `relu_grad` may be the very same view as an input.
"""


def offers(kernels: Kernels, optional: str, kernel: str) -> bool:
    """Whether an optional member holds for a kernel: no subclass has replaced that since."""
    for table in (getattr(kernels, "__dict__", {}), *map(vars, type(kernels).__mro__)):
        if optional in table:
            return table[optional] is not None
        if kernel in table:
            return False
    return False
