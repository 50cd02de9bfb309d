"""A device whose float32 work is done by a student's kernels. numpy does all other work.

A launch goes to a real driver only if the stepper has run it with the same sizes, without a fault.
"""

from __future__ import annotations

import dataclasses
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import edutensor as et
from edutensor import workitems
from edutensor.plugin import DeviceError, Operand, View
from edutensor.projects.kernels import tasks
from edutensor_cpu import CpuKernels, make_backend
from edutensor_cpu.kernels import as_numpy


def driver() -> et.Device | None:
    try:
        return et.device("opencl")
    except DeviceError:
        return None


class CompiledKernel:
    """A kernel that has been compiled by an OpenCL driver."""

    def __init__(self, source: str, device: et.Device) -> None:
        from edutensor_opencl import build_program, device_handles

        self.device, self.queue = device, device_handles(device).queue
        (self.kernel,) = build_program(self.queue.context, source).all_kernels()

    def __call__(self, job: tasks.Job, out: et.Tensor, *inputs: Any) -> None:
        from edutensor_opencl import tensor_handles

        def raw(x: Any) -> Any:
            if et.is_tensor(x):
                return tensor_handles(x).buffer
            return np.float32(x) if isinstance(x, float) else np.int32(x)

        self.kernel(self.queue, job.launched, job.group, *map(raw, (out, *inputs)))

    def uploaded(self, *values: Any) -> list[Any]:
        return [
            et.tensor(x, device=self.device) if isinstance(x, np.ndarray) else x for x in values
        ]


class StudentKernels(CpuKernels):
    def __init__(self, sources: Mapping[str, str]) -> None:
        self.sources, self.launches = sources, Counter[str]()
        self._driver, self._stepped = driver(), set[object]()
        self._compiled: dict[str, CompiledKernel] = {}

    def _run(self, task: Any, *arguments: Any) -> Any:
        job = task(*(x.copy() if isinstance(x, np.ndarray) else x for x in arguments))
        if (name := task.__name__) not in self.sources:
            return job.expected
        out = np.zeros(job.expected.shape, np.float32)
        sizes = name, *(np.shape(x) if isinstance(x, np.ndarray | float) else x for x in job.inputs)
        if self._driver and sizes in self._stepped:
            if name not in self._compiled:
                self._compiled[name] = CompiledKernel(self.sources[name], self._driver)
            compiled = self._compiled[name]
            tensors = compiled.uploaded(out, *job.inputs)
            compiled(job, *tensors)
            out = tensors[0].cpu().numpy()
        else:
            workitems.run(self.sources[name], job.launched, job.group, out, *job.inputs)
            self._stepped.add(sizes)
        self.launches[name] += 1
        return out

    def _matrix(self, x: View) -> Any:
        values = as_numpy(x)
        return self._run(tasks.transpose, values.T) if values.flags.f_contiguous else values

    def matmul(self, out: View, a: View, b: View) -> None:
        if out.dtype != np.float32 or len(out.shape) != 2:
            return super().matmul(out, a, b)
        as_numpy(out)[...] = self._run(tasks.matmul, self._matrix(a), self._matrix(b))
        return None

    def reduce(self, op: str, out: View, x: View) -> None:
        if op != "sum" or x.dtype != np.float32:
            return super().reduce(op, out, x)
        rows = as_numpy(x).reshape(as_numpy(out).size, -1)
        as_numpy(out)[...] = self._run(tasks.row_sums, rows).reshape(out.shape)
        return None

    def elementwise(self, op: str, out: View, *inputs: Operand) -> None:
        x, row = inputs[0], inputs[-1]
        is_bias = op == "add" and out.dtype == np.float32
        if is_bias and isinstance(x, View) and isinstance(row, View) and row.strides == (0, 1):
            as_numpy(out)[...] = self._run(tasks.add_bias, as_numpy(x), as_numpy(row)[0])
        else:
            super().elementwise(op, out, *inputs)

    def relu_grad(self, out: View, grad: View, x: View) -> None:
        as_numpy(out)[...] = self._run(tasks.relu_grad, as_numpy(grad), as_numpy(x))

    def add_scaled(self, out: View, a: View, b: View, alpha: float) -> None:
        as_numpy(out)[...] = self._run(tasks.add_scaled, as_numpy(a), as_numpy(b), float(alpha))


def register(sources: Mapping[str, str]) -> et.Device:
    backend = make_backend()
    description = dataclasses.replace(backend.description, name="Your kernels", kind="simulated")
    backend = dataclasses.replace(backend, description=description, kernels=StudentKernels(sources))
    return et.register_device("yours", backend)


def time_matmul(path: Path) -> str:
    """The matrices are too large to step, so they run in a child process in case of a crash."""
    command = [sys.executable, "-m", __name__, str(path)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    except subprocess.TimeoutExpired:
        return "The timing was stopped after two minutes."
    return f"The timing failed:\n{done.stderr[-500:]}" if done.returncode else done.stdout.strip()


def _race(source: str, n: int = 512) -> None:
    from edutensor_opencl import use_kernels

    device = et.device("opencl")
    job = tasks.matmul(*np.random.default_rng(0).random((2, n, n), np.float32))
    compiled = CompiledKernel(source, device)
    out, a, b, *sizes = compiled.uploaded(np.zeros((n, n), np.float32), *job.inputs)
    print(f"{n} × {n} matrices on {device.backend.description.name}")
    name: Any
    for name in ("yours", "naive", "tiled", "tuned"):
        times = []
        for _ in range(4):
            start = time.perf_counter()
            if name == "yours":
                compiled(job, out, a, b, *sizes)
            else:
                with use_kernels(matmul=name):
                    a @ b
            et.synchronize(device)
            times.append(time.perf_counter() - start)
        label = name if name == "yours" else f"our {name}"
        print(f"{label:<10}{min(times) * 1e3:9.2f} ms{2 * n**3 / min(times) / 1e9:9.1f} GFLOP/s")
    if not np.allclose(out.cpu().numpy(), job.expected, 1e-3):
        print("At this size, your matmul gives a wrong result.")


if __name__ == "__main__":
    _race(Path(sys.argv[1]).read_text("utf-8-sig"))
