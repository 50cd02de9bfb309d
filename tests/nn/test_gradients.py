"""Every differentiable function agrees with finite differences, and so does its gradient."""

import numpy as np
import pytest

import edutensor as et
import edutensor.nn.functional as F


def constant(values, like):
    kind = like.dtype if np.asarray(values).dtype.kind == "f" else None
    return et.tensor(values, dtype=kind, device=like.device)


def seeded(dropout, x):
    et.manual_seed(1)
    return dropout(x, 0.4)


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
    "dropout": (lambda x: seeded(F.dropout, x), (6,)),
    "dropout2d": (lambda x: seeded(F.dropout2d, x), (1, 4, 1, 2)),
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
    "conv1d": (lambda *x: F.conv1d(*x, 2, 1), (1, 2, 3), (1, 2, 2), (1,)),
    "conv_transpose2d": (lambda *x: F.conv_transpose2d(*x, 2), (1, 1, 2, 1), (1, 2, 2, 2), (2,)),
    "max_pool1d": (lambda x: F.max_pool1d(x, 2), (1, 4)),
    "avg_pool1d": (lambda x: F.avg_pool1d(x, 2), (1, 4)),
    "adaptive_avg_pool1d": (lambda x: F.adaptive_avg_pool1d(x, 2), (1, 3)),
    "adaptive_avg_pool2d": (lambda x: F.adaptive_avg_pool2d(x, (2, 1)), (1, 3, 2)),
    "adaptive_avg_pool3d": (lambda x: F.adaptive_avg_pool3d(x, (2, 1, 1)), (1, 3, 1, 2)),
    "adaptive_max_pool1d": (lambda x: F.adaptive_max_pool1d(x, 2), (1, 3)),
    "adaptive_max_pool2d": (lambda x: F.adaptive_max_pool2d(x, (2, 1)), (1, 3, 2)),
    "interpolate": (lambda x: F.interpolate(x, (3, 3), mode="bilinear"), (1, 1, 2, 2)),
    "pixel_shuffle": (lambda x: F.pixel_shuffle(x, 2), (4, 1, 2)),
    "affine_grid": (lambda theta: F.affine_grid(theta, (1, 1, 2, 2), False), (1, 2, 3)),
    "grid_sample": (
        lambda x, grid: F.grid_sample(x, grid, align_corners=False),
        *((1, 1, 2, 2), (1, 1, 2, 2)),
    ),
    "group_norm": (lambda *x: F.group_norm(x[0], 2, *x[1:]), (1, 2, 3), (2,), (2,)),
    "rms_norm": (lambda x, w: F.rms_norm(x, (3,), w), (2, 3), (3,)),
    "prelu": (F.prelu, (2, 2), (2,)),
    "binary_cross_entropy": (
        lambda p, t: F.binary_cross_entropy(p.sigmoid(), t.sigmoid()),
        (3,),
        (3,),
    ),
    "kl_div": (lambda x, t: F.kl_div(x, t.softmax(0), reduction="sum"), (3,), (3,)),
    "cosine_embedding_loss": (
        lambda a, b: F.cosine_embedding_loss(a, b, constant([1, -1], a)),
        (2, 2),
        (2, 2),
    ),
    "margin_ranking_loss": (
        lambda a, b: F.margin_ranking_loss(a, b, constant([1, -1], a), 2),
        (2,),
        (2,),
    ),
    "triplet_margin_loss": (F.triplet_margin_loss, (1, 2), (1, 2), (1, 2)),
}
OF_ONE = (
    "elu glu hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish normalize relu6 selu silu"
)
OF_TWO = "cosine_similarity huber_loss l1_loss pairwise_distance smooth_l1_loss"
CASES |= {name: (getattr(F, name), (2, 2)) for name in [*OF_ONE.split(), "softplus"]}
CASES |= {name: (getattr(F, name), (2, 2), (2, 2)) for name in OF_TWO.split()}


def inputs(shapes, device, dtype="float64"):
    random = np.random.default_rng(0)
    return [et.Tensor(random.normal(size=shape), dtype, device, True) for shape in shapes]


def gradients_of(function):
    """A square makes the gradient that comes back depend on the inputs too."""
    return lambda *x: et.autograd.grad((function(*x) ** 2).sum(), x, create_graph=True)


def test_every_differentiable_function_has_a_case():
    assert set(F.__all__) - set(CASES) == {"one_hot"}


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_matches_finite_differences(name):
    function, *shapes = CASES[name]
    assert et.autograd.gradcheck(function, inputs(shapes, "cpu"))


@pytest.mark.parametrize("name", CASES)
def test_the_gradient_on_an_accelerator_is_the_hosts(accelerator, name):
    function, *shapes = CASES[name]
    places = accelerator, "cpu"
    ours, hosts = (gradients_of(function)(*inputs(shapes, d, "float32")) for d in places)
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
