"""WebGPU in a browser's tab, where Python runs on Pyodide. `tab.js` does the work.

The browser answers with promises. `run_sync` suspends Python until one is kept, so a student's code
needs no `await`. That takes JavaScript Promise Integration (JSPI).
"""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pyodide.code import run_js
from pyodide.ffi import can_run_sync, run_sync, to_js

from edutensor.plugin import Bytes, DeviceError, UnavailableError
from edutensor_webgpu.driver import MOST_COMMANDS, Adapter, Copy, Dispatch
from edutensor_webgpu.shaders import ARGUMENTS_SIZE

_WORTH_A_WAIT = 1 << 24  # bytes. The refusal of a smaller buffer shows only at the next read.


def find_adapters() -> list[Adapter]:
    """The one adapter that the browser offers, if any."""
    if not run_js("'gpu' in navigator"):
        return []
    if not can_run_sync():
        reason = "This browser lacks JSPI, which Python needs in order to wait for a GPU."
        raise UnavailableError(reason, step="hardware")
    text = Path(__file__).with_suffix(".js").read_text("utf-8")
    script = run_sync(run_js("(url) => import(url)")(f"data:text/javascript,{quote(text)}"))
    if not (found := run_sync(script.findAdapter())):
        return []
    info, limits = found.info, found.limits
    name = info.description or f"{info.vendor} {info.architecture}".strip() or "Unnamed adapter"
    adapter = Adapter(
        name=name,
        backend="the browser",
        version="",
        is_software=bool(getattr(info, "isFallbackAdapter", False))
        or "swiftshader" in name.lower(),
        largest_buffer=int(min(limits.maxBufferSize, limits.maxStorageBufferBindingSize)),
        most_buffers=limits.maxStorageBuffersPerShaderStage,
        open=partial(TabDriver, script),
    )
    return [adapter]


class TabDriver:
    """The methods are those of `Driver`."""

    def __init__(self, script: Any) -> None:
        self._is_waiting = False
        self._inner = self._wait_for(script.open, ARGUMENTS_SIZE, MOST_COMMANDS)
        self.tick: float = self.inner.tick

    @property
    def inner(self) -> Any:
        """The driver of `tab.js`. Other tasks run during a wait, and no lock keeps them out."""
        if self._is_waiting:
            raise DeviceError(
                "Another asyncio task is waiting for the GPU. Use it from one at a time."
            )
        return self._inner

    def _wait_for(self, function: Any, *arguments: Any) -> Any:
        if not can_run_sync():
            raise DeviceError(
                "Python cannot wait for the GPU inside a function that JavaScript has called "
                "directly. Start the work with asyncio.ensure_future, or from a cell."
            )
        self._is_waiting = True
        try:
            # A rejection that passed through `run_sync` would be shown as the cell's error.
            future = asyncio.ensure_future(function(*arguments))
            run_sync(asyncio.wait([future]))
            return future.result()
        finally:
            self._is_waiting = False

    def buffer(self, nbytes: int, usage: int, data: Bytes | None = None) -> Any:
        if data is not None:
            return self.inner.buffer(nbytes, usage, to_js(data.data))
        if nbytes >= _WORTH_A_WAIT:
            return self._wait_for(self.inner.checkedBuffer, nbytes, usage)
        return self.inner.buffer(nbytes, usage)

    def destroy(self, buffer: Any) -> None:
        buffer.destroy()

    def pipeline(self, source: str, entry_point: str, writable: Sequence[bool]) -> Any:
        return self._wait_for(self.inner.pipeline, source, entry_point, to_js(writable))

    def bind_group(self, pipeline: Any, buffers: Sequence[Any]) -> Any:
        return self.inner.bindGroup(pipeline, to_js(buffers))

    def submit(self, commands: Sequence[Dispatch | Copy], arguments: bytes, stamps: Any) -> None:
        self.inner.submit(to_js(commands), to_js(arguments), stamps)

    def wait(self, buffers: Sequence[Any]) -> Sequence[Any]:
        return [x.to_memoryview() for x in self._wait_for(self.inner.wait, to_js(buffers))]
