"""bfloat16, int8 and int16, and the default dtype. `tests/oracle` compares each op on them."""

import itertools
import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import edutensor as et
from edutensor import nn
from edutensor.core import dtypes
from edutensor.plugin import DTYPES, Backend, Description, DeviceError
from edutensor_cpu.allocator import CpuAllocator
from edutensor_cpu.kernels import CpuKernels

NARROW = {et.bfloat16: 2, et.int8: 1, et.int16: 2}


@pytest.mark.parametrize("dtype", NARROW)
def test_a_narrow_dtype_takes_its_true_size_in_memory_and_in_files(device, dtype, tmp_path):
    x = (et.arange(4096, device=device) % 200 - 100).to(dtype)
    et.save({"x": x}, tmp_path / "x")
    assert x.storage().nbytes() == 4096 * NARROW[dtype]
    assert 0 < (tmp_path / "x").stat().st_size - x.nbytes < 300
    for y in et.load(tmp_path / "x")["x"], pickle.loads(pickle.dumps(x)):
        assert (y.dtype, y.tolist()) == (dtype, x.tolist())


def test_every_pair_of_dtypes_promotes_as_in_pytorch():
    torch = pytest.importorskip("torch")
    for names in itertools.product(dtypes.BY_NAME, repeat=2):
        for shapes in ((1, 1), (1, ()), ((), ())):
            found = set()
            for library in (et, torch):
                kinds = [getattr(library, name) for name in names]
                a, b = (library.ones(s, dtype=kind) for s, kind in zip(shapes, kinds, strict=True))
                found.add(str((a * b).dtype).partition(".")[2])
            assert len(found) == 1, (names, shapes)


def test_rounding_to_bfloat16_is_pytorchs_bit_for_bit(device):
    torch = pytest.importorskip("torch")
    upper = np.arange(2**16, dtype=np.uint32)[:, None] << 16
    x = (upper | np.array([0, 0x7FFF, 0x8000, 0x8001], np.uint32)).view(np.float32)  # around ties
    ours = et.tensor(x, device=device).bfloat16().float().cpu().numpy()
    np.testing.assert_array_equal(ours, torch.tensor(x).bfloat16().float().numpy())


def test_bfloat16_sums_and_products_accumulate_in_float32(device):
    x = et.ones(1024, dtype=et.bfloat16, device=device)  # a bfloat16 total would stop at 256
    totals = x.sum(), x @ x, x.cumsum(0)[-1], x[:1].index_add(0, x.long() - 1, x)[0]
    assert [(y.dtype, y.item()) for y in totals] == [(et.bfloat16, 1024)] * 4


def test_a_number_is_rounded_before_it_is_added_or_compared_but_not_before_it_multiplies(device):
    x = et.tensor([3.1], dtype=et.bfloat16, device=device)
    assert ((x == 3.1).item(), (x - 3.1).item()) == (True, 0)
    assert (x * 1.003).item() == 3.109375 != x.item()


def test_numpy_shares_bfloat16_both_ways():
    values = np.array([1.5, 2.0], ml_dtypes.bfloat16)
    x = et.from_numpy(values)
    x *= values.max()
    assert (x.dtype, x.numpy().dtype, values.tolist()) == (et.bfloat16, values.dtype, [3, 4])


@pytest.mark.parametrize("replaced", ["matmul", "bind"])
@pytest.mark.parametrize("dtype", NARROW)
def test_kernels_written_for_seven_dtypes_are_never_given_another(dtype, replaced):
    older = type("Older", (CpuKernels,), {replaced: lambda *arguments: None})
    backend = Backend(Description("older", "cpu"), CpuAllocator(), older())
    device = et.register_device("older", backend)
    assert backend.description.dtypes == DTYPES
    with pytest.raises(DeviceError, match=f"has no {dtype.name}"):
        et.ones(2, dtype=dtype).to(device)
    assert et.ones(2, dtype=dtype).to(device, et.float32).tolist() == [1, 1]


WITHOUT_ML_DTYPES = """
import sys
sys.modules["ml_dtypes"] = None
import edutensor as et
from edutensor import testing
with et.record(), et.autocast("sim", et.float16):
    x = et.ones(2, 2, dtype=et.int8, device="sim").float()
    assert (x @ x).dtype is et.float16
assert "bfloat16" not in x.device.backend.description.dtypes
x.bfloat16()
"""


def test_all_but_bfloat16_works_without_ml_dtypes():
    done = subprocess.run([sys.executable, "-c", WITHOUT_ML_DTYPES], capture_output=True, text=True)
    assert "line 10" in done.stderr
    assert "bfloat16 needs the package ml_dtypes" in done.stderr


@pytest.fixture(params=[et.float64, et.bfloat16])
def default(request):
    et.set_default_dtype(request.param)
    yield request.param
    et.set_default_dtype(et.float32)


def test_the_default_dtype_is_that_of_numbers_factories_and_layers(default):
    n = et.arange(3)
    made = [et.tensor([0.5]), et.Tensor([1]), et.ones(1), et.rand(1), et.arange(0.5), et.eye(1)]
    made += [n / 2, n * 0.5, n.exp(), nn.Linear(1, 1).weight, nn.BatchNorm1d(1).running_var]
    assert {x.dtype for x in made} == {default} == {et.get_default_dtype()}
    assert et.finfo().dtype == default.name
    assert repr(et.ones(1)) == "tensor([1.])"
    assert repr(et.ones(1).float()) == "tensor([1.], dtype=edutensor.float32)"


def test_the_default_dtype_must_be_a_float():
    with pytest.raises(TypeError, match="must be a float, not int8"):
        et.set_default_dtype(et.int8)
