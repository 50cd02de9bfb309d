"""WebGPU on a computer, through the package wgpu, which runs on Metal, DirectX 12 or Vulkan."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pickle import PickleBuffer
from typing import Any

import wgpu
from wgpu.backends import wgpu_native
from wgpu.backends.wgpu_native.extras import set_instance_extras

from edutensor.plugin import Bytes
from edutensor_webgpu.driver import MOST_COMMANDS, Adapter, Copy, Dispatch
from edutensor_webgpu.isolation import IsolatedDriver
from edutensor_webgpu.shaders import ARGUMENTS_SIZE

_BACKENDS = ("Metal", "Vulkan", "D3D12")  # the best first. OpenGL lacks too much.
_TYPES = {"DiscreteGPU": 0, "IntegratedGPU": 1, "CPU": 3}


def find_adapters() -> list[Adapter]:
    return [
        Adapter(
            name=each.info["device"],
            backend=each.info["backend_type"],
            version=f"{each.info['vendor']} {each.info['description']}, wgpu {wgpu.__version__}",
            is_software=each.info["adapter_type"] == "CPU",
            largest_buffer=min(
                each.limits["max-buffer-size"], each.limits["max-storage-buffer-binding-size"]
            ),
            # This leaves room on a backend where all kinds of buffer share the slots.
            most_buffers=min(16, each.limits["max-storage-buffers-per-shader-stage"]),
            open=partial(IsolatedDriver, partial(DesktopDriver, index)),
        )
        for index, each in enumerate(_cards())
    ]


def _cards() -> list[Any]:
    """Each card once, by its best backend. Discrete GPUs come first, and software last."""
    with suppress(RuntimeError):  # the program has started wgpu already
        set_instance_extras(backends=["Primary"])
    is_unset = "XDG_RUNTIME_DIR" not in os.environ  # then Mesa prints errors about Wayland
    os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())
    try:
        found = wgpu.gpu.enumerate_adapters_sync()
    finally:
        if is_unset:
            del os.environ["XDG_RUNTIME_DIR"]
    usable = [each for each in found if each.info["backend_type"] in _BACKENDS]
    drivers: dict[object, object] = {}  # the first that reaches each model of card
    cards = []
    for each in sorted(usable, key=_rank):
        driver = each.info["backend_type"], each.info["vendor"]
        if drivers.setdefault((each.info["vendor_id"], each.info["device_id"]), driver) == driver:
            cards.append(each)
    return cards


def _rank(adapter: Any) -> tuple[int, int]:
    info = adapter.info
    return _TYPES.get(info["adapter_type"], 2), _BACKENDS.index(info["backend_type"])


class DesktopDriver:
    """The methods are those of `Driver`. It runs in a child process: see `isolation.py`."""

    def __init__(self, index: int) -> None:
        adapter = _cards()[index]
        features = list({"timestamp-query"} & adapter.features)
        self.device = device = adapter.request_device_sync(
            required_features=features, required_limits=adapter.limits
        )
        self._arguments = device.create_buffer(size=4 * ARGUMENTS_SIZE, usage="UNIFORM|COPY_DST")
        self.tick = 0.0
        if features:
            self.tick = 1e-9 * wgpu_native.lib.wgpuQueueGetTimestampPeriod(device.queue._internal)
            self._queries = device.create_query_set(type="timestamp", count=2 * MOST_COMMANDS)
            usage = "QUERY_RESOLVE|COPY_SRC"
            self._resolved = device.create_buffer(size=16 * MOST_COMMANDS, usage=usage)

    def buffer(self, nbytes: int, usage: int, data: Bytes | None = None) -> Any:
        is_filled = data is not None
        buffer = self.device.create_buffer(size=nbytes, usage=usage, mapped_at_creation=is_filled)
        if is_filled:
            buffer.write_mapped(data)
            buffer.unmap()
        return buffer

    def destroy(self, buffer: Any) -> None:
        buffer.destroy()

    def pipeline(self, source: str, entry_point: str, writable: Sequence[bool]) -> Any:
        kinds: list[dict[str, Any]] = [{"type": "uniform", "has_dynamic_offset": True}]
        kinds += [{"type": "storage" if each else "read-only-storage"} for each in writable]
        entries = [
            {"binding": n, "visibility": "COMPUTE", "buffer": x} for n, x in enumerate(kinds)
        ]
        layout = self.device.create_bind_group_layout(entries=entries)
        module = self.device.create_shader_module(code=source)
        return layout, self.device.create_compute_pipeline(
            layout=self.device.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": module, "entry_point": entry_point},
        )

    def bind_group(self, pipeline: Any, buffers: Sequence[Any]) -> Any:
        resources = [{"buffer": self._arguments, "size": ARGUMENTS_SIZE}, *buffers]
        entries = [{"binding": n, "resource": x} for n, x in enumerate(resources)]
        return self.device.create_bind_group(layout=pipeline[0], entries=entries)

    def submit(self, commands: Sequence[Dispatch | Copy], arguments: bytes, stamps: Any) -> None:
        encoder, current = self.device.create_command_encoder(), None

        def begin(**indices: int) -> Any:
            writes = {f"{edge}_of_pass_write_index": n for edge, n in indices.items()}
            timing = {"query_set": self._queries, **writes} if stamps else None
            return encoder.begin_compute_pass(timestamp_writes=timing)

        for n, command in enumerate(commands):
            # Only a pass has timestamps. A timed kernel gets its own, and a copy goes between two.
            if current and (stamps or isinstance(command, Copy)):
                current = current.end()
            if isinstance(command, Dispatch):
                current = current or begin(beginning=2 * n, end=2 * n + 1)
                current.set_pipeline(command.pipeline[1])
                current.set_bind_group(0, command.group, [command.arguments_offset])
                current.dispatch_workgroups(command.columns, command.rows)
                continue
            if stamps:
                begin(end=2 * n).end()
            encoder.copy_buffer_to_buffer(*command)
            if stamps:
                begin(beginning=2 * n + 1).end()
        if current:
            current.end()
        if stamps:
            encoder.resolve_query_set(self._queries, 0, 2 * len(commands), self._resolved, 0)
            encoder.copy_buffer_to_buffer(self._resolved, 0, stamps, 0, stamps.size)
        if arguments:
            self.device.queue.write_buffer(self._arguments, 0, arguments)
        self.device.queue.submit([encoder.finish()])

    def wait(self, buffers: Sequence[Any]) -> Sequence[Any]:
        # After an interrupt, the parent asks again for buffers that are mapped already.
        promises = [x.map_async("READ_NOSYNC") for x in buffers if x.map_state == "unmapped"]
        for promise in [self.device.queue.on_submitted_work_done_async(), *promises]:
            promise.sync_wait()
        return [PickleBuffer(buffer.read_mapped(copy=False)) for buffer in buffers]
