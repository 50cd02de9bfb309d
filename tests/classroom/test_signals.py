"""Real interrupts, which land anywhere. None is swallowed, and all the memory comes back."""

import contextlib
import gc
import random
import signal
import sys

import pytest

import edutensor as et


def arithmetic(x):
    x * 2 + 1


def training(x):
    (x.detach().requires_grad_().tanh()[1:] * 2).sum().backward()


def sharing(x):
    et.from_numpy(x.to("cpu", blocking=False).numpy()) + 1


@pytest.fixture
def alarm(monkeypatch):
    """Gives the interrupts that Python had to throw away."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("needs an interval timer")
    swallowed = []
    monkeypatch.setattr(sys, "unraisablehook", lambda lost: swallowed.append(repr(lost.object)))
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    theirs, gc.callbacks[:] = (
        gc.callbacks[:],
        [x for x in gc.callbacks if "hypothesis" not in x.__module__],
    )
    yield swallowed
    gc.callbacks[:] = theirs
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("around", [contextlib.nullcontext, et.record])
@pytest.mark.parametrize("work", [arithmetic, training, sharing])
def test_no_interrupt_is_lost_and_no_block(alarm, device, work, around):
    def figures():
        gc.collect()
        et.empty_cache(device)
        here, host = et.memory_stats(device), et.memory_stats("cpu")
        return here.allocated, here.reserved, host.allocated

    def until_interrupted():
        signal.setitimer(signal.ITIMER_REAL, delays.uniform(1e-5, 1e-3))
        while not alarm:
            work(x)

    x, delays = et.ones(8, device=device), random.Random(0)
    with around():
        work(x)
    start = figures()
    for _ in range(200):
        with contextlib.suppress(KeyboardInterrupt), around():
            until_interrupted()
        assert alarm == []
    assert et.is_grad_enabled()
    assert figures() == start


def test_an_interrupt_as_a_tensor_goes_is_raised_and_the_free_is_recorded(alarm):
    def interrupt_the_callback(frame, event, _):
        if frame.f_code.co_name == "_freed":
            sys.setprofile(None)
            raise KeyboardInterrupt

    def work():
        x = et.ones(8)
        sys.setprofile(interrupt_the_callback)
        del x
        et.ones(3)

    with pytest.raises(KeyboardInterrupt), et.record() as recording:
        work()
    assert alarm == []
    assert [x.died is not None for x in recording.log.storages if x.nbytes == 32] == [True]


def test_a_recording_passes_on_the_errors_of_other_finalizers(alarm):
    class Faulty:
        def __del__(self):
            raise KeyboardInterrupt

    with et.record():
        Faulty()
    assert len(alarm) == 1
