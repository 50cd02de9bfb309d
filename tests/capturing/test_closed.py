"""A step is replayed only if it is known to be closed. Any other runs eagerly, and says why."""

import concurrent.futures
import contextlib
import cProfile
import csv
import dataclasses
import enum
import functools
import io
import itertools
import logging
import math
import os
import random
import sys
import threading
import time
import tracemalloc
import types
import typing
import warnings
from collections.abc import Mapping
from datetime import datetime

import ipywidgets
import numpy as np
import pytest

import edutensor as et
from edutensor import nn
from tests.capturing.twins import compare

pytestmark = pytest.mark.filterwarnings("error::edutensor.CaptureWarning")


def values(step, calls=5):
    return [step(et.ones(1)).item() for _ in range(calls)]


def assert_follows(step, change):
    """The step multiplies by 2, and after the change by 5. Both come to be replayed."""
    assert values(step) == [2] * 5
    replays = step.replays
    change()
    assert values(step) == [5] * 5
    assert 0 < replays < step.replays


@contextlib.contextmanager
def one_warning(words):
    with pytest.warns(et.CaptureWarning, match=words) as said:
        yield
    (warning,) = (x for x in said if x.category is et.CaptureWarning)
    assert warning.filename == __file__


# Ordinary things are replayed


def test_widgets_are_followed():
    slider, box = ipywidgets.FloatSlider(2.0), ipywidgets.Dropdown(options=[1, 3], value=1)
    step = et.capture(lambda x: x * slider.value * box.value)
    assert_follows(step, lambda: setattr(slider, "value", 5))
    box.value = 3
    assert values(step) == [15] * 5


def test_an_environment_variable_is_followed(monkeypatch):
    monkeypatch.setenv("GAIN", "2")
    step = et.capture(lambda x: x * float(os.getenv("GAIN")))
    assert_follows(step, lambda: monkeypatch.setenv("GAIN", "5"))


def test_globals_that_a_subclass_of_dict_works_out_are_followed():
    class Namespace(dict):
        def __getitem__(self, name):
            return gains[0] if name == "gain" else super().__getitem__(name)

    gains = [2]
    assert_follows(et.capture(eval("lambda x: x * gain", Namespace())), lambda: gains.insert(0, 5))


def test_everyday_python_is_replayed():
    class Kind(enum.Enum):
        PLAIN, DOUBLED = 1, 2

    class Pair(typing.NamedTuple):
        left: typing.Any
        right: typing.Any

    @dataclasses.dataclass
    class Settings(typing.Generic[typing.AnyStr]):
        gain: float
        kind: Kind = Kind.PLAIN

        @functools.cached_property
        def unit(self):
            return 1

    @functools.lru_cache
    def mask(size):
        return et.ones(size)

    @contextlib.contextmanager
    def frozen():
        with et.no_grad():
            yield

    settings, logger = Settings(2.0), logging.getLogger(__name__)

    @et.capture
    def step(x):
        if x.ndim > 1 or isinstance(x, Mapping):
            warnings.warn("This branch is not taken.", stacklevel=1)
            logger.info("Nor is this one.")
            print(f"{x.shape} is no vector.")
        with frozen():
            pair = Pair(x * mask(1) * settings.unit, Settings(settings.gain))
        one = math.sqrt(np.prod(x.shape)) * np.exp(0) * np.ones(2).mean() * getattr(x, "unit", 1)
        return pair.left * pair.right.gain * float(one) * (settings.kind is Kind.PLAIN)

    values(step, 2)  # these fill the caches
    assert_follows(step, lambda: setattr(settings, "gain", 5.0))


def test_what_the_user_adds_to_our_classes_and_tensors_is_followed(monkeypatch):
    gains, layer, w = [2], nn.Identity(), et.ones(1)
    w._gain = 1
    monkeypatch.setattr(nn.Identity, "forward", lambda self, x: x.scaled())
    monkeypatch.setattr(et.Tensor, "scaled", lambda x: x * gains[0] * w._gain, raising=False)
    step = et.capture(lambda x: layer(x))
    assert_follows(step, lambda: gains.insert(0, 5))
    w._gain = 2
    assert values(step) == [10] * 5
    monkeypatch.setattr(nn.Identity, "forward", lambda self, x: x * gains[1])
    assert_follows(step, lambda: gains.insert(1, 5))


def test_callbacks_that_only_our_code_calls_are_followed():
    def scenario(capture):
        gains = dict.fromkeys(("hook", "backward", "grad"), 1.0)

        class Scaled(et.autograd.Function):
            forward = staticmethod(lambda ctx, x: x.clone())
            backward = staticmethod(lambda ctx, grad: grad * gains["backward"])

        layer = nn.Linear(1, 1)
        layer.register_forward_hook(lambda module, x, out: Scaled.apply(out) * gains["hook"])
        layer.weight.register_hook(lambda grad: grad * gains["grad"])
        step = capture(lambda x: (layer.zero_grad(), layer(x).sum().backward()))
        for name in gains:
            for gains[name] in (2.0, 2.0, 2.0, 2.0):
                yield step(et.ones(1)), layer.weight.grad

    assert compare(scenario) == 5


@pytest.mark.parametrize(
    "read",
    [
        lambda optimizer, w: optimizer.state[w]["step"],
        lambda optimizer, w: getattr(optimizer, "_".join(["param", "groups"]))[0]["lr"],
        lambda optimizer, w: len(repr(optimizer)),
        lambda optimizer, w: optimizer.gain,
    ],
)
def test_whatever_a_step_reads_of_an_optimizer_is_fresh(read):
    def scenario(capture):
        w = et.ones(1, requires_grad=True)
        optimizer, w.grad = et.optim.Adam([w]), et.ones(1)
        step = capture(lambda: et.ones(1) * read(optimizer, w))
        for optimizer.gain in (0.5, 0.25, 0.125):
            optimizer.param_groups[0]["lr"] = optimizer.gain
            optimizer.step()
            yield [step() for _ in range(5)]

    compare(scenario)


def test_a_model_that_picks_layers_by_name_is_replayed_with_a_schedule_of_the_users():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer0, self.layer1 = nn.Linear(1, 2), nn.Linear(2, 1)

        def forward(self, x):
            for n in range(2):
                x = getattr(self, f"layer{n}")(x)
            return x

    def scenario(capture):
        model = Model()
        optimizer, rates = et.optim.Adam(model.parameters(), 0.1), itertools.count(1)
        schedule = et.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 1 / next(rates))

        @capture
        def step(x):
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()
            schedule.step()

        yield [step(et.ones(1)) for _ in range(8)], model.state_dict()

    assert compare(scenario) == 5


def test_a_scaled_backward_is_replayed_while_the_scale_changes():
    def scenario(capture):
        w, scaler = et.ones(1, requires_grad=True), et.GradScaler("cpu", growth_interval=2)
        optimizer = et.optim.SGD([w], 0.1)
        backward = capture(lambda: scaler.scale((w * w).sum()).backward())
        for _ in range(8):
            optimizer.zero_grad()
            backward()
            scaler.step(optimizer)
            scaler.update()
            yield w, scaler.get_scale()

    assert compare(scenario) == 5


def test_code_that_only_the_first_call_runs_does_not_keep_a_step_eager():
    settings = {}

    def set_up():
        settings["gain"] = random.choice([2])

    @et.capture
    def step(x):
        if not settings:
            set_up()
        return x * settings["gain"]

    assert_follows(step, lambda: settings.update(gain=5))


def test_a_replay_does_not_read_a_large_array_that_it_can_merely_reach():
    images = np.zeros((4096, 784), np.float32)
    table, space = {"images": images, "gain": 2}, types.SimpleNamespace(images=images, one=1)

    class Model(nn.Module):
        def forward(self, x):
            return self.layers(x) * (len(self.pixels) // images.shape[0])

    model = Model()
    model.layers = nn.Sequential(nn.Identity())
    model.pixels = model.unnamed = model.layers.unnamed = images
    step = et.capture(lambda x: model(x) * table["gain"] * table.get("one", 1) * space.one)
    assert_follows(step, lambda: table.update(gain=5))
    images += 1
    replays = step.replays
    tracemalloc.start()
    try:
        assert values(step, 1) == [5]
        assert tracemalloc.get_traced_memory()[1] < images.nbytes / 10
    finally:
        tracemalloc.stop()
    assert step.replays == replays + 1


# Anything else stays eager


@pytest.fixture
def world(tmp_path):
    """A gain in each of the places that the search cannot read, and a function that sets them."""
    path, checkpoint = tmp_path / "gain.txt", tmp_path / "gain.pt"
    large, local, buffer = np.zeros(2**18), threading.local(), io.StringIO()

    def set_gain(gain):
        path.write_text(str(gain))
        et.save(gain, checkpoint)
        random.seed(gain)
        np.random.seed(gain)
        large[0] = local.gain = globals()["GAIN"] = gain
        buffer.write("x" * (gain - buffer.tell()))

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        yield types.SimpleNamespace(**locals())


@pytest.mark.parametrize(
    ("work", "named"),
    [
        (lambda x, w: x * float(w.path.read_text()), "`open`.*read_text"),
        (lambda x, w: x * np.loadtxt(w.path), "np.loadtxt"),
        (lambda x, w: x * et.load(w.checkpoint), "`load`.*et.load"),
        (lambda x, w: x * w.large[0], "numpy array of 2,097,152 bytes.*`large`"),
        (lambda x, w: x * w.local.gain, "_thread._local.*w.local.gain"),
        (lambda x, w: x * w.buffer.tell(), "StringIO.*`buffer`"),
        (lambda x, w: x * globals()["GAIN"], "`globals`"),
        (lambda x, w: x * values.__globals__["GAIN"], "`__globals__`"),
        (lambda x, w: x * random.random(), "random.Random.*random.random"),
        (lambda x, w: x * np.random.rand(), "np.random.rand"),
        (lambda x, w: x * np.random.default_rng(np.random.randint(9)).random(), "np.random"),
        (lambda x, w: next(w.pool.map(lambda y: y * GAIN, [x])), "w.pool.map"),  # noqa: F821
    ],
)
def test_a_step_that_reads_what_the_search_cannot_stays_eager(world, work, named):
    class Plain:  # unlike a namespace, whose every attribute counts
        pass

    w = Plain()
    vars(w).update(vars(world))
    step = et.capture(lambda x: work(x, w))
    with one_warning(named):
        for gain in (2, 5):
            world.set_gain(gain)
            expected = values(lambda x: work(x, w))
            world.set_gain(gain)
            assert values(step) == expected
    assert step.replays == 0


@pytest.mark.parametrize(
    ("clock", "named"),
    [
        (lambda: time.time(), "`time`.*time.time"),
        (lambda: datetime.now().year, "datetime.now"),
        (lambda: functools.partial(time.monotonic)(), "`monotonic`"),
        (lambda: et.memory_stats("cpu") and 1, "memory_stats"),
    ],
)
def test_a_step_that_reads_a_clock_or_a_counter_stays_eager_although_readings_agree(clock, named):
    step = et.capture(lambda x: x * (clock() > 0))
    with one_warning(named):
        assert values(step, 8) == [1] * 8
    assert step.replays == 0


class Effects:
    """Each method does one thing that a replay would not, and `total` counts them all."""

    def __init__(self, file):
        self.file, self.writer, self.rows, self.calls = file, csv.writer(file), [], 0
        self.ticks, self.logger = itertools.count(), logging.Logger("effects")
        self.logger.addHandler(logging.StreamHandler(file))

    def total(self):
        written = self.file.getvalue().count("\n")
        return written + len(self.rows) + self.calls + next(self.ticks)


@pytest.mark.parametrize(
    ("effect", "named"),
    [
        (lambda s: s.writer.writerow([1]), "_csv.writer.*writerow.*`writer`"),
        (lambda s: print(1, file=s.file), "StringIO.*print"),
        (lambda s: s.logger.warning("step"), "s.logger.warning"),
        (lambda s: s.rows.append(1), "changes `rows`.*s.rows.append"),
        (lambda s: next(s.ticks), "itertools.count.*`ticks`"),
        (lambda s: count(s), r"changes `calls`.*s.calls \+= 1"),
    ],
)
def test_no_side_effect_is_lost(effect, named):
    state = Effects(io.StringIO())
    step = et.capture(lambda x: (effect(state), x * 2)[1])
    with one_warning(named):
        assert values(step, 20) == [2] * 20
    assert (state.total(), step.replays) == (20, 0)


def count(s):
    s.calls += 1


def test_a_progress_bar_advances_at_every_call():
    bar = ipywidgets.IntProgress()

    @et.capture
    def step(x):
        bar.value += 1
        return x

    with one_warning("keeps running eagerly"):
        values(step, 8)
    assert bar.value == 8


def test_a_warning_of_the_steps_own_is_given_at_every_call():
    step = et.capture(lambda x: warnings.warn("mine", stacklevel=1) or x)
    with pytest.warns(UserWarning) as said:
        values(step, 6)
    assert sorted(x.category.__name__ for x in said) == ["CaptureWarning", *["UserWarning"] * 6]


def test_objects_that_look_alike_are_still_swapped():
    pair = [object(), object()]
    first, step = pair[0], et.capture(lambda x: pair.reverse() or x)
    with one_warning("changes `pair`"):
        values(step, 7)
    assert (pair[1], step.replays) == (first, 0)


def test_an_attribute_of_a_result_is_not_lost():
    @et.capture
    def step(x):
        y = x * 2
        y.note = "doubled"
        return y

    with one_warning("an attribute of its own"):
        assert [step(et.ones(1)).note for _ in range(5)] == ["doubled"] * 5


def test_a_write_that_the_step_reads_back_through_numpy_is_fresh():
    shared = et.ones(1)
    array = shared.numpy()
    step = et.capture(lambda x: shared.copy_(x) * float(array[0]))
    with one_warning("shares with numpy"):
        assert [step(et.tensor([n])).item() for n in (1.0, 1.0, 1.0, 3.0)] == [1, 1, 1, 9]


def test_a_step_is_eager_only_while_it_reaches_the_cause():
    step = et.capture(lambda x, log: x * 2)
    with one_warning("StringIO.*in this call"):
        step(et.ones(1), io.StringIO())
    assert [step(et.ones(1), None).item() for _ in range(5)] == [2] * 5
    assert step.replays == 2


# Debuggers and profilers


@contextlib.contextmanager
def hooked(get, put):
    called, earlier = [], get()

    def hook(frame, event, arg):
        called.append(frame.f_code.co_name)

    put(hook)
    try:
        yield lambda: called
        assert get() is hook
    finally:
        put(earlier)


@contextlib.contextmanager
def profiled():
    with cProfile.Profile() as profile:
        yield lambda: [getattr(x.code, "co_name", "") for x in profile.getstats()]


@pytest.mark.parametrize(
    "tool",
    [
        lambda: hooked(sys.getprofile, sys.setprofile),
        lambda: hooked(sys.gettrace, sys.settrace),
        profiled,
    ],
    ids=["profiler", "debugger", "cProfile"],
)
def test_it_works_under_a_tool_which_still_sees_the_step(tool):
    gains = [2]

    def helper(x):
        return x * gains[0]

    with tool() as called:
        assert_follows(et.capture(lambda x: helper(x)), lambda: gains.insert(0, 5))
    assert "helper" in called()


def test_a_debugger_can_stop_in_a_step_and_what_it_does_there_is_not_replayed(capsys):
    def commands(frame, event, arg):
        if frame.f_code is stop.__code__:
            print("stopped")
            print(frame.f_locals["y"].mul_(10))

    def stop(y):
        return y

    step, earlier = et.capture(lambda x: stop(x * 2)), sys.gettrace()
    values(step, 1)
    sys.settrace(commands)
    debugged = values(step, 1)
    sys.settrace(earlier)
    assert (debugged, values(step), step.replays) == ([20], [2] * 5, 3)
    assert capsys.readouterr().out == "stopped\ntensor([20.])\n"


def test_at_a_debuggers_prompt_where_no_call_is_reported_it_stays_eager():
    gains, results, earlier = [2], [], sys.gettrace()

    def helper(x):
        return x * gains[0]

    def prompt(frame, event, arg):
        for gains[0] in (2, 5):
            results.extend(values(step))

    step = et.capture(lambda x: helper(x))
    with one_warning("debugger"):
        sys.settrace(prompt)
        helper(1)
        sys.settrace(earlier)
    assert results == [2] * 5 + [5] * 5
