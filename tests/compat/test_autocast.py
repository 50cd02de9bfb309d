"""Regions, the casts of weights, and `autocast` beside the other handlers.

`tests/oracle/test_autocast.py` compares each function's dtype with PyTorch's.
"""

import threading

import pytest

import edutensor as et
from edutensor import nn
from edutensor.core.events import state
from edutensor.nn import functional as F
from edutensor.registry import handle
from edutensor.utils.checkpoint import checkpoint
from tests.capturing.twins import compare


def product(device="cpu"):
    x = et.ones(2, 2, device=device)
    return (x @ x).dtype


def casts(rec):
    return [e.name for e in rec.events if e.kind == "cast" and e.cause == "autocast"]


def test_regions_nest_and_each_acts_on_its_own_type_of_device():
    with et.autocast("cpu"):
        assert (product(), product("sim:1")) == (et.bfloat16, et.float32)
        with et.autocast("sim"), et.autocast("cpu", et.float16):
            assert (product(), product("sim:1")) == (et.float16, et.float16)
            with et.autocast("cpu", enabled=False):
                assert (product(), product("sim:1")) == (et.float32, et.float16)
                assert (et.is_autocast_enabled("cpu"), et.is_autocast_enabled("sim")) == (0, 1)
                with et.autocast("cpu"):  # the dtype is inherited
                    assert product() is et.get_autocast_dtype("cpu") is et.float16
        assert product() is et.bfloat16
    assert (product(), state.handlers) == (et.float32, ())


def test_a_region_ends_with_an_error_decorates_and_belongs_to_its_thread():
    with pytest.raises(RuntimeError, match="columns"), et.autocast("cpu"):
        et.ones(2, 3) @ et.ones(2, 3)
    assert (et.autocast("cpu")(product)(), product()) == (et.bfloat16, et.float32)
    found = []
    with et.autocast("cpu"):
        thread = threading.Thread(target=lambda: found.append(product()))
        thread.start()
        thread.join()
    assert found == [et.float32]


@pytest.mark.parametrize("name", ["sim:1", "cpu"])
def test_cuda_means_its_devices_with_the_lists_of_an_accelerator(name, monkeypatch):
    monkeypatch.setattr(handle.cuda, "chosen", [et.device(name)])
    with et.cuda.amp.autocast():
        assert (product("cuda"), product("sim:0")) == (et.float16, et.float32)
        assert et.ones(2, device="cuda").half().exp().dtype is et.float32
        assert et.is_autocast_enabled() and et.cuda.is_bf16_supported()


@pytest.mark.parametrize(
    ("arguments", "reason"), [(["mps"], "stands for no device"), (["cpu", et.float64], "float64")]
)
def test_a_region_that_cannot_act_says_so(arguments, reason):
    with pytest.warns(UserWarning, match=reason), et.autocast(*arguments):
        assert product() is et.float32


def test_a_bad_device_type_is_refused():
    with pytest.raises(ValueError, match=r"x\.device\.type"):
        et.autocast(et.device("cpu"))
    with pytest.raises(RuntimeError, match="cpuu"):
        et.autocast("cpuu")


def test_binary_cross_entropy_is_refused_on_an_accelerator():
    p = et.full((2,), 0.5, device="sim")
    with et.autocast("sim"), pytest.raises(RuntimeError, match="BCEWithLogitsLoss"):
        F.binary_cross_entropy(p, p)


def test_layers_that_fake_tensors_cannot_run_follow_the_cuda_lists():
    with et.device("sim"), et.autocast("sim"):
        x, h = et.rand(3, 2, 4), et.rand(2, 4)
        out, weights = nn.MultiheadAttention(4, 2)(x, x.half(), x)
        narrow = [out, nn.GRUCell(4, 4)(h, h), *nn.LSTMCell(4, 4)(h), *nn.GRU(4, 4)(x, h[None])]
        narrow += [nn.BatchNorm1d(2)(x.half()), nn.LSTM(4, 4)(x)[1][1]]
        wide = [weights, nn.TransformerEncoderLayer(4, 2, 8)(x.half())]
    assert ({y.dtype for y in narrow}, {y.dtype for y in wide}) == ({et.float16}, {et.float32})


@pytest.mark.parametrize(("cache", "count"), [(None, 1 + 2), (False, 1 + 2 * 3)])
def test_a_weight_is_cast_once_in_a_region_and_gets_a_float32_gradient(device, cache, count):
    layer, x = nn.Linear(2, 2, device=device), et.ones(1, 2, device=device)
    with et.record() as rec, et.autocast(device.type, et.float16, cache_enabled=cache):
        with et.autocast(device.type):
            x = layer(x)
        layer(layer(x)).sum().backward()
    assert casts(rec).count("float32 to float16") == count
    assert {p.grad.dtype for p in layer.parameters()} == {et.float32}


def test_the_cast_of_a_weight_is_never_stale_and_never_cuts_the_graph():
    w, x = nn.Parameter(et.ones(1, 1)), et.ones(1, 1)
    with et.autocast("cpu"):
        with et.no_grad():
            x @ w
        (x @ w).backward()
        et.optim.SGD([w], 0.5).step()
        assert (x @ w).item() == 0.5
        w.data = et.full((1, 1), 3.0)
        assert (x @ w).item() == 3
        w.detach().numpy()[:] = 4
        assert (x @ w).item() == 4


def test_the_casts_are_freed_when_the_region_ends():
    layer, x = nn.Linear(64, 64, device="sim"), et.ones(1, 64, device="sim")
    region, before = et.autocast("sim"), et.memory_stats("sim").allocated
    with region:
        layer(x)
    assert et.memory_stats("sim").allocated == before


def test_subclasses_and_sparse_tensors_are_cast_too():
    class Tagged(et.Tensor):
        pass

    x = et.eye(2, device="sim")
    with et.autocast("sim"):
        y = x.as_subclass(Tagged) @ x
        assert (type(y), y.dtype, (y + y).dtype) == (Tagged, et.float16, et.float16)
        assert {z.dtype for z in (y.exp(), 2**y, 2 / y)} == {et.float32}
        assert (x.to_sparse() @ x).dtype is et.float16


@pytest.mark.parametrize(("inputs", "inside"), [(None, et.bfloat16), (et.float32, et.float32)])
def test_a_function_can_choose_its_own_precision(inputs, inside):
    seen = []

    class Square(et.autograd.Function):
        @staticmethod
        @et.amp.custom_fwd(device_type="cpu", cast_inputs=inputs)
        def forward(ctx, x):
            seen.append((x @ x).dtype)
            return x @ x

        @staticmethod
        @et.amp.custom_bwd(device_type="cpu")
        def backward(ctx, grad):
            seen.append(product())
            return grad

    x = et.ones(2, 2, dtype=et.bfloat16, requires_grad=True)
    with et.autocast("cpu"):
        y = Square.apply(x)
    y.sum().backward()
    assert (seen, x.grad.dtype) == ([inside, inside], et.bfloat16)


def network(device):
    layers = nn.Linear(8, 8), nn.GELU(), nn.LayerNorm(8), nn.Dropout(0.2), nn.Linear(8, 8)
    return nn.Sequential(*layers).to(device)


@pytest.mark.parametrize("is_forward_inside", [True, False])
def test_a_checkpoint_recomputes_as_it_first_ran(device, is_forward_inside):
    def gradients(call):
        et.manual_seed(0)
        model, x = network(device), et.randn(4, 8, device=device)
        with et.autocast(device.type, enabled=is_forward_inside):
            loss = call(model, call(model, x)).float().square().mean()
        with et.autocast(device.type, enabled=not is_forward_inside):
            loss.backward()
        return [p.grad.tolist() for p in model.parameters()]

    assert gradients(checkpoint) == gradients(lambda model, x: model(x))


def test_a_checkpoint_notices_a_change_of_a_weight_whose_cast_it_reused():
    layer, x = nn.Linear(2, 2), et.ones(1, 2, requires_grad=True)
    with et.autocast("cpu"):
        layer(x)
        y = checkpoint(layer, x)
    nn.init.zeros_(layer.weight)
    with pytest.raises(RuntimeError, match="was modified"):
        y.sum().backward()


@pytest.mark.parametrize(
    "device", ["cpu", "sim:1", pytest.param("opencl", marks=pytest.mark.slow)], indirect=True
)
def test_a_captured_step_with_autocast_and_a_scaler_is_replayed(device):
    def scenario(capture):
        model, scaler = network(device), et.GradScaler("cpu", 2.0**12, growth_interval=2)
        optimizer, region = et.optim.SGD(model.parameters(), 0.1), et.autocast(device.type, et.half)

        @capture
        def backward(x):
            optimizer.zero_grad()
            with region:
                loss = F.mse_loss(model(x), x)
            scaler.scale(loss).backward()
            return loss.detach()

        for _ in range(8):
            yield backward(et.randn(4, 8, device=device))
            scaler.step(optimizer)
            scaler.update()
        yield list(model.parameters())

    assert compare(scenario, 2e-3) >= 4


def test_a_region_around_a_captured_step_is_part_of_its_signature():
    def scenario(capture):
        layer, x = nn.Linear(2, 2), et.ones(1, 2)
        optimizer = et.optim.SGD(layer.parameters(), 0.1)

        @capture
        def step():
            optimizer.zero_grad()
            (y := layer(x)).sum().backward()
            optimizer.step()
            return y.detach()

        for is_enabled in (True, False, True):
            with et.autocast("cpu", et.float16, is_enabled):
                for _ in range(5):
                    yield step(), layer(x)

    assert compare(scenario, 0) >= 9


def test_the_default_dtype_is_part_of_a_signature():
    halve, n = et.capture(lambda n: n / 2), et.arange(3)
    assert {halve(n).dtype for _ in range(4)} == {et.float32}
    try:
        et.set_default_dtype(et.float64)
        assert (halve(n).dtype, halve.replays) == (et.float64, 2)
    finally:
        et.set_default_dtype(et.float32)
