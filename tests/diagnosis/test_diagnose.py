import json
import sys

import pytest

import edutensor as et
import edutensor_sim
from edutensor.cli import main
from edutensor.diagnosis import DeviceFinding, diagnose
from edutensor.plugin import DTYPES, EXTRA_DTYPES
from edutensor.registry import discovery
from edutensor.testing import diagnosis as diagnosing
from tests.diagnosis.distributions import WORKING, install

EVERY_DTYPE = (*DTYPES, *EXTRA_DTYPES)

PLUGINS = {
    "chatty": f"print('{{not json'); sys.stdin.read()\n{WORKING}",
    "raises": "raise OSError('libfoo.so is missing')",
    "future": "plugin = Plugin(2, list)",
    "unplugged": "plugin = Plugin(1, lambda: fail(UnavailableError('No card.', 'Plug it in.')))",
    "dies-early": "die()",
    "dies-listing": "plugin = Plugin(1, die)",
    "hangs": "time.sleep(600)",
    "mixed": """plugin = Plugin(1, lambda: [
        with_elementwise(lambda *a: None),
        with_elementwise(die),
        make_backend(),
        with_elementwise(lambda *a: fail(UnavailableError('No linker.', 'Install ld.'))),
        with_elementwise(lambda *a: 1 / 0),
    ])""",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    plugins = {(f"plugin-{name}", name): source for name, source in PLUGINS.items()}
    plugins["plugin-thief", "cpu"] = WORKING
    return install(tmp_path_factory.mktemp("plugins"), plugins)


@pytest.fixture
def only(site, monkeypatch):
    """Make the named plugins the only ones that are known."""
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(discovery, "registered", {})
    everything = discovery.scan()

    def choose(*names):
        chosen = tuple(entry for entry in everything if entry.name in names)
        monkeypatch.setattr(discovery, "installed", lambda: chosen)

    return choose


def test_a_plugin_is_described_without_being_imported_here_whatever_it_prints(only):
    only("chatty")
    diagnosis = diagnose()
    [plugin] = diagnosis.plugins
    assert (plugin.name, plugin.distribution, plugin.version) == ("chatty", "plugin-chatty", "2.5")
    [device] = plugin.devices
    assert (device.device, device.kind, device.dtypes) == ("chatty:0", "cpu", EVERY_DTYPE)
    assert diagnosis.healthy
    assert "plugin_chatty" not in sys.modules


@pytest.mark.parametrize(
    ("name", "step", "reason", "fix"),
    [
        ("raises", "import", "libfoo.so is missing", "plugin-raises"),
        ("future", "contract version", "contract 2", "plugin-future"),
        ("unplugged", "driver", "No card.", "Plug it in."),
        ("dies-early", "import", "driver: giving up", "plugin-dies-early"),
        ("dies-listing", "driver", "It ended the process", diagnosing._driver_fix()),
        ("cpu", "entry point", "taken by edutensor", "plugin-thief"),
    ],
)
def test_an_unavailable_plugin_has_the_step_that_failed_and_a_fix(only, name, step, reason, fix):
    only(name)
    diagnosis = diagnose()
    [(_, problem)] = diagnosis.problems
    assert problem.step == step
    assert reason in problem.reason
    assert fix in problem.fix
    assert not diagnosis.healthy


def test_a_plugin_that_hangs_is_given_up_on(only):
    only("hangs")
    [(_, problem)] = diagnose(timeout=0.5).problems
    assert "no answer in 0.5 seconds" in problem.reason


def test_each_device_gets_its_own_self_test_even_after_another_killed_the_process(only):
    only("mixed")
    wrong, dead, sound, unlinked, raising = (d.problem for d in diagnose().plugins[0].devices)
    assert "Its add gave nan where numpy gives 4.25" in wrong.reason
    assert "Its add ended the process" in dead.reason
    assert "edutensor check mixed:1" in dead.fix
    assert sound is None
    assert (unlinked.reason, unlinked.fix) == ("No linker.", "Install ld.")
    assert "ZeroDivisionError" in raising.reason
    assert {problem.step for problem in (wrong, dead, unlinked, raising)} == {"self-test"}


@pytest.mark.parametrize(
    ("system", "words"), [("linux", "package manager"), ("darwin", "macOS"), ("win32", "maker")]
)
def test_the_fix_for_a_driver_suits_the_operating_system(monkeypatch, system, words):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        fix = diagnosing._driver_fix()
    assert words in fix


def test_a_registered_device_is_listed_with_the_capacity_that_was_set(only):
    only()
    et.set_capacity(et.register_device("pocket", edutensor_sim.make_backend()), 4096)
    [plugin] = diagnose().plugins
    assert plugin.origin == "register_device"
    assert plugin.devices == (
        DeviceFinding("pocket:0", "Simulated accelerator", "simulated", EVERY_DTYPE, 4096),
    )


@pytest.mark.parametrize(
    ("capacity", "words"),
    [(None, "unknown"), (1000, "1000 B"), (1536, "1.5 KiB"), (2**30, "1 GiB")],
)
def test_memory_is_given_in_binary_units(capacity, words):
    assert DeviceFinding("a:0", "", "gpu", DTYPES, capacity).cells()[2] == words


def test_doctor_prints_devices_and_problems_and_exits_with_1(only, capsys):
    only("sim", "unplugged")
    assert main(["doctor"]) == 1
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["sim", "edutensor", et.__version__, "ok", "sim:1", "simulated"] in [r[:6] for r in rows]
    assert ["unplugged", "plugin-unplugged", "2.5", "FAILED"] in rows
    assert rows[-3][-1] == "driver"
    assert rows[-1] == ["Fix:", "Plug", "it", "in."]


def test_doctor_prints_nothing_but_json_when_asked(only, capfd):
    only("chatty")
    assert main(["doctor", "--json"]) == 0
    facts = json.loads(capfd.readouterr().out)
    assert (facts["format"], facts["healthy"], facts["executable"]) == (1, True, sys.executable)
    [device] = facts["plugins"][0]["devices"]
    assert list(device) == ["device", "name", "kind", "dtypes", "capacity", "problem"]
    assert (device["device"], device["problem"]) == ("chatty:0", None)
