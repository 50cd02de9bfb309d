import contextlib
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import edutensor as et


def test_no_grad_builds_no_graph_and_enable_grad_resumes():
    x = et.ones(1, requires_grad=True)
    with et.no_grad():
        assert not (x * 2).requires_grad
        with et.enable_grad():
            assert (x * 2).requires_grad
        assert not et.is_grad_enabled()
    assert (x * 2).requires_grad


def test_no_grad_decorates_a_recursive_function():
    @et.no_grad()
    def double(x, times):
        return double(x * 2, times - 1) if times else x

    assert not double(et.ones(1, requires_grad=True), 3).requires_grad
    assert et.is_grad_enabled()


def test_no_grad_decorates_without_parentheses():
    @et.no_grad
    def double(x):
        return x * 2

    assert not double(et.ones(1, requires_grad=True)).requires_grad


def test_no_grad_covers_a_generator_but_not_its_caller():
    @et.no_grad()
    def modes():
        received = yield et.is_grad_enabled()
        yield received, et.is_grad_enabled()

    steps = modes()
    assert next(steps) is False
    assert et.is_grad_enabled()
    assert steps.send("sent") == ("sent", False)
    assert list(steps) == []


def test_set_grad_enabled_works_as_a_block_a_decorator_and_a_call():
    with et.set_grad_enabled(False):
        assert not et.is_grad_enabled()
    look = et.set_grad_enabled(False)(et.is_grad_enabled)
    assert (et.is_grad_enabled(), look()) == (True, False)
    with et.enable_grad():
        et.set_grad_enabled(False)
        assert not et.is_grad_enabled()
    assert et.is_grad_enabled()


def test_the_mode_is_put_back_after_an_error():
    with pytest.raises(KeyboardInterrupt), et.no_grad():
        raise KeyboardInterrupt
    assert et.is_grad_enabled()


def test_an_interrupt_at_any_call_of_a_training_step_leaves_the_graph_on():
    class Same(et.autograd.Function):
        forward = backward = staticmethod(lambda ctx, x: x)

    model, x = et.nn.BatchNorm1d(1), et.randn(2, 1)
    optimizer, noise = et.optim.SGD(model.parameters()), et.distributions.Normal(0.0, 1.0)

    def step():
        Same.apply(model(x + noise.sample())).sum().backward()
        optimizer.step()

    def interrupt(frame, event, _):
        is_switch = frame.f_globals["__name__"] == "edutensor.autograd.modes"
        if event == "call" and is_switch and next(calls) == chosen:
            raise KeyboardInterrupt

    for chosen in itertools.count():
        calls = itertools.count()
        with et.enable_grad():
            sys.setprofile(interrupt)
            with contextlib.suppress(KeyboardInterrupt):
                step()
            sys.setprofile(None)
            assert et.is_grad_enabled()
        if next(calls) <= chosen:
            break
    assert chosen > 4


def test_grad_mode_and_default_device_belong_to_their_thread():
    def look():
        return et.is_grad_enabled(), str(et.get_default_device())

    with et.no_grad(), et.device("sim:1"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(look).result() == (True, "cpu")
        assert look() == (False, "sim:1")


def test_detect_anomaly_names_the_first_op_that_makes_a_nan(device):
    x = et.tensor([-1.0, 4.0], requires_grad=True, device=device)
    pattern = r"sqrt made a NaN at line \d+ .*root = \(x \* 2\)\.sqrt\(\)"
    with et.autograd.detect_anomaly(), pytest.raises(RuntimeError, match=pattern):
        root = (x * 2).sqrt()
        root.exp()


def test_detect_anomaly_names_the_line_whose_derivative_makes_a_nan(device):
    x = et.tensor([0.0], requires_grad=True, device=device)
    with et.autograd.detect_anomaly():
        root = x.sqrt()
        loss = (root * 0).sum()
        with pytest.raises(RuntimeError, match=r"derivative of sqrt, .*root = x\.sqrt\(\).* NaN"):
            loss.backward()


def test_detect_anomaly_passes_a_nan_that_was_given(device):
    x = et.tensor([float("nan"), 1.0], device=device)
    with et.autograd.detect_anomaly():
        assert (x + 1).isnan().tolist() == [True, False]
