"""Generated kernels on views that are too large, or have too many axes, for the kit."""

import numpy as np

import edutensor as et
from edutensor.plugin import Formula, Term, View
from tests.opencl.views import backend


def test_a_fused_kernel_walks_any_number_of_axes():
    axes = range(14, -1, -1)
    values = np.arange(2**15, dtype="float32").reshape([2] * 15)
    f = et.capture(lambda x: (x + x.permute(*axes)) * 2)
    x = et.tensor(values, device="opencl")
    results = [f(x) for _ in range(3)]
    assert f.replays == 1
    np.testing.assert_array_equal(results[-1].cpu().numpy(), (values + values.T) * 2)


def test_a_place_along_a_row_beyond_32_bits_is_computed_in_64():
    """Running this would take a buffer of 16 GB."""
    out, rows, columns = (
        View(None, np.dtype("float32"), (4, 16), strides, 0)
        for strides in ((1, 0), (16, 1), (1, 2**28))
    )
    formula = Formula((Term("add", ("x0", "x1")), Term("sum", ("t0",))), ("t1",))
    assert f"i * {2**28}L" in backend().kernels.fused_source(formula, [out], [rows, columns])
