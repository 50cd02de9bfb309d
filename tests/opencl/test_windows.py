"""The fast kernels against PyTorch's definitions, written out in numpy."""

import numpy as np
import pytest

from edutensor.plugin import FAST_KERNELS, Window
from edutensor_opencl import windows
from tests.opencl.views import Twins, backend, run, samples

pytestmark = pytest.mark.usefixtures("form")

WINDOWS = [
    Window((3, 3), (1, 1), (0, 0), (1, 1)),
    Window((2, 2), (2, 2), (0, 0), (1, 1)),
    Window((3, 2), (2, 3), (1, 1), (2, 1)),
    Window((2, 3), (1, 1), (1, 1), (1, 2)),
    Window((1, 1), (3, 1), (0, 0), (1, 1)),
]


def result_of(kernel, shape, *arguments, dtype="float32"):
    out = Twins(np.ones(shape, dtype))
    inputs = [Twins(x) if isinstance(x, np.ndarray) else x for x in arguments]
    run(backend().kernels, "device", kernel, [out, *inputs])
    assert (out.device_block()[[0, 1, 2, -3, -2, -1]] == 1).all()
    return out.device_values()


def unfolded(images, window, fill):
    """(n, c, out rows, out columns, window rows, window columns)"""
    padding = [(0, 0), (0, 0), *((p, p) for p in window.padding)]
    reach = [d * (s - 1) + 1 for s, d in zip(window.size, window.dilation, strict=True)]
    padded = np.pad(images, padding, constant_values=fill)
    steps = (slice(None, None, step) for step in (*window.stride, *window.dilation))
    return np.lib.stride_tricks.sliding_window_view(padded, reach, (2, 3))[:, :, *steps]


def test_the_device_has_every_fast_kernel():
    assert [name for name in FAST_KERNELS if not hasattr(backend().kernels, name)] == []


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("scratch", [1, 2**24], ids=["image by image", "all at once"])
def test_conv2d_and_its_gradients(window, scratch, monkeypatch):
    monkeypatch.setattr(windows, "_SCRATCH_ELEMENTS", scratch)
    images, weight = samples("float32", (3, 2, 7, 21)), samples("float32", (5, 2, *window.size), 1)
    patches = unfolded(images, window, 0)
    out = np.einsum("ncyxij,fcij->nfyx", patches, weight)
    grad = samples("float32", out.shape, 2)
    weight_grad = np.einsum("ncyxij,nfyx->fcij", patches, grad)
    places = unfolded(np.arange(images.size).reshape(images.shape), window, images.size)
    shares = np.einsum("nfyx,fcij->ncyxij", grad, weight)
    input_grad = np.bincount(places.ravel(), shares.ravel(), images.size + 1)[:-1]

    for kernel, inputs, expected in [
        ("conv2d", (images, weight), out),
        ("conv2d_weight_grad", (grad, images), weight_grad),
        ("conv2d_input_grad", (grad, weight), input_grad.reshape(images.shape)),
    ]:
        actual = result_of(kernel, expected.shape, *inputs, window)
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-4, err_msg=kernel)


@pytest.mark.parametrize("window", WINDOWS)
def test_max_pooling_finds_the_first_largest_pixel_or_nan(window):
    images = samples("float32", (2, 3, 7, 21)).round()
    images[0, 0, ::2, ::3] = np.nan
    values = unfolded(images, window, -np.inf)
    places = unfolded(np.broadcast_to(np.arange(147).reshape(7, 21), images.shape), window, -1)
    best = values.reshape(*values.shape[:4], -1).argmax(-1, keepdims=True)
    expected = np.take_along_axis(places.reshape(*best.shape[:4], -1), best, -1)[..., 0]
    actual = result_of("max_pool2d_argmax", expected.shape, images, window, dtype="int64")
    np.testing.assert_array_equal(actual, expected)


def test_max_pooling_never_picks_the_padding():
    images = np.full((1, 1, 2, 2), -np.inf, "float32")
    window = Window((2, 2), (2, 2), (1, 1), (1, 1))
    actual = result_of("max_pool2d_argmax", images.shape, images, window, dtype="int64")
    assert actual.ravel().tolist() == [0, 1, 2, 3]


def test_relu_grad_passes_the_gradient_where_the_input_is_positive_or_nan():
    x = np.array([-1, 0, 2, np.nan], "float32")
    grad = np.array([np.inf, np.nan, 3, 4], "float32")
    assert result_of("relu_grad", 4, grad, x).tolist() == [0, 0, 3, 4]


@pytest.mark.filterwarnings("error")
def test_add_scaled_takes_a_factor_beyond_float32_as_infinite():
    ones = np.ones(2, "float32")
    assert result_of("add_scaled", 2, ones, ones, -1e300).tolist() == [-np.inf] * 2


def test_add_scaled_rounds_the_product_as_two_launches_or_a_fused_one_would():
    a, b = samples("float32", (2, 37))
    assert result_of("add_scaled", 37, a, b, 0.3).tolist() == (a + np.float32(0.3) * b).tolist()


def test_add_scaled_works_in_place():
    a, b = Twins(np.arange(37, dtype="float32")), Twins(np.full(37, 4, "float32"))
    run(backend().kernels, "device", "add_scaled", [a, a, b, -0.5])
    assert a.device_values().tolist() == list(range(-2, 35))
