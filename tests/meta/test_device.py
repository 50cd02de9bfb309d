"""The meta device runs every op whose shape is known, and gives no value by any route."""

import copy
import dataclasses
import pickle  # noqa: F401
import re

import numpy as np  # noqa: F401
import pytest

import edutensor as et
import edutensor_meta
import edutensor_sim
from edutensor import nn, viz  # noqa: F401
from edutensor.plugin import DTYPES, EXTRA_DTYPES, NoValuesError
from edutensor.registry.selftest.kernels import try_kernels
from edutensor.testing import check_device
from tests.ops import table

HUGE = 2**20, 2**20  # four terabytes of float32


def test_it_is_named_as_in_pytorch_and_never_chosen():
    with et.device("meta") as meta:
        x = et.ones(2)
    assert (str(meta), repr(meta), meta.index) == ("meta", "device(type='meta')", None)
    assert x.is_meta and x.device is meta and not et.ones(2).is_meta
    card = et.register_device("card", edutensor_meta.make_backend())
    assert {meta, card}.isdisjoint([*et.devices(), et.best_device()])


def test_it_has_every_dtype_at_its_true_size():
    for name in (*DTYPES, *EXTRA_DTYPES):
        before = et.memory_stats("meta").allocated
        x = et.zeros(3, dtype=name, device="meta")
        assert et.memory_stats("meta").allocated - before == 3 * et.zeros(1, dtype=name).nbytes
        del x


def _outline(source, device):
    inputs = table.inputs(source, device, et.float32).values()
    outputs = table.function(source, device)(*inputs)
    grads = et.autograd.grad(sum(y.sum() for y in outputs), list(inputs), allow_unused=True)
    return [(x.shape, x.dtype, x.stride()) for x in (*outputs, *grads) if x is not None]


def test_ops_and_their_gradients_have_the_shapes_of_a_real_run():
    refused = []
    for source in table.DIFFERENTIABLE:
        try:
            assert _outline(source, "meta") == _outline(source, "sim"), source
        except NoValuesError:
            refused.append(source)
    # Only a copy to the host, and a mask that decides a shape, need values.
    needs = r"cpu|a\[(:, )?mask|y\[mask\] = v"
    assert refused == [source for source in table.DIFFERENTIABLE if re.search(needs, source)]


@pytest.mark.parametrize(
    "route",
    [
        *("x.sum().item()", "bool(x[0, 0])", "float(x[0, 0])", "range(x[0, 0].long())"),
        *("x.tolist()", "x.numpy()", "x.numpy(force=True)", "np.asarray(x)", "np.from_dlpack(x)"),
        *("x.cpu()", "x.to('sim')", "x.to('cpu', non_blocking=True)", "et.tensor(x, device='cpu')"),
        *("et.zeros(()).copy_(x[0, 0])", "et.tensor([x[0, 0]])", "pickle.dumps(x)"),
        *("et.save({'x': x}, path)", "x.nonzero()", "x[x > 0]", "x.masked_select(x > 0)"),
        *("x.unique()", "x[0].long().bincount()", "x.repeat_interleave(x[0].long(), 0)"),
        *("nn.functional.one_hot(x.long())", "x.to_sparse()", "x.equal(x)", "viz.strides(x)"),
    ],
)
def test_reading_a_value_raises(route, tmp_path):
    path = tmp_path / "kept"
    path.write_text("before")
    with pytest.raises(NoValuesError, match="no values"):
        eval(route, globals() | {"x": et.empty(HUGE, device="meta"), "path": path})
    assert [x.read_text() for x in tmp_path.iterdir()] == ["before"]


def test_nothing_is_drawn_or_prepared_on_the_host():
    before = et.get_rng_state().tolist()
    with et.device("meta"), et.autograd.detect_anomaly():
        made = [et.randn(HUGE), et.randint(9, HUGE), et.eye(HUGE[0]), et.Tensor(*HUGE)]
        x = made[0]
        made += [et.normal(x, x), nn.functional.dropout(x), x.sort().values, copy.deepcopy(x)]
        made += [et.arange(2**40).view(HUGE), x.bernoulli(), x.tril()]
        for fill in ("kaiming_uniform_", "trunc_normal_", "orthogonal_", "eye_"):
            made.append(getattr(nn.init, fill)(x))
        assert x.multinomial(3).shape == (HUGE[0], 3)
    assert {(x.shape, x.is_meta) for x in made} == {(HUGE, True)}
    assert et.get_rng_state().tolist() == before


@pytest.mark.parametrize(
    "source",
    [
        *("lib.ones(2, 3)", "lib.ones(())", "lib.ones(0)", "lib.arange(4)", "lib.ones(2).bool()"),
        "lib.nn.Linear(4096, 11008).half().weight",
    ],
)
def test_it_prints_as_in_pytorch(source):
    texts = []
    for lib in (pytest.importorskip("torch"), et):
        with lib.device("meta"):
            x = eval(source)
        texts.append(f"{x!r} {x}".replace(lib.__name__, "").split())
    assert texts[0] == texts[1]


def test_its_text_and_card_show_no_values():
    x = et.ones(2, 3, device="meta")
    assert repr(x) == "tensor(..., device='meta', size=(2, 3))"
    assert "(no values)" in x._repr_html_()


def test_a_capacity_counts_bytes_and_can_change():
    card = et.register_device("card", edutensor_meta.make_backend(capacity=12))
    kept = [et.zeros(1, device=card) for _ in range(3)]
    with pytest.raises(et.OutOfMemoryError, match="only 0 bytes are free"):
        et.zeros(1, device=card)
    with pytest.raises(RuntimeError, match="its tensors take 12 bytes"):
        et.set_capacity(card, 8)
    del kept[0], kept[1]
    et.set_capacity(card, 16)
    assert et.zeros(3, device=card).shape == (3,)
    with pytest.raises(ValueError, match="whole number"):
        edutensor_meta.make_backend(80e9)


def test_a_tensor_and_its_gradient_cross_between_two_meta_devices():
    card = et.register_device("card", edutensor_meta.make_backend())
    x = et.empty(HUGE, device="meta", requires_grad=True)
    there = x.to(card)
    there.sum().backward()
    assert there.device is card and (x.grad.device, x.grad.shape) == (x.device, HUGE)


def test_the_kit_and_the_self_test_expect_no_values_only_from_meta():
    report = check_device("meta", quick=True)
    assert report.passed and "needs values" in repr(report)
    meta, sim = edutensor_meta.make_backend(), edutensor_sim.make_backend()
    assert try_kernels(meta) is None
    leaky = dataclasses.replace(sim, description=meta.description)
    assert list(check_device(leaky, quick=True).failures) == ["allocator round trip"]
    hollow = dataclasses.replace(meta, description=sim.description)
    assert try_kernels(hollow) and not check_device(hollow, only="allocator").passed
