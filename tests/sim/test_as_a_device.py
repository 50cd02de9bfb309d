"""The simulator as a student meets it: through tensors and recordings."""

import pytest

import edutensor as et
from edutensor_sim import make_backend
from tests.viz.legibility import labels


def times(program, **options):
    with et.record(**options) as rec:
        program()
    found = [activity for event in rec.events for activity in event.activities]
    assert all(activity.simulated for activity in found)
    return [(a.kind, a.name, a.device, a.issued, a.start, a.end) for a in found]


def product():
    x = et.ones(300, 300).to("sim:1")
    return x @ x  # nobody waits for it, so the recording ends with work in the queue


def test_a_recording_has_the_same_times_on_every_run_with_values_or_without():
    first = times(product)
    product()
    assert times(product) == first == times(product, values=False)
    assert [row[:3] for row in first] == [
        ("run", "upload", "sim:1"),
        ("wait", "upload", "sim:1"),
        ("run", "matmul", "sim:1"),
    ]
    *_, start, end = first[-1]
    assert end - start == pytest.approx(2e-6 + 2 * 300**3 / 1e12, abs=1e-9)


def test_the_host_waits_for_a_non_blocking_download_only_when_it_reads():
    def program():
        y = product().to("cpu", blocking=False)
        et.ones(1, device="sim:0")
        assert y.sum().item() == 300**3

    *_, download, other, wait = times(program)
    assert [row[:2] for row in (download, other, wait)] == [
        ("run", "download"),
        ("run", "copy"),
        ("wait", "download"),
    ]
    assert other[-1] < wait[-1] == download[-1]


def test_a_fragmented_device_refuses_and_then_works_again():
    device = et.register_device("pocket", make_backend(4096))
    blocks = [et.zeros(256, device=device) for _ in range(4)]
    del blocks[::2]
    with pytest.raises(RuntimeError, match=r"pocket:0 .* fragmented"):
        et.ones(512, device=device)
    del blocks[0]
    assert et.ones(512, device=device).sum().item() == 512


def test_a_non_blocking_copy_between_devices_stalls_only_the_kernel_that_uses_it():
    x, y = et.ones(512, 512, device="sim:0"), et.ones(512, 512, device="sim:1")
    with et.record() as rec:
        sent = (x @ x)[1:].to("sim:1", non_blocking=True)
        x.exp(), y.sin()
        total = sent.cos()
    works = {work.name: work for event in rec.events for work in event.activities}
    copy = works["peer copy"]
    assert all(work.kind == "run" for work in works.values())
    assert works["sin"].start < works["matmul"].end == copy.start == works["exp"].start
    assert works["cos"].issued < copy.start < copy.end == works["cos"].start
    assert total.equal(et.full((511, 512), 512.0, device="sim:1").cos())
    assert "to sim:1" in labels(et.viz.timeline(rec))
