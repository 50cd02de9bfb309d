"""A slip in an op of one's own is named, and never gives a wrong number."""

import numpy as np
import pytest

import edutensor as et
from edutensor.core.launch import elementwise
from edutensor.core.op import RESHAPE, Op


def sine(x):
    return elementwise("sin", x)


def product(a, b):
    return elementwise("multiply", a, b)


@pytest.mark.parametrize(
    ("slip", "complaint"),
    [
        ("Op('f', sine, x=lambda grad: grad.sum())(x)", r"backward of f.* shape \(\) .*argument 0"),
        ("Op('f', sine, x=lambda grad: None)(x)", "backward of f.* NoneType"),
        ("Op('f', sine, x=lambda grad: 1.0)(x)", "backward of f.* a float"),
        ("Op('f', sine, x=lambda grad: grad._array)(x)", "backward of f.* an Array"),
        ("Op('f', sine, x=lambda grad: grad.cpu())(x)", "backward of f.* on cpu"),
        ("Op('f', sine, x=lambda grad, x: sine(x))(x)", "A rule gets tensors"),
        ("Op('f', sine, x=lambda x: x.cos())", "does not start with `grad`"),
        ("Op('f', lambda x, n=2: x, x=lambda grad, n: grad)", "asks for `n`"),
        ("Op('f', lambda out: out, out=lambda grad: grad)", "`out` has a meaning of its own"),
        ("Op('f', lambda x: np.ones(3))(x)", "forward of f returned a numpy array"),
        ("Op('f', lambda x: et.ones(3))(x)", "forward of f returned a tensor"),
        ("Op('f', product)(x, x.long())", "float32 and int64. Make the op a BinaryOp"),
        ("Op('f', product)(x.long(), 2.5)", "int64 and a float"),
        ("Op('f', lambda x: elementwise('sin', x, x))(x)", r"takes 1 input\(s\), not 2"),
        ("Op('f', lambda x: elementwise('mul', x, x))(x)", "no kernel 'mul'.* multiply"),
        ("RESHAPE(x, (2,))", "invalid for the 3 elements"),
    ],
)
def test_it_is_refused(slip, complaint):
    x = et.ones(3, device="sim:0", requires_grad=True)
    names = {"Op": Op, "RESHAPE": RESHAPE, "elementwise": elementwise, "np": np, "et": et}
    with pytest.raises((TypeError, ValueError, RuntimeError), match=complaint):
        eval(slip, names | {"x": x, "sine": sine, "product": product}).sum().backward()
    assert x.grad is None
