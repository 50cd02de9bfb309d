import dataclasses
import math

import pytest

import edutensor as et
import edutensor.nn.functional as F
import edutensor_sim
from edutensor.plugin import FUSED_OPS
from edutensor.viz.timeline_view.costs import flops_of
from tests.capturing.twins import compare


def stages(function, *args):
    captured = et.capture(function)
    captured(*args)
    return captured._stages(captured._latest)


def test_a_dead_launch_takes_those_that_only_it_needs_with_it():
    traced, alive, *_ = stages(lambda x: (x.exp().sum(), x.sin())[1], et.ones(3))
    assert [[x.name for x in p.launches] for p in (traced, alive)] == [
        ["exp", "sum", "sin"],
        ["sin"],
    ]


def test_a_fused_run_is_one_launch_that_moves_only_its_ends(accelerator):
    f, x = (
        et.capture(lambda x: ((x * 2 + 1).tanh() * x).view(-1).exp()),
        et.ones(4, 8, device=accelerator),
    )
    for _ in range(3):
        f(x)
    with et.record() as rec:
        f(x)
    (event,) = (event for event in rec.events if event.kind == "kernel")
    assert [work.kind for work in event.activities].count("run") == 1
    assert f._stages(f._latest)[-1].launches[0].nbytes == 2 * x.nbytes


def names_in_replay(function, *args):
    return [
        [x.name for x in launch.parts or [launch]]
        for launch in stages(function, *args)[-1].launches
    ]


def test_softmax_and_layer_norm_are_one_launch_each(accelerator):
    x, w = et.ones(6, 5, 40, device=accelerator), et.ones(40, device=accelerator)
    assert names_in_replay(lambda x: x.softmax(-1), x) == [
        ["max", "subtract", "exp", "sum", "divide"]
    ]
    assert len(names_in_replay(lambda x, w: F.layer_norm(x, [40], w, w), x, w)) == 1


def test_the_sums_for_parameters_wait_and_do_not_cut_the_backward_of_layer_norm():
    layer = et.nn.LayerNorm(40, device="sim:0")

    def gradients(x, grad):
        return et.autograd.grad(layer(x), [x, *layer.parameters()], grad)

    x, grad = (et.ones(6, 40, device="sim:0", requires_grad=flag) for flag in (True, False))
    both_ways, *rest = names_in_replay(gradients, x, grad)
    assert both_ways.count("sum") == 4
    assert rest == [["sum"], ["sum"]]


def test_a_bias_and_an_activation_join_the_product_before_them(accelerator):
    x, w, bias = (et.ones(*shape, device=accelerator) for shape in ((3, 6, 5), (7, 5), (7,)))
    program = stages(lambda *given: F.linear(*given).relu(), x, w, bias)[-1]
    (launch,) = program.launches
    assert [part.name for part in launch.parts] == ["matmul", "add", "maximum"]
    assert not program.arenas()


@pytest.mark.parametrize(
    ("code", "shape", "expected"),
    [
        ("x - x.sum(1)", (9, 9), [["sum"], ["subtract"]]),  # each row needs the sums of all rows
        ("x - x.sum(0)", (9, 9), [["sum"], ["subtract"]]),
        ("x - x.sum()", (99, 99), [["sum"], ["subtract"]]),  # one core would get all the work
        ("x.add_(x @ x)", (9, 9), [["matmul"], ["add"]]),
        ("(x @ x + 1).sum(1)", (9, 9), [["matmul"], ["add", "sum"]]),
    ],
)
def test_what_would_be_wrong_or_slow_stays_apart(code, shape, expected):
    assert names_in_replay(eval(f"lambda x: {code}"), et.ones(shape, device="sim:0")) == expected


def test_the_views_of_a_fused_launch_fit_the_room_that_opencl_promises_for_arguments():
    def halve(tensors):
        for x in tensors:
            x.mul_(0.5)

    launches = stages(halve, [et.ones(3, device="sim:0") for _ in range(40)])[-1].launches
    assert [len(x.outs) + len(x.reads) for x in launches] == [62, 18]


def test_a_recorded_replay_has_the_arithmetic_of_the_eager_call():
    def layers(x):
        return ((x @ x + 1).relu() @ x).softmax(1)

    f, x, totals = et.capture(layers), et.ones(9, 9, device="sim:0"), []
    for call in (layers, f, f, f):
        with et.record() as rec:
            call(x)
        totals.append(sum(flops_of(event) for event in rec.events if event.kind == "kernel"))
    assert f.replays
    assert set(totals) == {2 * 2 * 9**3 + 7 * 9**2}


def test_a_subclass_that_replaces_a_kernel_is_not_passed_over_by_fusion():
    backend, products = edutensor_sim.make_backend(), []

    class Counting(type(backend.kernels)):
        def matmul(self, out, a, b):
            products.append(out.shape)
            super().matmul(out, a, b)

    class OnlyElementwise(type(backend.kernels)):
        def fused(self, formula, outs, inputs):
            assert {term.op for term in formula.terms} <= set(FUSED_OPS)
            super().fused(formula, outs, inputs)

    for kind in (Counting, OnlyElementwise):
        own = dataclasses.replace(backend, kernels=kind(backend.queue))
        x = et.ones(9, 9, device=et.register_device(kind.__name__.lower(), own))
        f = et.capture(lambda x: ((x @ x + 1).tanh() @ x).softmax(1))
        assert all(et.allclose(f(x), x / 9) for _ in range(3))
        assert f.replays == 1
    assert len(products) == 6


def test_a_chain_of_any_length_needs_two_buffers():
    def chain(x):
        y = x
        for _ in range(50):
            y = (y @ x).tanh()
        return y.sum()

    assert list(stages(chain, et.ones(8, 8))[-1].arenas().values()) == [2 * 8 * 8 * 4]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["cpu", "gpu"])
def test_both_forms_of_a_generated_kernel_pass_the_kit_and_walk_many_axes(opencl, form):
    from edutensor_opencl import use_kernels

    def f(x, y):
        return et.where(x.permute(3, 1, 0, 2) > y, y, x.permute(3, 2, 1, 0) * float("inf"))

    x, y, captured = (
        et.randn(3, 3, 3, 21, device=opencl),
        et.randn(3, 1, 3, device=opencl),
        et.capture(f),
    )
    with use_kernels(form=form):
        et.testing.check_device(opencl, only="capture").assert_passed()
        assert all(captured(x, y).equal(f(x, y)) for _ in range(3))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["cpu", "gpu"])
def test_fused_rows_and_products_of_awkward_sizes_give_eagers_results(opencl, form):
    from edutensor_opencl import use_kernels

    def rows(x, bias):
        hidden = et.where(x > 2, -math.inf, x + bias)
        return hidden.log_softmax(-1), hidden.amax(-1) > 1

    def layer(x, w, bias):
        return (x @ w + bias).relu()

    def scenario(capture):
        for shape in [(3, 67, 5), (130, 4133)]:  # many rows to a work-group, and subtotals
            f = capture(rows)
            for _ in range(3):
                yield f(et.randn(shape, device=opencl), et.randn(shape[-1], device=opencl))
        # Tiles, a split shared axis, one row in both layouts, and few long dot products
        for n, k, m, turned in [
            (70, 9, 150, 0),
            (5, 2000, 6, 1),
            (1, 750, 750, 0),
            (1, 750, 750, 1),
            (1, 9000, 2, 1),
        ]:
            f = capture(layer)
            for _ in range(3):
                x, w = et.randn(n, k, device=opencl) / k**0.5, et.randn(k, m, device=opencl)
                yield f(x, w.T.contiguous().T if turned else w, et.randn(m, device=opencl))

    with use_kernels(form=form):
        assert compare(scenario) == 7
