"""`Module.to`: what it converts, what it leaves, and that it does all or nothing."""

import copy
import dataclasses
import gc
import itertools
import pickle
import weakref

import numpy as np
import pytest

import edutensor as et
import edutensor_sim
from edutensor import nn, optim


class Model(nn.Module):
    """One of everything that `to` must deal with."""

    def __init__(self):
        super().__init__()
        self.first, self.rest = nn.Linear(4, 4), nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 4))
        self.rest[1].weight = self.first.weight
        self.frozen = nn.Parameter(et.ones(4), requires_grad=False)
        self.register_buffer("count", et.tensor([16777217]))
        self.register_buffer("mask", et.tensor([True, False]), persistent=False)
        self.register_buffer("nothing", None)

    def forward(self, x):
        return self.rest(self.first(x).tanh()) * self.frozen


def step(model, optimizer):
    x = et.linspace(-1, 2, 12, options=model.frozen.options()).view(3, 4)
    optimizer.zero_grad()
    (model(x) ** 2).mean().backward()
    optimizer.step()


def trained(make=lambda p: optim.SGD(p, 0.1, momentum=0.9)):
    et.manual_seed(0)
    model = Model()
    optimizer = make(model.parameters())
    step(model, optimizer)
    return model, optimizer


def tensors(model, optimizer):
    grads = [p.grad for p in model.parameters() if p.grad is not None]
    state = [x for own in optimizer.state.values() for x in own.values() if et.is_tensor(x)]
    return [*model.parameters(), *grads, *model.buffers(), *state]


def picture(model, optimizer):
    return [(id(x), x.device, x.dtype, x.tolist()) for x in tensors(model, optimizer)]


def test_everything_moves_and_the_parameters_stay_the_same_objects(accelerator):
    model, optimizer = trained()
    parameters, values = list(model.parameters()), [x.tolist() for x in tensors(model, optimizer)]
    assert model.to(accelerator) is model
    assert {x.device for x in tensors(model, optimizer)} == {accelerator}
    assert [x.tolist() for x in tensors(model, optimizer)] == values
    assert all(a is b and a.is_leaf for a, b in zip(parameters, model.parameters(), strict=True))
    assert model.rest[1].weight is model.first.weight
    assert model.nothing is None
    assert model.first.weight.requires_grad
    assert not model.frozen.requires_grad


@pytest.mark.parametrize(
    "make", [lambda p: optim.SGD(p, 0.1, momentum=0.9), lambda p: optim.AdamW(p, 0.1, amsgrad=True)]
)
def test_a_step_a_move_and_a_step_give_the_weights_of_two_steps(accelerator, make):
    (moved, optimizer), expected = trained(make), trained(make)
    step(moved.to(accelerator), optimizer)
    step(*expected)
    for actual, wanted in zip(moved.parameters(), expected[0].parameters(), strict=True):
        np.testing.assert_allclose(actual.tolist(), wanted.tolist(), atol=1e-5)


@pytest.mark.parametrize("spelling", [et.float16, "float16", "HALF", np.float16, np.dtype("f2")])
def test_a_dtype_alone_converts_only_the_floats(device, spelling):
    model, optimizer = trained()
    model.to(device).to(spelling)
    assert {x.dtype for x in tensors(model, optimizer)} == {et.float16, et.int64, et.bool}
    assert model.to(et.float32).count.tolist() == [16777217]
    assert model.count.device is device


def test_the_short_forms_and_a_tensor_to_be_like():
    layer = nn.Linear(1, 1)
    assert layer.half().bias.dtype is et.float16
    assert (
        layer.to(et.ones(1, device="sim:1")).bias.options() == et.ones(1, device="sim:1").options()
    )
    assert layer.double().bias.dtype is et.float64
    assert layer.cpu().float().bias.options() == et.ones(1).options()
    assert layer.to("SIM:0", "double").bias.device is et.device("sim:0")


@pytest.mark.parametrize(
    ("args", "options", "error"),
    [
        ((1.0,), {}, TypeError),
        (("sim",), {"blocking": 1}, TypeError),
        (("sim", et.int32), {}, TypeError),
        (("bool",), {}, TypeError),
        (("sim", "complex64"), {}, TypeError),
        (("cuda", et.float16), {}, RuntimeError),
        (("sim:7",), {}, RuntimeError),
    ],
)
def test_bad_arguments_change_nothing(args, options, error):
    model, optimizer = trained()
    before = picture(model, optimizer)
    with pytest.raises(error):
        model.to(*args, **options)
    assert picture(model, optimizer) == before


def test_running_out_of_memory_at_any_tensor_changes_nothing():
    model, optimizer = trained()
    before, refusals = picture(model, optimizer), 0
    device = et.register_device("small", edutensor_sim.make_backend())
    for capacity in range(16, 4096, 16):
        et.set_capacity(device, capacity)
        try:
            model.to(device)
            break
        except et.OutOfMemoryError:
            refusals += 1
            assert picture(model, optimizer) == before
            assert et.memory_stats(device).allocated == 0  # although the traceback is still alive
    assert refusals > 20
    assert {x.device for x in tensors(model, optimizer)} == {device}


def test_a_device_that_lacks_a_buffers_dtype_changes_nothing():
    backend = edutensor_sim.make_backend()
    narrow = dataclasses.replace(backend.description, dtypes=("bool", "int64", "float32"))
    device = et.register_device("small", dataclasses.replace(backend, description=narrow))
    model, optimizer = trained()
    model.register_buffer("wide", et.ones(1, dtype=et.float64))
    before = picture(model, optimizer)
    with pytest.raises(RuntimeError, match="float64"):
        model.to(device)
    assert picture(model, optimizer) == before
    assert model.to(device, et.float32).wide.device is device


@pytest.mark.parametrize("method", ["_convert", "_replace"])
@pytest.mark.parametrize("calls", [0, 5, 18])
def test_an_interrupt_changes_nothing(accelerator, monkeypatch, method, calls):
    model, optimizer = trained()
    before, original, count = (
        picture(model, optimizer),
        getattr(et.Tensor, method),
        itertools.count(),
    )

    def interrupted(*args):
        if next(count) == calls:
            raise KeyboardInterrupt
        return original(*args)

    with monkeypatch.context() as patch:
        patch.setattr(et.Tensor, method, interrupted)
        with pytest.raises(KeyboardInterrupt):
            model.to(accelerator)
    assert picture(model, optimizer) == before
    step(model, optimizer)
    assert model.first.weight.grad is not None


def test_not_blocking_waits_for_nothing_and_changes_no_value(accelerator):
    model = Model()
    old, expected = model.first.weight.detach(), model.first.weight.tolist()
    with et.record(values=False) as rec:
        model.to(accelerator, blocking=False)
        old.zero_()
        model.to("cpu", non_blocking=True)
        assert "sync" not in {event.kind for event in rec.events}
    assert model.first.weight.tolist() == expected


def test_a_move_to_where_the_model_is_does_nothing(device):
    model, optimizer = trained()
    before = picture(model.to(device), optimizer)
    with et.record() as rec:
        model.to(device, et.float32)
    assert not rec.events
    assert picture(model, optimizer) == before


def test_a_recording_names_each_tensor_that_moved(accelerator):
    layer = nn.Sequential(nn.Linear(2, 2, bias=False))
    layer.register_buffer("scale", et.ones(1))
    optimizer = optim.SGD(layer.parameters(), momentum=0.5)
    layer(et.ones(2)).sum().backward()
    optimizer.step()
    with et.record() as rec:
        layer.to(accelerator)
    assert [(move.path, move.role) for move in rec.log.moves] == [
        ("0.weight", "parameter"),
        ("0.weight.grad", "gradient"),
        ("0.weight.momentum_buffer", "optimizer state"),
        ("scale", "buffer"),
    ]


@pytest.mark.parametrize("layout", [et.strided, et.sparse_coo, et.sparse_csr])
def test_a_buffer_moves_and_the_tensor_that_it_was_made_from_stays(accelerator, layout):
    given, model = et.tensor([[0.0, 2], [3, 0]], layout=layout), nn.Module()
    model.register_buffer("links", given)
    model.to(accelerator, et.float16)
    assert model.links.options() == et.TensorOptions(
        device=accelerator, dtype="half", layout=layout
    )
    assert model.links.to_dense().tolist() == [[0, 2], [3, 0]]
    assert (given @ et.ones(2, 1)).tolist() == [[2], [3]]


def test_a_gradient_with_a_graph_of_its_own_moves_too(accelerator):
    layer = nn.Linear(1, 1)
    (layer(et.ones(1)) ** 2).sum().backward(create_graph=True)
    expected = layer.bias.grad.tolist()
    assert layer.to(accelerator).bias.grad.device is accelerator
    assert layer.bias.grad.tolist() == expected


def test_a_model_keeps_no_optimizer_alive():
    gc.disable()
    try:
        model, optimizer = trained()
        model.to("sim:1")
        watched = [weakref.ref(x) for x in (optimizer, *optimizer.state[model.first.bias].values())]
        del optimizer
        assert [reference() for reference in watched] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_model_and_optimizer_go_their_own_way(device, duplicate):
    model, optimizer = trained()
    model.zero_grad()  # as in PyTorch, a copy of a parameter has no gradient
    before = picture(model.to(device), optimizer)
    twin, twins_optimizer = duplicate((model, optimizer))
    assert [row[1:] for row in picture(twin, twins_optimizer)] == [row[1:] for row in before]
    assert twin.rest[1].weight is twin.first.weight
    assert type(twin.first.weight) is nn.Parameter
    step(twin.to("sim:0"), twins_optimizer)
    assert picture(model, optimizer) == before
    step(model, optimizer)
    np.testing.assert_allclose(twin.first.weight.tolist(), model.first.weight.tolist(), atol=1e-5)


VIEWS = {
    "transposed": lambda w: w.T,
    "a part": lambda w: w[1:, 2],
    "reversed": lambda w: w[::-1],
    "whole": lambda w: w,
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("is_buffer", [False, True])
def test_a_move_that_would_undo_a_tie_is_refused(view, is_buffer):
    model = nn.Linear(4, 3)
    tied = VIEWS[view](model.weight.detach())
    if is_buffer:
        model.register_buffer("tied", tied)
    else:
        model.tied = nn.Parameter(tied)
    model.to("cpu", et.float32)
    with pytest.raises(RuntimeError, match="weight and tied are two tensors over the same memory"):
        model.to("sim:0")
    assert model.tied.shares_storage(model.weight)


def test_parts_of_one_tensor_and_shared_buffers_each_get_their_own_memory(accelerator):
    whole, model = et.arange(8.0).view(2, 4), nn.Module()
    model.left, model.right = map(nn.Parameter, whole.chunk(2, 1))
    model.register_buffer("table", et.ones(2))
    model.register_buffer("same", model.table)
    model.to(accelerator).table.zero_()
    assert et.cat([model.left, model.right], 1).tolist() == whole.tolist()
    assert model.same.tolist() == [1, 1]


def test_a_buffer_that_requires_grad_stays_in_its_graph(accelerator):
    source, model = et.ones(2, requires_grad=True), nn.Module()
    model.register_buffer("leaf", source)
    model.register_buffer("result", source * 2)
    model.to(accelerator, et.float16)
    assert (model.leaf.device, model.result.dtype) == (accelerator, et.float16)
    (model.leaf + model.result).sum().backward()
    assert source.grad.tolist() == [3, 3]
