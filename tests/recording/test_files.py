"""Saved recordings: they come back whole, and no file can do more than raise a clear error."""

import json
import math
import random
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import edutensor as et
from edutensor import viz
from edutensor.recording import files
from tests.recording import programs

FIXTURE = Path(__file__).with_name("format-1.json")
VIEWS = ("graph", "placement", "conversions", "memory", "timeline")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "recording.json"


def draw_all(rec):
    rec.summary()
    for view in [*(getattr(viz, name)(rec) for name in VIEWS), viz.compare(rec, rec)]:
        assert view._scene.marks
        assert view.text(0) and view.text(view.steps // 2) and view.text()


@pytest.mark.parametrize(
    "name", ["moving", "crossing", "converting", "fragmenting", "hostile", "nothing"]
)
def test_a_recording_comes_back_whole(name, path):
    rec = getattr(programs, name)()
    rec.save(path)
    assert et.load_recording(str(path)).log == rec.log


def test_a_training_step_comes_back_whole(device, path):
    rec = programs.training(device)
    rec.save(path)
    assert et.load_recording(path).log == rec.log


def test_numbers_that_json_lacks_are_saved_in_strict_json(path):
    with et.record() as rec:
        et.tensor([math.nan, math.inf, -math.inf, -0.0])
    rec.save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    assert str(et.load_recording(path).log.tensors[0].values) == "(nan, inf, -inf, -0.0)"


def test_a_file_of_format_1_opens_without_its_device():
    rec = et.load_recording(FIXTURE)
    assert "lab:0" not in map(str, et.devices())
    uploads = [(e.device, e.nbytes) for e in rec.events if e.name == "upload"]
    assert uploads[:2] == [("lab:0", 24), ("lab:0", 8)]
    assert rec.log.refusals[0].nbytes == 4000
    assert rec.events[0].source.text == 'model.to("lab:0")'
    draw_all(rec)


@pytest.mark.parametrize(
    ("version", "layers"), [(2, ["Linear (0)", "out"]), (3, ["Linear (encoder.0)", "decoder.out"])]
)
def test_a_later_format_opens_with_its_modules(version, layers, path):
    rec = et.load_recording(FIXTURE.with_name(f"format-{version}.json"))
    assert [row[0] for row in viz.gradients(rec)._table(0)[1:]] == layers
    states = [x for x in rec.log.storages if x.role == "optimizer state"]
    assert [rec.log.modules[x.module].name for x in states] == ["0", "0"]
    draw_all(rec)
    rec.save(path)
    assert et.load_recording(path).log == rec.log


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_has_saved_again_opens(encoding, path):
    text = json.dumps(json.loads(FIXTURE.read_text()), indent=2, sort_keys=True, ensure_ascii=False)
    path.write_text(text, encoding=encoding, newline="\r\n")
    assert et.load_recording(path).log == et.load_recording(FIXTURE).log


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not an edutensor recording"),
        (b"\x89PNG\r\n\x1a\n", "not an edutensor recording"),
        (b'{"traceEvents": []}', "JSON of another kind"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"format": "edutensor recording", "version": 1, "eve', "damaged: it is not whole"),
        (b'{"format": "edutensor recording", "version": 4, "new": 0}', "format 4, from a newer"),
        (b'{"format": "edutensor recording"}', "version is not a version number"),
        (
            b'{"format": "edutensor recording", "version": 1, "events": [{}]}',
            r"events\[0\].device is missing",
        ),
    ],
    ids=range(8),
)
def test_a_bad_file_gets_a_clear_error(data, message, path):
    path.write_bytes(data)
    with pytest.raises(ValueError, match=message):
        et.load_recording(path)


@pytest.mark.parametrize("limit", ["_LARGEST_FILE", "_MOST_VALUES"])
def test_a_huge_file_is_refused_before_it_is_parsed(limit, path, monkeypatch):
    monkeypatch.setattr(files, limit, 100)
    with pytest.raises(ValueError, match="larger than any"):
        et.load_recording(FIXTURE)
    with pytest.raises(ValueError, match="Record less"):
        programs.crossing().save(path)


ODD = [
    None,
    True,
    -1,
    0,
    1,
    2,
    7,
    30,
    2**62,
    10**30,
    10**40,
    0.5,
    1e8,
    math.nan,
    "",
    "cpu",
    "op",
    "copy",
]
ODD += [
    "grad",
    "free",
    "cast",
    "x" * 3000,
    "\ud800\0<",
    "sim:²",
    [],
    [0],
    [0] * 3,
    [2**40] * 2,
    {},
    [[]],
]


def places_in(content):
    keys = content if isinstance(content, dict) else range(len(content))
    for key in keys:
        yield content, key
        if isinstance(content[key], dict | list):
            yield from places_in(content[key])


def mutated(text, chance):
    """A file with a few values changed. Fields are chosen by name, so that rare ones get a turn."""
    content, by_name = json.loads(text), {}
    for holder, key in places_in(content):
        by_name.setdefault(key, []).append(holder)
    for key in chance.sample(list(by_name), chance.randint(1, 2)):
        holder, other, way = (
            chance.choice(by_name[key]),
            chance.choice(by_name[key]),
            chance.random(),
        )
        if way < 0.15 and isinstance(holder, dict):
            del holder[key]
        elif way < 0.45:
            holder[key] = json.loads(json.dumps(other[key]))
        else:
            alike = [value for value in ODD if type(value) is type(holder[key])]
            holder[key] = chance.choice(alike if alike and way < 0.9 else ODD)
    return json.dumps(content)


def survives(seed, path):
    """Whether a damaged file still opens. If it does, every view must draw it."""
    path.write_text(mutated(FIXTURE.read_text(), random.Random(seed)))
    try:
        rec = et.load_recording(path)
    except ValueError as error:
        assert path.name in str(error)
        return False
    draw_all(rec)
    return True


def test_whatever_opens_is_safe_for_every_view(path):
    opened = sum(survives(seed, path) for seed in range(90))
    assert 15 < opened < 75  # both ways were really tried


def test_flipped_and_cut_bytes_raise_nothing_but_the_clear_error(path):
    chance, data, refused = random.Random(0), FIXTURE.read_bytes(), 0
    for turn in range(100):
        at = chance.randrange(len(data))
        path.write_bytes(data[:at] + (chance.randbytes(1) + data[at + 1 :]) * (turn % 4 > 0))
        try:
            et.load_recording(path)
        except ValueError as error:
            refused += path.name in str(error)
    assert refused > 80


UNUSUAL = """
x.topk(2); x.max(1); x.split(1); et.cat([x, x]); et.stack([x, x]).flip(0); x[x > 0]; x[[0, 0], ::-1]
y = x * 2; v = y[0]; y += 1; v.mul_(3); y[1, 1:] = x[0, :2]; (v.sum() + y.sum()).backward()
et.zeros(0, 3, device=x.device).half().cpu().sum(); et.zeros((), device=x.device).item()
z = et.ones(4); z.set_(et.zeros(2)); z.mutable_data(x.device, (5,)); z.copy_(et.ones(5))
copy.deepcopy(x); pickle.loads(pickle.dumps(x)); repr(x); np.from_dlpack(x.detach(), device="cpu")
et.from_blob(bytearray(16), (2,), dtype="float32") + 1; et.from_dlpack(np.ones(2)[::-1]) * 2
s = x.to_sparse(); (s.detach().to_sparse_csr() @ x.T).sum().backward(); s.cpu()
s = x.to_sparse(); s.coalesce().to_sparse_csr().to_dense().sum().backward()
g, = et.autograd.grad((x ** 3).sum(), x, create_graph=True); g.sum().backward(); x.data = x.data * 2
h = x.exp(); h.retain_grad(); h.register_hook(lambda g: g * 2); h.sum().backward(retain_graph=True)
(x.to("sim:0", "float16", blocking=False).float() * np.ones(3, "f4")).sum().backward()
""".strip().splitlines()


@pytest.mark.parametrize("line", UNUSUAL, ids=range(len(UNUSUAL)))
def test_unusual_programs_are_recorded_saved_and_drawn(line, path):
    names = {name: import_module(name) for name in ("copy", "pickle")}
    x = et.randn(2, 3, device="sim:1", requires_grad=True)
    with et.record() as rec:
        exec(line, names | {"et": et, "np": np, "x": x})
    rec.save(path)
    assert et.load_recording(path).log == rec.log
    draw_all(rec)
