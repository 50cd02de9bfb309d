import numpy as np
import pytest

import edutensor as et


def test_views_share_the_storage_with_an_offset(device):
    base = et.arange(6.0, device=device).view(2, 3)
    row = base[1]
    assert row.shares_storage(base)
    assert (row.storage().nbytes(), row.storage().device, row.storage_offset()) == (24, device, 3)
    row.zero_()
    assert (base.tolist(), base.storage().version) == ([[0, 1, 2], [0, 0, 0]], 1)


@pytest.mark.parametrize(
    ("shape", "kept"), [(None, True), ((2, 3), True), ((0,), True), ((7,), False)]
)
def test_mutable_data_keeps_a_block_that_holds_the_elements_after_the_offset(device, shape, kept):
    base = et.arange(8.0, device=device)
    x = base[2:4]
    assert x.mutable_data(device, shape) is x
    assert (x.shape, x.is_contiguous()) == (shape or (2,), True)
    assert (x.shares_storage(base), x.storage_offset()) == (kept, 2 if kept else 0)
    x.fill_(-1)
    changed = x.numel() if kept else 0
    assert base.tolist() == [0, 1, *[-1] * changed, *range(2 + changed, 8)]


def test_mutable_data_takes_a_new_block_on_another_device_of_the_same_plugin():
    base = et.arange(4.0, device="sim:0")
    x = base[1:].mutable_data("sim:1")
    assert (str(x.device), x.storage_offset(), x.storage().nbytes()) == ("sim:1", 0, 12)
    assert base.tolist() == [0, 1, 2, 3]


def test_mutable_data_frees_a_block_that_nobody_shares(device):
    x = et.ones(4, device=device)
    start = et.memory_stats(device).allocated
    x.mutable_data(shape=(10,))
    assert et.memory_stats(device).allocated - start == 24


def test_mutable_data_leaves_read_only_memory():
    x = et.from_blob(bytes(8), (2,), dtype=et.int32)
    assert x.mutable_data().fill_(3).tolist() == [3, 3]


def test_a_refused_mutable_data_changes_nothing(device):
    x = et.ones(2, device=device)
    with pytest.raises(et.OutOfMemoryError):
        x.mutable_data(shape=(10**6, 10**6))
    with pytest.raises(RuntimeError, match="negative"):
        x.mutable_data(shape=(-1,))
    assert x.tolist() == [1, 1]


def test_set_shares_and_copy_writes_through(device):
    source, old = et.arange(6.0, device=device)[1::2], et.zeros(3, device=device)
    sharing, copying = old[:], old[:]
    sharing.set_(source)
    assert (sharing.shares_storage(source), sharing.stride(), old.tolist()) == (True, (2,), [0] * 3)
    copying.copy_(source)
    assert (copying.shares_storage(source), old.tolist()) == (False, [1, 3, 5])


def test_copy_crosses_devices_and_dtypes_and_broadcasts(device):
    target = et.zeros(2, 4, device=device)
    source = et.tensor([1.0, 2.0], dtype=et.float16, device="sim:0", requires_grad=True)
    target[:, ::2].copy_(source)
    assert target.tolist() == [[1, 0, 2, 0]] * 2
    target.sum().backward()
    assert (source.grad.options(), source.grad.tolist()) == (source.options(), [2, 2])


def test_set_keeps_device_and_dtype():
    with pytest.raises(RuntimeError, match=r"sim:0 .* sim:1"):
        et.ones(2, device="sim:0").set_(et.ones(2, device="sim:1"))


def test_rebinding_is_outside_the_graph():
    w = et.ones(2, requires_grad=True)
    w.grad = et.ones(2)
    with pytest.raises(RuntimeError, match="no_grad"):
        w.mutable_data(shape=(3,))
    with et.no_grad():
        w.set_(et.from_numpy(np.ones(3, "f4")))
    (w * 2).sum().backward()
    assert w.grad.tolist() == [2, 2, 2]


def test_data_is_the_same_memory_and_can_be_assigned(device):
    w = et.ones(2, requires_grad=True, device=device)
    w.data -= 0.5
    assert (w.tolist(), w.is_leaf, w.data.requires_grad) == ([0.5, 0.5], True, False)
    w.data = w.data * 4
    (w * w).sum().backward()
    assert w.grad.tolist() == [4, 4]
