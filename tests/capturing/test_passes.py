import pytest

import edutensor as et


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
