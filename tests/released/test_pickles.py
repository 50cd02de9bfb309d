"""What a release pickled must open whole. A pickle names modules, so those must stay importable."""

import json
import pickle
from pkgutil import resolve_name

import numpy as np
import pytest

import edutensor as et
from edutensor import nn
from tests.released.make_fixtures import FOLDER, model, train

MATRIX = [[0, 2, 0], [3, 0, 4]]
DATA, EXPECTED = pickle.loads((FOLDER / "0.1.0.pickle").read_bytes())


@pytest.fixture
def saved():
    return pickle.loads(DATA)


@pytest.mark.parametrize("place", ["cpu", "sim:1"])
def test_training_goes_on_as_it_did_in_the_release(saved, place):
    for module in (saved["model"], *saved["losses"]):
        module.to(place)
    saved["batch"] = [x.to(place) for x in saved["batch"]]
    numbers = train(saved)
    assert numbers.keys() == EXPECTED.keys()
    for name in numbers:
        np.testing.assert_allclose(numbers[name], EXPECTED[name], 1e-4, 1e-5, err_msg=name)


def test_a_model_is_the_same_as_a_new_one(saved):
    old, new = saved["model"], model()
    assert repr(old) == repr(new)
    assert old.heads[2].weight is old.heads[0].weight
    for was, now in zip(old.modules(), new.modules(), strict=True):
        assert vars(now).keys() <= set(dir(was))
    for name in ("plain", "functional", "method", "operator"):
        assert getattr(old.functions, name) is getattr(new.functions, name)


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


def test_each_name_that_a_release_pickles_still_leads_to_its_function_or_class():
    pytest.importorskip("edutensor_opencl")
    names, lost = json.loads((FOLDER / "0.1.0.json").read_text("utf-8")), {}
    for name, public_path in names.items():
        try:
            if resolve_name(name) is not resolve_name(public_path):
                lost[name] = f"is no longer {public_path}"
        except (ImportError, AttributeError) as error:
            lost[name] = str(error)
    assert lost == {}
    assert len(names) > 600
