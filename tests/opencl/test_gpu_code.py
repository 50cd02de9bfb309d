"""The code that AMD's and NVIDIA's GPUs would run: nothing spills, and the hot loops are lean."""

import re
from importlib import resources

import numpy as np
import pytest

import edutensor as et
import edutensor.nn.functional as F
from edutensor.plugin import Window
from edutensor.registry import discovery
from edutensor_opencl import programs, use_kernels
from tests.opencl.cards import launches, view
from tests.opencl.gpu_compilers import TARGETS, kernels_in, spills
from tests.opencl.views import fresh_backend

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("target", TARGETS)]


def product(side, dtype="float32"):
    x = view(side, side, dtype=dtype)
    return launches("matmul", x, x, x)[0].text


def windows():
    x = view(1, 1, 1, 1)
    return launches("conv2d", x, x, x, Window((1, 1), (1, 1), (0, 0), (1, 1)))[0].text


def written_programs(dtype):
    x = view(9, dtype=dtype)
    yield launches("elementwise", "copy", x, x)[0].text
    yield launches("reduce", "max", view(dtype=dtype), x)[0].text
    yield launches("gather", x, x, view(9, dtype="int64"))[0].text
    yield from {product(side, dtype) for side in (512, 1024, 4096)}
    with use_kernels(matmul="tiled"):
        tiled = product(9, dtype)
    yield tiled
    if dtype == "float32":
        yield windows()


def assert_nothing_spills(texts, target):
    for text in texts:
        sizes = spills(text, target)
        assert sizes
        assert not any(sizes.values()), f"{sizes} in\n{text[:400]}\n...\n{text[-2000:]}"


# Narrow and wide, floats and integers. The other dtypes compute in the same registers as these.
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "int64", "int8"])
def test_no_written_kernel_spills(dtype, target):
    assert_nothing_spills(written_programs(dtype), target)


def test_every_file_of_the_gpu_form_is_among_those_programs(target):
    files = (resources.files("edutensor_opencl") / "cl").iterdir()
    expected = {file.name for file in files if "__kernel" in file.read_text("utf-8")}
    compiled = re.findall(r'#line 1 "(.*)"', "".join(written_programs("float32")))
    assert {name for name in expected - set(compiled) if not name.endswith("_cpu.cl")} == set()


def test_no_generated_kernel_spills(target, monkeypatch):
    texts, build = [], programs.build
    monkeypatch.setattr(programs, "build", lambda *given: texts.append(given[1]) or build(*given))
    monkeypatch.setattr(discovery, "registered", {})
    backend = fresh_backend()
    backend.kernels.form = "gpu"
    device, nn = et.register_device("card", backend), et.nn
    layers = nn.Linear(64, 128), nn.GELU(), nn.LayerNorm(128), nn.Linear(128, 32), nn.ReLU()
    model = nn.Sequential(*layers, nn.Linear(32, 32), nn.Softmax(-1), nn.Linear(32, 10)).to(device)
    optimizer = et.optim.Adam(model.parameters())

    @et.capture
    def step(x, y):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()

    x, y = et.randn(48, 64, device=device), et.tensor(np.arange(48) % 10, device=device)
    for _ in range(4):
        step(x, y)
    generated = {text for text in texts if '#line 1 "generated"' in text}
    assert step.replays
    assert generated
    assert_nothing_spills(generated, target)


def test_a_spill_would_be_found(target):
    too_many_sums = product(4096).replace("#define LARGEST_BLOCK 8", "#define LARGEST_BLOCK 16")
    indexed = """
    __kernel void indexed(__global int *x) {
        int counts[500] = {0};
        for (int i = 0; i < x[0]; i++) counts[x[i]]++;
        x[0] = counts[x[1]];
    }"""
    for text in [indexed, too_many_sums] if target == "amd" else [indexed]:
        with pytest.raises(AssertionError, match=r"': [1-9]"):
            assert_nothing_spills([text], target)


def inner_loops(code, depth):
    """The instructions of a kernel that are inside at least so many loops."""
    blocks = re.split(r"(?m)^(?=\$L__BB|\.LBB|(?://|;) %bb)", code)
    inside = [b for b in blocks if max(map(int, re.findall(r"Depth=(\d)", b)), default=0) >= depth]
    return re.findall(r"(?m)^\t(?:@\S+\s+)?([a-z][\w.]+)", "".join(inside))


def test_the_main_loop_of_a_large_product_is_four_fifths_arithmetic(target):
    loop = inner_loops(kernels_in(product(4096), target)["matmul_blocked"], 2)
    assert sum("fma" in instruction for instruction in loop) == 512
    assert len(loop) < 512 / 0.8


def test_the_loops_over_windows_do_not_divide(target):
    for name, code in kernels_in(windows(), target).items():
        loop = inner_loops(code, 1)
        assert loop
        # AMD's division starts from a reciprocal.
        assert not [each for each in loop if each.startswith(("div", "rem", "v_rcp"))], name
