import json

import pytest

import edutensor as et
from edutensor import viz
from edutensor.viz.scene import Scene
from edutensor.viz.scene.blocks import Lanes
from edutensor.viz.scene.marks import Label
from edutensor.viz.timeline_view.roofline import _draw_dots
from tests.recording import programs
from tests.viz.legibility import assert_legible, labels


def product(device):
    x = et.ones(512, 512, device=device)
    with et.record(values=False) as rec:
        (x @ x).sum().item()
    return viz.timeline(rec)


def spans(view):
    entries = view.to_chrome_trace()["traceEvents"]
    lanes = {e["tid"]: e["args"]["name"] for e in entries if e["name"] == "thread_name"}
    return [
        (lanes[e["tid"]], e["cat"], e["name"], e["ts"], e["dur"]) for e in entries if e["ph"] == "X"
    ]


def test_the_host_runs_ahead_and_then_waits():
    view = product("sim:0")
    assert "puts matmul in the queue of sim:0, and goes on" in view.text(0)
    assert "it starts 265 µs later" in view.text(1)
    assert "waits until sim:0 has caught up, to read a number" in view.text(2)
    launch, matmul, _, total, wait, *_ = spans(view)
    assert launch[:2] == ("host", "launch") and matmul[:3] == ("sim:0", "kernel", "matmul")
    assert matmul[4] == pytest.approx(2 + 2 * 512**3 / 1e6, rel=1e-3)
    assert wait[3] + wait[4] == pytest.approx(total[3] + total[4])


def test_simulated_times_say_so_and_never_vary():
    first, second = product("sim:0"), product("sim:0")
    assert "Simulated time" in labels(first) and "Measured time" not in labels(first)
    assert list(map(first.text, range(first.steps))) == list(map(second.text, range(first.steps)))
    assert first.kernel_source(0) is None


def test_opencl_is_measured_and_shows_its_kernel(opencl):
    view = product(opencl)
    assert "Measured time" in labels(view) and "Simulated time" not in labels(view)
    assert any(text.startswith("__kernel void matmul") for text in labels(view, 0))
    assert "__kernel" in view.kernel_source(0)
    assert any(span[:2] == (str(opencl), "kernel") and span[4] > 0 for span in spans(view))
    assert view.text() == product(opencl).text()
    assert_legible(view)


def test_a_long_compilation_is_squeezed():
    from dataclasses import replace

    from edutensor.recording.log import Activity

    log = programs.recorded("crossing").log
    kernel = next(event for event in log.events if event.kind == "kernel")
    work = (
        Activity("compile", "add.cl", "cpu", 0, 0, 2),
        Activity("run", "add", "sim:0", 2, 2.001, 2.002),
    )
    events = (replace(kernel, parent=None, device="cpu", activities=work),)
    view = viz.timeline(et.Recording(replace(log, events=events, tensors=())))
    assert {"compiling is not to scale", "compile", "add", "compiling", "2 s"} <= set(labels(view))
    assert_legible(view)


def test_the_hosts_own_kernels_are_measured():
    view = product("cpu")
    assert "the host runs matmul itself" in view.text(0)
    assert [span[:3] for span in spans(view)] == [
        ("host", "kernel", "matmul"),
        ("host", "kernel", "sum"),
    ]


def test_a_chrome_trace_keeps_the_two_clocks_apart(tmp_path):
    viz.timeline(programs.recorded("wasting")).save(tmp_path / "trace.json")
    entries = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    clocks = {e["pid"]: e["args"]["name"] for e in entries if e["name"] == "process_name"}
    by_name = {e["name"]: e for e in entries}
    assert clocks[by_name["matmul"]["pid"]] == "simulated time"
    assert clocks[by_name["tanh"]["pid"]] == "measured time"
    assert by_name["matmul"]["args"]["code"] == 'x = x @ weights.to("sim:0")'


@pytest.mark.parametrize("program", programs.ALL)
def test_every_step_is_legible(program):
    assert_legible(viz.timeline(programs.recorded(program)))


def test_a_copy_between_devices_shows_both_of_its_launches():
    x = et.ones(4, device="sim:0")
    et.synchronize("sim:0")
    with et.record() as rec:
        x.to("sim:1")
    assert labels(viz.timeline(rec), -2).count("host: launch") == 2


def test_a_module_has_the_flops_of_its_forward_and_its_backward():
    model = et.nn.Sequential(et.nn.Linear(100, 50, bias=False), et.nn.ReLU()).to("sim:0")
    x = et.ones(10, 100, device="sim:0")
    with et.record() as rec:
        model(x).sum().backward()
    view = viz.timeline(rec)
    rows = [line.split()[:5] for line in view.text().splitlines()]
    assert ["sim:0", "Linear", "(0)", "200", "k"] in rows  # two products of 2 * 10 * 100 * 50
    assert "Roofline: FLOPs per second" in labels(view)


def test_compared_timelines_have_lanes_on_one_axis():
    short, long = (programs.training(steps=steps, values=False) for steps in (1, 2))
    view = viz.compare(short, long, ("one", "two"))
    lanes = next(block for block in view._content.blocks if isinstance(block, Lanes))
    clock = lanes.data()
    ends = {lane["name"]: sum(lane["gaps"]) + lane["lengths"][-1] for lane in clock["lanes"]}
    assert ends["one: sim:0"] < 0.7 * ends["two: sim:0"] <= clock["span"]
    assert {"one: sim:0", "two: sim:0"} <= set(labels(view))
    assert_legible(view)


def test_each_letter_of_a_cluster_on_the_roofline_is_clear_of_all_dots():
    dots = {
        letter: (150.0 + 5 * (n % 3), 120.0 + 6 * (n // 3)) for n, letter in enumerate("ABCDEF")
    }
    scene = Scene()
    _draw_dots(scene, dots, [(54, 150), (200, 20), (300, 20)])
    letters = [mark for mark in scene.marks if isinstance(mark, Label)]
    assert [letter.text for letter in letters] == list(dots)
    for left, top, right, bottom in (letter.bounds() for letter in letters):
        assert not any(
            left - 4 < x < right + 4 and top - 4 < y < bottom + 4 for x, y in dots.values()
        )
