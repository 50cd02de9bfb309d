"""Batches, waits, timings, and what happens when something goes wrong."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest

import edutensor as et
from edutensor.plugin import OutOfMemoryError
from edutensor_webgpu import DeviceLostError, ShaderError, elementwise
from edutensor_webgpu.timing import Times, align
from tests.opencl.processes import output_of


def counting(device, method):
    driver = device.backend.queue.driver
    return patch.object(driver, method, wraps=getattr(driver, method))


def test_launches_are_submitted_together_and_a_read_waits_once(webgpu):
    def work():
        x = et.tensor([1.0]).to(webgpu)
        for _ in range(100):
            x = x + 1
        return x.item()

    work()  # which compiles
    with counting(webgpu, "submit") as submit, counting(webgpu, "wait") as wait:
        assert work() == 101
        assert (submit.call_count, wait.call_count) == (2, 1)
        et.ones(1, device=webgpu)
        et.synchronize(webgpu)
        assert wait.call_count == 2


def test_a_host_that_never_reads_is_held_back(webgpu, monkeypatch):
    monkeypatch.setattr("edutensor_webgpu.commands._LONGEST_LEAD", 2**20)
    with counting(webgpu, "wait") as wait:
        for _ in range(4):
            et.ones(2**18).to(webgpu)
        assert wait.called


def test_a_recording_has_the_devices_copies_and_kernels_in_order(webgpu):
    if not webgpu.backend.queue.driver.tick:
        pytest.skip("this adapter has no timestamps")
    with et.record() as recording:
        x = et.ones(40, 40).to(webgpu)
        for _ in range(70):  # more than one batch
            x = x * 1
        assert (x @ x).sum().item() == 64_000
    runs = [x for event in recording.events for x in event.activities if x.kind == "run"]
    assert [x.name for x in runs] == [
        "upload",
        *["multiply"] * 70,
        "matmul_tiled",
        "sum",
        "download",
    ]
    assert {x.device for x in runs} == {str(webgpu)}
    moments = [moment for x in runs for moment in (x.start, x.end)]
    assert moments == sorted(moments) and all(x.issued <= x.start for x in runs)
    assert runs[-3].end > runs[-3].start
    assert "fn matmul_tiled" in recording.log.programs[runs[-3].program]


@pytest.mark.parametrize(("submitted", "start"), [(12, 12), (49, 45)])
def test_kernels_keep_their_lengths_even_if_the_host_was_held_up_in_submitting(submitted, start):
    stamps = np.array([0, -1, 700, 704, 704, 710], np.int64).view(np.uint8)
    align([times := Times(10, submitted, stamps)], tick=0.5, now=50)
    assert times.spans == [[10, 10], [start, start + 2], [start + 2, start + 5]]


def test_an_adapter_without_timestamps_is_recorded_too(fresh):
    fresh.backend.queue.driver.tick = 0
    with et.record() as recording:
        assert et.ones(3).to(fresh).sum().item() == 3
    assert "fresh:0" in str(et.viz.timeline(recording))


def test_float64_and_too_large_a_tensor_are_refused_and_work_goes_on(webgpu):
    x = et.ones(3, device=webgpu)
    with pytest.raises((TypeError, RuntimeError), match=r"webgpu:\d .* has no float64"):
        x.double()
    with pytest.raises(OutOfMemoryError, match=r"at most [\d,]+ bytes in one tensor"):
        et.empty(2**30, device=webgpu)
    assert x.sum().item() == 3


def test_a_shader_error_has_the_compilers_words_and_loses_nothing(webgpu, monkeypatch):
    x = et.ones(11, 13, 2, device=webgpu) * 2
    with monkeypatch.context() as change:
        change.setattr(elementwise, "compute_text", lambda *_: "fn compute(i: u32) { oops(); }")
        with pytest.raises(ShaderError, match=r"(?s)shader for cos.*oops"):
            x.cos()
    assert x.sum().item() == 572


def test_a_lost_device_says_so_each_time_and_other_devices_go_on(fresh, webgpu):
    x = et.ones(3, device=fresh) + 1
    fresh.backend.queue.driver.child.kill()  # wgpu aborts when it meets a lost device
    for work in (x.tolist, x.exp, lambda: et.ones(1).to(fresh)):
        with pytest.raises(DeviceLostError, match="restart Python"):
            work()
    del x, work
    et.empty_cache(fresh)
    et.synchronize(webgpu)
    assert et.ones(3, device=webgpu).sum().item() == 3


def test_threads_take_turns(webgpu):
    def count(start):
        x = et.tensor([float(start)], device=webgpu)
        return [(x := x + 1).item() for _ in range(30)][-1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [30, 31, 32, 33]


def test_an_interrupt_as_a_launch_ends_leaves_the_device_to_other_threads(webgpu):
    def interrupt(frame, event, _):
        is_exit = (event, frame.f_code.co_name) == ("call", "__exit__")
        if is_exit and frame.f_back.f_code.co_name == "launch":
            raise KeyboardInterrupt

    x = et.ones(1, device=webgpu).add_(1)  # which compiles
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyboardInterrupt) as kept:  # as a notebook keeps its last traceback
            sys.setprofile(interrupt)
            try:
                x.add_(1)
            finally:
                sys.setprofile(None)
        try:
            assert pool.submit(x.item).result(timeout=60) == 3
        finally:
            del kept


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="this sends signals, and forks")
def test_interrupts_a_fork_and_an_exit_in_mid_work_do_no_harm(webgpu):
    script = """
        import os, random, signal, edutensor as et
        x, armed = et.zeros(1, device="webgpu"), False
        def interrupt(*_):
            if armed:
                raise KeyboardInterrupt
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
        random.seed(0)
        for _ in range(200):
            x.zero_()
            done = 0
            try:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 4e-3))
                while done < 300:
                    x += 1
                    done += 1
                    if done % 20 == 0:
                        x.item()
                armed = False
            except KeyboardInterrupt:
                armed = False
            assert x.item() in (done, done + 1)
        if os.fork() == 0:
            try:
                x.item()
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        big = et.ones(300, 300, device="webgpu")
        big @ big @ big @ big
    """
    quiet = os.environ.get("PYTHONWARNINGS", "") + ",ignore::DeprecationWarning"
    assert "forked process" in output_of(script, PYTHONWARNINGS=quiet.strip(","))
