"""The registry against bad plugins, each a distribution that pip installed."""

import json

import pytest

from tests.diagnosis.distributions import WORKING, install, python

BAD = {  # the source, the step that must be blamed, and words of the message
    "raises": ("raise RuntimeError('no licence file')", "import", "RuntimeError: no licence file"),
    "exits": ("sys.exit(3)", "import", "SystemExit: 3"),
    "needy": ("import a_missing_driver", "import", "a_missing_driver"),
    "garbled": ("def plugin(:", "import", "SyntaxError"),
    "nameless": ("other = 1", "entry point", "plugin_nameless:plugin"),
    "number": ("plugin = 42", "entry point", "int"),
    "strings": ("plugin = Plugin(1, lambda: ['gpu'])", "entry point", "Backend"),
    "bare": ("plugin = Plugin(1, make_backend)", "entry point", "list of Backend"),
    "hollow": (
        "plugin = Plugin(1, lambda: [dataclasses.replace(make_backend(), kernels=None)])",
        "entry point",
        "kernels",
    ),
    "future": ("plugin = Plugin(99, lambda: fail(AssertionError))", "contract version", "99"),
    "ancient": ("plugin = Plugin(0, lambda: [make_backend()])", "contract version", "contract 0"),
    "empty": ("plugin = Plugin(1, lambda: [])", "driver", "no devices"),
    "unplugged": (
        "plugin = Plugin(1, lambda: fail(UnavailableError('No card.', 'Plug it in.')))",
        "driver",
        "No card. Plug it in.",
    ),
}
CLAIMS = [("a-thief", "cpu"), ("another-sim", "sim"), ("greedy", "gpu"), ("a-rival", "good")]

SURVEY = """
import json, sys
import edutensor as et
from edutensor.plugin import UnavailableError
from edutensor.registry import discovery

found = {"total": (et.tensor([1.0, 2.0], device="sim:1") * 2).sum().item()}
found["imported"] = [name for name in sys.modules if name.startswith(("plugin_", "a_", "greedy"))]
for name in sys.argv[1:]:
    for attempt in range(2):
        try:
            et.ones(1).to(name)
        except UnavailableError as error:
            found.setdefault(name, []).append([error.step, str(error)])
found["devices"] = [str(device) for device in et.devices()]
found["good"] = (et.ones(3, device="good") + 1).tolist()
found["refused"] = {
    entry.distribution: str(entry.open().failure)
    for entry in discovery.installed()
    if entry.open().failure
}
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    plugins = {(f"plugin-{name}", name): source for name, (source, _, _) in BAD.items()}
    plugins["edutensor-good", "good"] = WORKING
    for claim in CLAIMS:
        plugins[claim] = "plugin = Plugin(1, lambda: [make_backend()] * 5)"
    done = python(install(tmp_path_factory.mktemp("plugins"), plugins), "-c", SURVEY, *BAD)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", BAD)
def test_a_bad_plugin_gives_its_reason_each_time_that_its_device_is_asked_for(survey, name):
    _, step, words = BAD[name]
    first, second = survey[name]
    assert first == second
    assert first[0] == step
    assert words in first[1]
    assert name in first[1]


def test_other_devices_work_without_importing_any_bad_plugin(survey):
    assert survey["total"] == 6
    assert survey["imported"] == []


def test_only_working_devices_are_listed_and_they_work_after_the_failures(survey):
    listed = [name for name in survey["devices"] if not name.startswith(("opencl", "webgpu"))]
    assert listed == ["cpu", "sim:0", "sim:1", "good:0"]
    assert survey["good"] == [2, 2, 2]


def test_a_taken_name_stays_with_its_owner_and_the_claimant_is_told_why(survey):
    assert "'cpu' is taken by edutensor." in survey["refused"]["a-thief"]
    assert "'sim' is taken by edutensor." in survey["refused"]["another-sim"]
    assert "'good' is taken by edutensor-good." in survey["refused"]["a-rival"]
    assert "'gpu' is taken" in survey["refused"]["greedy"]
