"""`autocast` gives PyTorch's dtypes, function by function and layer by layer, and its losses.

On the host the oracle is PyTorch's CPU autocast. For an accelerator it is PyTorch's CUDA autocast
on fake tensors, which go through the real dispatcher, have dtypes and no values, and need no GPU.
"""

import contextlib
import inspect
import re
import warnings

import numpy as np
import pytest

import edutensor as et
from edutensor.ops import autocast_lists
from tests.ops import lines
from tests.oracle.comparing import name_of, torch

SHAPES = {"a": (3, 4), "b": (3, 4), "c": (2, 3, 4), "v": (4,), "s": (), "z": (0, 4), "d": (3, 4)}
SHAPES |= {"m": (3, 3), "x": (2, 3, 4, 4), "w": (3, 3, 3, 3), "u": (3,), "e": (4,), "k": (3, 3, 3)}
WIDE = {"b", "v", "w", "u", "k"}  # in the mixed case, these are float32 and the others are narrow

UNARY = """
abs acos asin atan ceil clone cos cosh erf exp exp2 expm1 floor log log10 log1p log2 logit max mean
median min neg norm prod reciprocal relu round rsqrt sigmoid sign sin sinh sqrt square std sum tan
tanh trace tril trunc var
"""
ACTIVATIONS = """
dropout elu gelu glu hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish normalize relu relu6
selu sigmoid silu softplus tanh
"""
PAIRS = """
binary_cross_entropy_with_logits cosine_similarity cross_entropy huber_loss
kl_div l1_loss linear mse_loss pairwise_distance smooth_l1_loss
"""
FUNCTIONS = """
a + b; a - b; a * b; a / b; a / 2; 2 / a; torch.div(2, a); a ** 2; 2 ** a; a ** b; a.pow(2); a % b
a @ b.T; a @ v; v @ e; a.matmul(b.T); a.mm(b.T); c.bmm(c.mT); e.dot(e); v.outer(e)
torch.exp(a); torch.log(a); torch.matmul(input=a, other=b.T); a.double() @ b.double().T
a.softmax(1); a.log_softmax(1); a.logsumexp(1); a.cumsum(1); a.sum(1); a.amax(1); a.maximum(b)
a.sum(dtype=a.dtype); a.softmax(1, dtype=a.dtype); j.sum(); j.exp(); a.sum_to_size(4)
torch.cat([a, b]); torch.stack([a, b]); torch.where(a > 0, a, b); a.clamp(0, 1); a.sort().values
a.clone().exp_(); a.clone().pow_(2); a.clone().cumsum_(1); a.clone().add_(b); a.gather(1, j)
m.clone().addmm_(m, m); torch.einsum('ij,ij->ij', a, b); torch.einsum('ij,kj', a, b)
F.linear(c, b, u); F.linear(input=a, weight=b); F.conv2d(x, w, u); F.conv1d(c, k, u)
F.conv_transpose2d(x, w, u); F.prelu(a, v); F.softmax(a, 1); F.log_softmax(a, 1)
F.layer_norm(a, [4], v, v); F.rms_norm(a, [4]); F.group_norm(x, 3, u, u); F.embedding(i, a)
F.dropout2d(x); F.one_hot(i, 3)
F.scaled_dot_product_attention(c, c, c); F.scaled_dot_product_attention(c, b, b, m)
F.cross_entropy(a, i); F.cross_entropy(a, i, v); F.nll_loss(a, i); F.nll_loss(a, i, v)
F.cosine_embedding_loss(a, b, i * 0 + 1); F.margin_ranking_loss(v, e, v)
F.triplet_margin_loss(a, a, b); F.max_pool1d(c, 2); F.max_pool2d(x, 2); F.avg_pool1d(c, 2)
F.avg_pool2d(x, 2); F.adaptive_avg_pool1d(c, 2); F.adaptive_avg_pool2d(x, 2)
F.adaptive_avg_pool3d(x, 2); F.adaptive_max_pool1d(c, 2); F.adaptive_max_pool2d(x, 2)
F.pad(x, (1, 1)); F.pad(x, (1, 1, 1, 1), 'reflect'); F.pad(c, (1, 1), mode='replicate')
F.pad(c, (1, 1), 'circular'); F.interpolate(x, 8); F.interpolate(x, 8, mode='bilinear')
F.interpolate(x, 2, mode='area'); F.pixel_shuffle(c.mT, 1)
"""
FUNCTIONS += "nn.InstanceNorm2d(3, affine=True)(x); nn.LayerNorm(4)(a)"
# Fake tensors cannot run the first of these, and CUDA refuses the last.
ON_THE_HOST = """
nn.RNNCell(4, 4)(a); nn.GRUCell(4, 4)(a, b); nn.LSTMCell(4, 4)(a, (b, b)); nn.GRUCell(4, 4)(a)
nn.RNN(4, 4)(c); nn.GRU(4, 4)(c); nn.LSTM(4, 4, proj_size=2)(c); a[i]
nn.BatchNorm2d(3)(x); nn.Conv2d(3, 3, 3, padding=1, padding_mode='reflect')(x)
nn.MultiheadAttention(4, 2)(a, b, b); nn.MultiheadAttention(4, 2)(a, a, a, attn_mask=m > 2)
nn.TransformerEncoderLayer(4, 2, 8)(c); nn.TransformerDecoderLayer(4, 2, 8, norm_first=True)(a, b)
F.grid_sample(x, x[..., :2]); F.affine_grid(c[:, :2, :3], [2, 3, 4, 4])
F.binary_cross_entropy(a, b)
"""
# docs/mixed-precision.md lists these among the departures.
DEPARTURES = {"torch.einsum('ij,ij->i', a, b[:, :1])", "torch.tensordot(v, v, 0)"}

SOURCES = [f"a.{name}()" for name in UNARY.split()]
SOURCES += [f"F.{name}(a)" for name in ACTIVATIONS.split()]
SOURCES += [f"F.{name}(a, b)" for name in PAIRS.split()]
SOURCES += lines.split(FUNCTIONS)


def leaves(result):
    if isinstance(result, tuple | list):
        return [x for item in result for x in leaves(item)]
    return [name_of(result.dtype)] if hasattr(result, "dtype") else []


@contextlib.contextmanager
def cuda_autocast(dtype):
    """`torch.autocast("cuda")` would switch itself off, for want of a GPU."""
    torch.set_autocast_enabled("cuda", True)
    torch.set_autocast_dtype("cuda", dtype)
    try:
        yield
    finally:
        torch.set_autocast_enabled("cuda", False)
        torch.set_autocast_dtype("cuda", torch.float16)
        torch.clear_autocast_cache()


def dtypes_from(library, device, sources, narrow, given):
    """The dtypes of each line's results, or its error."""
    dtype, found = getattr(library, narrow), {}
    with contextlib.ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        if device == "cuda":
            stack.enter_context(torch._subclasses.FakeTensorMode())
        names = {"torch": library, "nn": library.nn, "F": library.nn.functional, "device": device}
        for name, shape in SHAPES.items():
            is_wide = given == "wide" or (given == "mixed" and name in WIDE)
            kind = library.float32 if is_wide else dtype
            names[name] = library.rand(shape, dtype=kind, device=device)
        names["i"] = library.zeros(3, dtype=library.int64, device=device)
        names["j"] = library.zeros(3, 2, dtype=library.int64, device=device)
        kind = getattr(device, "type", device)
        for manager in (
            library.device(device),
            library.no_grad(),
            cuda_autocast(dtype) if device == "cuda" else library.autocast(kind, dtype),
        ):
            stack.enter_context(manager)
        for source in sources:
            try:
                found[source] = leaves(eval(source, names))
            except Exception as error:
                found[source] = error
    return found


@pytest.mark.parametrize(
    ("narrow", "given"), [("float16", "narrow"), ("bfloat16", "mixed"), ("float16", "wide")]
)
def test_every_function_gives_pytorchs_dtypes(device, narrow, given):
    is_host = device.type == "cpu"
    own = SOURCES + lines.split(ON_THE_HOST * is_host)
    # Many of the shared lines are wrong on purpose, and fake tensors let some of those pass.
    shared = dtypes_from(torch, "cpu", lines.split(lines.ANY_DTYPE + lines.FLOATS), narrow, given)
    sources = own + [source for source, found in shared.items() if isinstance(found, list)]
    sources += ["nn.LSTM(4, 4)(c)"] if is_host else []  # on some processors PyTorch raises
    theirs = dtypes_from(torch, "cpu" if is_host else "cuda", sources, narrow, given)
    theirs = {source: found for source, found in theirs.items() if isinstance(found, list)}
    assert set(own) <= set(theirs) and len(theirs) > len(own) + 100
    if not is_host:  # 16-bit inverses and SVDs are refused there too, but not by fake tensors
        theirs = {
            source: x for source, x in theirs.items() if not re.search("inv|solve|svd", source)
        }
    ours = dtypes_from(et, device, theirs, narrow, given)
    wrong = {x: (ours[x], theirs[x]) for x in theirs if ours[x] != theirs[x]}
    assert {x: found for x, found in wrong.items() if not (is_host and x in DEPARTURES)} == {}


def test_every_functional_is_compared_and_every_listed_name_is_a_function():
    compared = set(re.findall(r"\w+", " ".join(SOURCES) + ON_THE_HOST)) | {"batch_norm"}
    assert set(et.nn.functional.__all__) <= compared
    places = et, et.Tensor, et.nn.functional, et.linalg
    names = {x.__name__ for each in places for x in vars(each).values() if inspect.isfunction(x)}
    listed = {name.partition(":")[0] for name in autocast_lists.HOST | autocast_lists.ACCELERATOR}
    assert listed <= names


def losses(library, device, narrow, weights):
    """A short run, in which the scaler skips some steps in float16. Also gives its last scale."""
    nn, F, random = library.nn, library.nn.functional, np.random.default_rng(0)
    layers = nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 16), nn.LayerNorm(16)
    model = nn.Sequential(*layers, nn.GELU(), nn.Linear(16, 3))
    for name, p in model.named_parameters():
        values = weights.setdefault(name, p.detach().numpy().copy())
        p.data = library.tensor(values)
    model.to(device)
    x = library.tensor(random.standard_normal((32, 1, 6, 6), np.float32), device=device)
    y = library.tensor(random.integers(3, size=32), device=device)
    optimizer = library.optim.SGD(model.parameters(), 0.1)
    scaler, found = library.GradScaler("cpu", 2.0**28, backoff_factor=2.0**-7), []
    for _ in range(12):
        optimizer.zero_grad()
        with library.autocast(x.device.type, getattr(library, narrow)):
            loss = F.cross_entropy(model(x), y)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        found.append(loss.item())
    return found, scaler.get_scale()


@pytest.mark.parametrize(
    ("narrow", "tolerance", "scale"), [("float16", 3e-3, 2**14), ("bfloat16", 2e-2, 2**28)]
)
def test_a_short_run_has_pytorchs_losses(device, narrow, tolerance, scale):
    weights = {}
    ours, theirs = losses(et, device, narrow, weights), losses(torch, "cpu", narrow, weights)
    np.testing.assert_allclose(ours[0], theirs[0], tolerance)
    assert ours[1] == theirs[1] == scale
    assert ours[0][-1] < 0.7 * ours[0][0]
