"""Record the three matmul kernels on a real OpenCL device, for lesson 10 to open without one.

Run it on a quiet machine, and again whenever the kernels' text has changed.
"""

import edutensor as et
from edutensor.course.lesson10 import RECORDING
from edutensor_opencl import use_kernels


def main() -> None:
    device = et.device("opencl")
    a, b = et.randn(512, 512).to(device), et.randn(512, 512).to(device)
    for _ in range(2):  # the first round compiles the kernels
        with et.record(values=False) as race:
            for method in ("naive", "tiled", "tuned"):
                with use_kernels(matmul=method):
                    c = a @ b
            et.synchronize(device)
    assert et.allclose(c.cpu(), a.cpu() @ b.cpu(), atol=1e-3)
    race.save(RECORDING)
    print(f"wrote {RECORDING.name}, recorded on {device.backend.description.name}")


if __name__ == "__main__":
    main()
