import dataclasses
import pickle

import pytest

import edutensor as et
from edutensor import TensorOptions


def test_fields_are_independent_and_unset_by_default():
    options = TensorOptions(dtype="float16")
    assert dataclasses.astuple(options) == (None, et.float16, None, None)
    assert (
        repr(options.replace(device="SIM:1"))
        == "TensorOptions(device='sim:1', dtype=edutensor.float16)"
    )
    assert options.replace(dtype=None) == TensorOptions()


def test_options_are_an_immutable_value():
    options = TensorOptions(device="sim", layout=et.sparse_coo)
    with pytest.raises(dataclasses.FrozenInstanceError):
        options.dtype = et.int32
    assert len({options, TensorOptions(device="sim:0", layout=et.sparse_coo)}) == 1
    assert pickle.loads(pickle.dumps(options)) == options


def test_in_a_merge_the_set_fields_of_the_right_side_win():
    left = TensorOptions(device="sim:1", dtype=et.int32, requires_grad=True)
    right = TensorOptions(dtype=et.float64, requires_grad=False)
    assert left.merge(right) == TensorOptions(device="sim:1", dtype=et.float64, requires_grad=False)


def test_a_tensor_gives_its_device_dtype_and_layout(device):
    x = et.ones(2, dtype=et.float16, device=device, requires_grad=True)
    assert x.options() == TensorOptions(device=device, dtype=et.float16, layout=et.strided)


@pytest.mark.parametrize("wrong", ["cpu", et.float32, et.device("cpu"), et.ones(1), {}])
def test_nothing_converts_to_options(wrong):
    with pytest.raises(TypeError, match="nothing converts"):
        et.zeros(2, options=wrong)


@pytest.mark.parametrize(
    "fields", [{"device": 1.0}, {"dtype": "uint16"}, {"layout": "strided"}, {"requires_grad": 1}]
)
def test_a_bad_field_is_refused(fields):
    with pytest.raises(TypeError):
        TensorOptions(**fields)


LIKE = et.ones(2, 2)
FACTORIES = {
    "Tensor": ([1],),
    "tensor": ([1],),
    "as_tensor": ([1],),
    **dict.fromkeys(["empty", "zeros", "ones", "arange", "eye", "rand", "randn", "randperm"], (2,)),
    **dict.fromkeys(["empty_like", "zeros_like", "ones_like", "rand_like", "randn_like"], (LIKE,)),
    "full": ((2,), 1),
    "full_like": (LIKE, 1),
    "linspace": (0, 1, 2),
    "randint": (3, (2,)),
    "sparse_coo_tensor": ([[0]], [1]),
    "sparse_csr_tensor": ([0, 1], [0], [1]),
}


@pytest.mark.parametrize("name", FACTORIES)
def test_every_factory_takes_options_and_a_single_argument_wins(device, name):
    options = TensorOptions(device=device, dtype=et.int32, requires_grad=True)
    made = getattr(et, name)(*FACTORIES[name], options=options, dtype=et.float16)
    assert (made.device, made.dtype, made.requires_grad) == (device, et.float16, True)


@pytest.mark.parametrize("layout", [et.sparse_coo, et.sparse_csr])
@pytest.mark.parametrize("make", [et.Tensor, et.tensor, et.as_tensor])
def test_the_layout_is_an_option_too(layout, make):
    made = make([[0.0, 2.0]], options=TensorOptions(layout=layout, requires_grad=True))
    assert (made.layout, made.is_leaf, made.values().tolist()) == (layout, True, [2])
