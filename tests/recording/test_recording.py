"""A recording watches without touching: results, memory, clocks and threads stay as they are."""

import dataclasses
import gc
import pickle
import subprocess
import sys
import threading
import weakref

import pytest

import edutensor as et
from edutensor.ops.nonblocking import ArrivingStorage
from edutensor.plugin import CachingAllocator, watched
from edutensor_sim import make_backend
from tests.recording import programs


def ops(rec):
    return [event.name for event in rec.events if event.kind == "op"]


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def three_steps(device):
    """The results of some training, with the memory figures after each step."""
    et.manual_seed(1)
    et.empty_cache()
    et.reset_peak_memory_stats()
    model, (images, labels) = programs.mlp(device), programs.batch()
    optimizer = et.optim.Adam(model.parameters())
    return [
        (
            programs.train_step(model, optimizer, images, labels, device),
            et.memory_stats(device),
            et.memory_stats("cpu"),
        )
        for _ in range(3)
    ]


def test_recording_changes_no_result_and_no_memory_figure(device, no_collector):
    plain = three_steps(device)
    with et.record():
        recorded = three_steps(device)
    with et.record(), et.record():
        twice = three_steps(device)
    assert recorded == twice == plain


def test_a_recording_holds_no_tensor_alive(no_collector):
    with et.record() as rec:
        x = et.ones(3, requires_grad=True)
        y = (x * x).exp()
        y.sum().backward()
        gone = [weakref.ref(each) for each in (x, y, x.grad, x.storage(), y.storage())]
        del x, y
        assert [reference() for reference in gone] == [None] * 5
    assert all(storage.died is not None for storage in rec.log.storages)


def test_a_recording_holds_no_tensor_through_an_exception(no_collector):
    before = et.memory_stats("sim:0").allocated
    try:
        with et.record() as rec:
            et.ones(2, 3, device="sim:0").sum(dim=7)
    except IndexError:
        pass
    assert et.memory_stats("sim:0").allocated == before
    assert rec.events[-1].error


def test_the_programs_own_locals_are_left_whole():
    x = et.ones(1)
    seen = locals()
    with et.record():
        x + 1
    assert seen["x"] is x


def test_reading_values_does_not_move_the_simulated_clock():
    def times(values):
        events = programs.training(values=values).events
        return [(x.name, x.issued, x.start, x.end) for e in events for x in e.activities]

    assert times(True) == times(False) != []


def test_a_pending_download_is_left_pending(accelerator):
    x = et.ones(2, device=accelerator)
    with et.record() as rec:
        y = x.to("cpu", blocking=False)
        y.view(1, 2)
    assert isinstance(y.storage(), ArrivingStorage)
    assert "sync" not in [event.kind for event in rec.events]
    assert y.tolist() == [1, 1]


def test_a_device_that_cannot_download_yet_is_still_recorded():
    backend = make_backend()
    backend.allocator.download = None
    device = et.register_device("own", backend)
    with et.record() as rec:
        et.ones(2, device=device) + 1
    assert ops(rec) == ["ones", "add"]
    assert not any(tensor.values for tensor in rec.log.tensors)


def test_the_allocator_is_not_asked_anything_while_the_collector_runs(no_collector):
    class Touchy(CachingAllocator):
        is_collecting = was_asked = False

        def reserved(self):
            self.was_asked |= self.is_collecting
            return super().reserved()

    backend = make_backend()
    allocator = Touchy(backend.allocator)
    device = et.register_device("own", dataclasses.replace(backend, allocator=allocator))
    with et.record() as rec:
        cycle = [et.ones(2, device=device)]
        cycle.append(cycle)
        del cycle
        allocator.is_collecting = True
        gc.collect()
        allocator.is_collecting = False
    assert (rec.events[-1].kind, rec.events[-1].reserved) == ("free", 256)
    assert not allocator.was_asked


def test_a_recording_belongs_to_its_thread():
    x, theirs = et.ones(2), []

    def work():
        x.tanh()
        with et.record() as own:
            x.sin()
        theirs.extend(ops(own))

    with et.record() as rec:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        x.exp()
    assert (ops(rec), theirs) == (["exp"], ["sin"])


def test_recordings_nest():
    x = et.ones(2, requires_grad=True)
    with et.record() as outer:
        x.exp()
        with et.record() as inner:
            x.to("sim:0").mean().backward()
        x.sin()
    assert ops(outer) == ["exp", *ops(inner), "sin"]
    facts = [
        [(e.kind, e.name, e.source) for e in rec.events if e.kind in ("grad", "copy")]
        for rec in (outer, inner)
    ]
    assert facts[0] == facts[1] != []


def test_recordings_may_end_out_of_order():
    first, second, x = et.record(), et.record(), et.ones(1)
    a, b = first.__enter__(), second.__enter__()
    first.__exit__(None, None, None)
    x.exp()
    second.__exit__(None, None, None)
    assert (ops(a), ops(b), watched()) == ([], ["exp"], False)


def test_one_record_object_cannot_run_twice_at_once():
    recorder = et.record()
    with recorder, pytest.raises(RuntimeError, match="running already"), recorder:
        pass
    assert not watched()


def test_a_recording_can_be_read_while_it_runs(device):
    with et.record() as rec:
        x = et.ones(2, device=device)
        assert ops(rec) == ["ones"]
        x.exp()
    assert ops(rec) == ["ones", "exp"]


def test_an_interrupt_at_any_kernel_leaves_a_whole_recording(tmp_path):
    backend, callbacks, fuse = make_backend(), list(gc.callbacks), [-1]
    elementwise = backend.kernels.elementwise

    def interrupting(*arguments):
        fuse[0] -= 1
        if fuse[0] == 0:
            raise KeyboardInterrupt
        elementwise(*arguments)

    backend.kernels.elementwise = interrupting
    device = et.register_device("own", backend)
    model, (images, labels) = programs.mlp(device), programs.batch()
    optimizer = et.optim.SGD(model.parameters(), lr=0.1)
    for fuse[0] in range(1, 16):
        with pytest.raises(KeyboardInterrupt), et.record() as rec:
            programs.train_step(model, optimizer, images, labels, device)
        assert not watched() and gc.callbacks == callbacks
        rec.save(tmp_path / "cut.json")
        assert et.load_recording(tmp_path / "cut.json").log.error == "KeyboardInterrupt"


@pytest.mark.parametrize("limit", range(1, 150, 7))
def test_a_recording_says_when_it_reaches_its_limit(limit, tmp_path):
    model, (images, labels) = programs.mlp(), programs.batch()
    optimizer = et.optim.Adam(model.parameters())
    with pytest.warns(UserWarning, match=f"limit of {limit} events"), et.record(limit=limit) as rec:
        model.to("sim:0")
        programs.train_step(model, optimizer, images, labels, "sim:0")
    assert (len(rec.events), rec.truncated, watched()) == (limit, True, False)
    assert "reached its limit" in rec.summary()
    rec.save(tmp_path / "short.json")
    assert et.load_recording(tmp_path / "short.json").log == rec.log


def test_a_recording_of_exactly_its_limit_is_whole():
    with et.record(limit=3) as rec:
        x = et.ones(1)
    assert (len(rec.events), rec.truncated, x.item()) == (3, False, 1)


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="with record"):
        et.record(lambda: None)
    with pytest.raises(ValueError, match="positive"):
        et.record(limit=0)


def test_the_summary_counts_by_device():
    x = et.ones(256)
    with et.record() as rec:
        x.to("sim:0").half()
    assert repr(rec) == repr(rec.summary()) == rec.summary()
    assert rec.summary().splitlines() == [
        "A recording of 9 events",
        "device  op  grad  kernel  cast  sync  alloc  free  copy in  bytes in  peak above start",
        "sim:0    2     0       1     1     0      2     2        1     1 KiB           1.5 KiB",
    ]


def test_a_recording_survives_pickle():
    rec = programs.crossing()
    assert pickle.loads(pickle.dumps(rec)).log == rec.log


def test_importing_edutensor_loads_no_recorder():
    code = "from edutensor import record; import sys; "
    code += "print(*(name for name in sys.modules if '.recording.' in name))"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert loaded.stdout.split() == ["edutensor.recording.core"]


def test_a_device_keeps_the_capacity_that_it_had_when_it_was_recorded():
    device = et.register_device("small", make_backend(capacity=8192))
    with et.record() as rec:
        et.ones(1, device=device)
    et.set_capacity(device, 4096)
    assert [d.capacity for d in rec.log.devices if d.name == "small:0"] == [8192]
