import copy
import itertools
import pickle

import numpy as np
import pytest

import edutensor as et

DENSE = [[0, 2, 0, 0], [0, 0, 0, 0], [3, 0, 4, 5], [0, 0, 0, 0]]
TO = {et.strided: "to_dense", et.sparse_coo: "to_sparse", et.sparse_csr: "to_sparse_csr"}
SPARSE = [et.sparse_coo, et.sparse_csr]


def convert(x, layout):
    return getattr(x, TO[layout])()


def test_coo_and_csr_hold_the_entries_in_order_on_their_device(device):
    dense = et.tensor(DENSE, device=device)
    coo, csr = dense.to_sparse(), dense.to_sparse_csr()
    parts = [coo.indices(), coo.values(), csr.crow_indices(), csr.col_indices(), csr.values()]
    assert [part.tolist() for part in parts] == [
        [[0, 2, 2, 2], [1, 0, 2, 3]],
        [2, 3, 4, 5],
        [0, 1, 1, 4, 4],
        [1, 0, 2, 3],
        [2, 3, 4, 5],
    ]
    assert {part.device for part in parts} == {device}
    assert csr.options() == et.TensorOptions(device=device, dtype=et.int64, layout=et.sparse_csr)


@pytest.mark.parametrize("shape", [(7, 5), (1, 9), (0, 3), (3, 0)])
@pytest.mark.parametrize("dtype", [et.bool, et.int32, et.float32])
def test_every_route_among_the_layouts_keeps_the_values(device, shape, dtype):
    dense = (et.randint(1, 9, shape) * (et.rand(shape) < 0.4)).to(device, dtype)
    for route in itertools.product(TO, repeat=2):
        x = dense
        for layout in route:
            x = convert(x, layout)
        assert (x.layout, x.shape, x.dtype) == (route[-1], shape, dtype)
        assert x.to_dense().tolist() == dense.tolist()


def test_coo_has_any_number_of_axes_and_keeps_nan(device):
    dense = et.tensor([[[0.0, float("nan")]], [[2.0, 0.0]]], device=device)
    assert dense.to_sparse().indices().tolist() == [[0, 1], [0, 0], [1, 0]]
    np.testing.assert_array_equal(dense.to_sparse().to_dense().tolist(), dense.tolist())
    with pytest.raises(RuntimeError, match="matrices"):
        dense.to_sparse_csr()


def test_coalesce_sorts_and_adds_up_repeats(device):
    x = et.sparse_coo_tensor([[1, 0, 1], [2, 1, 2]], et.tensor([1.0, 2.0, 4.0], device=device))
    with pytest.raises(RuntimeError, match=r"coalesce\(\)"):
        x.indices()
    tidy = x.coalesce()
    assert (tidy.indices().tolist(), tidy.values().tolist()) == ([[0, 1], [1, 2]], [2, 5])
    assert (x.is_coalesced(), tidy.is_coalesced(), tidy.indices().device) == (False, True, device)
    assert x.to_dense().tolist() == x.to_sparse_csr().to_dense().tolist() == [[0, 2, 0], [0, 0, 5]]


def test_csr_can_be_made_from_its_parts(device):
    x = et.sparse_csr_tensor([0, 1, 1, 4, 4], [1, 3, 0, 2], [2, 5, 3, 4], device=device)
    assert (x.to_dense().tolist(), x.to_sparse().values().tolist()) == (DENSE, [2, 3, 4, 5])


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (([[0, 2], [0, 1]], [1, 1], (2, 2)), "Index 2 is out of range for axis 0.* 0 to 1"),
        (([[0], [-1]], [1], (2, 2)), "Index -1 is out of range for axis 1"),
        (([[0, 1]], [1], (2,)), "2 entries, but 1 values"),
        (([[0], [0]], [1], (2,)), "a row for each axis"),
        (([0, 1], [1, 1], (2,)), "must be a matrix"),
        (([[0.5]], [1], (2,)), "not float32"),
        (([[0]], [[1, 2]], (2, 2)), "vector"),
        (([0, 2, 1, 2], [0, 1], [1, 1], (3, 2)), "never fall"),
        (([1, 2], [0, 1], [1, 1], (1, 2)), "start at 0"),
        (([0, 1], [0, 1], [1, 1], (1, 2)), "end at 2"),
        (([0, 1], [0], [1], (2, 2)), "matrix of 1 rows"),
        (([0, 1], [5], [1], (1, 2)), "Index 5 is out of range for axis 1"),
    ],
)
def test_bad_parts_are_refused(device, parts, message):
    make = et.sparse_coo_tensor if len(parts) == 3 else et.sparse_csr_tensor
    with pytest.raises(RuntimeError, match=message):
        make(*parts, device=device)


def test_checked_indices_cannot_be_changed_afterwards(device):
    indices = et.tensor([[0]], device=device)
    x = et.sparse_coo_tensor(indices, [1.0], (2,), device=device)
    indices += 99
    with pytest.raises(RuntimeError, match="read-only"):
        x.indices().add_(99)
    assert x.to_dense().tolist() == [1, 0]


@pytest.mark.parametrize("layout", SPARSE)
def test_to_moves_every_part_and_casts_only_the_values(device, layout):
    x = convert(et.tensor(DENSE, device="sim:0"), layout).to(device, et.float16)
    assert {name: (part.device, part.dtype) for name, part in x._parts().items()} == {
        name: (device, et.float16 if name == "values" else et.int64) for name in x._parts()
    }
    assert (x.layout, x.to(device) is x, x.cpu().to_dense().tolist()) == (layout, True, DENSE)


@pytest.mark.parametrize("layout", SPARSE)
@pytest.mark.parametrize("dense_shape", [(4,), (4, 2), (4, 0)])
def test_a_product_has_the_dense_results_and_gradients(device, layout, dense_shape):
    rows, columns = [2, 0, 2, 2], [3, 1, 0, 3]
    values = et.randn(4, device=device, requires_grad=True)
    right = et.randn(dense_shape, device=device, requires_grad=True)
    sparse = convert(et.sparse_coo_tensor([rows, columns], values, (3, 4)), layout)
    by_row, by_column = et.eye(3, device=device)[rows], et.eye(4, device=device)[columns]
    results = []
    for left in (sparse, by_row.T * values @ by_column):
        product = left @ right
        grads = et.autograd.grad(product.sin().sum(), [values, right])
        results.append([product, *grads])
    for actual, expected in zip(*results, strict=True):
        assert (actual.shape, actual.device) == (expected.shape, device)
        assert et.allclose(actual, expected, atol=1e-6)


def test_a_sparse_leaf_gets_a_sparse_gradient(device):
    x = et.sparse_coo_tensor([[0, 1], [1, 0]], [1.0, 2.0], device=device, requires_grad=True)
    et.mm(x, et.tensor([[3.0], [4.0]], device=device)).sum().backward()
    assert (x.is_leaf, x.grad.layout, x.detach().requires_grad) == (True, et.sparse_coo, False)
    assert x.grad.to_dense().tolist() == [[0, 4], [3, 0]]


def test_sparse_work_allocates_only_on_its_device():
    dense = et.tensor(DENSE, dtype=et.float32, device="sim:1", requires_grad=True)
    with et.record() as rec:
        sparse = dense.to_sparse_csr().to_sparse().to_sparse_csr()
        (sparse.to_dense() + sparse.detach().requires_grad_() @ dense).sum().backward()
    assert {event.device for event in rec.events if event.kind == "alloc"} == {"sim:1"}
    assert {event.cause for event in rec.events if event.kind == "copy"} == {"mask", "sorting"}


@pytest.mark.parametrize(
    "op",
    [
        lambda x: x + 1,
        lambda x: et.ones(4, 4) * x,
        lambda x: et.ones(2, 4, 4) @ x,
        lambda x: x @ x,
        lambda x: x @ et.ones(2, 4, 4),
        lambda x: x.sum(),
        lambda x: x.T,
        lambda x: x[0],
        lambda x: x.zero_(),
        lambda x: x.tolist(),
        np.asarray,
    ],
)
@pytest.mark.parametrize("layout", SPARSE)
def test_other_ops_ask_for_to_dense(layout, op):
    with pytest.raises(RuntimeError, match=r"to_dense\(\)"):
        op(convert(et.tensor(DENSE).float(), layout))


def test_parts_of_another_layout_name_the_conversion():
    with pytest.raises(RuntimeError, match=r"to_sparse\(\)"):
        et.ones(2).indices()
    with pytest.raises(RuntimeError, match=r"to_sparse_csr\(\)"):
        et.ones(2).to_sparse().crow_indices()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_sparse_tensor_can_be_copied(duplicate):
    x = et.tensor(DENSE, device="sim:1").to_sparse_csr()
    y = duplicate(x)
    x.values().zero_()
    assert (y.options(), y.to_dense().tolist()) == (x.options(), DENSE)


def test_a_sparse_buffer_moves_with_its_module(accelerator):
    module = et.nn.Module()
    module.register_buffer("links", et.tensor(DENSE).float().to_sparse())
    module.to(accelerator)
    assert (module.links @ et.ones(4, device=accelerator)).tolist() == [2, 0, 12, 0]


def test_sparse_zeros_never_take_the_dense_size():
    x = et.zeros(10**6, 10**6, layout=et.sparse_coo)
    assert (et.zeros_like(x) @ et.ones(10**6)).sum().item() == 0


@pytest.mark.parametrize("layout", SPARSE)
def test_a_huge_matrix_takes_memory_for_its_entries_only(device, layout):
    size, count, random = 100_000, 1_000_000, np.random.default_rng(0)
    indices = random.integers(size, size=(2, count))
    values, thin = random.random(count, "f4"), random.random((size, 2), "f4")
    et.reset_peak_memory_stats(device)
    start = et.memory_stats(device).allocated
    matrix = convert(et.sparse_coo_tensor(indices, values, (size, size), device=device), layout)
    product = (matrix @ et.tensor(thin, device=device)).cpu().numpy()
    assert et.memory_stats(device).peak - start < 100 * count  # dense: 40,000 bytes for each entry
    expected = np.bincount(indices[0], values * thin[indices[1], 1], size)
    np.testing.assert_allclose(product[:, 1], expected, rtol=1e-5)


def test_repeated_entries_do_not_multiply_a_sparse_gradient(device):
    x = et.sparse_coo_tensor([[0, 1, 1]], [1.0, 2.0, 3.0], device=device, requires_grad=True)
    x.to_dense().sum().backward()
    assert x.grad.to_dense().tolist() == [1, 1]


def test_detach_and_clone_work_as_functions_too():
    x = et.tensor(DENSE).float().to_sparse().requires_grad_()
    results = [et.detach(x), x.data, et.clone(x)]
    assert [(y.requires_grad, y.to_dense().tolist()) for y in results] == [
        (False, DENSE),
        (False, DENSE),
        (True, DENSE),
    ]
