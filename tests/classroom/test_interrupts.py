"""A student presses stop. Wherever that lands, the next cell works and no memory is lost."""

import dataclasses
import gc
import itertools

import pytest

import edutensor as et
from edutensor import nn
from edutensor.plugin import CachingAllocator, Kernels, Queue


class Button:
    """Counts the calls that reach a device, and interrupts one of them."""

    def __init__(self):
        self.remaining = None

    def guarding(self, method):
        def call(*args):
            if self.remaining is not None:
                self.remaining -= 1
                if self.remaining < 0:
                    self.remaining = None
                    raise KeyboardInterrupt
            return method(*args)

        return call


def interruptible(device, button):
    """A device like `device`, whose calls pass the button. Frees don't: they can raise nothing."""
    backend = device.backend
    allocator, queue = CachingAllocator(backend.allocator), Queue()
    for name in ("allocate", "upload", "download", "start_upload", "start_download"):
        setattr(allocator, name, button.guarding(getattr(allocator, name)))
    queue.synchronize = button.guarding(backend.queue.synchronize)
    methods = {
        name: staticmethod(button.guarding(getattr(backend.kernels, name)))
        for name in Kernels.__abstractmethods__
    }
    kernels = type("Guarded", (Kernels,), methods)()
    parts = {"allocator": allocator, "kernels": kernels, "queue": queue}
    return et.register_device("guarded", dataclasses.replace(backend, **parts))


def fresh_model(place):
    et.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2)).to(place)


def loss_of(model):
    place = next(model.parameters()).device
    labels = et.tensor([0, 1], device=place)
    return nn.functional.cross_entropy(model(et.ones(2, 3, device=place)), labels)


def gradients(model):
    model.zero_grad()
    loss_of(model).backward()
    return [p.grad.tolist() for p in model.parameters()]


def backward(model):
    loss_of(model).backward()


def under_no_grad(model):
    with et.no_grad():
        loss_of(model).item()


def recorded(model):
    with et.record():
        backward(model)


def move(model):
    model.to("sim:0", et.float16)


def move_without_blocking(model):
    model.to("cpu", blocking=False)


@pytest.mark.parametrize("cell", [backward, under_no_grad, recorded, move, move_without_blocking])
def test_an_interrupt_at_any_device_call_leaves_the_next_cell_working(device, cell):
    button = Button()
    place = interruptible(device, button)
    expected, watched = gradients(fresh_model(place)), (place, "cpu", "sim:0")
    gc.collect()
    gc.disable()
    try:
        start = [et.memory_stats(d).allocated for d in watched]
        for calls in itertools.count():
            model = fresh_model(place)
            button.remaining = calls
            try:
                cell(model)
            except KeyboardInterrupt:
                pass
            else:
                break
            assert et.is_grad_enabled()
            # No parameter has moved, and either all have their gradients or none has.
            (state,) = {(p.device, p.dtype, p.grad is None) for p in model.parameters()}
            assert state[:2] == (place, et.float32)
            with et.record() as rec:
                assert gradients(model) == expected
            assert rec.events
            del model, rec
            assert [et.memory_stats(d).allocated for d in watched] == start
    finally:
        gc.enable()
        button.remaining = None
        et.empty_cache(place)
    assert calls >= 4
