import dataclasses
import io
import json
import math
import os
import pickle
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import edutensor as et
import edutensor.nn.functional as F
import edutensor_sim
from edutensor import nn, optim
from tests.models.networks import cnn, examples, transformer


def plain(x):
    """Something that `==` can compare, in which types and order count."""
    if isinstance(x, dict):
        return [(key, plain(value)) for key, value in x.items()]
    if isinstance(x, list | tuple):
        return type(x), [plain(item) for item in x]
    return (x.dtype, x.shape, x.requires_grad, x.tolist()) if et.is_tensor(x) else repr(x)


def saved(obj):
    et.save(obj, file := io.BytesIO())
    return file.getvalue()


def loaded(data, *args):
    return et.load(io.BytesIO(data), *args)


def sample():
    """What `format_1.safetensors` holds. That file is never written again."""
    grid = et.arange(6).view(2, 3)
    return {
        "model": {"w": et.tensor([[0.5, -2.0]], requires_grad=True), "steps": et.tensor(2**40)},
        "dtypes": [grid.to(name) for name in ("bool", "uint8", "int32", "float16", "float64")],
        "views": (grid.T, grid[:, ::-1], grid[:0], grid[0].expand(2, 3)),
        "model.w": et.tensor(7.0),
        3: {(1, "a"): None, "tensor": True},
        "numbers": [0.1, 2**70, math.inf, math.nan, "naïve <b>", (), {}],
    }


@pytest.mark.parametrize("name", ["run.pt", "run.st"])
def test_everything_comes_back_as_it_was(tmp_path, name):
    et.save(sample(), tmp_path / name)
    assert plain(et.load(str(tmp_path / name), weights_only=True)) == plain(sample())
    assert os.listdir(tmp_path) == [name]


def test_a_file_of_the_first_format_still_opens():
    assert plain(et.load(Path(__file__).with_name("format_1.safetensors"))) == plain(sample())


@pytest.mark.parametrize("make", [lambda: et.ones(2), dict, lambda: {"__metadata__": et.ones(1)}])
def test_odd_things_at_the_top_come_back(make):
    assert plain(loaded(saved(make()))) == plain(make())


def test_tensors_return_to_their_device_unless_another_is_given(device):
    data = saved([et.arange(4.0, device=device)[::2]])
    assert [(x.device, x.tolist()) for x in loaded(data)] == [(device, [0, 2])]
    assert loaded(data, "sim:0")[0].device is et.device("sim:0")


def test_a_device_that_is_not_here_suggests_map_location():
    data = saved(et.ones(1, device="sim:1")).replace(b"sim:1", b"tpu:0")
    with pytest.raises(RuntimeError, match=r"saved from tpu:0.*map_location='cpu'"):
        loaded(data)
    assert loaded(data, "cpu").tolist() == [1]


def test_any_safetensors_file_loads_on_the_default_device():
    with et.device("sim:1"):
        x = loaded(safetensors.numpy.save({"x": np.array([-3], np.int16)}))["x"]
    assert (x.dtype, str(x.device), x.tolist()) == (et.int16, "sim:1", [-3])


@pytest.mark.parametrize("network", [cnn, transformer])
def test_weights_pass_to_pytorch_and_back(tmp_path, network):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    ours, theirs, again, path = network(et), network(torch), network(et), tmp_path / "weights"
    x = examples(network)[0]
    ours(et.tensor(x))  # so that batch norm has statistics
    et.save(ours.state_dict(), path)
    theirs.load_state_dict(load_file(path))
    expected = theirs.eval()(torch.tensor(x)).detach()
    np.testing.assert_allclose(ours.eval()(et.tensor(x)).detach(), expected, atol=1e-4)
    save_file({key: value.clone() for key, value in theirs.state_dict().items()}, path)
    again.load_state_dict(et.load(path))
    assert plain(again.state_dict()) == plain(ours.state_dict())


@pytest.mark.parametrize("kind", [lambda p: optim.SGD(p, 0.1, momentum=0.9), optim.AdamW])
def test_a_resumed_run_equals_an_unbroken_one(device, kind):
    data = et.utils.data.TensorDataset(*et.datasets.moons(16, device=device))

    def start():
        model = nn.Sequential(nn.Linear(2, 6), nn.BatchNorm1d(6), nn.Dropout(), nn.Linear(6, 2))
        optimizer = kind(model.to(device).parameters())
        return model, optimizer, optim.lr_scheduler.CosineAnnealingLR(optimizer, 4)

    def train(model, optimizer, schedule, epochs):
        for epoch in epochs:
            et.manual_seed(epoch)
            for x, y in et.utils.data.DataLoader(data, 8, shuffle=True):
                optimizer.zero_grad()
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
            schedule.step()

    unbroken, resumed = start(), start()
    train(*unbroken, range(2))
    states = loaded(saved([part.state_dict() for part in unbroken]), "cpu")
    for part, state in zip(resumed, states, strict=True):
        part.load_state_dict(state)
    for run in (unbroken, resumed):
        train(*run, range(2, 4))
    assert [plain(x.state_dict()) for x in resumed] == [plain(x.state_dict()) for x in unbroken]


@pytest.mark.parametrize(
    ("obj", "phrase"),
    [
        (lambda: nn.ReLU(), "state_dict"),
        (lambda: {"run": [len]}, "'run.0' is of type"),
        (lambda: [et.eye(2).to_sparse()], "to_dense"),
        (lambda: (loop := []).append(loop) or loop, "contains itself"),
    ],
)
def test_what_cannot_be_saved_is_named_and_the_old_file_stays(tmp_path, obj, phrase):
    et.save("old", path := tmp_path / "run.safetensors")
    with pytest.raises((TypeError, ValueError), match=phrase):
        et.save(obj(), path)
    assert et.load(path) == "old"


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_saving_through_a_link_leaves_the_new_checkpoint_at_its_target(tmp_path):
    et.save("old", path := tmp_path / "run")
    (tmp_path / "latest").symlink_to(path)
    et.save("new", tmp_path / "latest")
    assert et.load(path) == "new"


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_what_is_not_a_file_is_never_replaced(tmp_path):
    with pytest.raises(IsADirectoryError):
        et.save(1, tmp_path)
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        et.save("through", pipe)
        assert et.load(reader) == "through"
    assert pipe.is_fifo()


def test_a_device_that_lacks_the_dtype_is_named_and_the_file_is_not_blamed():
    backend = edutensor_sim.make_backend()
    narrow = dataclasses.replace(backend.description, dtypes=("bool", "int64", "float32"))
    device = et.register_device("singles", dataclasses.replace(backend, description=narrow))
    with pytest.raises(RuntimeError, match="singles") as caught:
        loaded(saved(et.ones(1).double()), device)
    assert "damaged" not in str(caught.value)


def with_outline(outline):
    return safetensors.numpy.save({"x": np.ones(1)}, {"edutensor": json.dumps(outline)})


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        (lambda: b"", "has 0 bytes"),
        (lambda: b"version https://git-lfs", "Git LFS pointer"),
        (lambda: b"\n<!DOCTYPE html>", "web page"),
        (lambda: b"id,label", "not a safetensors checkpoint.*id,label"),
        (lambda: pickle.dumps({}), "pickle.load"),
        (lambda: b"PK\x03\x04" + bytes(30), "cut off"),
        (lambda: saved(sample())[:-1], "cut off"),
        (lambda: saved(sample())[:40], "cut off"),
        (lambda: safetensors.numpy.save({"x": np.ones(1, "u8")}), "'x'.*U64"),
        (lambda: with_outline({"version": 2}), "format 2.*Upgrade"),
        (lambda: with_outline({"version": 1, "root": {"tensor": "y"}}), "damaged"),
    ],
)
def test_a_foreign_or_cut_off_file_is_explained(data, phrase):
    with pytest.raises(RuntimeError, match=phrase):
        loaded(data())


def with_added(path, obj, *names):
    """Save, and then add tensors as another tool would: it keeps the metadata as it finds it."""
    et.save(obj, path)
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    tensors = safetensors.numpy.load(path.read_bytes()) | dict.fromkeys(names, np.array([7]))
    path.write_bytes(safetensors.numpy.save(tensors, metadata))
    return path


def test_tensors_that_another_tool_added_are_loaded_where_their_names_lead(tmp_path):
    w, new = et.ones(1), et.tensor([7])
    run = {"model": {"0.w": w}, "all": [{"w": w}]}
    found = et.load(with_added(tmp_path / "run", run, "model.0.scale", "all.0.b", "ema.w"))
    expected = {"model": {"0.w": w, "0.scale": new}, "all": [{"w": w, "b": new}], "ema.w": new}
    assert plain(found) == plain(expected)


@pytest.mark.parametrize("obj", [[1], {"extra": 1}])
def test_an_added_tensor_that_has_no_place_is_named(tmp_path, obj):
    with pytest.warns(UserWarning, match=r"added \['extra'\].*load_file"):
        assert et.load(with_added(tmp_path / "run", obj, "extra")) == obj


def peak_of(run):
    tracemalloc.start()
    try:
        return run(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("count", [1, 16])
@pytest.mark.parametrize("is_open", [False, True], ids=["path", "open file"])
@pytest.mark.parametrize("name", ["run", "run.pt"])
def test_no_second_copy_of_a_checkpoint_is_held(tmp_path, count, is_open, name):
    size, path = 2**25, tmp_path / name
    tensors = [et.arange(size // 8 // count)[None] for _ in range(count)]
    with path.open("wb") as file:
        assert peak_of(lambda: et.save(tensors, file if is_open else path))[1] < size / 8
    with path.open("rb") as file:
        found, peak = peak_of(lambda: et.load(file if is_open else path))
    assert peak < size * 1.25
    assert all(et.equal(a, b) for a, b in zip(found, tensors, strict=True))


@pytest.mark.parametrize("start", [b"", b"PK\x03\x04", b"id,label{", b"\x10" + bytes(7) + b"{x"])
def test_a_huge_file_that_is_no_checkpoint_is_refused_by_its_header(tmp_path, start):
    (path := tmp_path / "video").write_bytes(start)
    os.truncate(path, 2**28)

    def refuse(source):
        with pytest.raises(RuntimeError, match=r"safetensors|damaged"):
            et.load(source)

    with path.open("rb") as file:
        assert peak_of(lambda: (refuse(path), refuse(file)))[1] < 2**20
        assert file.tell() < 100


def test_a_file_that_was_opened_as_text_is_explained():
    with pytest.raises(TypeError, match='"rb"'):
        et.load(io.StringIO("text"))


def test_damaged_files_load_or_are_refused_by_name():
    dice, whole, outcomes = random.Random(0), saved(sample()), set()
    for _ in range(600):
        data = bytearray(whole)
        data[dice.randrange(len(data))] = dice.choice(b'019-.,:"[]{}et\xff')
        try:
            loaded(bytes(data))
            outcomes.add("loaded")
        except RuntimeError as error:
            outcomes.add("The file" in str(error))
    assert outcomes == {"loaded", True}


def test_bfloat16_passes_from_pytorch_and_back_bit_for_bit(tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    every = torch.arange(-(2**15), 2**15).to(torch.int16).view(torch.bfloat16).view(256, 256)
    save_file({"w": every}, tmp_path / "w.safetensors")
    ours = et.load(tmp_path / "w.safetensors")
    assert ours["w"].dtype is et.bfloat16
    assert ours["w"].numpy().tobytes() == every.view(torch.int16).numpy().tobytes()
    et.save(ours, tmp_path / "back.safetensors")
    back = load_file(tmp_path / "back.safetensors")["w"]
    assert back.dtype is torch.bfloat16 and back.view(torch.int16).equal(every.view(torch.int16))
