"""Devices with one deliberate fault each, of the kinds that people really make."""

import dataclasses
import threading

import numpy as np

from edutensor.plugin import OutOfMemoryError, Region, View
from edutensor_cpu import CpuAllocator, CpuKernels, make_backend
from edutensor_cpu.kernels import as_numpy
from tests.testing.fast_kernels import FastKernels

FAULTS = {}
"""For each fault: its class, the check that must catch it, and words of that check's failure."""


def caught_by(check, *words):
    def register(cls):
        FAULTS[cls.__name__] = cls, check, words
        return cls

    return register


def backend_with(cls):
    part = "kernels" if issubclass(cls, CpuKernels) else "allocator"
    return dataclasses.replace(make_backend(), **{part: cls()})


def views(inputs, change):
    return [change(x) if isinstance(x, View) else x for x in inputs]


@caught_by("elementwise add", "only when a has an offset", "shape ()")
class IgnoresTheOffset(CpuKernels):
    def elementwise(self, op, out, first, *rest):
        if isinstance(first, View) and min(first.strides, default=0) >= 0:
            first = first._replace(offset=0)
        super().elementwise(op, out, first, *rest)


@caught_by("elementwise subtract", "only when a and b share a buffer")
class LoadsEachBufferOnce(CpuKernels):
    def elementwise(self, op, out, *inputs):
        loaded = {}
        inputs = views(inputs, lambda x: loaded.setdefault(id(x.buffer), x))
        super().elementwise(op, out, *inputs)


@caught_by("matmul", "only when a and b share a buffer")
class TakesOneBufferForAGramMatrix(CpuKernels):
    def matmul(self, out, a, b):
        if a.buffer is b.buffer:
            b = a._replace(shape=b.shape, strides=a.strides[::-1])
        super().matmul(out, a, b)


@caught_by("elementwise exp", "x has negative strides")
class TakesStridesAsUnsigned(CpuKernels):
    def elementwise(self, op, out, *inputs):
        inputs = views(inputs, lambda x: x._replace(strides=tuple(map(abs, x.strides))))
        super().elementwise(op, out, *inputs)


@caught_by("elementwise negative", "only when out", "shape (2")
class TakesOutAsContiguous(CpuKernels):
    def elementwise(self, op, out, *inputs):
        strides = tuple(np.empty(out.shape, np.uint8).strides)
        super().elementwise(op, out._replace(strides=strides), *inputs)


@caught_by("elementwise tanh", "never written", "shape (257,)", "[256]")
class LaunchesOneWorkGroup(CpuKernels):
    def elementwise(self, op, out, *inputs):
        if len(out.shape) == 1:
            out, *inputs = views([out, *inputs], lambda x: x._replace(shape=(min(*x.shape, 256),)))
        super().elementwise(op, out, *inputs)


@caught_by("elementwise abs", "wrote outside out")
class StoresAWholeVector(CpuKernels):
    def elementwise(self, op, out, *inputs):
        if out.strides == (1,) and out.shape[0] % 4:
            as_numpy(out._replace(shape=(1,), offset=out.offset + out.shape[0]))[:] = 0
        super().elementwise(op, out, *inputs)


@caught_by("elementwise subtract", "buffer of the input b")
class UsesAnInputAsScratch(CpuKernels):
    def elementwise(self, op, out, *inputs):
        super().elementwise(op, out, *inputs)
        if isinstance(inputs[-1], View) and inputs[-1].buffer is not out.buffer:
            as_numpy(inputs[-1])[...] = 0


@caught_by("elementwise multiply", "out is the same view as b")
class CopiesThenMultiplies(CpuKernels):
    def elementwise(self, op, out, a, b):
        if isinstance(a, View):
            super().elementwise("copy", out, a)
            a = out
        super().elementwise(op, out, a, b)


def replacing(name, function, check, *words):
    """A device whose elementwise op is `function`."""

    def elementwise(self, op, out, *inputs):
        with np.errstate(all="ignore"):
            as_numpy(out)[...] = function(*views(inputs, as_numpy))

    caught_by(f"elementwise {check}", *words)(
        type(name, (CpuKernels,), {"elementwise": elementwise})
    )


replacing("MaximumDropsNan", np.fmax, "maximum", "nan")
replacing("RemainderAsInC", np.fmod, "remainder", "-")
replacing("NegatesBySubtracting", lambda x: 0 - x, "negative", "-0.0")
replacing("LogOfOnePlus", lambda x: np.log(1 + x), "log1p", "are wrong")
replacing("TanhOverflows", lambda x: np.sinh(x) / np.cosh(x), "tanh", "are wrong")
replacing("SquareRootsInFloat32", lambda x: np.sqrt(x.astype("f4")), "sqrt", "float64")
replacing(
    "ComparesAsDoubles", lambda a, b: np.asarray(a, "f8") == np.asarray(b, "f8"), "equal", "int64"
)
replacing("SelectsByMultiplying", lambda c, a, b: c * a + ~c * b, "where", "nan")
replacing("CastsAsInC", lambda x: x, "copy", "float")


@caught_by("elementwise less", "255")
class TrueIsAllOnes(CpuKernels):
    def elementwise(self, op, out, *inputs):
        super().elementwise(op, out, *inputs)
        as_numpy(out).view(np.uint8)[...] *= 255


@caught_by("elementwise divide", "float32 number")
class NarrowsNumbersToHalf(CpuKernels):
    @np.errstate(all="ignore")
    def elementwise(self, op, out, *inputs):
        inputs = [x if isinstance(x, View) else out.dtype.type(x) for x in inputs]
        super().elementwise(op, out, *inputs)


@caught_by("elementwise erf", "NotImplementedError: erf", "faulty_devices.py")
class LacksAnOp(CpuKernels):
    def elementwise(self, op, out, *inputs):
        raise NotImplementedError(op)


@caught_by("reduce sum", "shape (2,)")
class DropsTheLastElement(CpuKernels):
    def reduce(self, op, out, x):
        super().reduce(op, out, x._replace(shape=(*x.shape[:-1], max(1, x.shape[-1] - 1))))


@caught_by("reduce sum", "shape (65537,)")
class CountsInSixteenBits(CpuKernels):
    def reduce(self, op, out, x):
        super().reduce(op, out, x._replace(shape=(*x.shape[:-1], min(2**16, x.shape[-1]))))


@caught_by("reduce sum", "float16")
class SumsInHalf(CpuKernels):
    @np.errstate(all="ignore")
    def reduce(self, op, out, x):
        as_numpy(out)[...] = as_numpy(x).reshape(*out.shape, -1).cumsum(-1, x.dtype)[..., -1]


@caught_by("reduce max", "= [-")
class MaximumStartsFromZero(CpuKernels):
    def reduce(self, op, out, x):
        as_numpy(out)[...] = as_numpy(x).reshape(*out.shape, -1).max(-1, initial=0)


@caught_by("reduce argmax", "shape (2,)")
class TakesTheLastOfATie(CpuKernels):
    def reduce(self, op, out, x):
        as_numpy(out)[...] = x.shape[-1] - 1 - as_numpy(x)[..., ::-1].argmax(-1)


@caught_by("reduce argmin", "nan")
class SkipsNan(CpuKernels):
    def reduce(self, op, out, x):
        values = as_numpy(x)
        as_numpy(out)[...] = np.where(
            values != values, values.max(where=values == values, initial=0), values
        ).argmin(-1)


@caught_by("matmul", "a: ", "shape (1, 1)")
class AddsToWhatOutHeld(CpuKernels):
    @np.errstate(all="ignore")
    def matmul(self, out, a, b):
        as_numpy(out)[...] += as_numpy(a) @ as_numpy(b)


@caught_by("matmul", "shape (1, 17)")
class DropsAPartialTile(CpuKernels):
    def matmul(self, out, a, b):
        k = a.shape[-1] // 16 * 16 or a.shape[-1]
        a, b = (
            a._replace(shape=(*a.shape[:-1], k)),
            b._replace(shape=(*b.shape[:-2], k, b.shape[-1])),
        )
        super().matmul(out, a, b)


@caught_by("matmul", "shape (2, 1, 1)")
class UsesTheFirstMatrixOfABatch(CpuKernels):
    def matmul(self, out, a, b):
        super().matmul(out, a, b._replace(strides=(0,) * (len(b.shape) - 2) + b.strides[-2:]))


@caught_by("gather", "index: int64, shape (2, 1)")
class UsesTheFirstRowOfIndices(CpuKernels):
    def gather(self, out, source, index):
        strides = (0,) * (len(index.shape) - 1) + index.strides[-1:]
        super().gather(out, source, index._replace(strides=strides))


@caught_by("scatter add", "index: int64, shape (1,)")
class OverwritesInScatterAdd(CpuKernels):
    def scatter(self, out, index, values, add):
        super().scatter(out, index, values, False)


@caught_by("scatter add", "= [0, 0]")
class LosesRepeatsInScatterAdd(CpuKernels):
    @np.errstate(all="ignore")
    def scatter(self, out, index, values, add):
        target, places = as_numpy(out), as_numpy(index)
        np.put_along_axis(
            target, places, np.take_along_axis(target, places, -1) + as_numpy(values), -1
        )


@caught_by("scatter set", "= [0, 0]")
class LetsTheFirstWriteWin(CpuKernels):
    def scatter(self, out, index, values, add):
        np.put_along_axis(
            as_numpy(out), as_numpy(index)[..., ::-1], as_numpy(values)[..., ::-1], -1
        )


@caught_by("fast conv2d", "dilation=(3, 2)")
class ConvolvesWithoutDilation(FastKernels):
    def conv2d(self, out, images, weight, window):
        super().conv2d(out, images, weight, window._replace(dilation=(1, 1)))


@caught_by("fast conv2d_input_grad", "are wrong")
class FlipsTheFilter(FastKernels):
    def conv2d_input_grad(self, out, grad, weight, window):
        *strides, _ = weight.strides
        flipped = weight._replace(
            strides=(*strides, -1), offset=weight.offset + weight.shape[3] - 1
        )
        super().conv2d_input_grad(out, grad, flipped, window)


@caught_by("fast conv2d_weight_grad", "only when grad has an offset")
class IgnoresTheOffsetOfAGradient(FastKernels):
    def conv2d_weight_grad(self, out, grad, images, window):
        super().conv2d_weight_grad(out, grad._replace(offset=0), images, window)


@caught_by("fast max_pool2d_argmax", "are wrong")
class PoolsBySize(FastKernels):
    def max_pool2d_argmax(self, out, images, window):
        sizes = np.abs(as_numpy(images)).ravel().view(np.uint8)
        super().max_pool2d_argmax(out, images._replace(buffer=sizes, offset=0), window)


@caught_by("fast relu_grad", "x: float32, shape (), strides (), offset 0 = 0.0")
class PassesTheGradientAtZero(FastKernels):
    def relu_grad(self, out, grad, x):
        as_numpy(out)[...] = np.where(as_numpy(x) < 0, 0, as_numpy(grad))


@caught_by("fast add_scaled", "are wrong")
class ScalesTheWrongOperand(FastKernels):
    def add_scaled(self, out, a, b, alpha):
        super().add_scaled(out, b, a, alpha)


@caught_by("allocator no overlap", "blocks overlap", "free(block1)", "block3 = allocate(1)")
class HandsOutABlockTwice(CpuAllocator):
    def __init__(self):
        self.cache = {}

    def allocate(self, nbytes):
        if self.cache.get(nbytes):
            return self.cache[nbytes].pop()
        return super().allocate(nbytes)

    def free(self, buffer):
        self.cache[buffer.size] = [buffer, buffer]


@caught_by("allocator no overlap", "blocks overlap")
class RoundsAddressesDown(CpuAllocator):
    def __init__(self):
        self.memory, self.top = np.zeros(2**24, np.uint8), 0

    def allocate(self, nbytes):
        start, self.top = self.top, self.top + nbytes // 8 * 8
        return self.memory[start : start + nbytes]


@caught_by("allocator round trip", "allocate(1)")
class CopiesWholeWordsOnly(CpuAllocator):
    def download(self, buffer, offset, data):
        super().download(buffer, offset, data[: data.size // 4 * 4])


@caught_by("allocator offsets", "upload(buffer, 1, data)")
class UploadsToTheStart(CpuAllocator):
    def upload(self, buffer, offset, data):
        super().upload(buffer, 0, data)


@caught_by("allocator own copy", "follows the host")
class UploadsLate(CpuAllocator):
    def __init__(self):
        self.pending = []

    def upload(self, *arguments):
        self.pending.append(arguments)

    def download(self, *arguments):
        while self.pending:
            super().upload(*self.pending.pop(0))
        super().download(*arguments)


@caught_by("allocator reuse", "freed memory is lost")
class NeverFrees(CpuAllocator):
    taken = 0

    def allocate(self, nbytes):
        self.taken += nbytes
        if self.taken > 2**28:
            raise OutOfMemoryError
        return super().allocate(nbytes)


@caught_by("allocator out of memory", "OutOfMemoryError", "MemoryError")
class LetsMemoryErrorThrough(CpuAllocator):
    def allocate(self, nbytes):
        return np.empty(nbytes, np.uint8)


@caught_by("allocator other thread", "AttributeError")
class FreesInOneThreadOnly(CpuAllocator):
    def __init__(self):
        self.local = threading.local()
        self.local.freed = 0

    def free(self, buffer):
        self.local.freed += 1


@caught_by("allocator bookkeeping", "misses a live block")
class MapsEverythingAsFree(CpuAllocator):
    def address(self, buffer):
        return 0

    def address_map(self):
        return [Region(0, 2**20, "free")]


@caught_by("allocator bookkeeping", "address(buffer)", "-5")
class HasANegativeAddress(CpuAllocator):
    def address(self, buffer):
        return -5


@caught_by("allocator bookkeeping", "KeyError")
class LosesItsAddresses(CpuAllocator):
    def address(self, buffer):
        return {}[id(buffer)]


@caught_by("allocator bookkeeping", "reserved()", "np.int64(5000)")
class CountsInNumpy(CpuAllocator):
    def reserved(self):
        return np.int64(5000)


@caught_by("allocator bookkeeping", "a region's nbytes", "-8")
class MapsANegativeRegion(MapsEverythingAsFree):
    def address_map(self):
        return [Region(0, 2**20, "used"), Region(2**20, -8, "free")]


@caught_by("allocator bookkeeping", "used, cached or free", "'empty'")
class MapsAnUnknownState(MapsEverythingAsFree):
    def address_map(self):
        return [Region(0, 2**20, "used"), Region(2**20, 8, "empty")]


@caught_by("queue asynchronous copies", "first lacks the old bytes")
class DownloadsOnlyWhenWaitedFor(CpuAllocator):
    def start_download(self, buffer, offset, data):
        return lambda: self.download(buffer, offset, data)
