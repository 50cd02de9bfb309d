"""From the files in `cl/` to running kernels.

Compiling takes a thousand times as long as launching. So a program is built once for each dtype,
when it is first needed, and everything that varies from call to call is an argument.
"""

import contextlib
import time
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from edutensor.plugin import Allocator, DeviceError, OutOfMemoryError, View, watched
from edutensor_opencl.bundled import target
from edutensor_opencl.cache import cache_folder, turn_to_build
from edutensor_opencl.commands import OpenCLQueue, host_time
from edutensor_opencl.driver import (
    REREADING,
    check_not_forked,
    compute_units,
    has_float64,
    is_processor,
)
from edutensor_opencl.sources import ProgramSource
from edutensor_opencl.walks import MAX_GROUP, contiguous_strides

_MAX_GROUPS = 2**22  # some drivers count work-items in 32 bits


class BuiltProgram(NamedTuple):
    built: cl.Program
    group: int
    """Work-items in a work-group: one size for all launches, since PoCL compiles each anew."""


class _Kernel(NamedTuple):
    call: cl.Kernel
    group: int
    excerpt: str


class Launcher:
    """Runs the kernels of one form on one device, and lends them scratch memory."""

    def __init__(self, commands: OpenCLQueue, allocator: Allocator, gpu: bool) -> None:
        self.gpu = gpu
        self.cores = compute_units(commands.device)
        # Kernels loop over their tasks, so any number of groups will do. A GPU does best with a
        # work-item for each task. A processor needs few, and PoCL compiles again for a large grid.
        few = not gpu or is_processor(commands.device)
        self._max_groups = 32 * self.cores if few else _MAX_GROUPS
        self.has_atomics64 = "cl_khr_int64_base_atomics" in commands.device.extensions.split()
        self.vector_bytes = 4 * commands.device.native_vector_width_float
        self.noted: list[Callable[[], Any] | None] | None = None
        """While this is a list, launches are added to it and not queued. None marks scratch."""
        self._commands = commands
        self._allocator = allocator
        self._programs: dict[tuple[ProgramSource, np.dtype[Any]], BuiltProgram] = {}
        self._kernels: dict[tuple[ProgramSource, str, np.dtype[Any]], _Kernel] = {}

    def launch(
        self,
        source: ProgramSource,
        name: str,
        dtype: np.dtype[Any],
        work_items: int,
        *arguments: Any,
        op: str | None = None,
    ) -> None:
        """Queue a kernel, on about as many work-items as are asked for.

        An argument is a buffer or None, an int (a `long`), a numpy scalar, or a struct as bytes.
        """
        commands = self._commands
        queue = commands.queue
        try:
            with commands.lock:
                if (key := (source, name, dtype)) not in self._kernels:
                    for each in source.alternatives if name in source.alternatives else [name]:
                        compiled = self._compile(source, each, dtype, arguments)
                        self._kernels[source, each, dtype] = compiled
                call, group, excerpt = self._kernels[key]
                groups = min(-(-work_items // group), self._max_groups)
                if self.noted is not None:
                    self.noted.append(partial(call, queue, (groups * group,), (group,), *arguments))
                    return
                issued = time.perf_counter()
                event = call(queue, (groups * group,), (group,), *arguments)
            queue.flush()  # or a driver may sit on the kernel until somebody waits for it
        except cl.Error as error:
            raise commands.explain(error) from None
        if watched():
            commands.report_run(f"{name}: {op}" if op else name, event, issued, excerpt)

    @contextlib.contextmanager
    def scratch(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Iterator[View]:
        """A contiguous view to work in. It may be freed once the last kernel is merely queued."""
        if self.noted is not None:
            self.noted.append(None)
        size, *strides = contiguous_strides((1, *shape))
        nbytes = size * dtype.itemsize
        try:
            buffer = self._allocator.allocate(nbytes)
        except OutOfMemoryError as reason:
            raise OutOfMemoryError(
                f"{self._commands.device.name} has no room for the {nbytes:,} bytes of scratch "
                f"memory that this op works in. {reason} Use smaller tensors, or delete some."
            ) from None
        try:
            yield View(buffer, dtype, shape, tuple(strides), 0)
        finally:
            self._allocator.free(buffer)

    def program(self, source: ProgramSource, dtype: np.dtype[Any]) -> BuiltProgram:
        if (program := self._programs.get((source, dtype))) is None:
            name = f"{source.files[-1]} for {dtype}"
            check = self._commands.explain_errors()
            with self._commands.lock, check, host_time("compile", name):
                program = self._programs[source, dtype] = self._build(source, dtype)
        return program

    def _build(self, source: ProgramSource, dtype: np.dtype[Any]) -> BuiltProgram:
        device = self._commands.device
        if dtype == np.float64 and not has_float64(device):
            raise DeviceError(f"{device.name} cannot compute in float64. Convert with .float().")
        limit = min(device.max_work_group_size, device.max_work_item_sizes[0]) if self.gpu else 1
        group = MAX_GROUP
        while True:
            while group > limit:
                group //= 4  # it stays a square, for matmul
            text = source.text(dtype, self._macros(group))
            built = build(self._commands, text, f"{source.files[-1]} for {dtype}")
            if not (kernels := built.all_kernels()):
                raise DeviceError(f"The driver built {source.files[-1]} and lost all its kernels.")
            # A kernel may allow fewer work-items than its device, which shows only after a build.
            info: Any = cl.kernel_work_group_info.WORK_GROUP_SIZE
            limit = min(kernel.get_work_group_info(info, device) for kernel in kernels)
            if group <= limit:
                return BuiltProgram(built, group)

    def _macros(self, group: int) -> dict[str, int]:
        return {
            "HAS_FLOAT64": int(has_float64(self._commands.device)),
            "HAS_ATOMICS64": int(self.has_atomics64),
            "GPU": int(self.gpu),
            "GROUP": group,
        }

    def _compile(
        self, source: ProgramSource, name: str, dtype: np.dtype[Any], arguments: Sequence[Any]
    ) -> _Kernel:
        program = self.program(source, dtype)
        with host_time("compile", f"{name} for {dtype}"):
            kernel = cl.Kernel(program.built, name)
            types, zeros = zip(*map(_type_and_zero, arguments), strict=True)
            kernel.set_scalar_arg_dtypes(types)
            # Some drivers finish compiling at the first launch. With all arguments zero a kernel
            # has no tasks, so we get that over with here, where it is not taken for running time.
            aside = cl.CommandQueue(self._commands.context)
            kernel(aside, (program.group,), (program.group,), *zeros).wait()
        form = f"GPU form, work-groups of {program.group}" if self.gpu else "CPU form"
        excerpt = f"// From {source.files[-1]}, built for {dtype}: {form}.\n{source.excerpt(name)}"
        return _Kernel(kernel, program.group, excerpt)


def bound(launchers: Collection[Launcher], kernel: Callable[[], None]) -> Callable[[], None]:
    """Note a kernel's launches, to queue them later. One with scratch must ask for that anew."""
    commands, launches = next(iter(launchers))._commands, list[Any]()
    with commands.lock:
        try:
            for launcher in launchers:
                launcher.noted = launches
            kernel()
        finally:
            for launcher in launchers:
                launcher.noted = None

    def queue_them() -> None:
        queue = commands.queue
        try:
            with commands.lock:
                for launch in launches:
                    launch()
            queue.flush()
        except cl.Error as error:
            raise commands.explain(error) from None

    return kernel if None in launches else queue_them


def _type_and_zero(argument: Any) -> tuple[Any, Any]:
    """How pyopencl is to pass an argument, which makes launches faster, and a zero of its kind."""
    if isinstance(argument, bytes):
        return np.dtype("V"), bytes(len(argument))
    if isinstance(argument, np.generic):
        return np.dtype("V"), bytes(argument.itemsize)
    return (np.dtype(np.int64), 0) if isinstance(argument, int) else (None, None)


def build_program(context: cl.Context, source: str) -> cl.Program:
    """Compile OpenCL C, safely even while other processes compile the same text.

    The compiler's remarks stay unseen, unless it fails: then they are in the RuntimeError.
    """
    if not (isinstance(context, cl.Context) and isinstance(source, str)):
        raise TypeError(
            "Expected a context, such as device_handles(device).context, and OpenCL C in a string; "
            f"got a {type(context).__name__} and a {type(source).__name__}."
        )
    options = ["-w"]
    exact = cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
    if all(device.single_fp_config & exact for device in context.devices):
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    # With the driver in its name, a build waits for no other driver, which may hang. With the
    # target and the setting, PoCL does not find what it built without our corrections.
    drivers = [(device.name, device.version, target(device)) for device in context.devices]
    check_not_forked()
    try:
        quiet = warnings.catch_warnings(action="ignore", category=cl.CompilerWarning)
        with turn_to_build(f"{drivers}{REREADING}{source}") as option, quiet:
            program = cl.Program(context, source)
            program.build([*options, option], cache_dir=str(cache_folder() / "pyopencl"))
            return program
    except cl.Error as error:
        raise DeviceError(f"The OpenCL C did not compile. The driver's log:\n{error}") from None


def build(commands: OpenCLQueue, text: str, name: str) -> cl.Program:
    """Compile one of our own programs, for whose failure the user is not to blame."""
    context = commands.context
    try:
        return build_program(context, text)
    except DeviceError as error:
        raise DeviceError(
            f"The driver of {commands.device.name} could not build {name}. Try another device or "
            f"a newer driver. {error}"
        ) from None
