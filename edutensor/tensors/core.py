"""`Tensor`: an array, a history, and a table of the ops that can be called on it.

Each op is written once, in `edutensor.ops`, as a function whose first argument is a tensor. Naming
it in the class body makes it a method, so `exp(x)` and `x.exp()` are the same function.
"""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack, overload

from edutensor import absent, on_demand
from edutensor.arrays import dtypes, launch
from edutensor.arrays.array import Array
from edutensor.arrays.dtypes import DType, DTypeLike
from edutensor.arrays.errors import bad_dim
from edutensor.arrays.storage import Storage
from edutensor.arrays.strides import Shape
from edutensor.autograd import gradients
from edutensor.autograd.variable import Variable
from edutensor.events.observer import listener
from edutensor.ops import (
    arithmetic,
    comparison,
    conversion,
    exponentials,
    exports,
    gathering,
    indexing,
    inplace,
    joining,
    linalg,
    movement,
    power,
    reduction,
    rounded_division,
    sampling,
    selection,
    sorting,
    statistics,
    unary,
    writing,
)
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.errors import check_not_bool
from edutensor.ops.operands import is_operand
from edutensor.registry import Device, DeviceLike, host
from edutensor.tensors import construction, copying, display, placement
from edutensor.tensors.options import Layout, Settings, TensorOptions, chosen
from edutensor.tensors.reflection import reflected
from edutensor.tensors.size import Size


def _entry(entries: Shape, dim: int | None) -> Any:
    if dim is not None and not -len(entries) <= dim < len(entries):
        raise bad_dim(dim, len(entries))
    return entries if dim is None else entries[dim]


class Tensor(Variable):
    """Numbers on a device, which can remember how they were computed.

    `Tensor(data)` copies anything that numpy can read. Python floats give float32 and ints int64;
    an array keeps its dtype. `Tensor(2, 3)` gives zeros of that shape.
    """

    def __init__(
        self,
        data: Any = (),
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
        requires_grad: builtins.bool | None = None,
        *,
        options: TensorOptions | None = None,
    ) -> None:
        if options is None and construction.is_pytorchs_form(data, dtype):
            data, dtype, device, requires_grad = construction.converted(
                data, dtype, device, requires_grad
            )
        wanted = chosen(
            {"dtype": dtype, "device": device, "requires_grad": requires_grad, "options": options}
        )
        if observer := listener.observer:
            observer.op(partial(construction.fill, self, data, wanted), "tensor", [data])
        else:
            construction.fill(self, data, wanted)

    @staticmethod
    def _wrap(array: Array) -> Tensor:
        tensor = object.__new__(Tensor)
        tensor._array = array
        return tensor

    def _each_value(self, op: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply an op that suits every layout. A sparse tensor applies it to its entries."""
        return op(self)

    def _zeros(self, shape: Shape | None = None) -> Tensor:
        """Zeros of this tensor's dtype, on its device."""
        like = self._array
        shape = like.shape if shape is None else shape
        return self._wrap(launch.full(shape, 0, like.dtype, like.device))

    def new_full(
        self, size: Sequence[builtins.int], fill_value: Any, **settings: Unpack[Settings]
    ) -> Tensor:
        """`full`, with this tensor's dtype and device unless others are given."""
        from edutensor.tensors.factories import full  # the factories are built on this class

        return full(size, fill_value, options=chosen(settings, self.options()))

    @checks_arguments
    def new_zeros(self, *size: Any, **settings: Unpack[Settings]) -> Tensor:
        """`zeros`, with this tensor's dtype and device unless others are given."""
        return self.new_full(movement.sizes_of(size), 0, **settings)

    @checks_arguments
    def new_ones(self, *size: Any, **settings: Unpack[Settings]) -> Tensor:
        """`ones`, with this tensor's dtype and device unless others are given."""
        return self.new_full(movement.sizes_of(size), 1, **settings)

    # What it can say without a kernel

    @property
    def shape(self) -> Size:
        """The size of each axis."""
        return Size(self._array.shape)

    @property
    def ndim(self) -> builtins.int:
        """The number of axes."""
        return len(self._array.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._array.dtype

    @property
    def device(self) -> Device:
        """Where the elements are."""
        return self._array.device

    @property
    def layout(self) -> Layout:
        """How the elements are kept: `strided`, `sparse_coo` or `sparse_csr`."""
        return Layout.strided

    def options(self) -> TensorOptions:
        """The device, dtype and layout, for making another tensor like this one."""
        return TensorOptions(device=self.device, dtype=self.dtype, layout=self.layout)

    @overload
    def size(self, dim: None = None) -> Size: ...
    @overload
    def size(self, dim: builtins.int) -> builtins.int: ...
    def size(self, dim: builtins.int | None = None) -> Any:
        """The shape, or the size of one axis."""
        return _entry(self.shape, dim)

    def dim(self) -> builtins.int:
        """The number of axes."""
        return self.ndim

    def numel(self) -> builtins.int:
        """The number of elements."""
        return math.prod(self.shape)

    def element_size(self) -> builtins.int:
        """The bytes that one element takes."""
        return self.dtype.itemsize

    def is_floating_point(self) -> builtins.bool:
        """Whether the elements are floats."""
        return self.dtype.is_floating_point

    def __len__(self) -> builtins.int:
        if not self.ndim:
            raise TypeError("A 0-d tensor has no length and no rows. Use .item() for its value.")
        return self.shape[0]

    def storage(self) -> Storage:
        """The block of memory that holds the elements. Views share it."""
        return self._array.storage

    @overload
    def stride(self, dim: None = None) -> Shape: ...
    @overload
    def stride(self, dim: builtins.int) -> builtins.int: ...
    def stride(self, dim: builtins.int | None = None) -> Any:
        """How many elements of the storage one step along each axis, or one axis, passes."""
        return _entry(self._array.strides, dim)

    def storage_offset(self) -> builtins.int:
        """How many elements of the storage come before this tensor's first."""
        return self._array.offset

    def is_contiguous(self) -> builtins.bool:
        """Whether the elements lie row after row, with no gaps."""
        return self._array.is_contiguous

    def shares_storage(self, other: Tensor) -> builtins.bool:
        """Whether two tensors are views of one storage."""
        return self._array.storage is other._array.storage

    # Gradients

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: gradients.Tensors | None = None,
    ) -> None:
        """Add this tensor's gradient to the `.grad` of every leaf that it was computed from."""
        gradients.backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        """Set `requires_grad`, and return the tensor."""
        self.requires_grad = requires_grad
        return self

    detach = conversion.detach
    data = property(conversion.detach, placement.set_data, doc="The values, without the history.")
    _follow_base = writing.follow_base
    _sum_to = reduction.sum_to

    # Arithmetic

    __add__ = add = arithmetic.add
    __sub__ = sub = arithmetic.sub
    __mul__ = mul = arithmetic.mul
    __truediv__ = div = arithmetic.div
    __floordiv__ = floor_divide = rounded_division.floor_divide
    __mod__ = remainder = rounded_division.remainder
    __pow__ = pow = power.pow
    __neg__ = neg = arithmetic.neg
    __matmul__ = matmul = linalg.matmul
    __radd__ = reflected(arithmetic.add, operator.iadd)
    __rsub__ = reflected(arithmetic.sub, operator.isub)
    __rmul__ = reflected(arithmetic.mul, operator.imul)
    __rtruediv__ = reflected(arithmetic.div, operator.itruediv)
    __rfloordiv__ = reflected(rounded_division.floor_divide, operator.ifloordiv)
    __rmod__ = reflected(rounded_division.remainder, operator.imod)
    __rpow__ = reflected(power.pow, operator.ipow)
    __rmatmul__ = reflected(linalg.matmul, operator.imatmul)
    __array_priority__ = 1000  # in `array * tensor`, numpy leaves the work to us
    square = power.square
    mm = linalg.mm
    bmm = linalg.bmm
    dot = linalg.dot
    outer = linalg.outer

    def __pos__(self) -> Self:
        check_not_bool("Unary +", self)
        return self

    # Functions of each element

    __abs__ = abs = unary.abs
    sign = unary.sign
    floor = unary.floor
    ceil = unary.ceil
    round = unary.round
    exp = unary.exp
    log = unary.log
    log1p = unary.log1p
    sqrt = unary.sqrt
    rsqrt = unary.rsqrt
    sin = unary.sin
    cos = unary.cos
    tanh = unary.tanh
    sigmoid = unary.sigmoid
    erf = unary.erf
    relu = selection.relu
    maximum = selection.maximum
    minimum = selection.minimum
    clamp = selection.clamp
    masked_fill = selection.masked_fill
    tril = selection.tril
    triu = selection.triu

    def where(self, condition: Tensor, other: Any) -> Tensor:
        """This tensor where the condition holds, and `other` elsewhere."""
        return selection.where(condition, self, other)

    # Comparisons and logic

    eq = comparison.eq
    ne = comparison.ne
    __lt__ = lt = comparison.lt
    __le__ = le = comparison.le
    __gt__ = gt = comparison.gt
    __ge__ = ge = comparison.ge
    __and__ = bitwise_and = comparison.bitwise_and
    __or__ = bitwise_or = comparison.bitwise_or
    __xor__ = bitwise_xor = comparison.bitwise_xor
    __rand__ = reflected(comparison.bitwise_and, operator.iand)
    __ror__ = reflected(comparison.bitwise_or, operator.ior)
    __rxor__ = reflected(comparison.bitwise_xor, operator.ixor)
    __invert__ = bitwise_not = comparison.bitwise_not
    logical_and = comparison.logical_and
    logical_or = comparison.logical_or
    logical_not = comparison.logical_not
    isnan = comparison.isnan
    isinf = comparison.isinf
    isclose = comparison.isclose
    isfinite = comparison.isfinite
    allclose = comparison.allclose
    equal = comparison.equal

    def __eq__(self, other: Any) -> Any:
        return self.eq(other) if is_operand(other) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return self.ne(other) if is_operand(other) else NotImplemented

    __hash__ = object.__hash__

    # Reductions

    sum = reduction.sum
    sum_to_size = reduction.sum_to_size
    cumsum = reduction.cumsum
    mean = reduction.mean
    max = reduction.max
    min = reduction.min
    amax = reduction.amax
    amin = reduction.amin
    argmax = reduction.argmax
    argmin = reduction.argmin
    any = reduction.any
    all = reduction.all
    var = statistics.var
    std = statistics.std
    norm = statistics.norm
    logsumexp = exponentials.logsumexp
    softmax = exponentials.softmax
    log_softmax = exponentials.log_softmax
    sort = sorting.sort
    argsort = sorting.argsort
    topk = sorting.topk
    multinomial = sampling.multinomial

    # Views, copies and indexing

    view = movement.view
    view_as = movement.view_as
    reshape = movement.reshape
    flatten = movement.flatten
    squeeze = movement.squeeze
    unsqueeze = movement.unsqueeze
    transpose = movement.transpose
    permute = movement.permute
    t = movement.t
    expand = movement.expand
    expand_as = movement.expand_as
    unfold = movement.unfold
    clone = joining.clone
    contiguous = joining.contiguous
    flip = joining.flip
    repeat = joining.repeat
    chunk = joining.chunk
    unbind = joining.unbind
    nonzero = gathering.nonzero
    gather = gathering.gather
    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem

    @property
    def T(self) -> Tensor:
        """The view with the axes in reverse order."""
        return self.permute(range(self.ndim - 1, -1, -1))

    mT = property(movement.transpose_matrices)

    @checks_arguments
    def split(self, split_size: Any, dim: builtins.int = 0) -> tuple[Tensor, ...]:
        """Cut an axis into pieces of one length, or of given lengths. They are views."""
        return joining.split(self, split_size, dim)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> builtins.bool:
        return builtins.bool(self.eq(value).any())

    # In place

    __iadd__ = add_ = inplace.add_
    __isub__ = sub_ = inplace.sub_
    __imul__ = mul_ = inplace.mul_
    __itruediv__ = div_ = inplace.div_
    __ifloordiv__ = inplace.augmented(rounded_division.floor_divide)
    __imod__ = inplace.augmented(rounded_division.remainder)
    __ipow__ = inplace.augmented(power.pow)
    __iand__ = inplace.augmented(comparison.bitwise_and)
    __ior__ = inplace.augmented(comparison.bitwise_or)
    __ixor__ = inplace.augmented(comparison.bitwise_xor)
    zero_ = inplace.zero_
    fill_ = inplace.fill_
    copy_ = inplace.copy_
    clamp_ = inplace.clamp_
    relu_ = inplace.relu_
    masked_fill_ = inplace.masked_fill_
    normal_ = sampling.normal_
    uniform_ = sampling.uniform_
    set_ = placement.set_
    mutable_data = placement.mutable_data

    # Another device, dtype or layout

    to = conversion.to
    _convert = conversion.convert
    _matmul = linalg.dense_matmul

    def cpu(self) -> Tensor:
        """`to("cpu")`."""
        return self.to(host())

    @checks_arguments
    def type_as(self, other: Tensor) -> Tensor:
        """`to(other.device, other.dtype)`."""
        return self.to(other)

    def bool(self) -> Tensor:
        """`to(bool)`."""
        return self.to(dtypes.bool_)

    def int(self) -> Tensor:
        """`to(int32)`."""
        return self.to(dtypes.int32)

    def long(self) -> Tensor:
        """`to(int64)`."""
        return self.to(dtypes.int64)

    def half(self) -> Tensor:
        """`to(float16)`."""
        return self.to(dtypes.float16)

    def float(self) -> Tensor:
        """`to(float32)`."""
        return self.to(dtypes.float32)

    def double(self) -> Tensor:
        """`to(float64)`."""
        return self.to(dtypes.float64)

    def to_dense(self) -> Tensor:
        """The tensor in the strided layout, with every value stored."""
        return self._to_layout(Layout.strided)

    def to_sparse(self) -> Tensor:
        """The tensor in the COO layout: the values that are not zero, each with its coordinates."""
        return self._to_layout(Layout.sparse_coo)

    def to_sparse_csr(self) -> Tensor:
        """The matrix in the CSR layout: the values that are not zero, row after row."""
        return self._to_layout(Layout.sparse_csr)

    def _to_layout(self, layout: Layout) -> Tensor:
        if layout is self.layout:
            return self
        from edutensor.sparse.layouts import change_layout  # sparse tensors are built on this class

        return change_layout(self, layout)

    # Only sparse tensors have an answer to these

    @property
    def is_sparse(self) -> builtins.bool:
        """Whether the layout is COO."""
        return self.layout is Layout.sparse_coo

    def _parts(self) -> dict[str, Tensor]:
        """The dense tensors that a sparse one is made of."""
        return {}

    def _lacks(self, name: str) -> RuntimeError:
        fix = "to_sparse_csr" if name in ("crow_indices", "col_indices") else "to_sparse"
        return RuntimeError(f"A {self.layout.name} tensor has no {name}(). Use .{fix}() first.")

    def _index(self, name: str) -> Tensor:
        raise self._lacks(name)

    def indices(self) -> Tensor:
        """COO's coordinates, read-only: a row for each axis, and a column for each entry."""
        return self._index("indices")

    def crow_indices(self) -> Tensor:
        """Where each row's entries start in CSR, and at the end their number. Read-only."""
        return self._index("crow_indices")

    def col_indices(self) -> Tensor:
        """The column of each entry in CSR. Read-only."""
        return self._index("col_indices")

    def values(self) -> Tensor:
        """A view of a sparse tensor's entries."""
        raise self._lacks("values")

    def coalesce(self) -> Tensor:
        """A sparse tensor with its entries in order, and those for one place added up."""
        raise self._lacks("coalesce")

    def is_coalesced(self) -> builtins.bool:
        """Whether a sparse tensor is known to have one entry at most for each place, in order."""
        raise self._lacks("is_coalesced")

    # Out of edutensor

    item = exports.item
    tolist = exports.tolist
    numpy = exports.numpy
    __array__ = exports.array
    __array_wrap__ = exports.array_wrap
    __array_function__ = exports.array_function
    to_numpy = exports.to_numpy
    __numpy_dtype__ = property(lambda self: self.dtype.numpy)
    __dlpack__ = exports.dlpack
    __dlpack_device__ = exports.dlpack_device
    __repr__ = display.as_text
    __reduce_ex__ = copying.reduce
    __copy__ = copying.shallow
    __deepcopy__ = copying.deepcopy

    def _repr_html_(self) -> str:
        from edutensor.tensors.card import as_card  # only a notebook needs it

        return as_card(self)

    def __bool__(self) -> builtins.bool:
        return builtins.bool(self.item())

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __round__(self, ndigits: builtins.int | None = None) -> Any:
        return builtins.round(self.item(), ndigits)

    def __index__(self) -> builtins.int:
        if self.dtype.is_floating_point or self.numel() != 1:
            raise TypeError("Only a tensor of one integer can stand for an index or a size.")
        return builtins.int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if not self.ndim else object.__format__(self, spec)

    # PyTorch's wider set of methods, which `edutensor.composites` and `edutensor.compat` hold

    vars().update(on_demand.tensor_methods())

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise absent.missing("Tensor", name, dir(type(self)))
