"""Drivers that lie, abort and hang: each is refused, and the next device is used."""

import json
import os

import pytest

from tests.diagnosis.distributions import install, python
from tests.viz.pages import drawn_in

CARD = """
from pathlib import Path
HERE = Path(os.environ["CARD"])

def setting(name):
    return (HERE / name).read_text() if (HERE / name).exists() else ""

def faulty(self, op, out, *inputs):
    with open(HERE / "launches", "a") as launches:
        print(os.getpid(), file=launches)
    fault = setting("fault") if op == "tanh" else ""
    if fault == "aborts":
        die()
    if fault == "hangs":
        time.sleep(600)
    CpuKernels.elementwise(self, "sin" if fault == "lies" else op, out, *inputs)

def card(backend):
    about = dataclasses.replace(backend.description, kind="gpu")
    test = SelfTest(setting("version"), HERE / "verdicts", "Buy a new card.")
    return dataclasses.replace(backend, description=about, self_test=test)

def backends():
    if setting("fault") == "aborts at listing":
        die()
    return [card(with_elementwise(faulty)), card(make_backend())]

plugin = Plugin(1, backends, lambda: SelfTest("", HERE / "verdicts", "Unplug the card."))
"""

START = """
import json, sys
sys.modules["pyopencl"] = sys.modules["wgpu"] = None
import edutensor as et
from edutensor.registry.selftest import verdicts

def refusal(name):
    try:
        et.device(name)
    except RuntimeError as error:
        return str(error)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return install(tmp_path_factory.mktemp("plugins"), {("edutensor-card", "card"): CARD})


@pytest.fixture
def card(tmp_path, monkeypatch):
    """The folder through which a test sets up the driver, and in which its verdicts are kept."""
    monkeypatch.setenv("CARD", str(tmp_path))
    monkeypatch.delenv("PYTHONWARNINGS", raising=False)
    return tmp_path


def answer(site, expression, before=""):
    done = python(site, "-c", f"{START}\n{before}\nprint(json.dumps({expression}, default=str))")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


def children(card):
    return len(set((card / "launches").read_text().split()))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("lies", "Its tanh gave 0.909297 where numpy gives 0.964028"),
        ("aborts", "Its tanh ended the process"),
        ("hangs", "Its tanh gave no answer in 4 seconds"),
    ],
)
def test_a_bad_driver_is_refused_by_name_and_passed_over_otherwise(fault, cause, site, card):
    (card / "fault").write_text(fault)
    message, said = answer(site, "refusal('card:0')", "verdicts.TIME_LIMIT = 4")
    assert all(words in message for words in ("'card:0'", cause, "Buy a new card."))
    assert said == ""

    choices = "[et.best_device(), et.device('gpu'), et.ones(1).to('card').device, *et.devices()]"
    chosen, said = answer(site, choices)
    assert chosen == ["card:1"] * 3 + ["cpu", "sim:0", "sim:1", "card:1"]
    assert said.startswith("<string>:")
    assert said.count("Skipping card:0") == said.count(cause) == 1
    assert children(card) == 1


def test_the_demo_and_a_derived_device_do_not_use_a_bad_driver(site, card):
    (card / "fault").write_text("aborts")
    before = f"""
from edutensor.cli import demo, main
import edutensor_card
demo.EPOCHS = 1
status = main(["demo", "--output", {str(card / "step.html")!r}])
try:
    et.register_device("mine", edutensor_card.backends()[0])
except RuntimeError as error:
    refused = "ended the process" in str(error)
"""
    assert answer(site, "[status, refused]", before)[0] == [0, True]
    assert "card:1" in drawn_in(card / "step.html")


def test_a_driver_that_aborts_as_it_is_loaded_costs_only_its_plugin(site, card):
    (card / "fault").write_text("aborts at listing")
    (best, message), said = answer(site, "[et.best_device(), refusal('card')]")
    assert best == "sim:0"
    assert all(words in message for words in ("driver: giving up", "Unplug the card."))
    assert said.count("Skipping card,") == 1


def test_a_device_is_tested_when_it_is_first_wanted_and_again_when_its_key_changes(site, card):
    answer(site, "[refusal('tpu'), et.device('card:1')]")
    assert not (card / "launches").exists()
    for _ in range(2):
        assert answer(site, "et.best_device()") == ("card:0", "")
    assert children(card) == 1
    (card / "version").write_text("2")
    (card / "fault").write_text("lies")
    assert "tanh" in answer(site, "refusal('card:0')")[0]


@pytest.mark.parametrize("remedy", ["doctor", "a day", "a damaged file"])
def test_a_failure_is_forgotten_after(remedy, site, card):
    (card / "fault").write_text("lies")
    assert answer(site, "refusal('card:0')")[0]
    (card / "fault").unlink()
    assert answer(site, "refusal('card:0')")[0]
    if remedy == "doctor":
        answer(site, "main(['doctor'])", "from edutensor.cli import main")
    for file in (card / "verdicts").iterdir():
        if remedy == "a day":
            os.utime(file, (0, file.stat().st_mtime - 25 * 3600))
        elif remedy == "a damaged file":
            file.write_text("[")
    assert answer(site, "refusal('card:0')")[0] is None


@pytest.mark.skipif(os.name != "posix", reason="this sends signals")
def test_an_interrupt_ends_the_test_and_is_no_verdict(site, card):
    (card / "fault").write_text("hangs")
    before = f"""
import os, pathlib, signal, threading, time
launches = pathlib.Path({str(card / "launches")!r})
def interrupt():
    while not (launches.exists() and len(launches.read_text().split()) == 3):
        time.sleep(0.01)
    os.killpg(0, signal.SIGINT)  # as Jupyter does it, to the group that this process leads
os.setsid()
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt, daemon=True).start()
try:
    et.best_device()
except KeyboardInterrupt:
    launches.with_name("fault").unlink()
"""
    assert answer(site, "et.best_device()", before) == ("card:0", "")
    with pytest.raises(ProcessLookupError):
        os.kill(int((card / "launches").read_text().split()[0]), 0)
