import dataclasses

import numpy as np
import pytest

import edutensor_cpu
import edutensor_sim
from edutensor.plugin import FAST_KERNELS, CachingAllocator, DeviceError
from edutensor.registry import Device
from edutensor.testing import check_device
from edutensor_cpu.kernels import as_numpy
from tests.testing.fast_kernels import FastKernels
from tests.testing.faulty_devices import FAULTS, IgnoresTheOffset, UploadsLate, backend_with


@pytest.mark.parametrize("device", ["cpu", pytest.param("sim:1", marks=pytest.mark.slow)])
def test_a_shipped_device_passes_every_required_check(device):
    report = check_device(device)
    report.assert_passed()
    optional = ("fast", "capture")
    assert [c.name for c in report.checks if c.note and not c.name.startswith(optional)] == []


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_device_is_caught_and_its_fault_named(fault):
    cls, check, words = FAULTS[fault]
    report = check_device(backend_with(cls), only=check)
    assert list(report.failures) == [check]
    for word in words:
        assert word in str(report.failures[check])


def test_a_fault_is_blamed_on_its_own_check_alone():
    report = check_device(backend_with(FAULTS["OverwritesInScatterAdd"][0]), quick=True)
    assert list(report.failures) == ["scatter add"]


def test_right_fast_kernels_pass():
    report = check_device(backend_with(FastKernels), only="fast")
    assert {c.name: c.result for c in report.checks} == {
        f"fast {k}": "passed" for k in FAST_KERNELS
    }


def test_honest_float32_loops_pass_although_they_round_at_every_step():
    def one_by_one(terms):
        working = np.float32 if terms.dtype == np.float16 else terms.dtype
        return terms.cumsum(-1, working)[..., -1]

    class Loops(edutensor_cpu.CpuKernels):
        @np.errstate(all="ignore")
        def reduce(self, op, out, x):
            as_numpy(out)[...] = one_by_one(as_numpy(x).reshape(*out.shape, -1))

        @np.errstate(all="ignore")
        def matmul(self, out, a, b):
            working = np.float32 if out.dtype == np.float16 else out.dtype
            rows, columns = as_numpy(a)[..., None, :], as_numpy(b).mT[..., None, :, :]
            as_numpy(out)[...] = one_by_one(np.multiply(rows, columns, dtype=working))

    for check in ("reduce sum", "matmul"):
        check_device(backend_with(Loops), only=check).assert_passed()


def test_a_block_that_is_reused_under_queued_work_is_caught():
    queued = []

    class Lazy(edutensor_cpu.CpuKernels):
        def elementwise(self, *arguments):
            queued.append(lambda: edutensor_cpu.CpuKernels().elementwise(*arguments))

    class Draining(edutensor_cpu.CpuAllocator):
        def download(self, *arguments):
            while queued:
                queued.pop(0)()
            super().download(*arguments)

    lazy = dataclasses.replace(edutensor_cpu.make_backend(), kernels=Lazy(), allocator=Draining())
    assert check_device(lazy, only="queue order").passed
    reusing = dataclasses.replace(lazy, allocator=CachingAllocator(Draining()))
    assert list(check_device(reusing, only="queue").failures) == ["queue order"]


def test_kernels_are_not_blamed_for_an_allocator_that_loses_data():
    report = check_device(backend_with(FAULTS["CopiesWholeWordsOnly"][0]))
    assert list(report.failures) == ["allocator round trip"]
    assert report.checks[-1].note == "needs allocator round trip"


def test_a_description_without_a_required_dtype_fails():
    backend = edutensor_cpu.make_backend()
    description = dataclasses.replace(backend.description, dtypes=("float32",))
    report = check_device(dataclasses.replace(backend, description=description), only="description")
    assert "dtype is missing" in report.failures["description"].problem


def test_only_the_dtypes_that_a_device_claims_are_tried():
    seen = set()

    class Watching(edutensor_cpu.CpuKernels):
        def elementwise(self, op, out, *inputs):
            seen.update(x.dtype.name for x in (out, *inputs))
            super().elementwise(op, out, *inputs)

    backend = backend_with(Watching)
    description = dataclasses.replace(backend.description, dtypes=("bool", "int64", "float32"))
    assert check_device(dataclasses.replace(backend, description=description), only="copy")
    assert seen == {"bool", "int64", "float32"}


@pytest.mark.parametrize("capacity", [2**10, 2**18, 2**30])
def test_a_leak_is_not_mistaken_for_a_small_device(capacity):
    backend = edutensor_sim.make_backend(capacity)
    backend.allocator.free = [].append  # a block that is merely dropped comes back by itself
    assert "allocator reuse" in check_device(backend, only="allocator", quick=True).failures


def test_a_full_device_does_not_pass_for_want_of_cases():
    backend = edutensor_sim.make_backend(capacity=1024)
    everything = backend.allocator.allocate(1024)
    assert "out of memory in every case" in repr(check_device(backend, only="matmul"))
    assert not check_device(backend, only="matmul")
    backend.allocator.free(everything)


def test_a_small_device_passes_with_the_large_cases_left_out_and_no_block_kept():
    backend = edutensor_sim.make_backend(capacity=2048)
    report = check_device(backend, quick=True)
    report.assert_passed()
    assert repr(report).endswith("It had no room for the others.")
    assert backend.allocator.reserved() == 0


def test_the_kit_leaves_live_blocks_alone():
    backend = edutensor_sim.make_backend()
    block = backend.allocator.allocate(4)
    backend.allocator.upload(block, 0, np.arange(4, dtype=np.uint8))
    check_device(backend, only="allocator", quick=True).assert_passed()
    backend.allocator.download(block, 0, data := np.empty(4, np.uint8))
    assert data.tolist() == [0, 1, 2, 3]


def test_a_device_may_be_given_as_an_object_and_unknown_names_are_refused():
    assert check_device(Device("sim:1"), only="description").device == "sim:1"
    with pytest.raises(DeviceError, match="sim:0"):
        check_device("sin:0")
    with pytest.raises(ValueError, match=r"No check is called 'summ'.*reduce sum"):
        check_device("cpu", only="summ")


def test_a_report_in_which_nothing_ran_has_not_passed():
    with pytest.raises(AssertionError, match="was not checked"):
        check_device("sim", only="fast").assert_passed()


def test_a_failure_shows_expected_beside_actual_and_the_same_on_every_run():
    first, second = (check_device(backend_with(IgnoresTheOffset), only="abs") for _ in range(2))
    assert first == second
    assert not first
    [(place, expected, actual)] = first.failures["elementwise abs"].rows
    assert expected != actual
    with pytest.raises(AssertionError) as raised:
        first.assert_passed()
    for text in (repr(first), str(raised.value), first._repr_html_()):
        lines = [line.split() for line in text.splitlines()]
        assert lines[lines.index(["at", "expected", "actual"]) + 1] == [place, expected, actual]


def test_a_device_s_words_stay_text_in_the_html_report():
    class Shouting(UploadsLate):
        def allocate(self, nbytes):
            raise RuntimeError("<script>alert(1)</script>")

    backend = backend_with(Shouting)
    description = dataclasses.replace(backend.description, name="<img src=x>")
    html = check_device(dataclasses.replace(backend, description=description))._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    assert "<img" not in html
