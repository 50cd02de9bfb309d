"""What textbooks use beside the everyday ops. Each line runs in both libraries."""
# ruff: noqa: E501

import contextlib
import pickle
import warnings

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter

import edutensor as et
from edutensor.plugin import DeviceError

LINES = """
t.add(x, 1, out=x), x
t.matmul(x, x.T, out=t.empty(0))
t.cat([x, x], out=t.empty(1, dtype=t.float64))
t.max(x, 1, out=(t.empty(4), t.empty(4, dtype=t.long))).indices
t.sum(t.full((9,), 6e4).half(), 0, out=t.empty(())), t.cumsum(x, 0, out=t.empty(0).long())
t.exp(x[0], out=x[1]), x
t.gt(x, 0, out=t.empty(4, 3)), t.neg(x, out=None)
t.arange(3, out=x[0]), x, t.zeros(2, out=t.ones(2, dtype=t.long))
t.range(1, 4), t.range(0, 1, 0.25), t.range(3, 1, -1, dtype=t.long)
t.std_mean(x), t.std_mean(x, dim=0, keepdim=True), t.var_mean(x, False), t.var_mean(x, 1, correction=0)
t.cross(x, x.flip(0)), t.linalg.cross(x[:3], x[3:]), x[:3].cross(x[1:]), t.diag_embed(x, -1)
t.nn.Softmax()(x), t.nn.LogSoftmax()(x[None]), F.softmax(x[0]), F.log_softmax(image)
image.to(memory_format=last).stride(), image.to(memory_format=last), image.clone(memory_format=last).stride()
image.contiguous(memory_format=last).is_contiguous(memory_format=last), x.is_contiguous(memory_format=last)
t.zeros_like(image, memory_format=last).stride(), t.empty(2, 3, 4, 5, memory_format=last, requires_grad=True).is_leaf
x.T.clone(memory_format=t.contiguous_format).stride(), x.float(memory_format=t.preserve_format), x.is_xpu
t.nn.Conv2d(3, 2, 2).to(memory_format=last).weight.stride()
t.svd(x).S, t.svd(x).V.abs(), t.svd(x, some=False).U.shape, t.svd(x, compute_uv=False), t.linalg.svd(x.T).Vh.shape
A.jacobian(lambda a: t.linalg.svdvals(a), x), A.jacobian(lambda a: t.linalg.svdvals(a), x * t.eye(4, 3).sign() + 1e-9)[0]
A.jacobian(lambda a: tuple(p**2 for p in t.linalg.svd(a, False)), x)
A.jacobian(lambda a: tuple(p**2 for p in t.linalg.svd(a, False)), x.T)
A.jacobian(lambda a: tuple(p**2 for p in t.linalg.eigh(a[:3], "U")), x)
A.jacobian(lambda a: tuple((p.real**2).sum(-1) for p in t.linalg.eig(a[:3] + t.diag(t.arange(3) * 9))), x)[1]
t.linalg.eigvals(x[:3].triu()).real, t.linalg.eigvalsh(t.stack([x.T @ x] * 2))
A.hessian(lambda a: t.linalg.svdvals(a).sum(), x)
A.jacobian(lambda a, b: (a @ b, b.sum()), (x, x[0])), A.hessian(lambda a, b: (a**3 @ b).sum(), (x, x[0]))
A.vjp(lambda a, b: a.sin(), (x, x), x), A.jvp(lambda a: (a @ a.T, a.exp()), x, x), A.jvp(t.sin, x[0, 0])
A.hvp(lambda a: (a**3).sum(), x, x), A.vhp(lambda a, b: (a * b * b).sum(), (x, x), (x, -x))
t.autograd.grad(A.jacobian(t.sin, x.requires_grad_(), create_graph=True).sum(), x)
(m := t.distributions.Multinomial(5, x.abs())).log_prob(t.tensor([2.0, 0, 3])), m.mean, m.variance
t.distributions.Multinomial(7, logits=x).sample((2,)).sum(-1)
(b := t.distributions.Binomial(6, logits=x)).log_prob(t.tensor([0.0, 2, 6])), b.mean, b.variance, b.sample((2,)).shape
(p := t.distributions.Poisson(x.abs())).log_prob(t.tensor([0.0, 2, 9])), p.mean, p.sample().shape
t.distributions.Binomial(10, 0.3).sample((9000,)).mean().round(), t.distributions.Poisson(4).sample((9000,)).var().round()
x + x.relu().to_sparse(), x.T @ x.relu().to_sparse(), x[0] @ x.T.to_sparse_csr(), t.spmm(x.to_sparse().t(), x)
t.nn.LSTM(2, 3, 2, bidirectional=True)._flat_weights_names.index('bias_hh_l0_reverse')
t.nn.PixelShuffle(2)(image.repeat(1, 4, 1, 1).cumsum(1)), t.arctan(x), t.arcsin(x.tanh())
"""


def flat(value):
    if isinstance(value, tuple):
        return [leaf for item in value for leaf in flat(item)]
    return [np.asarray(value.detach() if hasattr(value, "detach") else value)]


@pytest.mark.parametrize("line", LINES.strip().splitlines())
def test_a_line_gives_pytorchs_result(line):
    results = []
    for t in (et, pytest.importorskip("torch")):
        numbers = np.random.default_rng(0).normal(size=60).astype("float32")
        names = {"t": t, "F": t.nn.functional, "A": t.autograd.functional, "last": t.channels_last}
        names |= {
            "x": t.tensor(numbers[:12]).view(4, 3),
            "image": t.tensor(numbers).view(2, 3, 2, 5),
        }
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            results.append(flat(eval(line, names)))
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    ("line", "error", "words"),
    [
        ("et.exp(x.requires_grad_(), out=et.empty(2))", RuntimeError, "no_grad"),
        ("et.exp(x, out=x.long())", RuntimeError, "int64"),
        ("et.exp(x, out=x.to('sim:0'))", RuntimeError, "sim:0"),
        ("et.sort(x, out=x)", TypeError, "for each tensor"),
        ("et.ones(2, out=x, dtype=et.long)", RuntimeError, "dtype="),
        ("x.to(memory_format=et.channels_last)", RuntimeError, "4 axes"),
        ("x.clone(memory_format='last')", TypeError, "channels_last"),
        ("et.linalg.eig(et.tensor([[0.0, 1], [-1, 0]]))", NotImplementedError, "complex"),
        ("et.linalg.svd(x[None] / 0)", et.linalg.LinAlgError, "infinity"),
        ("et.cross(x, x)", RuntimeError, "3 elements"),
        ("f'{x[:1]:.2f}'", TypeError, r"shape \(1,\).*item\(\)"),
        ("et.autograd.functional.jacobian(et.ones_like, x, strict=True)", RuntimeError, "depend"),
    ],
)
def test_a_wrong_call_names_its_cause(line, error, words):
    with pytest.raises(error, match=words):
        eval(line, {"et": et, "x": et.ones(2)})


@pytest.mark.parametrize("settings", [{}, {"lr": 0.5, "max_iter": 4, "history_size": 2}])
def test_lbfgs_takes_pytorchs_steps(settings):
    def path(t):
        a, b = (t.tensor(x, dtype=t.float64, requires_grad=True) for x in ([1.0, -2], 0.5))
        optimizer, seen = t.optim.LBFGS([a, b], **settings), []

        def closure():
            optimizer.zero_grad()
            seen.append([*a.tolist(), b.item()])
            loss = ((a - b) ** 2).sum() + (a.cumsum(0) - 1).cosh().sum()
            loss.backward()
            return loss

        for _ in range(3):
            optimizer.step(closure)
            optimizer.load_state_dict(optimizer.state_dict())
        return seen

    np.testing.assert_allclose(path(et), path(pytest.importorskip("torch")), atol=1e-9)


@pytest.mark.parametrize(
    "arguments",
    [
        *("x, x + 1e-6", "x, x + 1e-4", "x, x.double()", "x, x[:1]", "[x], [x, x]", "1.0, 1.00001"),
        *("{1: x}, {1: x + 1}, rtol=0, atol=1", "x.long(), x.long() + 1", "x * t.nan, x * t.nan"),
    ],
)
def test_assert_close_gives_pytorchs_verdict(arguments):
    def passes(t):
        with contextlib.suppress(AssertionError):
            return not eval(f"t.testing.assert_close({arguments})", {"t": t, "x": t.ones(2)})
        return False

    assert passes(et) == passes(pytest.importorskip("torch"))


@pytest.mark.parametrize("writer", ["edutensor", "torch"])
def test_a_whole_model_loads_only_while_all_its_classes_are_vouched_for(writer, tmp_path):
    t, path = pytest.importorskip(writer), tmp_path / "model.pt"
    model = t.nn.Sequential(t.nn.Linear(2, 2), t.nn.ReLU())
    t.save(model, path)
    with et.serialization.safe_globals([et.nn.Sequential, et.nn.Linear]):
        with et.serialization.safe_globals([et.nn.ReLU]):
            loaded = et.load(path)
        with pytest.raises(pickle.UnpicklingError, match="ReLU"):
            et.load(path)
    assert loaded(et.ones(2)).tolist() == pytest.approx(model(t.ones(2)).tolist(), abs=1e-6)


def test_scatter_gives_each_device_its_rows():
    parts = et.nn.parallel.scatter(et.arange(3), ["sim:0", "sim:1"])
    assert [(str(x.device), x.tolist()) for x in parts] == [("sim:0", [0, 1]), ("sim:1", [2])]


def test_a_notebook_shows_a_lazy_parameter_as_text():
    shown, _ = DisplayFormatter().format(et.nn.LazyLinear(2).weight)
    assert shown == {"text/plain": "<UninitializedParameter>"}
    assert et.nn.LazyLinear(2).weight._repr_html_ is None


def test_softmax_without_dim_warns_and_names_the_axis():
    with pytest.warns(UserWarning, match="dim=0") as caught:
        et.nn.functional.softmax(et.ones(2, 3, 4))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("name", ["cuda:7", "mps", "xpu:1"])
def test_a_missing_device_can_be_named_but_not_used(name):
    device = et.device(name)
    assert (str(device), device.type) == (name, name.partition(":")[0])
    assert device == et.device(name) != et.device("cpu")
    for use in (
        et.ones(1).to,
        et.nn.ReLU().to,
        et.set_default_device,
        lambda d: et.ones(1, device=d),
    ):
        with pytest.raises(DeviceError):
            use(device)


@pytest.mark.filterwarnings("error")
def test_compile_replays_what_it_can_and_runs_the_rest_as_written(capsys):
    closed = et.compile(lambda x: x.sin() * 2)

    @et.compile(mode="max-autotune")
    def looks(x):
        print("called")
        return x + 1 if x.sum() > 0 else x[x < 0]

    for n in range(-3, 3):
        x = et.full((2,), float(n), requires_grad=n == 2)
        assert et.equal(closed(x), x.sin() * 2)
        assert et.equal(looks(x), looks.__wrapped__(x))
    for _ in range(4):
        closed(x).sum().backward()
    assert et.allclose(x.grad, 8 * x.cos())
    assert (closed.replays, looks.replays, capsys.readouterr().out.count("called")) == (3, 0, 12)


def test_a_compiled_model_trains_and_is_replayed_in_inference():
    model, x = et.nn.Linear(2, 1), et.ones(3, 2)
    compiled = et.compile(model)
    assert list(compiled.state_dict()) == ["_orig_mod.weight", "_orig_mod.bias"]
    for _ in range(4):
        compiled(x).sum().backward()
        with et.no_grad():
            compiled.weight += 1
            assert et.allclose(compiled(x), model(x))
    assert model.bias.grad.item() == 12 and compiled._captured.replays
    assert not compiled.eval().training and not model.training


def test_the_profiler_totals_ops_labels_and_memory():
    x = et.ones(16, 16, device="sim:0", requires_grad=True)
    with et.profiler.profile() as prof, et.profiler.record_function("both"):
        kept = x @ x, x @ x
    rows = {row.key: row for row in prof.key_averages()}
    label, product = rows["both"], rows["matmul"]
    assert (product.count, label.device_memory_usage) == (2, 2 * kept[0].nbytes)
    assert label.device_time_total == product.self_device_time_total > 0
    assert label.cpu_time_total == pytest.approx(label.self_cpu_time_total + product.cpu_time_total)
    table = prof.key_averages(group_by_input_shape=True).table("self_cuda_time_total", 1)
    assert "matmul [[16, 16], [16, 16]]" in table and "both" not in table


def test_a_summary_writer_takes_tensors_on_any_device(tmp_path):
    events = pytest.importorskip("tensorboardX.proto.event_pb2")
    x = et.full((3, 2, 2), 0.5, device="sim:0", requires_grad=True)
    with et.utils.tensorboard.SummaryWriter(tmp_path) as writer:
        writer.add_scalar("loss", x.sum(), global_step=4)
        writer.add_histogram("weights", x)
        writer.add_image("picture", x)
    data, found = next(tmp_path.iterdir()).read_bytes(), {}
    while data:  # each record has 12 bytes before it, and 4 after
        size = int.from_bytes(data[:8], "little")
        found |= {v.tag: v for v in events.Event.FromString(data[12 : 12 + size]).summary.value}
        data = data[16 + size :]
    assert (found["loss"].simple_value, found["weights"].histo.num) == (6, 12)
    assert found["picture"].image.width == 2
