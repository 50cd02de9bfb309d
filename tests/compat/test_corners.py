"""Corners of single ops, where a natural reading of the arguments is not PyTorch's."""

import numpy as np
import pytest

import edutensor as et
from tests.nn.pytorch import assert_same, torch


def whole(t, ndim):
    return [t.full((1,) * ndim, n) for n in (10, 2, 3)]


def after_a_write(t):
    values = t.ones(2)
    sparse = t.sparse_coo_tensor(t.tensor([[0, 2]]), values)
    values.add_(1)
    return sparse.to_dense()


CALLS = {
    "diff of order 0": lambda t: t.diff(t.ones(2), n=0, prepend=t.ones(1), append=t.ones(1)),
    "integer baddbmm": lambda t: t.baddbmm(*whole(t, 3), beta=0.2),
    "integer addmm": lambda t: t.addmm(*whole(t, 2), beta=2.7, alpha=-1.5),
    "integer addcmul": lambda t: t.addcmul(*whole(t, 1), value=1.5),
    "bool sum_to_size": lambda t: [t.ones(s).bool().sum_to_size(s) for s in [(), (2,)]],
    "a sparse tensor's values": after_a_write,
    "a ufunc of numpy": lambda t: [
        np.exp(t.ones(2)),
        np.maximum(t.arange(3), 1),
        np.sqrt(t.ones(())),
    ],
}


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", CALLS)
def test_it_gives_what_pytorch_gives(name):
    assert_same(CALLS[name](et), CALLS[name](torch))


@pytest.mark.parametrize("t", [et, torch], ids=["edutensor", "torch"])
def test_a_negative_order_and_mixed_dtypes_are_refused(t):
    with pytest.raises(RuntimeError):
        t.diff(t.ones(2), n=-1)
    with pytest.raises(RuntimeError):
        t.addmm(t.ones(1, 1).double(), t.ones(1, 1), t.ones(1, 1))


def test_a_product_that_would_give_a_dense_matrixs_zeros_no_gradient_is_refused():
    x = et.eye(2, requires_grad=True)
    for sparse in (x.to_sparse(), x.to_sparse_csr().double().float().to_sparse().clone()):
        with pytest.raises(NotImplementedError, match="zeros no gradient"):
            sparse @ et.ones(2)
        assert (sparse.detach() @ et.ones(2)).tolist() == [1, 1]
