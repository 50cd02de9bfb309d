import array
from collections import deque
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import edutensor as et

GRID = np.arange(12).reshape(3, 4)


@pytest.mark.parametrize(
    ("data", "dtype", "values"),
    [
        (1.5, et.float32, 1.5),
        (2**62, et.int64, 2**62),
        (True, et.bool, True),
        ([], et.float32, []),
        ([[], []], et.float32, [[], []]),
        ([[1, 2], (3, 4.5)], et.float32, [[1, 2], [3, 4.5]]),
        ([True, 2], et.int64, [1, 2]),
        (range(3), et.int64, [0, 1, 2]),
        (deque([0.5, 1.5]), et.float32, [0.5, 1.5]),
        (np.float64(0.1), et.float64, 0.1),
        ([np.float64(0.1), 2], et.float64, [0.1, 2]),
        ([np.float32(0.5), 2.0], et.float32, [0.5, 2]),
        ([np.ones(2, "f2"), np.zeros(2, "f2")], et.float16, [[1, 1], [0, 0]]),
        (array.array("d", [0.1]), et.float64, [0.1]),
        (bytearray(b"\x01\xff"), et.uint8, [1, 255]),
        (pd.Series([1.5, 2.5], index=[7, 3]), et.float64, [1.5, 2.5]),
        (pd.Series([1, 2], dtype="Int64"), et.int64, [1, 2]),
        (pd.DataFrame({"a": [1, 2], "b": [0.1, 1.5]}), et.float64, [[1, 0.1], [2, 1.5]]),
        (pd.DataFrame({"a": [True, False], "b": [0.1, 2]}), et.float64, [[1, 0.1], [0, 2]]),
        ([et.tensor(1.0), et.tensor(2.0, device="sim:0")], et.float32, [1, 2]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_numpy_decides_what_converts(device, data, dtype, values):
    made = et.tensor(data, device=device)
    assert (made.dtype, made.device, made.tolist()) == (dtype, device, values)


@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        *[(name, name) for name in ("bool", "uint8", "int32", "int64", "float16", "float64")],
        *[(name, name) for name in ("int8", "int16")],
        ("uint16", "int32"),
        ("uint32", "int64"),
    ],
)
@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda a: a[::-1, ::2],
        lambda a: np.broadcast_to(a[0], (2, 4)),
        lambda a: a.astype(a.dtype.newbyteorder()),
        lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1),
        lambda a: np.rec.fromarrays([a.astype("u1"), a], names="pad,value")["value"],
    ],
    ids=["fortran", "reversed", "broadcast", "swapped", "unaligned", "field"],
)
def test_an_array_gives_its_values_however_it_lies_in_memory(device, source, dtype, arrange):
    values = arrange(GRID.astype(source))
    made = et.tensor(values, device=device)
    assert (made.dtype.name, made.tolist(), made.is_contiguous()) == (dtype, values.tolist(), True)


def test_widening_keeps_the_largest_values():
    assert et.tensor(np.array([2**32 - 1], "u4")).item() == 2**32 - 1


def test_it_copies_arrays_and_tensors(device):
    values = np.ones(2, "f4")
    first = et.tensor(values, device=device)
    second = et.tensor(first)
    values[0] = 5
    first[1] = 7
    assert (first.tolist(), second.tolist(), second.device) == ([1, 7], [1, 1], device)


def test_a_copy_of_a_tracked_tensor_is_a_new_leaf(device):
    source = et.ones(2, requires_grad=True) * 2
    made = et.tensor(source, dtype="float16", device=device, requires_grad=True)
    assert (made.is_leaf, made.dtype, made.device) == (True, et.float16, device)


@pytest.mark.parametrize(
    "program",
    [
        "x = Tensor([1, 2]); x[0] = 0.5; r = x",
        "r = Tensor(3).zero_()",
        "r = Tensor(2, 1, 3, 1, 2).zero_()",
        "r = Tensor(Size([2, 1])).zero_()",
        "r = Tensor((2, 1))",
        "r = Tensor()",
        "r = Tensor([[True, False]])",
        "r = Tensor(np.arange(3))",
        "a = np.ones(2); r = Tensor(a); a[0] = 5",
        "a = np.ones(2, 'f4'); r = Tensor(a); a[0] = 5",
        "x = tensor([1, 2]); r = Tensor(x); x[0] = 9",
        "x = ones(2, requires_grad=True); (Tensor(x) * 3).sum().backward(); r = x.grad",
        "x = ones(1, requires_grad=True); y = x * 1; Tensor(y).mul_(4); y.backward(); r = x.grad",
    ],
)
def test_the_class_called_with_data_means_what_it_does_in_pytorch(program):
    found = []
    for library in (et, pytest.importorskip("torch")):
        names = {n: getattr(library, n) for n in ("Tensor", "Size", "tensor", "ones")} | {"np": np}
        exec(program, names)
        found.append((names["r"].tolist(), str(names["r"].dtype).partition(".")[2]))
    assert found[0] == found[1]


def test_the_class_also_takes_a_dtype_a_device_and_requires_grad(device):
    x = et.Tensor([1, 2], dtype=et.float16, device=device, requires_grad=True)
    assert (x.dtype, x.device, x.is_leaf, x.requires_grad) == (et.float16, device, True, True)
    assert et.Tensor([1, 2], device=device).dtype is et.float32
    assert et.Tensor([1, 2], et.int32, device).tolist() == [1, 2]
    assert et.Tensor(2, 1, dtype=et.int64).tolist() == [[0], [0]]
    x.sum().backward()
    assert x.grad.tolist() == [1, 1]


@pytest.mark.parametrize("spelling", [et.float64, et.double, "double", "f8", np.float64, float])
def test_a_dtype_is_understood_in_any_spelling_and_loses_no_digits(spelling):
    assert et.tensor([0.1], dtype=spelling).tolist() == [0.1]


def test_dtype_admits_data_that_has_none_of_ours():
    assert et.tensor(np.array([3], "u8"), dtype=et.int32).tolist() == [3]
    assert et.tensor([Fraction(1, 2), Decimal("1.5"), 2**70], dtype=et.float32).tolist() == [
        0.5,
        1.5,
        2**70,
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[1, 2, 3], [4]], "row 1 has length 1, but row 0 has length 3"),
        ([[[1], [2]], [[3], [4, 5]]], "row 1, 1 has length 2, but row 1, 0 has length 1"),
        ([[1, 2], 3], "row 1 is a single value"),
        ([np.ones((2, 2)), np.ones((2, 3))], r"shape \(2, 3\)"),
        ("12", "strings"),
        (["1", 2], "strings"),
        (pd.DataFrame({"name": ["a"], "age": [3]}), "strings"),
        ([1j], "complex"),
        ([1, None], "None"),
        ({1, 2}, "set"),
        ((n for n in range(2)), "generator"),
        (np.array(["2020-01-01"], "datetime64[D]"), "datetime64"),
        (np.array([1], "u8"), r"uint64.*dtype="),
        ([2**63, -1], "dtype="),
        (2**70, "dtype="),
        (np.ma.masked_array([1, 2], [True, False]), "filled"),
        ([et.ones(1, requires_grad=True)], "stack"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_held_is_named(data, message):
    with pytest.raises(ValueError, match=message):
        et.tensor(data)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [(["1"], "f4"), ([None], "f4"), ([1j], "f4"), ([300], "u1"), ([np.nan], "i8")],
)
def test_dtype_does_not_force_what_cannot_be_held(data, dtype):
    with pytest.raises(ValueError, match=r"holds|hold"):
        et.tensor(data, dtype=dtype)


def test_an_array_is_cast_by_the_rule_of_tensors(device):
    values = np.array([-1.9, 300.0, 2.0**40 + 2.0**31])
    for dtype in (et.uint8, et.int32, et.int64):
        on_device = et.tensor(values, dtype=et.float32, device=device).to(dtype)
        assert et.tensor(values, dtype=dtype, device=device).tolist() == on_device.tolist()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_missing_label_does_not_become_an_integer(value):
    with pytest.raises(ValueError, match="Look for NaN"):
        et.tensor(pd.Series([1, value]), dtype=et.int64)


def test_integers_cannot_require_grad():
    with pytest.raises(RuntimeError, match="Use floats"):
        et.tensor([1, 2], requires_grad=True)


@pytest.mark.parametrize("factor", [np.float64(3), np.full(2, 3, "f4")], ids=["scalar", "array"])
def test_a_numpy_operand_on_the_left_stays_in_the_graph(device, factor):
    x = et.ones(2, requires_grad=True, device=device)
    y = factor * x
    y.sum().backward()
    assert (type(y), y.dtype, y.device, x.grad.tolist()) == (et.Tensor, et.float32, device, [3, 3])


def test_as_tensor_copies_only_when_it_must():
    values, tracked = np.ones(2, "f4"), et.ones(2, requires_grad=True)
    shared, cast, moved = (et.as_tensor(values, *how) for how in [(), ("f8",), (None, "sim:0")])
    values[0] = 5
    assert [x[0].item() for x in (shared, cast, moved)] == [5, 1, 1]
    assert et.as_tensor(tracked) is tracked
    assert et.as_tensor(tracked, device="sim:0").requires_grad
    assert et.as_tensor(np.ones(2, "u2")).dtype is et.int32


def test_tensors_of_one_element_in_a_list_count_as_numbers():
    assert et.tensor([et.ones(1), et.zeros(1, 1)]).tolist() == [1, 0]
