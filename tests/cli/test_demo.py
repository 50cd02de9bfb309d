import dataclasses
import re

import edutensor as et
import edutensor_cpu
from edutensor.cli import demo, main
from edutensor.plugin import DeviceError
from tests.viz.pages import drawn_in


def test_the_demo_reaches_95_percent_and_writes_the_step_through(device, tmp_path, capsys):
    page = tmp_path / "step.html"
    assert main(["demo", "--device", str(device), "--output", str(page)]) == 0
    printed = capsys.readouterr()
    assert float(re.search(rf"^{device} +([\d.]+)%", printed.out, re.M)[1]) >= 95
    assert "epoch" in printed.err
    assert all(text in drawn_in(page) for text in ("<svg", "cross_entropy", str(device)))


def test_a_training_step_copies_only_the_batch_the_loss_and_the_check_of_the_labels(accelerator):
    model, optimizer = demo.classifier(accelerator)
    images, labels = (x[:32] for x in et.datasets.digits())
    with et.record() as rec:
        demo.train_step(model, optimizer, images, labels, accelerator)
    copies = [(event.device, event.nbytes) for event in rec.events if event.kind == "copy"]
    there = str(accelerator)
    assert copies == [(there, 32 * 64 * 4), (there, 32 * 8), ("cpu", 16), ("cpu", 4)]
    assert {event.device for event in rec.events if event.kind in ("kernel", "alloc")} == {there}


class Broken(edutensor_cpu.CpuKernels):
    def matmul(self, out, a, b):
        raise DeviceError("the driver gave up")


def test_a_device_that_fails_does_not_stop_the_others(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(demo, "EPOCHS", 1)
    et.register_device(
        "broken", dataclasses.replace(edutensor_cpu.make_backend(), kernels=Broken())
    )
    page = tmp_path / "step.html"
    assert main(["demo", "--device", "broken", "--device", "cpu", "--output", str(page)]) == 1
    assert "failed: the driver gave up" in capsys.readouterr().err
    assert page.exists()


def test_a_bad_output_is_refused_before_training(tmp_path, capsys):
    assert main(["demo", "--output", str(tmp_path / "missing" / "step.html")]) == 2
    assert capsys.readouterr().out == ""
