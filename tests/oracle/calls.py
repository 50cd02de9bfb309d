"""For each op, a way to draw its arguments, under PyTorch's names and in PyTorch's order."""

import math
from dataclasses import replace

import numpy as np

from edutensor.plugin import is_float
from tests.oracle.drawing import FLOATS, INTEGERS, OMITTED

ARGUMENTS = {}
METHODS_ONLY = {"view", "expand", "unfold", "repeat", "contiguous", "sum_to_size", "to", "bool"}
METHODS_ONLY |= {
    "int",
    "long",
    "char",
    "short",
    "half",
    "bfloat16",
    "float",
    "double",
    "type",
    "type_as",
    "view_as",
    "expand_as",
}
FUNCTIONS_ONLY = {"cat", "stack", "where"}
KEYWORDS_ONLY = {"alpha", "rounding_mode", "dtype", "correction", "stable", "as_tuple"}


def arguments_of(names):
    def register(function):
        ARGUMENTS.update(dict.fromkeys(names.split(), function))
        return function

    return register


def written(draw, name, arguments):
    """A call as a function or as a method, with some of its arguments given by keyword."""
    first, *rest = arguments
    if arguments.get("dim") is OMITTED and name in ("sum", "mean", "max", "min", "var", "std"):
        arguments["keepdim"] = OMITTED  # PyTorch has no overload for it alone
    is_method = name in METHODS_ONLY or name.endswith("_")
    is_method = is_method or (name not in FUNCTIONS_ONLY and draw.flag())
    names = rest if is_method else [first, *rest]
    keys = {key: key for key in names if arguments[key] is not OMITTED}
    plain = [key in keys and key not in KEYWORDS_ONLY for key in names] + [False]
    plain = plain.index(False) if draw.flag() else draw.integer(0, plain.index(False))
    if is_method and name == "split":
        keys["split_size_or_sections"] = "split_size"
    elif name not in ("norm", "split") and "dim" in keys and draw.chance(0.2):
        keys |= {"dim": "axis"} | ({"keepdim": "keepdims"} if "keepdim" in keys else {})
    named = [f"{keys[key]}={key}" for key in names[plain:] if key in keys]
    listed = ", ".join([*names[:plain], *named])
    return f"{first if is_method else 'torch'}.{name}({listed})"


@arguments_of("neg abs sign floor exp log log1p sqrt rsqrt sin cos tanh sigmoid relu erf")
@arguments_of("isnan isfinite bitwise_not logical_not clone contiguous detach t")
@arguments_of("bool half bfloat16 float double square ceil round isinf")
def _one(draw):
    return {"input": draw.tensor()}


@arguments_of("char short int long")
def _to_integers(draw):
    return {"input": draw.castable(np.dtype("int32"))}


@arguments_of("nonzero")
def _nonzero(draw):
    return {"input": draw.tensor()} | draw.optional(as_tuple=draw.flag())


def pair(draw, numbers=True):
    shape = draw.shape()
    other = draw.operand(shape) if numbers else draw.tensor(draw.stretchable(shape))
    return {"input": draw.tensor(draw.stretchable(shape)), "other": other}


arguments_of("mul floor_divide remainder eq ne lt le gt ge")(pair)


@arguments_of("maximum minimum logical_and logical_or")
def _two_tensors(draw):
    return pair(draw, numbers=False)


@arguments_of("bitwise_and bitwise_or bitwise_xor")
def _bits(draw):
    x = draw.tensor(among=(*INTEGERS, "bool", "bool", "float32"))
    other = draw.tensor(draw.stretchable(x.values.shape), (*INTEGERS, "bool"))
    return {"input": x, "other": draw.one(other, other, True, 6, -2)}


@arguments_of("add sub")
def _scaled(draw):
    return pair(draw) | draw.one({}, {"alpha": draw.one(2, -1, 0.5, 0, 1.0, True)})


@arguments_of("div")
def _div(draw):
    return pair(draw) | draw.optional(rounding_mode=draw.one(None, "floor", "trunc", "trunc", "up"))


@arguments_of("pow")
def _pow(draw):
    x, exponent = pair(draw).values()
    if is_float(x.values.dtype):  # a power of -inf or -0.0 depends on whether sqrt stands in
        x = replace(x, values=np.where(x.values == -np.inf, -4, x.values + 0))
    is_bool = isinstance(exponent, bool)  # PyTorch has paths of its own for x ** True and x ** 1
    return {"input": x, "exponent": draw.one(2, 3, 0.5) if is_bool or exponent == 1e6 else exponent}


@arguments_of("clamp")
def _clamp(draw):
    x, as_numbers = draw.tensor(), draw.flag()
    bounds = [
        draw.number() if as_numbers else draw.tensor(draw.stretchable(x.values.shape))
        for _ in range(2)
    ]
    low, high = (None if draw.chance(0.25) else bound for bound in bounds)
    return {"input": x, "min": low, "max": high}


@arguments_of("where")
def _where(draw):
    shape = draw.shape()
    mask = draw.mask(draw.stretchable(shape))
    return {"condition": mask, "input": draw.tensor(shape), "other": draw.operand(shape)}


@arguments_of("masked_fill")
def _masked_fill(draw):
    x = draw.tensor()
    value = draw.one(draw.number(), draw.castable(x.values.dtype, ()))
    return {"input": x, "mask": draw.mask(draw.stretchable(x.values.shape)), "value": value}


@arguments_of("equal allclose isclose")
def _alike(draw):
    x = draw.tensor()
    near = draw.laid_out(np.asarray(x.values + draw.one(0, 0, 1e-7, 1e-2), x.values.dtype))
    return {"input": x, "other": draw.one(near, near, draw.tensor(x.values.shape), draw.tensor())}


@arguments_of("amax amin any all")
def _reduction(draw, x=None):
    x = x or draw.tensor()
    return {"input": x} | draw.optional(dim=draw.dims(x.values.ndim), keepdim=draw.flag())


@arguments_of("sum mean")
def _typed_reduction(draw):
    dtype = draw.dtype()
    return (
        _reduction(draw, draw.castable(dtype)) | {"dtype": dtype}
        if draw.flag()
        else _reduction(draw)
    )


@arguments_of("cumsum")
def _cumsum(draw):
    x = draw.castable(dtype := draw.dtype(FLOATS + INTEGERS))
    return {"input": x, "dim": draw.dim(x.values.ndim)} | draw.optional(dtype=dtype)


@arguments_of("max min argmax argmin")
def _along_one_dim(draw):
    x = draw.tensor()
    return {"input": x} | draw.optional(dim=draw.dim(x.values.ndim), keepdim=draw.flag())


@arguments_of("logsumexp")
def _logsumexp(draw):
    x = draw.tensor()
    dims = draw.dims(x.values.ndim) or 0
    return {"input": x, "dim": dims} | draw.optional(keepdim=draw.flag())


@arguments_of("var std")
def _spread(draw):
    """Where the value is NaN or infinite, so is the gradient, but which of them is left open."""
    x = draw.floats(draw.one(draw.shape(), [draw.integer(3, 4) for _ in draw.shape(1)]))
    is_regular = min(x.values.shape, default=0) > 2 and np.isfinite(x.values).all()
    x = x if is_regular else replace(x, tracked=False)
    dims = draw.one(None, *[draw.dims(x.values.ndim) or None, draw.dim(x.values.ndim)] * 2)
    if draw.flag():
        return {"input": x} | draw.optional(dim=dims, unbiased=draw.flag(), keepdim=draw.flag())
    return {"input": x, "dim": dims, "correction": draw.one(0, 1, 2, 0.5), "keepdim": draw.flag()}


@arguments_of("norm")
def _norm(draw):
    x, order = draw.floats(), draw.one(2, 2, 1, 0, 3, 0.5, -1, math.inf, -math.inf)
    if not np.isfinite(x.values).all() or (order == -1 and not x.values.all()):
        x = replace(x, tracked=False)
    return {"input": x} | draw.optional(p=order, dim=draw.dims(x.values.ndim), keepdim=draw.flag())


@arguments_of("softmax log_softmax")
def _softmax(draw):
    x = draw.floats()
    return {"input": x, "dim": draw.dim(x.values.ndim)} | draw.optional(dtype=draw.dtype(FLOATS))


@arguments_of("topk")
def _topk(draw):
    """Without ties, whose order PyTorch leaves open."""
    shape = draw.shape()
    values = np.array(draw.random.sample(range(128), math.prod(shape))).reshape(shape)
    dtype = draw.dtype(FLOATS + INTEGERS)
    x = draw.laid_out(values.astype(dtype), is_float(dtype))
    x = replace(x, values=values.astype(dtype), lying="gapped") if x.lying == "broadcast" else x
    rest = draw.optional(dim=draw.dim(len(shape)), largest=draw.flag(), sorted=True)
    return {"input": x, "k": draw.integer(0, 3)} | rest


@arguments_of("sort argsort")
def _sort(draw):
    x = draw.tensor()
    return {"input": x, "stable": True, "dim": draw.dim(x.values.ndim), "descending": draw.flag()}


def new_shape(draw, shape):
    """Another shape for the same elements, as a rule, and perhaps with a -1."""
    factors = [f for n in shape for f in ((2, 2) if n == 4 else (n,))] + [1] * draw.integer(0, 1)
    if draw.flag():
        draw.random.shuffle(factors)
    sizes = []
    for factor in factors:
        sizes[len(sizes) - (bool(sizes) and draw.flag()) :] = [factor]
    sizes[-1:] = [math.prod(shape) // (math.prod(sizes[:-1]) or 1)] if sizes else []
    sizes = [-1 if draw.chance(0.2) else n + draw.chance(0.03) for n in sizes]
    return draw.one(tuple, list)(sizes)


@arguments_of("reshape")
def _reshape(draw):
    x = draw.tensor()
    return {"input": x, "shape": new_shape(draw, x.values.shape)}


@arguments_of("view")
def _view(draw):
    x = draw.tensor()
    x = replace(x, lying="transposed") if x.lying == "reversed" else x
    return {"input": x, "size": new_shape(draw, x.values.shape)}


@arguments_of("view_as")
def _view_as(draw):
    x = replace(draw.tensor(), lying="contiguous")
    return {"input": x, "other": draw.tensor(x.values.shape[::-1])}


@arguments_of("expand_as type_as")
def _like_another(draw):
    other = draw.tensor()
    x = draw.castable(other.values.dtype, draw.stretchable(other.values.shape))
    return {"input": x, "other": other}


@arguments_of("unbind")
def _unbind(draw):
    x = draw.tensor()
    return {"input": x} | draw.optional(dim=draw.dim(x.values.ndim))


@arguments_of("flatten")
def _flatten(draw):
    x = draw.tensor(draw.shape(0, 4))
    start, end = draw.dim(x.values.ndim), draw.dim(x.values.ndim)
    return {"input": x} | draw.optional(start_dim=start, end_dim=end)


@arguments_of("squeeze")
def _squeeze(draw):
    x = draw.tensor([draw.one(1, n) for n in draw.shape()])
    return {"input": x} | draw.optional(dim=draw.dims(x.values.ndim))


@arguments_of("unsqueeze")
def _unsqueeze(draw):
    x = draw.tensor()
    return {"input": x, "dim": draw.dim(x.values.ndim + 1)}


@arguments_of("transpose")
def _transpose(draw):
    x = draw.tensor()
    return {"input": x, "dim0": draw.dim(x.values.ndim), "dim1": draw.dim(x.values.ndim)}


@arguments_of("permute")
def _permute(draw):
    x = draw.tensor(draw.shape(0, 4))
    ndim = x.values.ndim
    order = [axis - ndim * draw.flag() for axis in draw.random.sample(range(ndim), ndim)]
    return {"input": x, "dims": order[draw.chance(0.05) :] + [0] * draw.chance(0.05)}


@arguments_of("flip")
def _flip(draw):
    x = draw.tensor()
    dims = draw.dims(x.values.ndim)
    return {"input": x, "dims": (dims,) if isinstance(dims, int) else dims}


@arguments_of("expand")
def _expand(draw):
    shape = draw.shape()
    x = draw.tensor(draw.stretchable(shape))
    size = [-1 if x.values.ndim and draw.chance(0.15) else n for n in shape]
    return {"input": x, "size": size}


@arguments_of("sum_to_size")
def _sum_to_size(draw):
    x = draw.tensor(among=FLOATS)
    return {"input": x, "size": draw.stretchable(x.values.shape)}


@arguments_of("repeat")
def _repeat(draw):
    x = draw.tensor(draw.shape(0, 2))
    count = x.values.ndim + draw.one(0, 0, 0, 0, 1, 1, -1)
    return {"input": x, "repeats": [draw.one(0, 1, 1, 2, 2, 3) for _ in range(count)]}


@arguments_of("unfold")
def _unfold(draw):
    x, size, step = draw.tensor(), draw.one(0, 1, 1, 2, 2, 3), draw.one(0, 1, 1, 1, 1, 2, 2, 3)
    return {"input": x, "dimension": draw.dim(x.values.ndim), "size": size, "step": step}


@arguments_of("cat")
def _cat(draw):
    shape = draw.shape(0 if draw.chance(0.1) else 1)
    dim = draw.dim(len(shape))
    shapes = [
        [draw.size() if dim in (axis, axis - len(shape)) else n for axis, n in enumerate(shape)]
        for _ in range(draw.one(0, 1, 2, 2, 2, 3, 3, 3))
    ]
    shapes += [draw.one((0,), draw.shape())] * draw.chance(0.15)
    return {"tensors": [draw.tensor(shape) for shape in shapes], "dim": dim}


@arguments_of("stack")
def _stack(draw):
    shapes = [draw.shape()] * draw.integer(1, 3) + [draw.shape()] * draw.chance(0.1)
    tensors = tuple(draw.tensor(shape) for shape in shapes)
    return {"tensors": tensors} | draw.optional(dim=draw.dim(len(shapes[0]) + 1))


@arguments_of("split")
def _split(draw):
    x = draw.tensor()
    total = x.values.shape[0] if x.values.ndim else 1
    first = draw.integer(0, total)
    pieces = draw.one(draw.integer(0, 4), 1, 2, [first, total - first])
    return {"tensor": x, "split_size_or_sections": pieces} | draw.optional(
        dim=draw.dim(x.values.ndim)
    )


@arguments_of("chunk")
def _chunk(draw):
    x = draw.tensor()
    return {"input": x, "chunks": draw.integer(0, 5)} | draw.optional(dim=draw.dim(x.values.ndim))


@arguments_of("tril triu")
def _triangle(draw):
    return {"input": draw.tensor(draw.shape(1, 4))} | draw.optional(diagonal=draw.integer(-3, 3))


@arguments_of("gather")
def _gather(draw):
    x = draw.tensor()
    sizes, dim = x.values.shape, draw.dim(x.values.ndim)
    along = [dim in (axis, axis - len(sizes)) for axis in range(len(sizes))]
    shape = [
        draw.size() if is_it or draw.chance(0.1) else n
        for n, is_it in zip(sizes, along, strict=True)
    ]
    index = draw.indices(shape, sizes[dim] if any(along) else 1, -draw.chance(0.05))
    return {"input": x, "dim": dim, "index": index}


def _factors(draw, left, right, name):
    x = draw.tensor(left)
    among = [draw.dtype().name if draw.chance(0.05) else x.values.dtype.name]
    return {"input": x, name: draw.tensor(draw.shape() if draw.chance(0.08) else right, among)}


@arguments_of("matmul")
def _matmul(draw):
    batch, (n, k, m) = draw.shape(0, 2), draw.shape(3, 3)
    left = (k,) if draw.chance(0.25) else (*draw.stretchable(batch), n, k)
    right = (k,) if draw.chance(0.25) else (*draw.stretchable(batch), k, m)
    return _factors(draw, left, right, "other")


@arguments_of("mm")
def _mm(draw):
    n, k, m = draw.shape(3, 3)
    return _factors(draw, (n, k), (k, m), "mat2")


@arguments_of("bmm")
def _bmm(draw):
    b, n, k, m = draw.shape(4, 4)
    return _factors(draw, (b, n, k), (b, k, m), "mat2")


@arguments_of("dot")
def _dot(draw):
    return _factors(draw, *[draw.shape(1, 1)] * 2, "tensor")


@arguments_of("outer")
def _outer(draw):
    return _factors(draw, draw.shape(1, 1), draw.shape(1, 1), "vec2")


@arguments_of("to type")
def _to(draw):
    return {"input": draw.castable(dtype := draw.dtype()), "dtype": dtype}


def key(draw, shape):
    """An index for a tensor of this shape, of any kind."""
    items, axis, inner = [], 0, draw.shape(1, 2)
    while axis < len(shape) + draw.chance(0.03) and draw.chance(0.85):
        size = shape[axis] if axis < len(shape) else 1
        kind = draw.one("number", "slice", "slice", "array", "array", "mask", "other")
        if kind == "number":
            number = draw.indices((), size, -size)
            items.append(draw.one(number, *[int(number.values)] * 2, np.int64(number.values)))
        elif kind == "slice":
            start, stop = (draw.one(None, draw.integer(-size - 1, size + 1)) for _ in range(2))
            items.append(slice(start, stop, draw.one(None, None, 1, 2, 3)))
        elif kind == "array":
            array = draw.indices(draw.stretchable(inner) or (1,), size, -size)
            items.append(draw.one(array, array, array.values.tolist(), array.values.copy()))
        elif kind == "mask":
            mask = draw.mask(shape[axis : axis + draw.integer(1, 2)])
            items.append(
                draw.one(mask, mask, mask.values.copy() if mask.values.ndim == 1 else mask)
            )
            axis += max(mask.values.ndim, 1) - 1
        else:
            items.append(draw.one(None, None, True, False, ...))
            if items[-1] is ...:
                items[-1:] = [] if any(item is ... for item in items[:-1]) else [...]
                axis = draw.integer(axis, max(axis, len(shape)))
            continue
        axis += 1
    is_bare = len(items) == 1 and not isinstance(items[0], list) and draw.flag()
    return items[0] if is_bare else tuple(items)
