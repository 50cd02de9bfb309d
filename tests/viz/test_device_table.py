from xml.etree import ElementTree

import pytest

from edutensor import viz
from edutensor.diagnosis import DeviceFinding, Diagnosis, PluginFinding, Problem
from edutensor.plugin import DTYPES, EXTRA_DTYPES
from edutensor.viz import device_table
from tests.viz.legibility import assert_legible, labels

NO_DRIVER = Problem("driver", "No OpenCL driver was found.", "Install one, and restart the kernel.")
LONG_LOG = Problem(
    "self-test", "It did not build:\n" + "error: <b> $x_1$ is odd\n" * 50, "Mend it."
)
PLUGINS = (
    PluginFinding("cpu", "edutensor", "1.0", (DeviceFinding("cpu", "Host", "cpu", DTYPES, None),)),
    PluginFinding("opencl", "edutensor-opencl", "0.3", problem=NO_DRIVER),
    PluginFinding(
        "card",
        "",
        "",
        (
            DeviceFinding(
                "card:0", "<script>x</script>", "gpu", (*DTYPES[:-1], *EXTRA_DTYPES), 8 * 2**30
            ),
            DeviceFinding(
                "card:1", "Wide " * 40, "gpu", ("bool", "int64", "float32"), 10, LONG_LOG
            ),
        ),
    ),
    PluginFinding("n" * 90, "d" * 90, "1", (DeviceFinding("n" * 90, "", "simulated", DTYPES, 1),)),
)


@pytest.fixture
def view(monkeypatch):
    monkeypatch.setattr(device_table, "diagnose", lambda: Diagnosis("1", "3", "2", "", "", PLUGINS))
    return viz.devices()


def test_plugins_devices_and_problems_are_in_the_picture(view):
    assert {
        "plugin opencl",
        "from edutensor-opencl 0.3",
        "Unavailable. The step that failed: driver",
        NO_DRIVER.reason,
        NO_DRIVER.fix,
        "from register_device",
        "card:0",
        "8 GiB",
        "all but float64",
        "the basic 7",
        "bool, int64, float32",
        "✗ failed",
    } <= set(labels(view))


def test_long_names_and_logs_stay_legible(view):
    assert_legible(view)


def test_the_text_form_has_the_verdict_and_the_whole_log(view):
    assert "Unavailable: opencl (edutensor-opencl 0.3), card:1." in view.text().splitlines()[0]
    assert view.text().count("is odd") == 50


def test_a_device_s_name_stays_text(view, tmp_path):
    view.save(tmp_path / "devices.svg")
    picture = ElementTree.parse(tmp_path / "devices.svg").getroot()
    assert not [element for element in picture.iter() if element.tag.endswith("script")]
    assert "<script>x</script>" in "".join(picture.itertext())


def test_this_machine_s_devices_are_shown():
    view = viz.devices()
    assert {"cpu", "sim:0", "sim:1"} <= set(labels(view))
    assert_legible(view)
