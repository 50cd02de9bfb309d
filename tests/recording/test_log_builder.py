"""A name that is registered again gives two devices, and a log keeps them apart."""

import edutensor as et
from edutensor_sim import make_backend


def register(capacity):
    return et.register_device("twin", make_backend(capacity))


def test_devices_of_one_name_keep_their_own_memory_and_capacity(tmp_path):
    oldest = et.zeros(256, device=register(2048))
    old = et.zeros(512, device=register(4096))
    with et.record() as rec:
        new = (old + 1).to(register(8192))
        del old, oldest
    register(1024)  # the log is built later, and must not depend on what has happened since
    rec.save(tmp_path / "run.json")
    for log in (rec.log, et.load_recording(tmp_path / "run.json").log):
        assert {
            device.name: device.capacity for device in log.devices if "twin" in device.name
        } == {
            "twin:0": 8192,
            "twin:0 (older)": 4096,
            "twin:0 (older 2)": 2048,
        }
        at_start = {device.name: device.allocated for device in log.devices}
        assert [at_start[f"twin:0{age}"] for age in ("", " (older)", " (older 2)")] == [
            0,
            2048,
            1024,
        ]
        at_end = {e.device: e.allocated for e in log.events if e.kind in ("alloc", "free")}
        assert at_end == {
            "twin:0": new.storage().nbytes(),
            "twin:0 (older)": 0,
            "twin:0 (older 2)": 0,
        }
        (copy,) = (event for event in log.events if event.kind == "copy")
        assert (copy.origin, copy.device) == ("twin:0 (older)", "twin:0")
    for view in (et.viz.memory, et.viz.placement, et.viz.timeline, et.viz.conversions):
        view(rec).save(tmp_path / "view.svg")
        assert "twin:0 (older)" in (tmp_path / "view.svg").read_text("utf-8")


def test_a_device_that_is_alone_in_a_recording_keeps_its_name():
    first = register(2048)
    with et.record() as rec:
        et.zeros(2, device=first)
        register(4096)
    assert [(x.name, x.capacity) for x in rec.log.devices if x.name != "cpu"] == [("twin:0", 2048)]
