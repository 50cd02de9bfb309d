"""An error says what happened, with the operands' shapes, dtypes or devices, and gives one fix."""

import functools
import inspect

import numpy as np
import pytest

import edutensor as et


def message_of(kind, mistake):
    with pytest.raises(kind) as caught:
        mistake()
    return str(caught.value)


def assert_names(message, *parts):
    assert not [part for part in parts if part not in message], message


def test_a_product_that_does_not_fit_names_both_shapes_and_the_two_sizes():
    message = message_of(RuntimeError, lambda: et.ones(8, 3) @ et.ones(4, 5))
    assert_names(message, "(8, 3)", "(4, 5)", "3 columns", "4 rows", "transpose")


def test_shapes_that_do_not_broadcast_are_aligned_at_the_right_with_the_axis_marked():
    message = message_of(RuntimeError, lambda: et.ones(2, 30, 4) + et.ones(5, 1))
    assert message.splitlines()[1:4] == ["   2  30   4", "       5   1", "       ^ axis -2"]
    assert_names(message, "(2, 30, 4)", "(5, 1)", "unsqueeze")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda here, there: here * there,
        lambda here, there: here * there.sum(),
        lambda here, there: here @ there,
        lambda here, there: et.cat([here, there]),
        lambda here, there: et.where(there > 0, here, 0),
        lambda here, there: here.add_(there),
        lambda here, there: here.__setitem__(0, there[0]),
        lambda here, there: here[there.long()],
    ],
)
def test_two_devices_are_both_named_with_the_way_to_move(mistake, accelerator):
    message = message_of(RuntimeError, lambda: mistake(et.ones(2), et.ones(2, device=accelerator)))
    assert_names(message, "on cpu", f"on {accelerator}", "Tensor.to returns a new tensor")


def test_two_devices_are_told_apart_by_operand():
    message = message_of(RuntimeError, lambda: et.ones(2, device="sim:1") - et.ones(3, 2))
    assert_names(message, "operand 1 is float32 of shape (2,) on sim:1", "operand 2 is float32")


def test_float64_in_a_product_is_traced_to_numpy():
    message = message_of(RuntimeError, lambda: et.tensor(np.ones((2, 2))) @ et.ones(2, 2))
    assert_names(message, "left is float64", "right is float32", "numpy defaults to float64")


@pytest.mark.parametrize("bad", [3, -4])
def test_a_bad_index_gets_one_message_on_every_device_however_it_is_given(bad, device):
    x, index = et.ones(2, 3, device=device), et.tensor([0, bad])
    expected = f"Index {bad} is out of range for axis 1, of size 3. Valid indices go from -3 to 2."
    for key in (bad, [0, bad], index.numpy(), index, index.to(device), index.int().to(device)):
        assert message_of(IndexError, lambda key=key: x[:, key]) == expected
        assert message_of(IndexError, lambda key=key: x.__setitem__((0, key), 1)) == expected


def test_gather_takes_no_negative_index(device):
    x, index = et.ones(3, device=device), et.tensor([-1], device=device)
    assert_names(message_of(RuntimeError, lambda: x.gather(0, index)), "Index -1", "from 0 to 2")


def test_a_view_that_needs_a_copy_points_to_reshape():
    message = message_of(RuntimeError, lambda: et.ones(2, 3).T.view(6))
    assert_names(message, "(3, 2)", "strides (1, 3)", ".reshape()")


def test_a_reshape_that_does_not_fit_counts_the_elements():
    message = message_of(RuntimeError, lambda: et.ones(2, 3).reshape(4, -1))
    assert_names(message, "(4, -1)", "6 elements")


def _takes_a_tensor_first(function):
    if not inspect.isfunction(function) or function.__name__ == "is_tensor":
        return False
    first = next(iter(inspect.signature(function).parameters), None)
    return first in ("input", "tensor", "tensors", "condition")


@pytest.mark.parametrize("data", [[1.0, 2.0], np.ones(2), 3, None], ids=lambda x: type(x).__name__)
def test_every_function_says_when_its_input_is_not_a_tensor(data):
    functions = [f for f in vars(et).values() if _takes_a_tensor_first(f)]
    assert len(functions) > 80
    for function in functions:
        required = [
            p
            for p in inspect.signature(function).parameters.values()
            if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD
        ]
        message = message_of(TypeError, functools.partial(function, data, *[0] * len(required[1:])))
        assert "tensor" in message, function.__name__


@pytest.mark.parametrize("name", ["mm", "dot", "outer", "equal", "allclose", "view_as", "type_as"])
def test_a_second_tensor_is_checked_too(name):
    message = message_of(TypeError, lambda: getattr(et.ones(2), name)([1.0, 2.0]))
    assert_names(message, f"{name} needs a tensor", "not a list", "tensor(...)")


def test_a_second_dim_is_not_taken_for_keepdim():
    assert_names(message_of(TypeError, lambda: et.ones(2, 2).sum(0, 1)), "`keepdim`", "(0, 1)")


@pytest.mark.parametrize(
    "call",
    [
        lambda x: et.add(x, x, output=x),
        lambda x: x.sum(dim=0, axis=0),
        lambda x: x.reshape(2, shape=(2,)),
        lambda x: x.gather(0, x.long(), sparse_grad=True),
        lambda x: x.new_zeros(2, names=None),
    ],
)
def test_an_argument_that_is_not_supported_raises(call):
    with pytest.raises(TypeError, match=r"unexpected keyword|not supported"):
        call(et.ones(2))


@pytest.mark.parametrize(
    ("owner", "name", "hint"),
    [
        (et.ones(1), "astype", ".to(dtype)"),
        (et, "kron", ""),
        (et.ones(1), "unsqueez", "'unsqueeze'"),
    ],
)
def test_a_name_that_we_lack_points_to_the_list_of_what_there_is(owner, name, hint):
    message = message_of(AttributeError, lambda: getattr(owner, name))
    assert_names(message, repr(name), "docs/api.md", hint)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda x: x - x.max(dim=1, keepdim=True), ".values"),
        (lambda x: et.exp(x.sort()), ".values"),
        (lambda x: et.nn.functional.cross_entropy(x, x.max(1)), ".indices"),
        (lambda x: x.copy(), ".clone()"),
        (lambda x: et.nn.Linear(1, 1).copy(), "copy.deepcopy"),
        (lambda x: x.astype(et.int32), ".to(dtype)"),
        (lambda x: x.strides, ".stride()"),
        (lambda x: x.reshape((6 / 2, 2)), "not (3.0, 2). If you divided, use //"),
    ],
)
def test_a_habit_from_numpy_gets_the_advice_that_mends_it(mistake, advice):
    assert advice in message_of((TypeError, AttributeError), lambda: mistake(et.ones(2, 3)))
