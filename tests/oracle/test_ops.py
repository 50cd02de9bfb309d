"""Every op, operator, index and factory gives what PyTorch gives, on every device.

To search further after a change, set EDUTENSOR_EXAMPLES to a larger number, such as 200.
"""

import inspect
import os
import re

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import edutensor as et
from edutensor.ops import table
from tests.ops import lines
from tests.oracle import comparing
from tests.oracle.drawing import Drawing
from tests.oracle.lines import LINES

EXAMPLES = int(os.environ.get("EDUTENSOR_EXAMPLES", 15))


@pytest.mark.parametrize("name", LINES)
@settings(max_examples=EXAMPLES)
@given(seed=st.integers(0, max(EXAMPLES, 100) - 1))
def test_values_shapes_dtypes_gradients_and_errors_are_pytorchs(name, device, seed):
    source, arguments = LINES[name](Drawing(f"{name} {device.type} {seed}"))
    note(f"{source} with {arguments}")
    comparing.assert_agree(source, arguments, device)


def test_every_tensor_function_is_compared():
    tables = table.FunctionsAndMethods, table.Functions, et.Tensor
    ours = {name for each in tables for name, x in vars(each).items() if inspect.isfunction(x)}
    formulas = lines.ANY_DTYPE + lines.FLOATS + lines.INDICES
    in_place = {f"{name}_" for names in lines.IN_PLACE for name in names.split()}
    compared = {*LINES, *re.findall(r"\w+", formulas), *in_place}
    assert len(ours) > 300
    # Attributes, random draws, sparse layouts, autograd and the ways in and out have own tests.
    elsewhere = """
        as_subclass backward coalesce col_indices cpu crow_indices cuda data_ptr detach_
        element_size from_blob from_dlpack from_numpy frombuffer get_device indices is_coalesced
        is_contiguous item mutable_data numpy options pin_memory register_hook requires_grad_
        retain_grad set_ shares_storage size sparse_coo_tensor sparse_csr_tensor storage
        storage_offset stride to_dense to_numpy to_sparse to_sparse_csr tolist untyped_storage
    """
    assert {name for name in ours - compared if name[0] != "_"} == set(elsewhere.split())


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("torch.ones(2) * (1.001 if is_ours else 1)", "values of the result"),
        ("torch.ones(2, dtype=torch.float64 if is_ours else None)", "dtype or shape"),
        ("x = x[:1] * 1; x + x - x.detach() if is_ours else x", "values of a gradient"),
        ("x[1 if is_ours else 2]", "PyTorch raises IndexError"),
    ],
)
def test_the_comparison_notices_a_difference(source, complaint):
    x = comparing.Data(np.ones(2), tracked=True)
    source = source.replace("is_ours", "torch.__name__ == 'edutensor'")
    with pytest.raises(AssertionError, match=complaint):
        comparing.assert_agree(source, {"x": x}, et.device("cpu"))
