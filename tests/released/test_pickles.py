"""What a release pickled must open whole, although the modules that it names may have moved."""

import importlib.util
import io
import json
import pickle
import re
from operator import attrgetter
from pkgutil import resolve_name

import numpy as np
import pytest

import edutensor as et
from edutensor import nn
from edutensor.ops.streams import Stream
from tests.released.make_fixtures import FOLDER, breadth, model, train, use

MATRIX = [[0, 2, 0], [3, 0, 4]]
RELEASES = ["0.1.0", "3ba924b"]
# No lesson uses these checks any more, and nothing that a user stores refers to a check.
WITHDRAWN = {"edutensor.course.lesson10:leaky_relu", "edutensor.course.lesson10:matmul_kernel"}
WITHDRAWN |= {"edutensor.course.packaging:write_package"}
# A release pickled these methods under the names of the functions, which were the same objects.
AS_FUNCTIONS = {
    f"edutensor:Tensor.{name}": f"edutensor:{name}"
    for name in ("exp", "log", "tanh", "clone", "detach")
}


def stored(release):
    """The objects, then what `train` gave, and in later releases what `use` gave."""
    data, *expected = pickle.loads((FOLDER / f"{release}.pickle").read_bytes())
    return pickle.loads(data), *expected


def assert_close(numbers, expected):
    assert numbers.keys() == expected.keys()
    for name in numbers:
        np.testing.assert_allclose(numbers[name], expected[name], 1e-4, 1e-5, err_msg=name)


@pytest.fixture(params=RELEASES)
def saved(request):
    objects, trained, *_ = stored(request.param)
    return objects | {"trained": trained}


@pytest.mark.parametrize("place", ["cpu", "sim:1"])
def test_training_goes_on_as_it_did_in_the_release(saved, place, monkeypatch):
    def releases_mask(stream, count, chance):  # a seed gave dropout other numbers then
        return np.random.default_rng(1).random(count, np.float32) >= 1 - chance

    monkeypatch.setattr(Stream, "coins", releases_mask)
    for module in (saved["model"], *saved["losses"]):
        module.to(place)
    saved["batch"] = [x.to(place) for x in saved["batch"]]
    assert_close(train(saved), saved["trained"])


def test_every_layer_scheduler_loader_and_distribution_works_as_it_did():
    objects, _, used = stored("3ba924b")
    assert_close(use(objects), used)


def test_a_stored_random_state_gives_a_repeatable_stream_of_its_own():
    state = stored("3ba924b")[0]["random state"]
    first, again = (et.Generator().set_state(state) for _ in range(2))
    resumed = et.Generator().set_state(first.get_state())
    restarted = et.Generator().manual_seed(first.initial_seed())
    a, b, c, d = (et.randn(5, generator=x).tolist() for x in (first, again, resumed, restarted))
    assert a == b == c != d


def test_a_model_is_the_same_as_a_new_one(saved):
    old, new = saved["model"], model()
    assert repr(old) == repr(new)
    assert old.heads[2].weight is old.heads[0].weight
    for was, now in zip(old.modules(), new.modules(), strict=True):
        assert vars(now).keys() <= set(dir(was))
    for name in ("plain", "functional", "method"):
        assert getattr(old.functions, name) is getattr(new.functions, name)
    assert old.functions.operator is et.neg  # which `Tensor.__neg__` was the same as


def test_tensors_keep_their_values_and_all_that_describes_them(saved):
    names = ["bool", "uint8", "int32", "int64", "float16", "float32", "float64"]
    for x, dtype, name in zip(saved["tensors"], saved["dtypes"], names, strict=True):
        assert x.dtype is dtype is getattr(et, name)
        assert x.tolist() == np.array(MATRIX, name).tolist()
    assert saved["transposed"].T.tolist() == saved["on sim"].tolist() == MATRIX
    assert saved["devices"] == [et.device("cpu"), saved["on sim"].device]
    assert saved["on sim"].device is et.device("sim:1")
    assert [x.layout for x in saved["sparse"]] == [et.sparse_coo, et.sparse_csr]
    assert [x.to_dense().tolist() for x in saved["sparse"]] == [MATRIX, MATRIX]
    assert saved["layouts"] == [et.strided, et.sparse_coo, et.sparse_csr]
    assert (type(saved["size"]), saved["size"]) == (et.Size, (2, 3))
    assert (type(saved["parameter"]), saved["parameter"].note) == (nn.Parameter, "mine")
    (saved["tracked"] * saved["parameter"]).sum().backward()
    assert saved["tracked"].grad.tolist() == saved["parameter"].grad.tolist() == MATRIX


def test_results_loaders_and_recordings_open_too(saved):
    assert saved["maximum"].indices.tolist() == [1, 2]
    assert saved["keys"].missing_keys == ["weight", "bias"]
    assert [x.tolist() for (x,) in saved["loader"]] == [MATRIX]
    drawn = [et.rand(3, generator=g) for g in (saved["generator"], et.Generator().manual_seed(3))]
    assert et.equal(*drawn)
    assert [e.name for e in saved["recording"].events if e.kind == "op"][:2] == ["mul", "sum"]
    assert "mul" in et.viz.graph(saved["recording"]).to_dot()


def public(path):
    """Some public modules, such as `edutensor.random`, are attributes and no files."""
    module, name = path.split(":")
    return attrgetter(name)(resolve_name(module))


def is_importable(path):
    """A class that only a call or an attribute gives has a path such as `Tensor.max():Extremum`."""
    return not any(part in path for part in ("()", ".grad_fn:", "Recording.log:"))


@pytest.mark.parametrize("release", RELEASES)
def test_each_name_that_a_release_pickles_still_leads_to_its_function_or_class(release):
    pytest.importorskip("edutensor_opencl")
    names, lost = json.loads((FOLDER / f"{release}.json").read_text("utf-8")), {}
    for name, public_path in names.items():
        try:
            found = resolve_name(name)
            public_path = AS_FUNCTIONS.get(public_path, public_path)
            if is_importable(public_path) and found is not public(public_path):
                lost[name] = f"is no longer {public_path}"
        except (ImportError, AttributeError) as error:
            lost[name] = str(error)
    assert lost.keys() <= WITHDRAWN, json.dumps(lost, indent=0)
    assert len(names) > 600


def test_a_module_that_never_existed_is_not_found():
    assert importlib.util.find_spec("edutensor.nn.dens") is None
    with pytest.raises(AttributeError, match="Conv9d"):
        resolve_name("edutensor.nn.convolution:Conv9d")


def test_new_pickles_of_layers_optimizers_and_loaders_name_public_modules():
    modules = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    keys = nn.Linear(1, 1).load_state_dict({}, strict=False)
    Listing(io.BytesIO(pickle.dumps([breadth(), model(), keys]))).load()
    in_nn = {name.split(".")[2] for name in modules if name.startswith("edutensor.nn.")}
    assert in_nn == {"modules", "functional", "parameter", "parallel", "utils"}


def test_new_pickles_of_tensors_and_ops_name_only_public_modules():
    things = [et.ones(2), et.float32, et.relu, et.add, et.zeros, et.Tensor.float, et.Tensor.sqrt_]
    data = pickle.dumps(things)
    modules = set(re.findall(rb"edutensor[\w.]*", data))
    assert modules <= {b"edutensor", b"edutensor.core.tensor", b"edutensor.registry.handle"}
    assert pickle.loads(data)[1:] == things[1:]
