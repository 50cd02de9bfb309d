"""The cases that the kit tries on an allocator and a queue.

A buffer is opaque, so all that can be seen of it is what comes back. Blocks overlap, for instance,
exactly when writing to one changes another.
"""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count, pairwise, starmap
from typing import Any

import numpy as np

from edutensor.plugin import (
    DTYPES,
    EXTRA_DTYPES,
    Backend,
    Bytes,
    DeviceError,
    NoValuesError,
    OutOfMemoryError,
    View,
)
from edutensor.testing.report import Failure
from edutensor.testing.trial import differences, holding, read

Attempt = Callable[[], Failure | None]


def _same(problem: str, expected: Bytes, actual: Bytes, *steps: str) -> Failure | None:
    failure = differences(problem, expected, actual, expected != actual)
    return failure and replace(failure, case=steps)


def _mismatch(problem: str, what: str, expected: object, actual: object, *steps: str) -> Failure:
    return Failure(problem, steps, ((what, str(expected), str(actual)),))


def _is_not_count(what: str, value: object) -> Failure | None:
    """Sizes and addresses must be whole numbers, or a recording could not be saved."""
    if type(value) is int and value >= 0:
        return None
    problem = "a size or an address is not a whole number of bytes"
    return _mismatch(problem, what, "Python's int, 0 or more", repr(value))


class AllocatorCases:
    """Each public method yields the attempts of one check, the smallest first."""

    def __init__(self, backend: Backend, quick: bool) -> None:
        self.backend = backend
        self.allocator = backend.allocator
        self.sizes = [1, 3, 16, 257, 1009, 4097] + ([] if quick else [65537, 2**20 + 3])
        self.quick = quick
        self.random = np.random.default_rng(0)

    def _noise(self, nbytes: int) -> Bytes:
        return self.random.integers(1, 128, nbytes, np.uint8)

    def _capacity(self) -> int | None:
        """The capacity, preferably from the address map, which follows `set_capacity`."""
        if regions := self.allocator.address_map():
            return sum(region.nbytes for region in regions)
        return self.backend.description.capacity

    def description(self) -> Iterator[Attempt]:
        def attempt() -> Failure | None:
            description = self.backend.description
            kind, dtypes, capacity = description.kind, description.dtypes, description.capacity
            if kind not in ("cpu", "gpu", "simulated", "meta"):
                return _mismatch("the kind is unknown", "kind", "cpu, gpu, simulated or meta", kind)
            if not {"bool", "int64", "float32"} <= set(dtypes) <= {*DTYPES, *EXTRA_DTYPES}:
                wanted = "bool, int64, float32, and any others of DTYPES"
                return _mismatch("a dtype is missing or unknown", "dtypes", wanted, dtypes)
            if capacity is not None and not (isinstance(capacity, int) and capacity > 0):
                wanted = "None or a positive int"
                return _mismatch("the capacity is no size", "capacity", wanted, repr(capacity))
            return None

        yield attempt

    def round_trip(self) -> Iterator[Attempt]:
        def attempt(nbytes: int) -> Failure | None:
            data = self._noise(nbytes)
            with holding(self.allocator, data) as [buffer]:
                back = read(self.allocator, buffer, nbytes)
            steps = "upload(buffer, 0, data)", "download(buffer, 0, result)"
            return _same("bytes came back changed", data, back, f"allocate({nbytes})", *steps)

        def refusal(nbytes: int) -> Failure | None:
            with holding(self.allocator, self._noise(nbytes)) as [buffer], suppress(NoValuesError):
                read(self.allocator, buffer, nbytes)
                return _mismatch("a meta device gives values", "download", "NoValuesError", "bytes")
            return None

        is_meta = self.backend.description.kind == "meta"
        return (partial(refusal if is_meta else attempt, nbytes) for nbytes in self.sizes)

    def offsets(self) -> Iterator[Attempt]:
        def attempt(nbytes: int, offset: int, length: int) -> Failure | None:
            data, part = self._noise(nbytes), self._noise(length) + np.uint8(128)
            start = f"a buffer holds {nbytes} bytes"
            with holding(self.allocator, data) as [buffer]:
                back = read(self.allocator, buffer, length, offset)
                step = f"download(buffer, {offset}, result), where result has {length}"
                if failure := _same(
                    "it read wrong bytes", data[offset:][:length], back, start, step
                ):
                    return failure
                self.allocator.upload(buffer, offset, part.copy())
                data[offset : offset + length] = part
                step = f"upload(buffer, {offset}, data), where data has {length}"
                back = read(self.allocator, buffer, nbytes)
                return _same("the buffer's bytes are wrong", data, back, start, step)

        for nbytes in (2, *self.sizes[1:]):
            for offset, length in ((nbytes - 1, 1), (0, 1), (nbytes // 3, nbytes // 2)):
                yield partial(attempt, nbytes, offset, length)

    def own_copy(self) -> Iterator[Attempt]:
        def attempt(nbytes: int) -> Failure | None:
            data = self._noise(nbytes)
            with holding(self.allocator, self._noise(nbytes)) as [buffer]:
                sent = data.copy()
                self.allocator.upload(buffer, 0, sent)
                sent[:] = 0
                steps = f"upload(buffer, 0, data), where data has {nbytes} bytes", "data[:] = 0"
                back = read(self.allocator, buffer, nbytes)
                return _same("the buffer follows the host's array", data, back, *steps)

        return (partial(attempt, nbytes) for nbytes in self.sizes)

    def no_overlap(self) -> Iterator[Attempt]:
        def attempt(script: list[int]) -> Failure | None:
            """A positive number allocates so many bytes, and any other frees a live block."""
            live: dict[str, tuple[Any, Bytes]] = {}
            steps: list[str] = []
            names = (f"block{i}" for i in count(1))
            try:
                for number in script:
                    if number > 0:
                        name, data = next(names), self._noise(number)
                        live[name] = self.allocator.allocate(number), data
                        steps.append(f"{name} = allocate({number}), and fill it")
                        self.allocator.upload(live[name][0], 0, data.copy())
                    elif live:
                        name = list(live)[-number % len(live)]
                        self.allocator.free(live.pop(name)[0])
                        steps.append(f"free({name})")
                    for name, (buffer, data) in live.items():
                        back = read(self.allocator, buffer, data.size)
                        if not np.array_equal(data, back):
                            shown = steps if len(steps) < 12 else ["...", *steps[-10:]]
                            problem = f"blocks overlap: the last step changed bytes of {name}"
                            return _same(problem, data, back, *shown)
                return None
            finally:
                for buffer, _ in {id(held[0]): held for held in live.values()}.values():
                    self.allocator.free(buffer)

        for size in self.sizes[:6]:
            yield partial(attempt, [size, size])
            yield partial(attempt, [size, 0, size, size])
            yield partial(attempt, [size, size, size, -1, size + 1, 0, 2 * size])
        for _ in range(1 if self.quick else 4):
            numbers = [*self.sizes[:6], 64, 256, 300, 512, *range(0, -8, -1)]
            yield partial(attempt, self.random.choice(numbers, 80).tolist())

    def reuse(self) -> Iterator[Attempt]:
        def attempt(nbytes: int) -> Failure | None:
            loop = f"free(allocate({nbytes})), again and again"
            self.allocator.free(self.allocator.allocate(nbytes))
            first = self.allocator.reserved()
            for round_ in range(2, 81):
                try:
                    self.allocator.free(self.allocator.allocate(nbytes))
                except OutOfMemoryError:
                    what = f"round {round_}"
                    return _mismatch(
                        "freed memory is lost", what, "a buffer", "out of memory", loop
                    )
                now = self.allocator.reserved()
                if first is not None and now is not None and now > first + max(32 * nbytes, 2**16):
                    what = f"reserved() in round {round_}"
                    return _mismatch("freed memory is lost", what, f"about {first}", now, loop)
            return None

        yield partial(attempt, 16)
        # So large that 80 of them, if they were lost, would fill a device of up to 1 GiB.
        share = (self._capacity() or 2**20) // 16 + 1
        yield partial(attempt, min(share, 2**16 if self.quick else 2**24))

    def out_of_memory(self) -> Iterator[Attempt]:
        def attempt(nbytes: int) -> Failure | None:
            data = self._noise(16)
            with holding(self.allocator, data) as [buffer]:
                try:
                    self.allocator.free(self.allocator.allocate(nbytes))
                    outcome = "a buffer"
                except OutOfMemoryError:
                    with holding(self.allocator, self._noise(16)):
                        back = read(self.allocator, buffer, 16)
                    return _same("a refusal harmed a live block", data, back, f"allocate({nbytes})")
                except Exception as error:
                    outcome = f"{type(error).__name__}: {error}"
            problem = "a request for more than the device has is not refused in the agreed way"
            return _mismatch(problem, f"allocate({nbytes})", "OutOfMemoryError", outcome)

        def just_too_much() -> Failure | None:
            capacity = self._capacity()
            # An operating system may promise the host more memory than there is.
            return attempt(capacity + 1) if capacity and not self._is_exposed() else None

        yield just_too_much
        if sys.maxsize > 2**60:  # in a browser, Python cannot even ask for that
            yield partial(attempt, 2**60)

    def _is_exposed(self) -> bool:
        with holding(self.allocator, self._noise(1)) as [buffer]:
            try:
                self.allocator.expose(buffer)
            except DeviceError:
                return False
        return True

    def other_thread(self) -> Iterator[Attempt]:
        if sys.platform == "emscripten":  # a browser's tab has no other thread
            return

        def attempt() -> Failure | None:
            data = self._noise(64)
            with holding(self.allocator, data) as [kept], ThreadPoolExecutor(1) as pool:
                pool.submit(self.allocator.free, self.allocator.allocate(64)).result()
                with holding(self.allocator, self._noise(64), self._noise(64)):
                    back = read(self.allocator, kept, 64)
            return _same("a live block changed", data, back, "free(another), in a second thread")

        yield attempt

    def bookkeeping(self) -> Iterator[Attempt]:
        def attempt(*sizes: int) -> Failure | None:
            contents = [self._noise(size) for size in sizes]
            step = f"blocks of {list(sizes)} bytes are in use"
            with holding(self.allocator, *contents) as buffers:
                self.allocator.free(self.allocator.allocate(sizes[0]))
                if failure := self._wrong_figure(buffers) or self._wrong_map(buffers, sizes):
                    return replace(failure, case=(step,))
                self.allocator.empty_cache()
                reserved = self.allocator.reserved()
                if reserved is not None and reserved < sum(sizes):
                    wanted = f"at least {sum(sizes)}"
                    return _mismatch(
                        "too few bytes are reserved", "reserved()", wanted, reserved, step
                    )
                with holding(self.allocator, *map(self._noise, sizes)):
                    back = [read(self.allocator, b, n) for b, n in zip(buffers, sizes, strict=True)]
            expected, actual = np.concatenate(contents), np.concatenate(back)
            return _same("live blocks changed", expected, actual, step, "empty_cache()")

        yield partial(attempt, 100)
        yield partial(attempt, 1, 257, 1009)

    def _wrong_figure(self, buffers: list[Any]) -> Failure | None:
        """A recording asks for all of these, whether or not the device has an address map."""
        optional = [("reserved()", self.allocator.reserved())]
        optional += [("address(buffer)", self.allocator.address(buffer)) for buffer in buffers]
        figures = [(what, value) for what, value in optional if value is not None]
        for address, nbytes, state in self.allocator.address_map() or ():
            if state not in ("used", "cached", "free"):
                return _mismatch(
                    "a state is unknown", "a region", "used, cached or free", repr(state)
                )
            figures += [("a region's address", int(address)), ("a region's nbytes", int(nbytes))]
        return next(filter(None, starmap(_is_not_count, figures)), None)

    def _wrong_map(self, buffers: list[Any], sizes: tuple[int, ...]) -> Failure | None:
        regions = self.allocator.address_map()
        if regions is None:
            return None
        for before, after in pairwise(regions):
            if (end := before.address + before.nbytes) != after.address:
                problem = "the address map has a gap or an overlap"
                return _mismatch(problem, "a region's address", end, after.address)
        for buffer, size in zip(buffers, sizes, strict=True):
            start = self.allocator.address(buffer)
            states = [
                r.state
                for r in regions
                if start is not None and r.address <= start <= r.address + r.nbytes - size
            ]
            if states != ["used"]:
                what = f"{size} bytes at address {start}"
                return _mismatch("the address map misses a live block", what, ["used"], states)
        return None

    def asynchronous_copies(self) -> Iterator[Attempt]:
        def attempt(nbytes: int) -> Failure | None:
            old, new = self._noise(nbytes + 1), self._noise(nbytes) + np.uint8(128)
            first, second = np.zeros((2, nbytes), np.uint8)
            with holding(self.allocator, old) as [buffer]:
                wait_first = self.allocator.start_download(buffer, 1, first)
                self.allocator.start_upload(buffer, 1, new.copy())
                wait_second = self.allocator.start_download(buffer, 1, second)
                wait_second()
                arrived = second.copy()
                wait_first()
            steps = [
                f"start_download(buffer, 1, first), where first has {nbytes} bytes",
                "start_upload(buffer, 1, new)",
                "start_download(buffer, 1, second)",
                "wait for both downloads",
            ]
            return _same("first lacks the old bytes", old[1:], first, *steps) or _same(
                "second lacks the new bytes", new, arrived, *steps
            )

        return (partial(attempt, nbytes) for nbytes in self.sizes)

    def order(self) -> Iterator[Attempt]:
        def attempt(size: int) -> Failure | None:
            data, other = (self._noise(size).astype(np.float32) for _ in range(2))
            with holding(self.allocator, other.view(np.uint8)) as [target]:
                out = View(target, data.dtype, (size,), (1,), 0)
                with holding(self.allocator, data.view(np.uint8)) as [source]:
                    self.backend.kernels.elementwise("copy", out, out._replace(buffer=source))
                with holding(self.allocator, other.view(np.uint8)):
                    self.backend.queue.synchronize()
                    back = read(self.allocator, target, data.nbytes).view(np.float32)
            failure = differences("elements of out are wrong", data, back, data != back)
            steps = f"elementwise('copy', out, x), on {size} float32s", "free the buffer of x"
            after = "allocate as much again, and upload to it", "synchronize()"
            return failure and replace(failure, case=(*steps, *after))

        return (partial(attempt, size) for size in self.sizes[:7])
