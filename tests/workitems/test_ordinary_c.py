"""The stepper accepts what a driver accepts, refuses what it refuses, and computes the same."""

import re

import numpy as np
import pytest

from edutensor.plugin import DeviceError
from edutensor.workitems import KernelError, KernelFault, run
from tests.workitems import corpus, typed


@pytest.fixture
def context(opencl):
    from edutensor_opencl import device_handles

    return device_handles(opencl).context


def built(context, text):
    from edutensor_opencl import build_program

    return {x.function_name: x for x in build_program(context, text).all_kernels()}


def launched(context, kernel, sizes, arguments):
    import pyopencl as cl

    queue, flags = cl.CommandQueue(context), cl.mem_flags.COPY_HOST_PTR
    given = [cl.Buffer(context, flags, hostbuf=x) if x.ndim else x for x in arguments]
    kernel(queue, *sizes, *given)
    for x, buffer in zip(arguments[:2], given, strict=False):
        cl.enqueue_copy(queue, x, buffer)
    return arguments


def accepted_by_driver(context, lines, program, first):
    """The first lines that have no error. They go in batches, as a compiler stops at 20."""
    while lines:
        try:
            built(context, program(lines[:15]))
        except DeviceError as error:
            places = re.findall(r"error: \S*?:(\d+):|:(\d+):\d+: error", str(error))
        else:
            return lines[:15]
        wrong = {int(a or b) - first for a, b in places}
        assert wrong, "the driver's log names no line"
        if passed := [line for n, line in enumerate(lines[: max(wrong)]) if n not in wrong]:
            return passed
        lines = lines[max(wrong) + 1 :]
    return []


def test_ordinary_kernels_run_and_write():
    for name, text in corpus.ORDINARY.items():
        run(corpus.expanded(text), *corpus.sizes(name), *(arguments := corpus.arguments()))
        assert arguments[0].any() or arguments[1].any(), name


@pytest.mark.parametrize(("text", "words"), (corpus.REFUSED | corpus.NOT_PORTABLE).items())
def test_an_ordinary_mistake_is_refused_with_its_cause(text, words):
    with pytest.raises(KernelError, match=re.escape(words).replace(r"\|", "|")):
        run(corpus.expanded(text), 32, 8, *corpus.arguments())


@pytest.mark.slow
def test_ordinary_kernels_give_the_drivers_numbers(context):
    texts = [corpus.expanded(text, f"f{n}") for n, text in enumerate(corpus.ORDINARY.values())]
    kernels = built(context, "".join(texts))
    for n, name in enumerate(corpus.ORDINARY):
        run(texts[n], *corpus.sizes(name), *(ours := corpus.arguments()))
        theirs = launched(context, kernels[f"f{n}"], corpus.sizes(name), corpus.arguments())
        np.testing.assert_allclose(ours[0], theirs[0], 1e-4, 1e-5, err_msg=name)
        np.testing.assert_array_equal(ours[1], theirs[1], name)


@pytest.mark.slow
def test_the_driver_refuses_the_ordinary_mistakes_too(context):
    lines = [corpus.expanded(text, f"f{n}") for n, text in enumerate(corpus.REFUSED)]
    legal = corpus.expanded("KERNEL }")
    assert accepted_by_driver(context, [*lines, legal], "\n".join, 1) == [legal]


@pytest.mark.slow
def test_seeded_expressions_are_accepted_and_computed_as_by_the_driver(context):
    results, refused = {}, []
    for seed in range(400):
        try:
            run(typed.kernel([typed.statements(seed)]), 1, 1, *(ours := typed.arguments(1)))
            results[seed] = ours[0]
        except KernelError:
            refused.append(typed.statements(seed).split(";")[1] + ";")
        except KernelFault as fault:
            assert fault.kind == "division"
    assert min(len(results), len(refused)) > 100
    assert accepted_by_driver(context, [*refused, ";"], typed.kernel, 2) == [";"]
    text = typed.kernel([typed.statements(seed, at) for at, seed in enumerate(results)])
    kernel = built(context, text)["f"]
    out = launched(context, kernel, ((1,), (1,)), typed.arguments(len(results)))[0]
    for (seed, ours), theirs in zip(results.items(), out.reshape(-1, 3), strict=True):
        text, _, is_specified = typed.expression(seed)
        count = 3 if is_specified else 1
        np.testing.assert_allclose(ours[:count], theirs[:count], 1e-4, 1e-5, err_msg=text)
