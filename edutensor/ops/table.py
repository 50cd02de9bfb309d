"""The export table: every op, under each name by which a program can call it.

To add an op, write it in its family's file and add a line here. A line in `FunctionsAndMethods`
gives both `edutensor.name(x)` and `x.name()`. `make reference` then lists it for editors.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from edutensor import absent, core
from edutensor.autograd import graph, hooks
from edutensor.core import dtypes
from edutensor.extending import extends
from edutensor.ops import (
    arithmetic,
    attributes,
    card,
    comparison,
    construction,
    conversion,
    counting,
    decompositions,
    elementwise,
    exponentials,
    factories,
    gathering,
    indexing,
    inplace,
    joining,
    linalg,
    memory_formats,
    movement,
    operands,
    picking,
    placement,
    power,
    printing,
    products,
    rearranging,
    reduction,
    rounded_division,
    sampling,
    selection,
    sorting,
    statistics,
    subclasses,
    tensor_types,
    unary,
    views,
    writing,
)
from edutensor.ops.inplace import comparing_in_place, in_place, restriding
from edutensor.ops.interop import blobs, copying, exports, host_memory, storages
from edutensor.ops.reflection import ReflectedOperators
from edutensor.ops.sparse import construction as sparse_construction
from edutensor.ops.sparse import layouts
from edutensor.ops.sparse.methods import SparseMethods


class FunctionsAndMethods:
    # Arithmetic
    add = arithmetic.add
    sub = subtract = arithmetic.sub
    mul = multiply = arithmetic.mul
    div = divide = arithmetic.div
    neg = negative = arithmetic.neg
    floor_divide = rounded_division.floor_divide
    remainder = rounded_division.remainder
    pow = power.pow
    square = power.square
    reciprocal = elementwise.reciprocal
    fmod = elementwise.fmod
    lerp = elementwise.lerp
    addcmul = elementwise.addcmul
    addcdiv = elementwise.addcdiv

    # Functions of each element
    abs = unary.abs
    sign = unary.sign
    floor = unary.floor
    ceil = unary.ceil
    round = unary.round
    log1p = unary.log1p
    sqrt = unary.sqrt
    rsqrt = unary.rsqrt
    sin = unary.sin
    cos = unary.cos
    sigmoid = unary.sigmoid
    erf = unary.erf
    trunc = elementwise.trunc
    log2 = elementwise.log2
    log10 = elementwise.log10
    exp2 = elementwise.exp2
    expm1 = elementwise.expm1
    tan = elementwise.tan
    sinh = elementwise.sinh
    cosh = elementwise.cosh
    asin = arcsin = elementwise.asin
    acos = arccos = elementwise.acos
    atan = arctan = elementwise.atan
    atan2 = elementwise.atan2
    logit = elementwise.logit
    xlogy = elementwise.xlogy
    logaddexp = elementwise.logaddexp
    nan_to_num = elementwise.nan_to_num
    clamp_min = elementwise.clamp_min
    clamp_max = elementwise.clamp_max
    relu = selection.relu
    maximum = selection.maximum
    minimum = selection.minimum
    clamp = clip = selection.clamp
    masked_fill = selection.masked_fill
    tril = selection.tril
    triu = selection.triu

    # Comparisons and logic
    eq = comparison.eq
    ne = comparison.ne
    lt = less = comparison.lt
    le = comparison.le
    gt = greater = comparison.gt
    ge = comparison.ge
    isnan = comparison.isnan
    isinf = comparison.isinf
    isfinite = comparison.isfinite
    isneginf = elementwise.isneginf
    isposinf = elementwise.isposinf
    isclose = comparison.isclose
    allclose = comparison.allclose
    equal = comparison.equal
    bitwise_and = comparison.bitwise_and
    bitwise_or = comparison.bitwise_or
    bitwise_xor = comparison.bitwise_xor
    bitwise_not = comparison.bitwise_not
    logical_and = comparison.logical_and
    logical_or = comparison.logical_or
    logical_not = comparison.logical_not
    logical_xor = elementwise.logical_xor
    bitwise_left_shift = elementwise.bitwise_left_shift
    bitwise_right_shift = elementwise.bitwise_right_shift

    # Reductions, orders and counts
    sum = reduction.sum
    cumsum = reduction.cumsum
    mean = reduction.mean
    max = reduction.max
    min = reduction.min
    amax = reduction.amax
    amin = reduction.amin
    aminmax = statistics.aminmax
    nansum = statistics.nansum
    argmax = reduction.argmax
    argmin = reduction.argmin
    any = reduction.any
    all = reduction.all
    var = statistics.var
    std = statistics.std
    norm = statistics.norm
    prod = statistics.prod
    cumprod = statistics.cumprod
    count_nonzero = statistics.count_nonzero
    median = statistics.median
    diff = statistics.diff
    logsumexp = exponentials.logsumexp
    softmax = exponentials.softmax
    log_softmax = exponentials.log_softmax
    sort = sorting.sort
    argsort = sorting.argsort
    topk = sorting.topk
    unique = counting.unique
    bincount = counting.bincount
    histogram = counting.histogram
    histc = counting.histc
    multinomial = sampling.multinomial
    bernoulli = sampling.bernoulli

    # Matrices
    matmul = linalg.matmul
    mm = linalg.mm
    bmm = linalg.bmm
    dot = linalg.dot
    outer = linalg.outer
    det = linalg.det
    inverse = linalg.inv
    svd = decompositions.svd_with_v
    cross = products.cross
    mv = products.mv
    addmm = products.addmm
    baddbmm = products.baddbmm

    # Views, copies and indexing
    reshape = movement.reshape
    flatten = movement.flatten
    squeeze = movement.squeeze
    unsqueeze = movement.unsqueeze
    transpose = movement.transpose
    permute = movement.permute
    t = movement.t
    flip = joining.flip
    chunk = joining.chunk
    unbind = joining.unbind
    ravel = rearranging.ravel
    unflatten = rearranging.unflatten
    swapaxes = rearranging.swapaxes
    movedim = moveaxis = rearranging.movedim
    broadcast_to = rearranging.broadcast_to
    roll = rearranging.roll
    rot90 = rearranging.rot90
    tensor_split = rearranging.tensor_split
    as_strided = rearranging.as_strided
    tile = rearranging.tile
    repeat_interleave = rearranging.repeat_interleave
    diagonal = rearranging.diagonal
    diag = rearranging.diag
    diag_embed = rearranging.diag_embed
    gather = gathering.gather
    nonzero = gathering.nonzero
    narrow = picking.narrow
    select = picking.select
    masked_select = picking.masked_select
    take_along_dim = picking.take_along_dim
    index_select = picking.index_select
    index_fill = picking.index_fill
    index_copy = picking.index_copy
    index_add = picking.index_add
    scatter = picking.scatter
    scatter_add = picking.scatter_add
    numel = attributes.numel
    is_floating_point = attributes.is_floating_point


class Functions:
    # The core has these as methods
    exp = unary.exp
    log = unary.log
    tanh = unary.tanh
    clone = joining.clone
    detach = conversion.detach

    # Several tensors
    cat = concat = concatenate = joining.cat
    stack = joining.stack
    split = joining.split
    where = selection.where
    broadcast_shapes = rearranging.broadcast_shapes
    broadcast_tensors = rearranging.broadcast_tensors
    meshgrid = rearranging.meshgrid
    hstack = rearranging.hstack
    vstack = rearranging.vstack
    column_stack = rearranging.column_stack
    einsum = products.einsum
    tensordot = products.tensordot
    std_mean = statistics.std_mean
    var_mean = statistics.var_mean
    spmm = linalg.mm
    cdist = statistics.cdist
    isin = counting.isin
    searchsorted = counting.searchsorted

    # New tensors
    tensor = factories.tensor
    as_tensor = factories.as_tensor
    empty = factories.empty
    zeros = factories.zeros
    ones = factories.ones
    full = factories.full
    eye = factories.eye
    arange = factories.arange
    range = factories.inclusive_range
    linspace = factories.linspace
    rand = factories.rand
    randn = factories.randn
    randint = factories.randint
    randperm = factories.randperm
    normal = factories.normal
    empty_like = factories.empty_like
    zeros_like = factories.zeros_like
    ones_like = factories.ones_like
    full_like = factories.full_like
    rand_like = factories.rand_like
    randn_like = factories.randn_like
    randint_like = factories.randint_like
    sparse_coo_tensor = sparse_construction.sparse_coo_tensor
    sparse_csr_tensor = sparse_construction.sparse_csr_tensor
    from_numpy = host_memory.from_numpy
    frombuffer = host_memory.frombuffer
    from_dlpack = host_memory.from_dlpack
    from_blob = blobs.from_blob


@extends(core.Tensor)
class Tensor(
    FunctionsAndMethods, attributes.Properties, ReflectedOperators, SparseMethods, core.Tensor
):
    """The methods that are no functions of `edutensor`."""

    # Operators. The core has +, -, * and /.
    __floordiv__ = rounded_division.floor_divide
    __mod__ = rounded_division.remainder
    __pow__ = power.pow
    __matmul__ = linalg.matmul
    __pos__ = arithmetic.positive
    __abs__ = unary.abs
    __eq__ = comparison.equals_operator
    __ne__ = comparison.differs_operator
    __lt__ = comparison.lt
    __le__ = comparison.le
    __gt__ = comparison.gt
    __ge__ = comparison.ge
    __and__ = comparison.bitwise_and
    __or__ = comparison.bitwise_or
    __xor__ = comparison.bitwise_xor
    __invert__ = comparison.bitwise_not
    __contains__ = comparison.contains
    __lshift__ = elementwise.bitwise_left_shift
    __rshift__ = elementwise.bitwise_right_shift
    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    __iter__ = indexing.rows
    __reversed__ = rearranging.reversed_rows
    __hash__ = object.__hash__

    # Shapes, views and copies
    size = attributes.size
    dim = ndimension = attributes.dim
    nelement = attributes.numel
    __len__ = attributes.length
    element_size = attributes.element_size
    options = attributes.options
    storage = attributes.storage
    untyped_storage = storages.untyped_storage
    stride = attributes.stride
    storage_offset = attributes.storage_offset
    is_contiguous = memory_formats.is_contiguous
    shares_storage = attributes.shares_storage
    get_device = attributes.get_device
    data_ptr = attributes.data_ptr
    view = movement.view
    view_as = movement.view_as
    expand = movement.expand
    expand_as = movement.expand_as
    unfold = movement.unfold
    reshape_as = rearranging.reshape_as
    contiguous = memory_formats.contiguous
    clone = memory_formats.clone
    repeat = joining.repeat
    split = joining.split_method
    where = selection.where_method
    sum_to_size = reduction.sum_to_size
    trace = statistics.trace  # no function, since old pickles import a module `edutensor.trace`
    new = factories.new
    new_tensor = factories.new_tensor
    new_empty = factories.new_empty
    new_zeros = factories.new_zeros
    new_ones = factories.new_ones
    new_full = factories.new_full

    # Another device, dtype or layout
    to = conversion.to
    cpu = conversion.cpu
    cuda = conversion.cuda
    type_as = conversion.type_as
    pin_memory = conversion.pin_memory
    bool = conversion.to_dtype(dtypes.bool_)
    byte = conversion.to_dtype(dtypes.uint8)
    char = conversion.to_dtype(dtypes.int8)
    short = conversion.to_dtype(dtypes.int16)
    int = conversion.to_dtype(dtypes.int32)
    long = conversion.to_dtype(dtypes.int64)
    half = conversion.to_dtype(dtypes.float16)
    bfloat16 = conversion.to_dtype(dtypes.bfloat16)
    float = conversion.to_dtype(dtypes.float32)
    double = conversion.to_dtype(dtypes.float64)
    type = tensor_types.converted
    to_dense = layouts.as_dense
    to_sparse = layouts.as_coo
    to_sparse_csr = layouts.as_csr

    # Gradients
    retain_grad = hooks.retain_grad
    register_hook = hooks.register_hook
    detach_ = inplace.detach_
    requires_grad_ = inplace.requires_grad_
    data = property(conversion.detach, placement.set_data, doc="The values, without the history.")

    # In place
    add_ = __iadd__ = inplace.add_
    sub_ = __isub__ = inplace.sub_
    mul_ = __imul__ = inplace.mul_
    div_ = __itruediv__ = inplace.div_
    zero_ = inplace.zero_
    fill_ = inplace.fill_
    copy_ = inplace.copy_
    clamp_ = clip_ = inplace.clamp_
    relu_ = inplace.relu_
    masked_fill_ = inplace.masked_fill_
    normal_ = sampling.normal_
    uniform_ = sampling.uniform_
    bernoulli_ = sampling.bernoulli_
    exponential_ = sampling.exponential_
    random_ = factories.random_
    set_ = placement.set_
    mutable_data = placement.mutable_data
    floor_divide_ = __ifloordiv__ = in_place(rounded_division.floor_divide)
    remainder_ = __imod__ = in_place(rounded_division.remainder)
    pow_ = __ipow__ = in_place(power.pow)
    bitwise_and_ = __iand__ = in_place(comparison.bitwise_and)
    bitwise_or_ = __ior__ = in_place(comparison.bitwise_or)
    bitwise_xor_ = __ixor__ = in_place(comparison.bitwise_xor)
    bitwise_left_shift_ = in_place(elementwise.bitwise_left_shift)
    bitwise_right_shift_ = in_place(elementwise.bitwise_right_shift)
    abs_ = in_place(unary.abs)
    neg_ = in_place(arithmetic.neg)
    sign_ = in_place(unary.sign)
    floor_ = in_place(unary.floor)
    ceil_ = in_place(unary.ceil)
    round_ = in_place(unary.round)
    trunc_ = in_place(elementwise.trunc)
    exp_ = in_place(unary.exp)
    log_ = in_place(unary.log)
    log1p_ = in_place(unary.log1p)
    log2_ = in_place(elementwise.log2)
    log10_ = in_place(elementwise.log10)
    sqrt_ = in_place(unary.sqrt)
    rsqrt_ = in_place(unary.rsqrt)
    reciprocal_ = in_place(elementwise.reciprocal)
    square_ = in_place(power.square)
    sin_ = in_place(unary.sin)
    cos_ = in_place(unary.cos)
    tanh_ = in_place(unary.tanh)
    sigmoid_ = in_place(unary.sigmoid)
    erf_ = in_place(unary.erf)
    fmod_ = in_place(elementwise.fmod)
    clamp_min_ = in_place(elementwise.clamp_min)
    clamp_max_ = in_place(elementwise.clamp_max)
    lerp_ = in_place(elementwise.lerp)
    addcmul_ = in_place(elementwise.addcmul)
    addcdiv_ = in_place(elementwise.addcdiv)
    addmm_ = in_place(products.addmm)
    nan_to_num_ = in_place(elementwise.nan_to_num)
    tril_ = in_place(selection.tril)
    triu_ = in_place(selection.triu)
    cumsum_ = in_place(reduction.cumsum)
    cumprod_ = in_place(statistics.cumprod)
    logical_not_ = in_place(comparison.logical_not)
    logical_and_ = in_place(comparison.logical_and)
    logical_or_ = in_place(comparison.logical_or)
    scatter_ = in_place(picking.scatter)
    scatter_add_ = in_place(picking.scatter_add)
    index_fill_ = in_place(picking.index_fill)
    index_copy_ = in_place(picking.index_copy)
    index_add_ = in_place(picking.index_add)
    eq_ = comparing_in_place(comparison.eq)
    ne_ = comparing_in_place(comparison.ne)
    lt_ = comparing_in_place(comparison.lt)
    le_ = comparing_in_place(comparison.le)
    gt_ = comparing_in_place(comparison.gt)
    ge_ = comparing_in_place(comparison.ge)
    squeeze_ = restriding(movement.squeeze)
    unsqueeze_ = restriding(movement.unsqueeze)
    t_ = restriding(movement.t)
    transpose_ = restriding(movement.transpose)

    # Out of edutensor
    tolist = exports.tolist
    numpy = exports.numpy
    to_numpy = exports.to_numpy
    __bool__ = exports.as_bool
    __int__ = exports.as_int
    __float__ = exports.as_float
    __round__ = exports.as_rounded
    __index__ = exports.as_index
    __format__ = exports.formatted
    __array__ = exports.array
    __array_wrap__ = exports.array_wrap
    __array_function__ = exports.array_function
    __dlpack__ = exports.dlpack
    __dlpack_device__ = exports.dlpack_device
    __numpy_dtype__ = property(lambda self: self.dtype.numpy)
    __repr__ = printing.as_text
    _repr_html_ = card.as_card
    __reduce_ex__ = copying.reduce
    __copy__ = copying.shallow
    __deepcopy__ = copying.deepcopy

    # Subclasses
    as_subclass = subclasses.as_subclass
    _make_subclass = staticmethod(subclasses.make_subclass)
    __torch_function__ = classmethod(subclasses.torch_function)
    _keeps_its_class = False  # whether the results of its ops have its class too

    # For the core: its constructor, its operands and its hook, in full
    _copy_in = construction.construct
    _operand = operands.operand_of
    _note_view = views.note_view
    _tie: views.Tie | None = None
    _views: set[weakref.ref[Tensor]] | None = None
    _outdated_node: core.Node | None = None

    # For other ops. A sparse tensor overrides the first two.
    _convert = conversion.convert
    _matmul = linalg.dense_matmul
    _to_layout = layouts.in_layout
    _zeros = factories.plain_zeros
    _replace = placement.replace

    if TYPE_CHECKING:

        @property
        def grad_fn(self) -> graph.Node | None: ...

        _grad: Tensor | None
        grad: Tensor | None

    else:

        def __getattr__(self, name):
            if name == "_node" and self._tie:
                return writing.follow_base(self)
            raise absent.missing("Tensor", name, dir(type(self)))


subclasses.enable()
