import collections
import io
import os
import pickle
import random
import struct
import tarfile
import zipfile

import numpy as np
import pytest

import edutensor as et
from edutensor import nn
from tests.models.networks import cnn, examples, transformer

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
both_formats = pytest.mark.parametrize("as_zip", [True, False], ids=["zip", "stream"])


def sample(lib):
    grid, marked = lib.arange(12.0).view(3, 4), lib.ones(1)
    marked.note = "kept"
    return {
        "views": (grid, grid.T, grid[1:, ::2], grid[:0], grid[0].expand(2, 4), grid[2, 2]),
        "dtypes": [grid.to(getattr(lib, name)) for name in DTYPES.split()],
        "weights": [lib.nn.Parameter(grid), lib.nn.Parameter(lib.ones(2), requires_grad=False)],
        "tracked": lib.ones(2, requires_grad=True) * 2,
        "sparse": [grid.to_sparse(), grid.to_sparse_csr()],
        "shapes": [grid.shape, lib.empty(2, 3, device="meta"), lib.empty(0), marked],
        "names": [lib.float16, lib.device("cpu")],
        (1, "a"): [None, 2**70, 0.1, "naïve", {3}, b"\xff", 1j, collections.Counter("aab")],
    }


def facts(x):
    """Something that `==` can compare across the two libraries."""
    if isinstance(x, dict):
        return type(x), [(key, facts(value)) for key, value in x.items()]
    if isinstance(x, list | tuple):
        return type(x).__name__, [facts(item) for item in x]
    if not hasattr(x, "requires_grad"):
        return str(x).replace("edutensor", "torch")
    if "sparse" in str(x.layout):
        return facts(x.layout), facts(x.to_dense())
    layout = (x.stride(), x.storage_offset()) if x.numel() else None
    values = None if x.is_meta else x.tolist()
    kind = type(x).__name__, facts(x.dtype), x.requires_grad, getattr(x, "note", None)
    return kind, tuple(x.shape), layout, values


def assert_is_sample(found, lib):
    assert facts(found) == facts(sample(lib))
    found["views"][0][2, 2] = -1
    assert found["views"][1][2, 2] == found["views"][5] == found["weights"][0][2, 2] == -1


def saved(obj, as_zip=True):
    file = io.BytesIO()
    file.name = "run.pt"
    et.save(obj, file, _use_new_zipfile_serialization=as_zip)
    return file.getvalue()


def loaded(data, *args, **kwargs):
    return et.load(io.BytesIO(data), *args, **kwargs)


def rezipped(data, change=lambda name, data: data, compression=zipfile.ZIP_STORED):
    old = zipfile.ZipFile(io.BytesIO(data))
    with zipfile.ZipFile(out := io.BytesIO(), "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return out.getvalue()


def with_pickle(program):
    return rezipped(saved(et.ones(4)), lambda name, old: program if "pkl" in name else old)


@both_formats
def test_views_parameters_and_sizes_come_back(as_zip):
    assert_is_sample(loaded(saved(sample(et), as_zip)), et)


@both_formats
@pytest.mark.filterwarnings("ignore:Sparse")
def test_files_pass_from_pytorch_and_to_it(tmp_path, as_zip):
    torch, path = pytest.importorskip("torch"), tmp_path / "run.pth"
    for protocol in (2, 4):
        torch.save(
            sample(torch), path, pickle_protocol=protocol, _use_new_zipfile_serialization=as_zip
        )
        assert_is_sample(et.load(path), et)
    et.save(sample(et), path, _use_new_zipfile_serialization=as_zip)
    assert_is_sample(torch.load(path), torch)
    assert_is_sample(torch.load(path, mmap=as_zip), torch)
    odd = [et.arange(3, device="sim:0")[::-1], np.float32(0.5), b""]
    et.save(odd, path, _use_new_zipfile_serialization=as_zip)
    assert facts(torch.load(path)) == facts([torch.tensor([2, 1, 0]), 0.5, b""])


@pytest.mark.parametrize("network", [cnn, transformer])
def test_training_that_pytorch_began_goes_on_here_and_the_reverse(tmp_path, network):
    torch, x = pytest.importorskip("torch"), examples(network)[0]

    def step(lib, model, optimizer):
        optimizer.zero_grad()
        (loss := model.eval()(lib.tensor(x)).square().mean()).backward()
        optimizer.step()
        return loss.item()

    for first, second in ((torch, et), (et, torch)):
        a, b = ([m := network(lib), lib.optim.Adam(m.parameters())] for lib in (first, second))
        step(first, *a)
        first.save([part.state_dict() for part in a], tmp_path / "run.pt")
        for part, state in zip(b, second.load(tmp_path / "run.pt"), strict=True):
            part.load_state_dict(state)
        expected = [step(first, *a) for _ in range(2)]
        assert [step(second, *b) for _ in range(2)] == pytest.approx(expected, rel=1e-3)


@both_formats
def test_a_whole_model_from_pytorch_runs_here(tmp_path, as_zip):
    torch, x = pytest.importorskip("torch"), np.linspace(-1, 1, 32, dtype="f").reshape(2, 1, 4, 4)
    layers = torch.nn
    model = layers.Sequential(
        *(layers.Conv2d(1, 2, 3, padding=1), layers.BatchNorm2d(2), layers.MaxPool2d(2)),
        *(layers.Flatten(2), layers.TransformerEncoderLayer(4, 2, 8, activation="gelu")),
        layers.LSTM(4, 3),
    ).eval()
    model.register_buffer("scratch", torch.ones(1), persistent=False)
    torch.save(model, tmp_path / "model.pt", _use_new_zipfile_serialization=as_zip)
    ours = et.load(tmp_path / "model.pt", weights_only=False)
    assert isinstance(ours, nn.Sequential)
    assert facts(ours.state_dict()) == facts(model.state_dict())
    expected = model(torch.tensor(x))[0].detach()
    np.testing.assert_allclose(ours(et.tensor(x))[0].detach(), expected, atol=1e-5)


def tar_file():
    """The format of the first published ResNets: two tensors on one storage."""

    def part(*fields):
        return b"\x80\x02(" + b"".join(fields) + b"t."

    one, tensors = pickle.dumps(1, 2), pickle.dumps(2, 2)
    storages = (
        one + part(b"K\x07U\x03cpuctorch\nFloatStorage\n") + struct.pack("<q6f", 6, *range(6))
    )
    for key, layout in ((b"K\x08", (2, 2, 3, 3, 1, 0)), (b"K\x09", (1, 2, 1, 4))):
        tensors += part(key, b"K\x07ctorch\nFloatTensor\n") + struct.pack(
            f"<{len(layout)}q", *layout
        )
    weight = b"ctorch.nn.parameter\nParameter\n)\x81(U\x018QNN\x88\x89tb"
    state = b"\x80\x02ccollections\nOrderedDict\n](](U\x01w%be](U\x01bU\x019Qee\x85R." % weight
    members = {"storages": storages + pickle.dumps([], 2), "tensors": tensors, "pickle": state}
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, data in members.items():
            (info := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def test_the_oldest_format_is_read_as_pytorch_reads_it(tmp_path):
    torch = pytest.importorskip("torch")
    (path := tmp_path / "old.pth").write_bytes(tar_file())
    assert et.load(path)["b"].tolist() == [4, 5]
    assert facts(et.load(path)) == facts(torch.load(path, weights_only=False))


@both_formats
def test_tensors_return_to_their_device_or_follow_map_location(device, as_zip):
    data = saved([x := et.arange(4.0, device=device), x[1::2]], as_zip)
    for rule, expected in [
        (None, device),
        ("sim:1", "sim:1"),
        ({str(device): "sim:1"}, "sim:1"),
        ({"cuda:7": "sim:1"}, device),
        (lambda storage, location: storage, "cpu"),
        (lambda storage, location: None, device),
        (lambda storage, location: storage.to(device=location), device),
    ]:
        whole, part = loaded(data, rule)
        assert (part.device, part.tolist()) == (et.device(expected), [1, 3])
        assert whole.shares_storage(part)
    assert loaded(data, "meta")[1].is_meta
    with pytest.raises(ZeroDivisionError):
        loaded(data, lambda storage, location: 1 / 0)


def test_a_file_from_a_gpu_suggests_map_location():
    gpu = b"\x06\x00\x00\x00cuda:7"
    data = rezipped(saved(et.ones(1)), lambda _, old: old.replace(b"\x03\x00\x00\x00cpu", gpu))
    with pytest.raises(RuntimeError, match=r"saved from cuda:7.*map_location='cpu'"):
        loaded(data)
    assert loaded(data, {"cuda:7": "cpu"}).tolist() == [1]


@pytest.mark.parametrize("name", ["model.pth", "model"])
def test_a_whole_model_loads_only_when_it_is_trusted(tmp_path, name):
    model, x = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2)), et.ones(2)
    model[2].weight = model[0].weight
    et.save(model, tmp_path / name)
    with pytest.raises(pickle.UnpicklingError, match=r"Sequential.*weights_only=False"):
        et.load(tmp_path / name)
    again = et.load(tmp_path / name, weights_only=False)
    assert again[2].weight is again[0].weight and again(x).equal(model(x))


@both_formats
def test_no_code_runs_by_default(tmp_path, as_zip):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        loaded(saved(MakesFolder(), as_zip))
    assert not os.listdir(tmp_path)


def tensor_with(offset=b"K\x00", size=b"K\x04", stride=b"K\x01", count=b"K\x04"):
    storage = b"(U\x07storagectorch\nFloatStorage\nU\x010U\x03cpu%btQ" % count
    return b"ctorch._utils\n_rebuild_tensor\n(%b%b%b\x85%b\x85tR" % (storage, offset, size, stride)


@pytest.mark.parametrize(
    "program",
    [
        tensor_with(offset=b"K\x01"),
        tensor_with(size=b"K\x05"),
        tensor_with(stride=b"J\xff\xff\xff\xff"),
        tensor_with(count=b"J\xff\xff\xff\x7f"),
        tensor_with() + b"}U\x06_arrayNsb",
        tensor_with() + b"K\x00K\x00s",
        b"ctorch\nfloat32\n}U\x04nameNsb",
        b"ctorch\nTensor\nJ\xff\xff\xff\x7f\x85R",
        b"c__builtin__\nbytearray\nJ\xff\xff\xff\x7f\x85R",
        b"})" + b"2\x86" * 60 + b"Ns",
    ],
)
def test_a_pickle_that_oversteps_is_refused(program):
    assert loaded(with_pickle(tensor_with() + b".")).tolist() == [1] * 4
    with pytest.raises(RuntimeError, match=r"The file.*damaged"):
        loaded(with_pickle(program + b"."))


@pytest.mark.parametrize("make", [saved, lambda x: saved(x, False), lambda _: tar_file()])
def test_damaged_files_load_or_are_refused_by_name(make):
    dice, whole, refused = random.Random(0), make(nn.BatchNorm1d(2).state_dict()), 0
    for _ in range(100):
        data = bytearray(whole[: dice.choice([len(whole), dice.randrange(1, len(whole))])])
        data[dice.randrange(len(data))] = dice.randrange(256)
        try:
            loaded(bytes(data), "cpu")
        except RuntimeError as error:
            assert "The file" in str(error)
            refused += 1
    assert refused > 10


def test_a_changed_element_is_noticed():
    with pytest.raises(RuntimeError, match=r"damaged.*CRC"):
        loaded(saved(et.tensor([1.5])).replace(struct.pack("<f", 1.5), bytes(4)))


def test_a_file_that_was_zipped_again_or_is_big_endian_loads():
    def swapped(name, data):
        return data[::-1] if "data/" in name else b"big" if "byteorder" in name else data

    assert loaded(rezipped(saved(et.tensor(1.5)), swapped, zipfile.ZIP_DEFLATED)).item() == 1.5


def test_what_edutensor_lacks_is_named(tmp_path):
    torch, path = pytest.importorskip("torch"), tmp_path / "x.pt"
    for dtype, phrase in [(torch.complex64, "ComplexFloat"), (torch.float8_e5m2, "float8_e5m2")]:
        torch.save(torch.ones(1).to(dtype), path)
        with pytest.raises(RuntimeError, match=f"x.pt.*{phrase}.*lacks"):
            et.load(path)


def test_a_save_that_fails_leaves_the_old_file(tmp_path):
    et.save("old", path := tmp_path / "run.pt")
    for obj, phrase in [(nn.ReLU().state_dict, "parentheses"), (nn.ReLU().parameters(), "list")]:
        with pytest.raises(TypeError, match=phrase):
            et.save(obj, path)
    assert (et.load(path), os.listdir(tmp_path)) == ("old", ["run.pt"])


def test_views_have_one_untyped_storage(device):
    x = et.tensor([1, 2, 258], dtype=et.int32, device=device)
    storage = x[2:].untyped_storage()
    assert storage.data_ptr() == x.untyped_storage().data_ptr() == x.data_ptr()
    assert storage.data_ptr() != x.clone().untyped_storage().data_ptr()
    assert (storage.nbytes(), len(storage), storage.device) == (12, 12, device)
    assert (storage.tolist()[8:], storage[4]) == ([2, 1, 0, 0], 2)
