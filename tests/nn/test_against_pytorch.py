"""Layers and losses give PyTorch's values, shapes, dtypes, gradients and state, on every device."""

import inspect

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import edutensor as et
from tests.nn.pytorch import (
    assert_same,
    compare_calls,
    compare_function,
    compare_layer,
    compare_modules,
    floats,
    torch,
    twin_modules,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
REDUCTIONS = st.sampled_from(["mean", "sum", "none"])
FLAG = st.booleans()


def pairs(low, high):
    return st.integers(low, high) | st.tuples(st.integers(low, high), st.integers(low, high))


@st.composite
def images(draw, channels=2, dtype="float32"):
    batch = draw(st.sampled_from([(2,), (1,), (3,), (), (0,)]))
    return floats(*batch, channels, draw(st.integers(3, 9)), draw(st.integers(3, 9)), dtype=dtype)


@pytest.fixture(params=["float32", "float64"])
def dtype(request, device):
    """float32 takes a device's fast kernels, and float64 the composites."""
    if request.param not in device.backend.description.dtypes:
        pytest.skip(f"{device} has no {request.param}")
    return request.param


@pytest.mark.parametrize("batch", [(), (4,), (0,), (2, 3), (2, 0, 1)])
@pytest.mark.parametrize("bias", [True, False])
def test_linear(device, batch, bias):
    compare_layer(device, "Linear", (5, 3, bias), {}, floats(*batch, 5))


@settings(max_examples=30)
@given(st.data(), pairs(1, 4), pairs(1, 3), pairs(0, 3), pairs(1, 2), st.integers(1, 2), FLAG)
def test_conv2d(device, dtype, data, size, stride, padding, dilation, groups, bias):
    x = data.draw(images(4, dtype))
    weight = floats(6, 4 // groups, *np.broadcast_to(size, 2).tolist(), dtype=dtype)
    inputs = x, weight, floats(6, dtype=dtype) if bias else None
    compare_function(device, "conv2d", *inputs, stride, padding, dilation, groups)


@pytest.mark.parametrize("padding", ["same", "valid", (2, 1)])
@pytest.mark.parametrize("mode", ["zeros", "reflect", "replicate", "circular"])
def test_conv_layer_with_each_kind_of_padding(device, padding, mode):
    options = {"padding": padding, "padding_mode": mode, "dilation": (1, 2)}
    compare_layer(device, "Conv2d", (2, 3, (4, 3)), options, floats(2, 2, 6, 7))


@settings(max_examples=40)
@given(st.data(), pairs(2, 4), st.none() | pairs(1, 3), pairs(0, 1), pairs(1, 2), FLAG, FLAG)
def test_max_pool2d_with_its_ties(device, dtype, data, size, stride, padding, dilation, ceil, ties):
    x = data.draw(images(dtype=dtype))
    x = x.round() if ties else x
    compare_layer(device, "MaxPool2d", (size, stride, padding, dilation, True, ceil), {}, x)


@pytest.mark.parametrize("odd", [-np.inf, np.inf])
def test_max_pool2d_never_picks_the_padding(device, dtype, odd):
    x = np.full((1, 1, 4, 5), -np.inf, dtype)
    x[0, 0, 2, 3] = odd
    compare_function(device, "max_pool2d", x, 3, 2, 1, return_indices=True)


def test_max_pool2d_passes_nan_on_and_takes_integers(device, dtype):
    x = floats(1, 2, 4, 4, dtype=dtype)
    compare_function(device, "max_pool2d", (x * 9).astype("int64") - 50, 3, 1, 1)
    x[0, 0, 1, 0] = np.nan
    compare_function(device, "max_pool2d", x, 2)


@settings(max_examples=40)
@given(
    images(),
    pairs(2, 4),
    st.none() | pairs(1, 3),
    pairs(0, 1),
    FLAG,
    FLAG,
    st.sampled_from([None, None, 3]),
)
def test_avg_pool2d(device, x, size, stride, padding, ceil, include, divisor):
    compare_layer(device, "AvgPool2d", (size, stride, padding, ceil, include, divisor), {}, x)


@settings(max_examples=25)
@given(
    st.sampled_from([(5, 3), (2, 3, 4), (2, 3, 2, 4)]),
    st.sampled_from([0.1, 0.7, None]),
    FLAG,
    FLAG,
)
def test_batch_norm_through_training_and_evaluation(device, shape, momentum, affine, tracks):
    name = "BatchNorm2d" if len(shape) == 4 else "BatchNorm1d"
    twins = twin_modules(
        device, lambda lib: getattr(lib.nn, name)(3, 1e-3, momentum, affine, tracks)
    )
    for step, training in enumerate([True, True, False, True]):
        modules = [module.train(training) for module in twins]
        compare_modules(device, *modules, floats(*shape, seed=step) * 2 + 1)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("n", [4, 1])
def test_batch_norm_function_with_weights(device, training, n):
    def call(library):
        return lambda x, weight, bias, **rest: library.nn.functional.batch_norm(
            x, weight=weight, bias=bias, training=training, **rest
        )

    averages = {"running_mean": floats(3), "running_var": floats(3) ** 2}
    inputs = floats(n, 3), floats(3, seed=1), floats(3, seed=2)
    compare_calls(device, call(et), call(torch), *inputs, **averages)


@pytest.mark.parametrize("shape", [4, (3, 4), (2, 3, 4), (3,)])
@pytest.mark.parametrize("options", [{}, {"bias": False}, {"elementwise_affine": False, "eps": 1}])
def test_layer_norm(device, shape, options):
    compare_layer(device, "LayerNorm", (shape,), options, floats(2, 3, 4) + 5)


@pytest.mark.parametrize("padding", [None, 0, -2])
@pytest.mark.parametrize("indices", [3, [0, 3, 3, 0], [[1, 2], [4, 1]], [], [5], [-1]])
def test_embedding(device, padding, indices):
    compare_layer(device, "Embedding", (5, 3, padding), {}, np.array(indices, "int64"))


@pytest.mark.parametrize("classes", [-1, 7, 3])
@pytest.mark.parametrize("labels", [2, [[0, 4], [1, 1]], [], [-1]])
def test_one_hot(device, classes, labels):
    compare_function(device, "one_hot", np.array(labels, "int64"), classes)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        *[(name, ()) for name in ("ReLU", "GELU", "Tanh", "Sigmoid", "Flatten", "Identity")],
        ("GELU", ("tanh",)),
        ("Softmax", (1,)),
        ("LogSoftmax", (-1,)),
        ("Flatten", (0, 1)),
        ("Dropout", (0.0,)),
        ("Dropout", (1.0,)),
    ],
)
def test_layers_without_weights(device, name, args):
    compare_layer(device, name, args, {}, (floats(2, 3, 4) * 4).round())


def test_relu_in_place(device):
    calls = (lambda x, nn=library.nn: nn.ReLU(inplace=True)(x * 2) for library in (et, torch))
    compare_calls(device, *calls, floats(3, 4))


@settings(max_examples=50)
@given(
    st.lists(st.integers(-1, 3), min_size=4, max_size=4),
    FLAG,
    st.sampled_from(["constant", "reflect", "replicate", "circular"]),
)
def test_pad(device, widths, one_axis, mode):
    assume(mode != "circular" or min(widths) >= 0)  # PyTorch leaves some of those values unset
    value = 1.5 if mode == "constant" else None
    compare_function(
        device, "pad", floats(2, 3, 4), widths[:2] if one_axis else widths, mode, value
    )


@st.composite
def classification(draw):
    shape = draw(st.sampled_from([(6, 4), (1, 4), (4,), (2, 4, 3), (2, 4, 2, 3), (0, 4)]))
    ignored = draw(st.sampled_from([-100, 0, 2, 9]))
    labels = np.random.default_rng(draw(st.integers(0, 9))).choice(
        [0, 1, 2, 3] + [ignored] * draw(st.integers(0, 4)),
        shape[:1] + shape[2:] if len(shape) > 1 else (),
    )
    weight = floats(4) ** 2 + 0.1 if draw(FLAG) else None
    options = {"weight": weight, "ignore_index": ignored, "reduction": draw(REDUCTIONS)}
    return floats(*shape) * 3, np.asarray(labels), options


@settings(max_examples=60)
@given(classification(), st.sampled_from([0.0, 0.2]))
def test_cross_entropy_of_labels(device, case, smoothing):
    scores, labels, options = case
    compare_function(device, "cross_entropy", scores, labels, **options, label_smoothing=smoothing)


@settings(max_examples=25)
@given(classification(), st.sampled_from([0.0, 0.2]))
def test_cross_entropy_of_probabilities(device, case, smoothing):
    scores, _, options = case
    options |= {"ignore_index": -100, "label_smoothing": smoothing}
    compare_function(device, "cross_entropy", scores, floats(*scores.shape, seed=3) ** 2, **options)


@settings(max_examples=30)
@given(classification())
def test_nll_loss(device, case):
    scores, labels, options = case
    compare_function(device, "nll_loss", scores, labels, **options)


def test_cross_entropy_with_classes_that_are_ruled_out(device):
    scores = np.array([[-np.inf, 1, 2], [-np.inf, 1e4, -1e4]], "float32")
    compare_function(device, "cross_entropy", scores, np.array([-100, 2]))


@settings(max_examples=25)
@given(
    st.sampled_from([(), (3,), (2, 3), (0, 3)]),
    REDUCTIONS,
    FLAG,
    FLAG,
    st.sampled_from([0, 2, 200]),
)
def test_binary_cross_entropy_and_mse(device, shape, reduction, weighted, balanced, scale):
    x, y = (np.asarray(v, "float32") for v in (floats(*shape) * scale, floats(*shape, seed=1) % 1))
    weight, positive = (
        np.asarray(floats(*shape[-1:]) ** 2) if on else None for on in (weighted, balanced)
    )
    options = {"weight": weight, "pos_weight": positive, "reduction": reduction}
    compare_function(device, "binary_cross_entropy_with_logits", x, y, **options)
    compare_function(device, "mse_loss", x, y, reduction=reduction)


@pytest.mark.parametrize(
    ("name", "options", "target"),
    [
        ("MSELoss", {}, floats(4, 3, seed=1)),
        ("BCEWithLogitsLoss", {"weight": [1.0, 2, 3], "pos_weight": [3.0, 1, 2]}, floats(4, 3) % 1),
        ("NLLLoss", {"weight": [1.0, 2, 3], "ignore_index": 1}, np.array([0, 1, 2, 2])),
        (
            "CrossEntropyLoss",
            {"weight": [1.0, 2, 3], "ignore_index": 1, "label_smoothing": 0.1},
            np.array([0, 1, 2, 2]),
        ),
    ],
)
def test_loss_modules_pass_their_settings_on(device, name, options, target):
    def build(library):
        given = {k: library.tensor(v) if isinstance(v, list) else v for k, v in options.items()}
        return getattr(library.nn, name)(**given, reduction="sum")

    compare_modules(device, *twin_modules(device, build), floats(4, 3), target)


@settings(max_examples=30)
@given(
    st.sampled_from([(), (2,), (2, 3)]),
    st.integers(1, 5),
    st.integers(1, 5),
    st.sampled_from(["none", "causal", "bool", "float"]),
    st.sampled_from([None, 0.3]),
)
def test_attention(device, batch, queries, keys, kind, scale):
    noise = floats(queries, keys)
    mask = {"bool": noise > 0, "float": np.where(noise > 0, noise, -np.inf)}.get(kind)
    inputs = floats(*batch, queries, 4), floats(*batch, keys, 4, seed=1), floats(*batch, keys, 3)
    options = {"attn_mask": mask, "is_causal": kind == "causal", "scale": scale}
    compare_function(device, "scaled_dot_product_attention", *inputs, **options)


def test_float16_stays_float16_and_does_not_overflow_on_the_way(device):
    x = (floats(2, 2, 4, 4) * 300).astype("float16")
    weight = floats(3, 2, 3, 3, dtype="float16") / 1000
    compare_function(device, "layer_norm", x, (4,))
    compare_function(device, "batch_norm", x, None, None, training=True)
    compare_function(device, "avg_pool2d", abs(x) * 50, 4)
    compare_function(device, "conv2d", x / 100, weight)
    compare_function(device, "gelu", x, approximate="tanh")


@pytest.mark.parametrize("order", [2, 1, 3.5, "inf"])
@pytest.mark.parametrize("most", [0.5, 100])
def test_clip_grad_norm(device, order, most):
    twins = twin_modules(device, lambda library: library.nn.Linear(4, 3))
    compare_modules(device, *twins, floats(5, 4))
    norms = [
        library.nn.utils.clip_grad_norm_(module.parameters(), most, order)
        for library, module in zip((et, torch), twins, strict=True)
    ]
    assert_same(*norms)
    assert_same(*([p.grad for p in module.parameters()] for module in twins))


@pytest.mark.parametrize(
    "fill",
    [
        lambda lib, w: lib.nn.init.xavier_uniform_(w, lib.nn.init.calculate_gain("tanh")),
        lambda lib, w: lib.nn.init.xavier_normal_(w),
        lambda lib, w: lib.nn.init.kaiming_uniform_(w, a=5**0.5),
        lambda lib, w: lib.nn.init.kaiming_normal_(w, mode="fan_out", nonlinearity="relu"),
        lambda lib, w: lib.nn.init.uniform_(w, 1, 3),
        lambda lib, w: lib.nn.init.normal_(w, 2, 0.5),
        lambda lib, w: lib.nn.init.constant_(w, 3),
        lambda lib, w: lib.nn.Linear(50, 400).weight,
        lambda lib, w: lib.nn.Conv2d(4, 20_000, 3, groups=2).bias,
        lambda lib, w: lib.nn.Embedding(100, 200).weight,
    ],
)
def test_starting_weights_are_spread_as_pytorchs(fill):
    torch.manual_seed(0)
    ours, theirs = (
        np.quantile(
            fill(lib, lib.nn.Parameter(lib.empty(80, 30, 3, 3))).tolist(), [0.05, 0.3, 0.95]
        )
        for lib in (et, torch)
    )
    np.testing.assert_allclose(ours, theirs, atol=0.03 * np.ptp(theirs))


def test_a_model_prints_as_in_pytorch():
    def build(nn):
        inner = nn.Sequential(nn.MaxPool2d(2), nn.AvgPool2d(3, 1), nn.Flatten(), nn.Dropout(0.1))
        return nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1, groups=2, bias=False),
            nn.BatchNorm2d(4),
            nn.ModuleDict({"inner": inner, "table": nn.Embedding(5, 2, 0)}),
            *(nn.Linear(2, 3), nn.LayerNorm(3), nn.ReLU(True), nn.GELU(), nn.Softmax(1)),
        )

    assert repr(build(et.nn)) == repr(build(torch.nn))


def public(path):
    ours, theirs = et, torch
    for part in path.split("."):
        ours, theirs = getattr(ours, part), getattr(theirs, part)
    names = [name for name in ours.__all__ if callable(getattr(ours, name))]
    return [pytest.param(getattr(ours, n), getattr(theirs, n), id=f"{path}.{n}") for n in names]


PACKAGES = "nn nn.functional nn.init nn.utils optim optim.lr_scheduler utils.data"


@pytest.mark.parametrize(("ours", "theirs"), [x for path in PACKAGES.split() for x in public(path)])
def test_arguments_have_pytorchs_names_places_and_defaults(ours, theirs):
    try:
        expected = inspect.signature(theirs).parameters
    except ValueError:  # written in C
        return
    if any(p.kind is p.VAR_POSITIONAL for p in expected.values()):
        return
    if ours in (
        et.nn.UninitializedParameter,
        et.utils.data.Sampler,
    ):  # only derived from or tested for
        return
    for place, argument in enumerate(inspect.signature(ours).parameters.values()):
        if ours.__name__.endswith("softmax") and argument.name != "input":
            continue  # these are the tensor ops, whose dim has no default
        if argument.kind is argument.POSITIONAL_OR_KEYWORD:
            assert list(expected)[place] == argument.name
        defaults = [
            getattr(p.default, "__name__", p.default) for p in (argument, expected[argument.name])
        ]
        assert defaults[0] == defaults[1] or argument.name == "generator"


@pytest.mark.parametrize("kind", ["tensor", "numpy"])
@pytest.mark.parametrize(
    "call",
    [
        lambda F, n, x: F.one_hot(x.argmax(-1), n(5)),
        lambda F, n, x: F.embedding(x.argmax(-1), x[0, 0], n(1)),
        lambda F, n, x: F.conv2d(x, x[:, :1, 1:], None, (n(1), n(2)), groups=n(2)),
        lambda F, n, x: F.max_pool2d(x, n(2), n(1)),
        lambda F, n, x: F.avg_pool2d(x, n(2), n(1)),
    ],
)
def test_a_whole_number_may_be_a_tensor_or_numpys(device, call, kind):
    def side(library):
        number = library.tensor if kind == "tensor" else np.int64
        return lambda x: call(library.nn.functional, number, x)

    compare_calls(device, side(et), side(torch), floats(2, 2, 4, 4))


def test_a_pair_of_sizes_may_be_an_array(device):
    compare_layer(device, "Conv2d", (2, 2, np.array([2, 3])), {}, floats(1, 2, 4, 4))


def test_batch_norm_learns_nothing_from_an_empty_batch(device):
    compare_layer(device, "BatchNorm1d", (3,), {}, floats(0, 3))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [x for path in PACKAGES.split() for x in public(path) if isinstance(x.values[0], type)],
)
def test_methods_take_their_arguments_in_pytorchs_places(ours, theirs):
    for name, method in inspect.getmembers(ours, inspect.isfunction):
        other = getattr(theirs, name, None)
        if (
            name.startswith("_")
            or not inspect.isfunction(other)
            or issubclass(ours, et.nn.Parameter)
        ):
            continue
        expected = list(inspect.signature(other).parameters.values())
        if name == "forward" or any(p.kind is p.VAR_POSITIONAL for p in expected):
            continue
        for place, argument in enumerate(inspect.signature(method).parameters.values()):
            if argument.kind is argument.POSITIONAL_OR_KEYWORD:
                assert expected[place].name == argument.name, name
