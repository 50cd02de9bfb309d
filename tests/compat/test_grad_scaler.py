"""Loss scaling: scale, unscale, skip, grow, back off, and go on from a saved state."""

import math
import warnings

import pytest

import edutensor as et

FACTORS = [1, 1, 1, math.inf, 1, math.nan, 1e36, 1, 1, 1]
SETTINGS = {"init_scale": 2.0**14, "growth_interval": 2, "backoff_factor": 0.25}


def training(t, device="cpu", wrap=lambda part, step: step):
    """Two optimizers, of which only the first meets overflows. A new scaler takes over midway."""
    a, b = (t.tensor([1.0, 2.0], device=device, requires_grad=True) for _ in range(2))
    first, second = t.optim.SGD([a], 0.125, 0.5), t.optim.SGD([b], 0.125)
    scaler, history = t.amp.GradScaler("cpu", **SETTINGS), []

    def backward(factor):
        first.zero_grad()
        second.zero_grad()
        for loss in scaler.scale([(a * factor).sum(), (b * b).sum()]):
            loss.backward()

    def step(factor):
        backward(factor)
        scaler.unscale_(second)
        t.nn.utils.clip_grad_value_([b], 3.0)
        scaler.step(first)
        scaler.step(second)
        scaler.update()

    backward = wrap("backward", backward)
    step = wrap("step", step)
    for number, factor in enumerate(FACTORS):
        step(t.tensor(float(factor), device=device))
        history.append((a.tolist(), b.tolist(), scaler.get_scale(), scaler.state_dict()))
        if number == 7:
            scaler = t.amp.GradScaler("cpu")
            scaler.load_state_dict(history[-1][-1])
    return history


def test_an_overflow_skips_one_optimizers_step_and_shrinks_the_scale(device):
    a, b, scales, _ = zip(*training(et, device), strict=True)
    assert [math.log2(scale) for scale in scales] == [14, 15, 15, 13, 13, 11, 9, 9, 10, 10]
    assert [n for n in range(1, 10) if a[n] == a[n - 1]] == [3, 5, 6]
    assert (a[0], b[0]) == ([0.875, 1.875], [0.75, 1.625])
    assert len(set(map(tuple, b))) == 10


def retuned(t):
    scaler = t.amp.GradScaler("cpu")
    scaler.set_growth_factor(3.0)
    scaler.set_backoff_factor(0.125)
    scaler.set_growth_interval(7)
    settings = scaler.get_growth_factor(), scaler.get_backoff_factor(), scaler.get_growth_interval()
    return settings, scaler.state_dict()


@pytest.mark.parametrize("run", [training, retuned])
def test_it_does_what_pytorchs_does(run):
    assert run(et) == run(pytest.importorskip("torch"))


@pytest.mark.parametrize("captured", ["backward", "step"])
def test_a_captured_step_is_right_or_refused(captured):
    try:
        with warnings.catch_warnings(action="ignore", category=et.CaptureWarning):
            history = training(et, wrap=lambda part, f: et.capture(f) if part == captured else f)
    except et.CaptureError:
        assert captured == "step"
    else:
        assert history == training(et)


def test_calls_out_of_order_and_float16_gradients_are_refused():
    x, scaler = et.ones(1, requires_grad=True), et.GradScaler("cpu")
    optimizer = et.optim.SGD([x], 1.0)
    x.sum().backward()
    with pytest.raises(AssertionError, match="No loss has been scaled"):
        scaler.step(optimizer)
    scaler.scale(x.sum()).backward()
    with pytest.raises(AssertionError, match=r"scaler\.step"):
        scaler.update()
    scaler.step(optimizer)
    for again in (scaler.step, scaler.unscale_):
        with pytest.raises(RuntimeError, match=r"update\(\)"):
            again(optimizer)
    half = et.ones(1, dtype=et.float16, requires_grad=True)
    scaler.scale(half.sum()).backward()
    with pytest.raises(ValueError, match="float32"):
        scaler.step(et.optim.SGD([half], 1.0))


def test_a_scaler_that_is_off_only_steps():
    x, scaler = et.ones(1, requires_grad=True), et.cuda.amp.GradScaler(enabled=False)
    scaler.scale(x.sum()).backward()
    scaler.step(et.optim.SGD([x], 0.5))
    scaler.update()
    assert (x.item(), scaler.get_scale(), scaler.state_dict()) == (0.5, 1, {})
