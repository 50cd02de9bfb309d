"""Finding devices, and holding up on machines that are not set up well."""

import os
import types

import pyopencl as cl
import pytest

from edutensor.plugin import UnavailableError
from edutensor_opencl import driver, make_backends
from tests.opencl.processes import need_pocl, output_of

ASKS = """
    import edutensor as et
    print(et.ones(2).sum().item())
    try:
        et.ones(2).to("opencl") + 1
    except RuntimeError as error:
        print(error)
"""


def fake_platform(name, *kinds, integrated=False):
    def get_devices():
        if not kinds:
            raise cl.Error("DEVICE_NOT_FOUND")
        return [
            types.SimpleNamespace(
                name=f"{name} {kind}",
                type=kind,
                platform=platform,
                compiler_available=True,
                host_unified_memory=integrated,
            )
            for kind in kinds
        ]

    platform = types.SimpleNamespace(name=name, version="OpenCL 1.2", get_devices=get_devices)
    return platform


def test_devices_are_ranked_and_a_driver_without_hardware_is_passed_over(
    monkeypatch,
):
    cpu, gpu, other = cl.device_type.CPU, cl.device_type.GPU, cl.device_type.ACCELERATOR
    platforms = [
        fake_platform("Oclgrind", cpu | gpu),
        fake_platform("Bundled", cpu),
        fake_platform("FPGA emulator", other),
        fake_platform("Unplugged"),
        fake_platform("Integrated", gpu, integrated=True),
        fake_platform("Both", cpu, gpu),
    ]
    monkeypatch.setattr(cl, "get_platforms", lambda: platforms)
    monkeypatch.setattr(driver, "is_bundled", lambda device: device.platform.name == "Bundled")
    assert [(d.platform.name, driver._kind(d)) for d in driver.find_devices()] == [
        ("Both", "gpu"),
        ("Integrated", "gpu"),
        ("Both", "cpu"),
        ("Bundled", "cpu"),
        ("FPGA emulator", "cpu"),
        ("Oclgrind", "simulated"),
    ]


@pytest.mark.parametrize(
    ("system", "fix"),
    [
        ("linux", "'/my course/python' -m pip install --force-reinstall pocl"),
        ("darwin", "macOS"),
        ("win32", "GPU's maker"),
    ],
)
def test_the_fix_for_having_no_driver_suits_the_system(system, fix, monkeypatch):
    monkeypatch.setattr(cl, "get_platforms", list)
    python = types.SimpleNamespace(platform=system, executable="/my course/python")
    monkeypatch.setattr(driver, "sys", python)
    monkeypatch.setattr(driver.platform, "machine", lambda: "x86_64")
    with pytest.raises(UnavailableError) as caught:
        make_backends()
    assert fix in caught.value.fix


def test_with_no_driver_only_opencl_fails_and_says_how_to_get_one():
    # The loader inside pyopencl's wheel always finds the PoCL beside it, so its answer is replaced.
    script = """
    import pyopencl as cl
    def get_platforms():
        raise cl.LogicError("clGetPlatformIDs failed: PLATFORM_NOT_FOUND_KHR")
    cl.get_platforms = get_platforms
    """
    first, *message = output_of(script + ASKS).splitlines()
    assert first == "2.0"
    assert "No OpenCL driver" in " ".join(message)
    assert driver._how_to_get_a_driver() in " ".join(message)


def test_pocl_without_ld_is_explained_and_does_not_abort(tmp_path):
    if not all(" PoCL 3.0" in platform.version for platform in cl.get_platforms()):
        pytest.skip("this needs pip's PoCL to be the only driver")
    output = output_of(ASKS, PATH=str(tmp_path), XDG_CACHE_HOME=str(tmp_path))
    assert "the program ld" in output
    assert "binutils" in output


def test_listing_devices_makes_no_context(monkeypatch):
    monkeypatch.setattr(cl, "Context", lambda *_: pytest.fail("a context was made"))
    for backend in make_backends():
        backend.queue.synchronize()
        assert backend.description.dlpack_code == 4
        assert backend.description.capacity > 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the system has no fork")
def test_a_forked_child_gets_a_clear_error_and_the_parent_carries_on():
    script = """
    import os, signal, sys, warnings
    import edutensor as et
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")  # Python 3.12 says so
    x = et.ones(2, device="opencl")
    arriving = (x + x).to("cpu", blocking=False)
    if os.fork() == 0:
        signal.alarm(20)
        for attempt in (lambda: x + x, x.tolist, lambda: et.ones(999, device="opencl")):
            try:
                attempt()
            except RuntimeError as error:
                print("forked" in str(error) and "spawn" in str(error))
        print(arriving.tolist() == [2.0, 2.0])
        del x, arriving
        sys.exit()
    print(os.wait()[1], arriving.tolist(), (x + x).tolist())
    """
    assert output_of(script).splitlines() == ["True"] * 4 + ["0 [2.0, 2.0] [2.0, 2.0]"]


def test_a_process_exits_cleanly_with_work_still_queued():
    script = """
    import edutensor as et
    x = et.ones(500, 500, device="opencl")
    for _ in range(20):
        y = x @ x
    arriving = y.to("cpu", blocking=False)
    """
    assert output_of(script) == ""


def test_two_devices_have_a_context_each_and_exchange_tensors():
    need_pocl()
    script = """
    import edutensor as et
    from edutensor_opencl import device_handles
    x = et.tensor([1.0, 2.0], device="opencl:0", requires_grad=True)
    y = x.to("opencl:1")
    (y * y).backward(et.ones_like(y))
    print(y.device, x.grad.device, x.grad.tolist())
    print(device_handles(x.device).context == device_handles(y.device).context)
    """
    output = output_of(script, POCL_DEVICES="pthread pthread")
    assert output == "opencl:1 opencl:0 [2.0, 4.0]\nFalse"
