"""A device's queue. Commands are gathered into batches, since a submission costs far more than one.

A batch goes to the device when it is full, when it holds enough work, or when the host waits.
The device runs everything in order, and that is all the synchronization there is.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from edutensor.plugin import (
    Bytes,
    DeviceError,
    OutOfMemoryError,
    Queue,
    Span,
    Work,
    report,
    watched,
)
from edutensor_webgpu import driver
from edutensor_webgpu.driver import (
    MOST_COMMANDS,
    Adapter,
    Copy,
    DeviceLostError,
    Dispatch,
    Driver,
    ShaderError,
)
from edutensor_webgpu.interrupts import uninterrupted
from edutensor_webgpu.launches import Launch
from edutensor_webgpu.shaders import ARGUMENTS_SIZE, Shader
from edutensor_webgpu.timing import Times, align, reported

_ENOUGH_WORK = 1 << 22  # elements or bytes, for which a device should not be kept waiting
_LONGEST_LEAD = 1 << 28  # bytes that batches under way may hold, before the host waits for them
_BATCH_BYTES = 1 << 18  # what a batch itself is taken to hold


@dataclass(eq=False)
class Buffer:
    """Memory on the device. `handle` is wgpu's `GPUBuffer`, or the browser's."""

    handle: Any


@dataclass
class _Batch:
    commands: list[Dispatch | Copy] = field(default_factory=list)
    arguments: bytearray = field(default_factory=bytearray)
    uploads: list[Any] = field(default_factory=list)
    cost: int = 0
    times: Times | None = None


class WebGPUQueue(Queue):
    """It opens the device on first use. Every call of the driver goes through here."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self._lock, self._process, self._loss = threading.RLock(), os.getpid(), ""
        self._batch, self._lead = _Batch(), 0
        self._downloads: list[tuple[Any, int, Bytes]] = []  # a buffer, bytes to skip, and where to
        self._timed: list[Times] = []
        self._pipelines: dict[Shader, Any] = {}
        self._bind_group = lru_cache(4096)(self._new_bind_group)

    @cached_property
    def driver(self) -> Driver:
        return self.adapter.open()

    @property
    def is_lost(self) -> bool:
        return bool(self._loss)

    # Memory

    def new_buffer(self, nbytes: int) -> Buffer:
        with self._turn, self._checked():
            return Buffer(self.driver.buffer(nbytes, driver.FOR_KERNELS))

    def destroy(self, buffer: Buffer) -> None:
        if not self.is_lost:
            with self._turn, self._checked():
                self._submit()  # the batch may use it
                self._bind_group.cache_clear()
                self.driver.destroy(buffer.handle)

    def upload(self, buffer: Buffer, offset: int, words: Bytes) -> None:
        """Copy whole words in, by way of a buffer that the host can write."""
        with self._turn, self._checked():
            self._make_room()
            source = self.driver.buffer(words.size, driver.FOR_UPLOAD, words)
            self._batch.uploads.append(source)
            command = Copy(source, 0, buffer.handle, offset, words.size)
            self._add(command, "upload", words.size, None)

    def download(self, buffer: Buffer, offset: int, data: Bytes) -> None:
        """Queue a copy of the words that these bytes lie in. The next wait fills `data`."""
        skip = offset % 4
        nbytes = (skip + data.size + 3) // 4 * 4
        with self._turn, self._checked():
            self._make_room()
            target = self.driver.buffer(nbytes, driver.FOR_DOWNLOAD)
            self._downloads.append((target, skip, data))
            command = Copy(buffer.handle, offset - skip, target, 0, nbytes)
            self._add(command, "download", nbytes, None)

    # Kernels

    def launch(self, launch: Launch, buffers: tuple[Buffer, ...]) -> None:
        with self._turn, self._checked():
            self._make_room()
            pipeline = self._pipelines.get(launch.shader) or self._compile(launch)
            group, arguments = self._bind_group(launch.shader, buffers), self._batch.arguments
            arguments += bytes(-len(arguments) % 256)  # the alignment that every adapter accepts
            command = Dispatch(pipeline, group, len(arguments), *launch.grid)
            arguments += launch.arguments
            self._add(command, launch.name, launch.cost, launch.shader.source)

    def _compile(self, launch: Launch) -> Any:
        self._submit()  # so that the device has work meanwhile
        with reported("compile", launch.name), self._checked(compiling=launch.name):
            return self._pipelines.setdefault(launch.shader, self.driver.pipeline(*launch.shader))

    def _new_bind_group(self, shader: Shader, buffers: tuple[Buffer, ...]) -> Any:
        return self.driver.bind_group(self._pipelines[shader], [x.handle for x in buffers])

    # Batches

    def _make_room(self) -> None:
        """Start a new batch if this one is full, and keep the host from running too far ahead."""
        batch = self._batch
        if self._lead > _LONGEST_LEAD:
            self.wait("queue full")
        elif len(batch.commands) >= MOST_COMMANDS or len(batch.arguments) > 2 * ARGUMENTS_SIZE:
            self._submit()

    def _add(self, command: Dispatch | Copy, name: str, cost: int, source: str | None) -> None:
        batch = self._batch
        batch.commands.append(command)
        batch.cost += cost
        if isinstance(command, Copy):
            self._lead += command.nbytes
        if watched() and self.driver.tick:
            batch.times = times = batch.times or Times()
            issued, number = time.perf_counter(), len(batch.commands) - 1
            times.issued = issued
            report(Work("run", name, lambda: self._span(times, number, issued), source=source))
        if batch.cost >= _ENOUGH_WORK:
            self._submit()

    def _submit(self) -> None:
        batch, stamps = self._batch, None
        if not batch.commands:
            return
        # An interrupt in here would drop the batch, or run it twice.
        with uninterrupted(), self._checked(is_vital=True):
            if batch.times:
                batch.times.stamps = np.zeros(16 * len(batch.commands), np.uint8)
                stamps = self.driver.buffer(batch.times.stamps.size, driver.FOR_DOWNLOAD)
                self._downloads.append((stamps, 0, batch.times.stamps))
                self._timed.append(batch.times)
            self.driver.submit(batch.commands, bytes(batch.arguments), stamps)
            if batch.times:
                batch.times.submitted = time.perf_counter()
            self._batch, self._lead = _Batch(), self._lead + _BATCH_BYTES
            for buffer in batch.uploads:
                self.driver.destroy(buffer)

    # Waiting

    def synchronize(self) -> None:
        if self._lead or self._batch.commands:
            self.wait("synchronize")

    def before_download(self) -> None:
        """A download waits by itself. Only a recording needs to tell the wait from the copy."""
        if watched():
            self.synchronize()

    def wait(self, name: str) -> None:
        """Return when all commands are done, and all downloads have arrived."""
        with self._turn, self._checked(is_vital=True):
            self._submit()
            if not self._lead:
                return
            with reported("wait", name):
                contents = self.driver.wait([buffer for buffer, _, _ in self._downloads])
            with uninterrupted():
                for (buffer, skip, data), content in zip(self._downloads, contents, strict=True):
                    data[:] = np.frombuffer(content, np.uint8, data.size, skip)
                    self.driver.destroy(buffer)
                if self._timed:
                    align(self._timed, self.driver.tick, time.perf_counter())
                self._downloads, self._timed, self._lead = [], [], 0

    def wait_for(self, data: Bytes) -> None:
        """Wait for one download, unless an earlier wait has brought it."""
        with self._lock:
            if any(data is each for _, _, each in self._downloads):
                self.wait("download")

    def _span(self, times: Times, number: int, issued: float) -> Span:
        if not times.spans:
            self.wait("synchronize")
        return Span(issued, *times.spans[number])

    # Errors

    @property
    def _turn(self) -> AbstractContextManager[bool]:
        """The lock itself. Taken inside a generator, an interrupt could leave it held."""
        if os.getpid() != self._process:  # the driver's threads stayed behind, so it would hang
            raise DeviceError(
                "WebGPU cannot be used in a forked process. Start processes with "
                'multiprocessing.get_context("spawn"), or use the cpu device in them.'
            )
        return self._lock

    @contextmanager
    def _checked(self, is_vital: bool = False, compiling: str = "") -> Iterator[None]:
        """Translate the driver's errors. If a vital step fails, no tensor can be trusted."""
        if self._loss:
            raise DeviceLostError(self._loss)
        try:
            yield
        except DeviceError:
            raise
        except Exception as error:
            raise self._explain(error, is_vital, compiling) from error

    def _explain(self, error: Exception, is_vital: bool, compiling: str) -> DeviceError:
        name, text = self.adapter.name, str(error).strip()
        if is_vital or "device is lost" in text:
            self._loss = (
                f"The WebGPU device {name} is lost, and its tensors with it. That can follow a "
                "kernel that ran for seconds, a full memory, or a change of driver. Other devices "
                f"still work. To use this one again, restart Python. The driver said: {text}"
            )
            return DeviceLostError(self._loss)
        if compiling:
            return ShaderError(f"{name} could not compile the shader for {compiling}. {text}")
        if "memory" in f"{type(error).__name__} {text}".lower() or "RangeError" in text:
            return OutOfMemoryError(f"The driver of {name} is out of memory: {text}")
        return DeviceError(f"The driver of {name} reported an error: {text}")
