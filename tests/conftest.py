"""Fixtures that run a test on every device, and the seeded settings of the property tests.

"opencl" is the first OpenCL device that passes its self-test. Without one its tests are skipped,
except in CI, where they fail.
"""

import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import edutensor as et
from edutensor.plugin import DeviceError
from edutensor.registry import discovery, handle

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# On a machine with a broken driver beside a working one, the processes that the tests start would
# say so, where a test or nbval expects silence.
os.environ["PYTHONWARNINGS"] = ",".join(
    filter(None, [os.environ.get("PYTHONWARNINGS"), "ignore:Skipping opencl"])
)


def pytest_addoption(parser):
    parser.addoption("--list-skipped", type=Path, help="write the skipped tests to this file")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """xdist reports equal skips once, and modules that import one helper skip at its line."""
    report = yield
    if report.skipped:
        report.longrepr = (str(collector.path), *report.longrepr[1:])
    return report


def pytest_terminal_summary(terminalreporter, config):
    """`pytest @FILE` then runs just those, once PyTorch is installed."""
    if path := config.getoption("--list-skipped"):
        skipped = {report.nodeid for report in terminalreporter.stats.get("skipped", ())}
        path.write_text("".join(f"{test}\n" for test in sorted(skipped)), "utf-8")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each captured program compiles its own OpenCL kernels, at half a second for each.

    So the first case of a test runs there in `make test`, and its other cases are slow tests. Of
    the tests that train a model, only the first does.
    """
    seen = set()
    for item in items:
        case = item.callspec.params if hasattr(item, "callspec") else {}
        if item.path.parent.name == "capturing" and case.get("device") == "opencl":
            group = item.path if item.path.name == "test_training.py" else item.function
            if group in seen:
                item.add_marker(pytest.mark.slow)
            seen.add(group)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Hand out one test function at a time. A file that shares a kernel or browser stays whole."""
    from xdist.scheduler import LoadScopeScheduling

    class ByFunction(LoadScopeScheduling):
        def _split_scope(self, nodeid):
            file = nodeid.partition("::")[0]
            is_whole = file.endswith(".ipynb") or file.startswith("tests/browser/")
            return file if is_whole else nodeid.partition("[")[0]

    return ByFunction(config, log)


def usable(name):
    try:
        return et.device(name)
    except DeviceError as error:
        if os.environ.get("CI") or not name.startswith("opencl"):
            raise
        pytest.skip(str(error))


# `sim:1` rather than `sim:0`, so that code which loses a device's index is caught.
@pytest.fixture(scope="session", params=["cpu", "sim:1", "opencl"])
def device(request):
    """Each of the three plugins in turn."""
    return usable(request.param)


@pytest.fixture(scope="session", params=["sim:1", "opencl"])
def accelerator(request):
    """Each plugin whose memory is not the host's."""
    return usable(request.param)


@pytest.fixture(scope="session")
def opencl():
    return usable("opencl")


@pytest.fixture(autouse=True)
def _no_garbage_of_other_tests():
    """Else the collector may free an earlier test's tensors in the middle of this one's counts.

    What survives is frozen, so that each collection looks only at what the last test made.
    """
    gc.collect()
    gc.freeze()


def _allocated():
    return sum(et.memory_stats(device).allocated for device in handle.opened_devices())


@pytest.fixture(autouse=True, scope="module")
def _no_garbage_of_other_modules():
    """A fixture that served several tests was frozen, and may hold a device's memory in a cycle.

    A collection of everything is slow, so it runs only after a module that left memory allocated.
    """
    before = _allocated()
    yield
    gc.collect()
    if _allocated() > before:
        gc.unfreeze()
        gc.collect()
        gc.freeze()


@pytest.fixture(autouse=True)
def _seeded():
    et.manual_seed(0)


@pytest.fixture(autouse=True)
def _no_device_left_behind():
    """Undo `register_device`, so that no test finds another's devices."""
    before = set(discovery.registered)
    yield
    for name in set(discovery.registered) - before:
        del discovery.registered[name]
        for spelling, device in list(handle._known.items()):
            if device.type == name:
                del handle._known[spelling]
