"""Reading and writing along one axis: by a range, by a vector of indices, or by one for each."""

from __future__ import annotations

import operator
from collections.abc import Callable

from edutensor.core.array import axis_of
from edutensor.core.dtypes import Number
from edutensor.ops import Tensor, errors, is_tensor
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.gathering import GATHER, SCATTER, SCATTER_ADD, checked
from edutensor.ops.movement import SLICE
from edutensor.ops.rearranging import broadcast_tensors


@checks_arguments
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A view of `length` elements along an axis, from `start` on."""
    size, axis = errors.length_along("narrow", input, dim), axis_of(dim, input.ndim)
    start, length = operator.index(start), operator.index(length)
    if not -size <= start <= size:
        raise errors.out_of_range(start, -size, size, axis)
    first = start + size if start < 0 else start
    if not 0 <= length <= size - first:
        raise RuntimeError(f"{length} elements from {start} on do not fit an axis of {size}.")
    return SLICE(input, lambda array: array.narrow(axis, first, length))


@checks_arguments
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """A view of one slice along an axis, without that axis."""
    return input[(*[slice(None)] * axis_of(dim, input.ndim), operator.index(index))]


@checks_arguments
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where the mask is True."""
    errors.check_mask(mask)
    x, chosen = broadcast_tensors(input, mask)
    return x[chosen]


@checks_arguments
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with the other axes broadcast."""
    if dim is None:
        return input.reshape(-1).gather(0, indices.reshape(-1))
    axis = axis_of(dim, input.ndim)
    common = broadcast_tensors(*(narrow(x, axis, 0, 0) for x in (input, indices)))[0].shape
    sizes = (*common[:axis], -1, *common[axis + 1 :])
    return input.expand(sizes).gather(axis, indices.expand(sizes))


def _with_an_axis(x: Tensor) -> Tensor:
    return x if x.ndim else x.reshape(1)


def _for_each_element(name: str, x: Tensor, axis: int, index: Tensor, wraps: bool) -> Tensor:
    """A vector of indices along an axis, checked, and repeated along the other axes."""
    if index.ndim > 1:
        raise IndexError(f"The index of {name} is a vector, not of shape {tuple(index.shape)}.")
    places = checked(index, x.shape[axis], axis, wraps).reshape(-1, *[1] * (x.ndim - axis - 1))
    return places.expand(*x.shape[:axis], -1, *x.shape[axis + 1 :])


@checks_arguments
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices at some indices along an axis. For `dim=1`, `input[:, index]`."""
    x, axis = _with_an_axis(input), axis_of(dim, input.ndim)
    out = GATHER(x, _for_each_element("index_select", x, axis, index, False), axis)
    return out if input.ndim else out.reshape(())


def _values(name: str, values: Tensor | Number, like: Tensor) -> Tensor:
    if not is_tensor(values):
        return like.new_full((), values)
    if values.dtype is not like.dtype:
        raise RuntimeError(
            f"{name} cannot write {values.dtype.name} values into {like.dtype.name}. Convert them "
            f"with .to('{like.dtype.name}')."
        )
    return values


@checks_arguments
def index_fill(input: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
    """A copy in which the slices at some indices along an axis hold one value."""
    if is_tensor(value) and value.ndim:
        raise RuntimeError("index_fill takes one value. For several, use index_copy.")
    x, axis = _with_an_axis(input), axis_of(dim, input.ndim)
    filling = _values("index_fill", value.to(x.dtype) if is_tensor(value) else value, x)
    places = _for_each_element("index_fill", x, axis, index, True)
    return SCATTER(x, places, filling, axis).reshape(input.shape)


def _slices(
    name: str, input: Tensor, dim: int, index: Tensor, source: Tensor
) -> tuple[Tensor, Tensor, Tensor, int]:
    """The arguments of `SCATTER`, for writing the slices of `source`."""
    x, axis = _with_an_axis(input), axis_of(dim, input.ndim)
    places, values = _for_each_element(name, x, axis, index, False), _with_an_axis(source)
    if values.shape != places.shape:
        raise RuntimeError(
            f"{name} needs a slice for each index, which is a source of shape "
            f"{tuple(places.shape)}, not {tuple(source.shape)}."
        )
    return x, places, _values(name, values, x), axis


def _added(x: Tensor, places: Tensor, values: Tensor, axis: int) -> Tensor:
    return x + SCATTER_ADD(values, places, axis, x._array.shape)


@checks_arguments
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy in which slice `index[i]` along an axis is slice `i` of `source`."""
    return SCATTER(*_slices("index_copy", input, dim, index, source)).reshape(input.shape)


@checks_arguments
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1
) -> Tensor:
    """A copy in which slice `i` of `source` is added to slice `index[i]` along an axis."""
    scaled = source if alpha == 1 else source * alpha
    return _added(*_slices("index_add", input, dim, index, scaled)).reshape(input.shape)


def _scattered(
    name: str,
    write: Callable[..., Tensor],
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number,
) -> Tensor:
    x, places, axis = _with_an_axis(input), _with_an_axis(index), axis_of(dim, input.ndim)
    values = _values(name, src, x)
    values = _with_an_axis(values) if is_tensor(src) else values.expand(places.shape)
    if not places.numel():
        return input.clone()
    room = [n if a == axis else min(n, m) for a, (n, m) in enumerate(zip(values.shape, x.shape))]  # noqa: B905
    if not x.ndim == places.ndim == values.ndim or any(map(operator.gt, places.shape, room)):
        raise RuntimeError(
            f"{name} cannot use an index of shape {tuple(index.shape)} to write values of shape "
            f"{tuple(values.shape)} into {tuple(input.shape)}. All three need as many axes. The "
            f"index may not be longer than the values, nor, apart from dim {dim}, than the tensor."
        )
    if values.shape != places.shape:
        values = values[tuple(map(slice, places.shape))]
    places = checked(places, x.shape[axis], axis, wraps=False)
    region = tuple(slice(None if a == axis else n) for a, n in enumerate(places.shape))
    if all(part.stop in (None, n) for part, n in zip(region, x.shape, strict=True)):
        return write(x, places, values, axis).reshape(input.shape)
    out = x.clone()
    out[region] = write(x[region], places, values, axis)
    return out


@checks_arguments
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
) -> Tensor:
    """The reverse of `gather`. For `dim=1`, a copy with `out[i, index[i, j]] = src[i, j]`."""
    given = [x for x in (src, value) if x is not None]
    if len(given) != 1:
        raise TypeError("scatter writes either src, a tensor, or value, a number.")
    if reduce not in (None, "add"):
        raise NotImplementedError(f"reduce={reduce!r} is not supported. There is 'add'.")
    return _scattered("scatter", _added if reduce else SCATTER, input, dim, index, given[0])


@checks_arguments
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`scatter` that adds. For `dim=1`, a copy with `out[i, index[i, j]] += src[i, j]`."""
    return _scattered("scatter_add", _added, input, dim, index, src)
