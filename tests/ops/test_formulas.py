"""Every composite gives PyTorch's values, shapes, dtypes, gradients and errors, on every device."""

import dataclasses

import numpy as np
import pytest

import edutensor as et
import edutensor_cpu
from edutensor.plugin import Kernels
from tests.ops import lines
from tests.oracle.comparing import Data, assert_agree

SHAPES = {"a": (3, 4), "b": (3, 4), "c": (2, 3, 4), "v": (4,), "s": (), "z": (0, 4)}


def arguments(dtype, lying):
    random, is_float = np.random.default_rng(0), dtype.startswith("float")
    values = {name: random.integers(-6, 7, shape) / 2 for name, shape in SHAPES.items()}
    values["d"] = random.permutation(12).reshape(3, 4) - 3.25
    values["m"] = values["a"][:, :3] + 9 * np.eye(3)
    data = {name: Data(np.asarray(x).astype(dtype), lying, is_float) for name, x in values.items()}
    return data | {"i": Data(np.array([2, 0, 2])), "j": Data(np.array([[0, 2], [1, 0], [2, 1]]))}


def check(sources, device, dtype, lying):
    failures = []
    for source in sources:
        try:
            assert_agree(source, arguments(dtype, lying), device)
        except Exception as error:
            failures.append(f"{source}: {error!r:.400}")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize(
    ("dtype", "lying"),
    [("float32", "contiguous"), ("float64", "reversed"), ("int64", "transposed")],
)
def test_lines_give_what_pytorch_gives(device, dtype, lying):
    special = lines.INDICES if dtype == "int64" else lines.FLOATS
    check(lines.split(lines.ANY_DTYPE + special), device, dtype, lying)


@pytest.mark.parametrize("target", ["y", "y[...]"])
def test_an_in_place_form_changes_the_tensor_and_its_history(device, target):
    calls = {name: given for names, given in lines.IN_PLACE.items() for name in names.split()}
    derived = {x.__name__ for x in vars(et.Tensor).values() if hasattr(x, "__signature__")}
    assert {f"{name}_" for name in calls} == derived | {"clip_"}
    sources = [
        f"y = {'a > 0' if name.startswith(('logical', 'bitwise')) else 'a.abs() + 0.25'}; "
        f"x = {target}; r = x.{name}_({given}); y * 1, x * 1, r is x"
        for name, given in calls.items()
    ]
    check([*sources, "y = a * 2; y.detach_(); y * b"], device, "float32", "contiguous")


@pytest.mark.parametrize("name", ["log2", "log10", "expm1", "atan", "asin", "acos", "sinh", "tan"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_formula_is_right_to_the_last_digits(device, name, dtype):
    sizes = np.concatenate([np.geomspace(1e-4, 1, 200), np.linspace(0, 9, 200), [np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.float64)).astype(dtype)
    actual = getattr(et, name)(et.tensor(x, device=device)).cpu().numpy()
    np.testing.assert_allclose(actual, expected, 8 * np.finfo(dtype).eps, strict=True)


def test_the_five_kernels_of_contract_1_run_them_all():
    backend = edutensor_cpu.make_backend()
    methods = {name: getattr(backend.kernels, name) for name in Kernels.__abstractmethods__}
    kernels = type("Plain", (Kernels,), methods)()
    plain = et.register_device("plain", dataclasses.replace(backend, kernels=kernels))
    check(lines.split(lines.ANY_DTYPE + lines.FLOATS), plain, "float32", "contiguous")
