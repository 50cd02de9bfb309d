"""Checks every op's derivative against finite differences, and that it stays on its device."""

import dataclasses
import importlib
import pkgutil

import numpy as np
import pytest

import edutensor as et
import edutensor_cpu
import edutensor_meta
from edutensor.core.op import Op
from tests.ops import table


def three_orders(source, device, dtype):
    """A line's values, its gradients and its second gradients."""
    tensors, call = table.inputs(source, device, dtype).values(), table.function(source, device)
    first = table.gradient_of(call)
    results = [*call(*tensors), *first(*tensors)]
    if any(grad.requires_grad for grad in first(*tensors)):
        results += table.gradient_of(first)(*tensors)
    return results


def assert_float32_gradients_are_the_hosts(source, device, tolerance=1e-3):
    ours, hosts = (three_orders(source, place, et.float32) for place in (device, "cpu"))
    for actual, expected in zip(ours, hosts, strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(actual.tolist(), expected.tolist(), tolerance, tolerance)


@pytest.mark.parametrize("source", table.DIFFERENTIABLE)
def test_first_and_second_derivatives_match_finite_differences(source):
    tensors = list(table.inputs(source, "cpu", et.float64).values())
    call = table.function(source, "cpu")
    assert all(y.requires_grad for y in call(*tensors))
    assert et.autograd.gradcheck(call, tensors, atol=1e-7, rtol=1e-5)
    assert et.autograd.gradcheck(table.gradient_of(call), tensors, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("source", table.DIFFERENTIABLE + table.CASTS)
def test_gradients_on_an_accelerator_are_the_hosts(source, accelerator):
    tolerance = 1e-2 if source in table.CASTS else 1e-3
    assert_float32_gradients_are_the_hosts(source, accelerator, tolerance)


@pytest.fixture
def without_float64():
    backend = edutensor_cpu.make_backend()
    dtypes = tuple(name for name in backend.description.dtypes if name != "float64")
    description = dataclasses.replace(backend.description, dtypes=dtypes)
    return et.register_device("narrow", dataclasses.replace(backend, description=description))


def test_a_device_without_float64_gives_the_hosts_float32_gradients(without_float64):
    with pytest.raises(RuntimeError, match="has no float64"):
        et.zeros(1, dtype=et.float64, device=without_float64)
    for source in table.DIFFERENTIABLE:
        assert_float32_gradients_are_the_hosts(source, without_float64)


def run_line(source, device):
    if source in table.WITHOUT_GRADIENT:
        return table.function(source, device)(*table.inputs(source, device, et.float32).values())
    return three_orders(source, device, et.float32)


EVERY_LINE = table.DIFFERENTIABLE + table.CASTS + table.WITHOUT_GRADIENT


@pytest.mark.parametrize("source", table.WITHOUT_GRADIENT)
def test_an_op_without_a_derivative_cuts_the_graph(source):
    assert not any(y.requires_grad for y in run_line(source, "cpu"))


def test_the_table_runs_every_op_and_every_rule(monkeypatch):
    modules = [f"edutensor.ops.{module.name}" for module in pkgutil.iter_modules(et.ops.__path__)]
    ops = {
        op: f"{module}.{name}"
        for module in ("edutensor.core.op", *modules)
        for name, op in vars(importlib.import_module(module)).items()
        if isinstance(op, Op)
    }
    unseen = {(op, "forward") for op in ops} | {(op, n) for op in ops for n in op.rules}
    assert len(unseen) > 100

    def noting(key, function):
        return lambda *args, **named: unseen.discard(key) or function(*args, **named)

    for op in ops:
        monkeypatch.setattr(op, "forward", noting((op, "forward"), op.forward))
        for position, rule in op.rules.items():
            monkeypatch.setitem(op.rules, position, noting((op, position), rule))
    for source in EVERY_LINE:
        run_line(source, "sim:1")
    et.eye(2, requires_grad=True).det().backward()  # which takes another way without create_graph
    other = et.register_device("other", edutensor_meta.make_backend())
    et.ones(1, device="meta", requires_grad=True).to(other).backward()
    assert not [(ops[op], part) for op, part in unseen]


@pytest.mark.parametrize("source", [line for line in EVERY_LINE if "cpu" not in line])
def test_an_op_and_its_gradients_allocate_only_on_their_device(source):
    with et.record(values=False) as rec:
        results = run_line(source, "sim:1")
    assert {str(y.device) for y in results} == {"sim:1"}
    assert {e.device for e in rec.events if e.kind in ("alloc", "kernel")} == {"sim:1"}
