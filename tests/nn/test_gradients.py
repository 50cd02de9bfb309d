"""Every differentiable function agrees with finite differences, and so does its gradient."""

import numpy as np
import pytest

import edutensor as et
import edutensor.nn.functional as F


def constant(values, like):
    kind = like.dtype if np.asarray(values).dtype.kind == "f" else None
    return et.tensor(values, dtype=kind, device=like.device)


def seeded_dropout(x):
    et.manual_seed(1)
    return F.dropout(x, 0.4)


CASES = {
    "linear": (F.linear, (2, 1, 3), (2, 3), (2,)),
    "conv2d": (lambda *x: F.conv2d(*x, (2, 1), (1, 0), (1, 2)), (1, 2, 3, 3), (1, 2, 2, 2), (1,)),
    "conv2d in groups": (
        lambda *x: F.conv2d(*x, padding="same", groups=2),
        (2, 1, 3),
        (2, 1, 1, 2),
    ),
    "max_pool2d": (lambda x: F.max_pool2d(x, 2, 2, (1, 0), ceil_mode=True), (1, 1, 3, 3)),
    "avg_pool2d": (lambda x: F.avg_pool2d(x, 2, 2, 1, count_include_pad=False), (1, 3, 3)),
    "batch_norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), (3, 2), (2,), (2,)),
    "batch_norm after training": (
        lambda x, w: F.batch_norm(x, constant([1.0, 2], x), constant([2.0, 3], x), w),
        *((2, 2), (2,)),
    ),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (3,), w, b), (2, 3), (3,), (3,)),
    "embedding": (lambda w: F.embedding(constant([2, 0, 2], w), w), (3, 2)),
    "dropout": (seeded_dropout, (6,)),
    "relu": (F.relu, (4,)),
    "gelu": (F.gelu, (4,)),
    "gelu by tanh": (lambda x: F.gelu(x, "tanh"), (4,)),
    "tanh": (F.tanh, (3,)),
    "sigmoid": (F.sigmoid, (3,)),
    "softmax": (lambda x: F.softmax(x, 0), (3,)),
    "log_softmax": (lambda x: F.log_softmax(x, 0), (3,)),
    "pad": (lambda x: F.pad(x, (1, -1, 0, 1), value=2), (2, 2)),
    "pad by reflection": (lambda x: F.pad(x, (2, 1), "reflect"), (1, 3)),
    "pad by replication": (lambda x: F.pad(x, (2, 1), "replicate"), (1, 3)),
    "pad in a circle": (lambda x: F.pad(x, (2, 1), "circular"), (1, 3)),
    "mse_loss": (F.mse_loss, (3,), (3,)),
    "nll_loss": (lambda x: F.nll_loss(x, constant([1, 1], x)), (2, 3)),
    "cross_entropy": (
        lambda x: F.cross_entropy(
            x, constant([1, -100, 0], x), constant([1.0, 3], x), label_smoothing=0.1
        ),
        (3, 2),
    ),
    "cross_entropy of probabilities": (F.cross_entropy, (2, 2), (2, 2)),
    "binary_cross_entropy_with_logits": (F.binary_cross_entropy_with_logits, (3,), (3,)),
    "scaled_dot_product_attention": (
        lambda *x: F.scaled_dot_product_attention(*x, is_causal=True),
        *((2, 2), (2, 2), (2, 1)),
    ),
}


def inputs(shapes, device, dtype="float64"):
    random = np.random.default_rng(0)
    return [et.Tensor(random.normal(size=shape), dtype, device, True) for shape in shapes]


def gradients_of(function):
    """A square makes the gradient that comes back depend on the inputs too."""
    return lambda *x: et.autograd.grad((function(*x) ** 2).sum(), x, create_graph=True)


def test_every_differentiable_function_has_a_case():
    assert set(F.__all__) - set(CASES) == {"one_hot"}


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_matches_finite_differences(device, name):
    function, *shapes = CASES[name]
    if "float64" in device.backend.description.dtypes:
        assert et.autograd.gradcheck(function, inputs(shapes, device))
    ours, hosts = (gradients_of(function)(*inputs(shapes, d, "float32")) for d in (device, "cpu"))
    for actual, expected in zip(ours, hosts, strict=True):
        np.testing.assert_allclose(actual.tolist(), expected.tolist(), 1e-3, 1e-4)


@pytest.mark.parametrize("name", CASES)
def test_the_second_derivative_matches_finite_differences(name):
    function, *shapes = CASES[name]
    assert et.autograd.gradcheck(gradients_of(function), inputs(shapes, "cpu"))


@pytest.mark.parametrize("name", CASES)
def test_a_function_allocates_only_on_its_operands_device(name):
    function, *shapes = CASES[name]
    operands = inputs(shapes, "sim:1", "float32")
    with et.record(values=False) as rec:
        function(*operands).sum().backward()
    assert {str(event.device) for event in rec.events if event.kind == "alloc"} == {"sim:1"}
