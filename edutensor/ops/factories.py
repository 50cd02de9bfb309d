"""Functions that make tensors. All take `dtype`, `device`, `layout`, `requires_grad` and `options`.

A constant is filled in by a kernel. Ranges and random numbers are made on the host and uploaded.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Never, Unpack

import numpy as np

from edutensor.autograd.handlers import traced
from edutensor.core import dtypes, launch
from edutensor.core.array import Array, Shape
from edutensor.core.dtypes import DType, DTypeLike, Number
from edutensor.core.errors import not_a_tensor
from edutensor.ops import Tensor, errors, sampling
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.construction import as_pytorch_reads, copied, refuse_sizes
from edutensor.ops.host_room import room_for
from edutensor.ops.host_steps import on_host
from edutensor.ops.interop.host_memory import can_share, from_numpy
from edutensor.ops.memory_formats import takes_format
from edutensor.ops.movement import shape_of, sizes_of
from edutensor.ops.options import Layout, Settings, TensorOptions, chosen
from edutensor.ops.outputs import fills_out
from edutensor.ops.sampling import Generator
from edutensor.ops.sparse.layouts import without_entries
from edutensor.ops.streams import Stream
from edutensor.ops.subclasses import overridable
from edutensor.plugin.dtypes import converted, limits_of
from edutensor.registry import DeviceLike, get_default_device, host


def _finished(tensor: Tensor, options: TensorOptions) -> Tensor:
    tensor = tensor._to_layout(options.layout or Layout.strided)
    return tensor.requires_grad_(bool(options.requires_grad))


def _filled(
    shape: Shape, value: Number | None, options: TensorOptions, default: DType | None = None
) -> Tensor:
    dtype, device = (
        options.dtype or default or dtypes.default,
        options.device or get_default_device(),
    )
    if not value and options.layout not in (None, Layout.strided):  # never make the dense form
        return _finished(without_entries(shape, dtype, device), options)
    if value is None:
        return _finished(Tensor(Array.empty(shape, dtype, device)), options)
    errors.check_fits(value, dtype)
    return _finished(Tensor(launch.full(shape, value, dtype, device)), options)


def _computed(
    shape: Shape,
    compute: Callable[[DType], Any],
    cause: str,
    options: TensorOptions,
    default: DType | None = None,
) -> Tensor:
    """The block comes first, so that a size which the device refuses costs the host nothing."""
    dtype, device = (
        options.dtype or default or dtypes.default,
        options.device or get_default_device(),
    )
    out = Array.empty(shape, dtype, device)
    if device.kind == "meta":
        return _finished(Tensor(out), options)
    with np.errstate(all="ignore"), room_for(out.size, dtype.itemsize):
        if cause == sampling.CAUSE:
            on_host(partial(sampling.draw_for, device, compute, dtype), cause, out=out)
        else:
            convert = converted if dtype is dtypes.bfloat16 else np.asarray
            launch.upload_into(out, convert(compute(dtype), dtype.numpy), cause)
    return _finished(Tensor(out), options)


def _shape(sizes: Sequence[Any], size: Sequence[int] | None) -> Shape:
    if bool(sizes) == (size is not None):
        raise TypeError("Give the size once: as in zeros(2, 3), or zeros(size=(2, 3)).")
    return shape_of(sizes or [size])


def _number(value: Any) -> Number:
    number = value.item() if isinstance(value, Tensor | np.generic) else value
    if not isinstance(number, int | float):
        raise TypeError(f"A number is needed here, not {value!r}.")
    return number


def tensor(data: Any, *extra: Never, **settings: Unpack[Settings]) -> Tensor:
    """A copy of any data that numpy can read. An array keeps its dtype; floats get the default."""
    if extra:
        refuse_sizes(data, *extra)
        raise TypeError(
            "tensor takes its data as one argument, and settings by name: "
            "tensor([[1, 2], [3, 4]], dtype=float32)."
        )
    return copied(data, chosen(settings))


def as_tensor(
    data: Any,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    *,
    options: TensorOptions | None = None,
) -> Tensor:
    """A tensor of the data, with no copy if none is needed. A tensor keeps its history."""
    wanted = chosen({"dtype": dtype, "device": device, "options": options})
    stays = isinstance(data, np.ndarray) and (wanted.device or get_default_device()) is host()
    if stays and can_share(data) and wanted.dtype in (None, dtypes.BY_NAME[data.dtype.name]):
        data = from_numpy(data)
    if not isinstance(data, Tensor):
        return tensor(data, options=wanted)
    result = data.to(wanted.device, wanted.dtype)._to_layout(wanted.layout or data.layout)
    return result if wanted.requires_grad is None else result.requires_grad_(wanted.requires_grad)


@fills_out
@takes_format
@traced
def empty(*sizes: Any, size: Sequence[int] | None = None, **settings: Unpack[Settings]) -> Tensor:
    """A tensor with whatever values its memory happened to hold."""
    return _filled(_shape(sizes, size), None, chosen(settings))


@fills_out
@traced
def zeros(*sizes: Any, size: Sequence[int] | None = None, **settings: Unpack[Settings]) -> Tensor:
    """A tensor of zeros."""
    return _filled(_shape(sizes, size), 0, chosen(settings))


@fills_out
@traced
def ones(*sizes: Any, size: Sequence[int] | None = None, **settings: Unpack[Settings]) -> Tensor:
    """A tensor of ones."""
    return _filled(_shape(sizes, size), 1, chosen(settings))


@fills_out
@traced
def full(size: Sequence[int], fill_value: Number, **settings: Unpack[Settings]) -> Tensor:
    """A tensor of one value, which also decides the dtype unless that is given."""
    value = _number(fill_value)
    return _filled(shape_of([size]), value, chosen(settings), dtypes.of_number(value))


def _like(input: Tensor, settings: Settings) -> TensorOptions:
    if not isinstance(input, Tensor):
        raise not_a_tensor(input)
    return chosen(settings, input.options())


@overridable
@takes_format
def empty_like(input: Tensor, **settings: Unpack[Settings]) -> Tensor:
    """`empty`, with the shape and the options of a tensor."""
    return empty(options=_like(input, settings), size=input.shape)


@overridable
@takes_format
def zeros_like(input: Tensor, **settings: Unpack[Settings]) -> Tensor:
    """`zeros`, with the shape and the options of a tensor."""
    return zeros(options=_like(input, settings), size=input.shape)


@overridable
@takes_format
def ones_like(input: Tensor, **settings: Unpack[Settings]) -> Tensor:
    """`ones`, with the shape and the options of a tensor."""
    return ones(options=_like(input, settings), size=input.shape)


@overridable
@takes_format
def full_like(input: Tensor, fill_value: Number, **settings: Unpack[Settings]) -> Tensor:
    """`full`, with the shape and the options of a tensor."""
    return full(options=_like(input, settings), size=input.shape, fill_value=fill_value)


@fills_out
@traced
def arange(
    start: Number = 0, end: Number | None = None, step: Number = 1, **settings: Unpack[Settings]
) -> Tensor:
    """`start`, `start + step` and so on, up to but without `end`. `arange(n)` starts at 0."""
    first, last, by = map(_number, (0, start, step) if end is None else (start, end, step))
    if not by or not math.isfinite(last - first) or (last - first) * by < 0:
        raise RuntimeError(f"Steps of {by} do not lead from {first} to {last}.")
    is_whole = all(isinstance(n, int) for n in (first, last, by))
    count = int(-((first - last) // by)) if is_whole else math.ceil((last - first) / by)
    options, default = chosen(settings), dtypes.int64 if is_whole else None
    if (
        options.dtype
        and not options.dtype.is_floating_point
        and any(n % 1 for n in (first, last, by))
    ):
        raise RuntimeError(
            f"A range of {options.dtype.name} needs whole numbers, not {first} to {last} by {by}. "
            "Round them, or leave the dtype out."
        )
    return _computed(
        (count,),
        lambda _: first + by * np.arange(count, dtype=np.int64),
        "arange",
        options,
        default,
    )


@fills_out
def inclusive_range(
    start: Number, end: Number, step: Number = 1, **settings: Unpack[Settings]
) -> Tensor:
    """`arange` in floats, up to and with `end`."""
    errors.warn("range is deprecated, as it includes its end. Use arange.")
    first, last, by = map(_number, (start, end, step))
    if not by or not math.isfinite(last - first) or (last - first) * by < 0:
        raise RuntimeError(f"Steps of {by} do not lead from {first} to {last}.")
    count = int((last - first) / by) + 1
    return _computed((count,), lambda _: first + by * np.arange(count), "arange", chosen(settings))


@fills_out
@traced
def linspace(start: Number, end: Number, steps: int, **settings: Unpack[Settings]) -> Tensor:
    """`steps` evenly spaced values, from `start` to `end` inclusive."""
    ends = _number(start), _number(end)

    def values(dtype: DType) -> Any:
        for bound in ends:
            errors.check_fits(bound, dtype)
        first, last = ends if dtype.is_floating_point else map(int, ends)
        return np.linspace(first, last, steps)

    return _computed(shape_of([steps]), values, "linspace", chosen(settings))


@fills_out
@traced
def eye(n: int, m: int | None = None, **settings: Unpack[Settings]) -> Tensor:
    """A matrix with ones on its diagonal."""
    shape = shape_of([n, n if m is None else m])
    return _computed(shape, lambda dtype: np.eye(n, m, dtype=dtype.numpy), "eye", chosen(settings))


def _random_floats(
    shape: Shape,
    draw: Callable[[Stream, int, Any], Any],
    generator: Generator | None,
    settings: Settings,
    strides: Shape | None = None,
) -> Tensor:
    def values(dtype: DType) -> Any:
        flat = draw(sampling.stream(generator), math.prod(shape), dtype.numpy)
        return sampling.laid_out(flat, shape, strides)

    options = chosen(settings)
    if options.dtype and not options.dtype.is_floating_point:
        raise NotImplementedError(
            f"These random numbers are floats, not {options.dtype.name}. Use randint."
        )
    return _computed(shape, values, sampling.CAUSE, options)


@fills_out
@traced
def rand(
    *sizes: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **settings: Unpack[Settings],
) -> Tensor:
    """Random values, spread evenly from 0 up to but without 1."""
    return _random_floats(_shape(sizes, size), Stream.uniform, generator, settings)


@fills_out
@traced
def randn(
    *sizes: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **settings: Unpack[Settings],
) -> Tensor:
    """Random values from the standard normal distribution."""
    return _random_floats(_shape(sizes, size), Stream.normal, generator, settings)


@overridable
@traced
def normal(
    mean: Tensor | float,
    std: Tensor | float = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **settings: Unpack[Settings],
) -> Tensor:
    """Random values from a normal distribution, as in `normal(0, 0.1, (2, 3))`.

    Without a size, the mean or the deviation is a tensor, and each of its elements gets one draw.
    """
    if size is None:
        if not isinstance(like := mean + std, Tensor):
            raise TypeError("With two numbers, normal needs a size: normal(0, 1, (2, 3)).")
        if not (valid := as_tensor(std >= 0).all()).is_meta and not valid:
            raise RuntimeError("std must not be negative, nor NaN.")
        noise = randn(like.shape, generator=generator, options=chosen(settings, like.options()))
        return (mean + noise * std).detach()
    shape, centre, width = shape_of([size]), _number(mean), _number(std)
    if not width >= 0:
        raise RuntimeError(f"std must not be negative, but it is {std}.")
    draw = partial(Stream.normal, mean=centre, std=width)
    return _random_floats(shape, draw, generator, settings)


@overridable
@takes_format
@traced
def rand_like(
    input: Tensor, *, generator: Generator | None = None, **settings: Unpack[Settings]
) -> Tensor:
    """`rand`, with the shape and the options of a tensor."""
    options, strides = _like(input, settings), sampling.strides_of(input)
    return _random_floats(input.shape, Stream.uniform, generator, {"options": options}, strides)


@overridable
@takes_format
@traced
def randn_like(
    input: Tensor, *, generator: Generator | None = None, **settings: Unpack[Settings]
) -> Tensor:
    """`randn`, with the shape and the options of a tensor."""
    options, strides = _like(input, settings), sampling.strides_of(input)
    # A slice is not contiguous, but the tensor that PyTorch makes like it is.
    steps = [abs(s) for s, n in zip(strides or (), input.shape, strict=False) if s and n > 1]
    draw = partial(Stream.normal, is_contiguous=steps == sorted(steps, reverse=True))
    return _random_floats(input.shape, draw, generator, {"options": options}, strides)


def _check_holds(dtype: DType, low: int, high: int) -> None:
    if not dtype.is_floating_point and low <= high:
        limits = np.iinfo(np.uint8 if dtype is dtypes.bool_ else dtype.numpy)
        if low < limits.min or high > (1 if dtype is dtypes.bool_ else limits.max):
            raise RuntimeError(f"{dtype.name} cannot hold {low} to {high}. Use a wider dtype.")


def _random_integers(
    shape: Shape, draw: Callable[[], Any], ends: tuple[int, int], settings: Settings
) -> Tensor:
    options = chosen(settings)
    _check_holds(options.dtype or dtypes.int64, *ends)
    return _computed(shape, lambda _: draw().reshape(shape), sampling.CAUSE, options, dtypes.int64)


@fills_out
@traced
def randint(
    low: Any = None,
    high: Any = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **settings: Unpack[Settings],
) -> Tensor:
    """Random integers from `low`, or 0, up to but without `high`: `randint(10, (2, 3))`."""
    given: list[Any] = [x for x in (low, high, size) if x is not None]
    if len(given) < 2 or not isinstance(given[-1], Sequence):
        raise TypeError("randint takes (high, size) or (low, high, size), with size a tuple.")
    first, end = map(operator.index, [0, *given[:-1]][-2:])
    if first >= end:
        raise RuntimeError(f"There are no integers from {first} up to {end}.")
    shape = shape_of(given[-1:])
    return _random_integers(
        shape,
        lambda: sampling.stream(generator).integers(math.prod(shape), first, end),
        (first, end - 1),
        settings,
    )


@fills_out
@traced
def randperm(n: int, *, generator: Generator | None = None, **settings: Unpack[Settings]) -> Tensor:
    """The integers from 0 to `n - 1`, in a random order."""
    shape = shape_of([n])
    return _random_integers(
        shape, lambda: sampling.stream(generator).permutation(shape[0]), (0, shape[0] - 1), settings
    )


@takes_format
@checks_arguments
def randint_like(
    input: Tensor, low: int | None = None, high: int | None = None, **settings: Unpack[Settings]
) -> Tensor:
    """`randint`, with the shape and the options of a tensor."""
    return randint(low, high, input.shape, options=chosen(settings, input.options()))


def random_(
    x: Tensor, low: int | None = None, /, to: int | None = None, *, generator: Any = None
) -> Tensor:
    """Fill with integers below one bound, between two, or up to what the dtype holds exactly."""
    bounds = [n for n in (low, to) if n is not None]
    if not bounds and x.dtype.is_floating_point:
        bounds = [2 ** (limits_of(x.dtype.numpy).nmant + 1) + 1]
    elif not bounds:
        bounds = [2 if x.dtype is dtypes.bool_ else np.iinfo(x.dtype.numpy).max + 1]
    first, end = [0, *bounds][-2:]
    if first >= end:
        raise RuntimeError(f"There are no integers from {first} up to {end}.")
    first, end = operator.index(first), operator.index(end)
    _check_holds(x.dtype, first, end - 1)
    wide = x.dtype.itemsize == 8 if low is None and to is None else None
    draw = partial(Stream.integers, low=first, end=end, wide=wide)
    return x.copy_(sampling.drawn_like(x, x.dtype, generator, draw))


def new(x: Tensor, *data: Any) -> Tensor:
    """A tensor with this one's dtype and device: from data, or of zeros from sizes."""
    return tensor(as_pytorch_reads(data), options=x.options())


def new_tensor(x: Tensor, data: Any, **settings: Unpack[Settings]) -> Tensor:
    """`tensor`, with this tensor's dtype and device unless others are given."""
    return tensor(data, options=chosen(settings, x.options()))


def new_empty(x: Tensor, *size: Any, **settings: Unpack[Settings]) -> Tensor:
    """`empty`, with this tensor's dtype and device unless others are given."""
    return empty(*size, options=chosen(settings, x.options()))


def new_full(
    x: Tensor, size: Sequence[int], fill_value: Any, **settings: Unpack[Settings]
) -> Tensor:
    """`full`, with this tensor's dtype and device unless others are given."""
    return full(size, fill_value, options=chosen(settings, x.options()))


@checks_arguments
def new_zeros(x: Tensor, *size: Any, **settings: Unpack[Settings]) -> Tensor:
    """`zeros`, with this tensor's dtype and device unless others are given."""
    return new_full(x, sizes_of(size), 0, **settings)


@checks_arguments
def new_ones(x: Tensor, *size: Any, **settings: Unpack[Settings]) -> Tensor:
    """`ones`, with this tensor's dtype and device unless others are given."""
    return new_full(x, sizes_of(size), 1, **settings)


def plain_zeros(x: Tensor, shape: Shape | None = None) -> Tensor:
    """Zeros of a tensor's dtype, on its device. Unlike `zeros_like`, this is no op of its own."""
    like = x._array
    return Tensor(launch.full(like.shape if shape is None else shape, 0, like.dtype, like.device))
