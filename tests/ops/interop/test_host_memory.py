import weakref

import numpy as np
import pytest

import edutensor as et
from tests.ops.interop.versions import needs_writable_imports

VIEWS = {
    "plain": lambda a: a,
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[::-1, 3:0:-2],
    "offset": lambda a: a[1:, 2],
    "scalar": lambda a: a[2, 1, ...],
}


@pytest.mark.parametrize("share", [et.from_numpy, et.from_dlpack])
@pytest.mark.parametrize("view", VIEWS)
def test_sharing_keeps_strides_and_works_both_ways(share, view):
    values = VIEWS[view](np.arange(12.0).reshape(3, 4))
    x = share(values)
    assert (x.tolist(), x.stride()) == (values.tolist(), tuple(s // 8 for s in values.strides))
    if share is et.from_dlpack:
        needs_writable_imports()
    x += 100
    values *= 2
    assert x.tolist() == values.tolist()
    assert values.min() >= 200


def test_imported_memory_is_on_the_host_and_not_counted():
    start = et.memory_stats("cpu").allocated
    with et.device("sim:0"):
        x = et.from_numpy(np.ones(100))
    assert (str(x.device), et.memory_stats("cpu").allocated) == ("cpu", start)


def test_an_empty_array_is_shared_too():
    assert et.from_numpy(np.ones((0, 3))).shape == (0, 3)


def test_the_owner_lives_exactly_as_long_as_the_last_view():
    values = np.ones(4)
    owner, view = weakref.ref(values), et.from_numpy(values)[1:]
    del values
    assert (owner() is not None, view.tolist()) == (True, [1, 1, 1])
    del view
    assert owner() is None


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (np.ones(2, "u2"), r"no uint16.*tensor\(array\)"),
        (np.ones(2, "c8"), r"no complex64.*\.real"),
        (np.ones(2, np.dtype("f4").newbyteorder()), r"byte order.*tensor\(array\)"),
        (np.zeros(2, "u1,f4")["f1"], r"aligned.*tensor\(array\)"),
        (np.ma.masked_array([1.0], [True]), "mask.*filled"),
    ],
)
def test_what_cannot_be_shared_faithfully_is_refused(values, reason):
    with pytest.raises(TypeError, match=reason):
        et.from_numpy(values)


@pytest.mark.parametrize("share", [et.from_numpy, et.from_dlpack])
@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.add_(1),
        lambda x: x[1:].zero_(),
        lambda x: x.__setitem__([0], 5),
        lambda x: x.copy_(x.flip(0)),
        lambda x: x.mul_(et.ones(2, requires_grad=True)),
        lambda x: x.normal_(),
    ],
)
def test_a_write_to_read_only_memory_raises(share, write):
    values = np.array([1.0, 2.0])
    values.flags.writeable = False
    x = share(values)
    with pytest.raises(RuntimeError, match="read-only"):
        write(x)
    assert (values.tolist(), x.numpy().flags.writeable) == ([1, 2], False)


@pytest.mark.parametrize(
    "share", [et.from_numpy, et.from_dlpack, lambda a: et.from_blob(a, (1,), dtype=a.dtype)]
)
def test_backward_never_sees_a_foreign_write(share):
    w, values = et.ones(1, dtype=et.float64, requires_grad=True), np.array([4.0])
    with et.record() as rec:
        y = (w * share(values)).sum()
    values[0] = 9
    y.backward()
    assert w.grad.item() == 4
    assert "saved from shared memory" in [event.cause for event in rec.events]


def test_backward_never_sees_a_write_through_an_earlier_export():
    w, x = et.ones(1, requires_grad=True), et.tensor([4.0])
    values = x.numpy()
    y = (w * x).sum()
    values[0] = 9
    y.backward()
    assert w.grad.item() == 4


def test_two_imports_of_one_array_may_overlap_in_a_write():
    values = np.ones((3, 3), "f4").cumsum(1)
    expected = values + 2 * values.T
    et.from_numpy(values).add_(et.from_numpy(values.T), alpha=2)
    assert values.tolist() == expected.tolist()


@pytest.mark.parametrize("keeps_the_array", [True, False])
@pytest.mark.parametrize("writes", [True, False])
def test_a_write_through_a_later_export_is_refused_and_a_look_is_not(writes, keeps_the_array):
    w = et.zeros(2, requires_grad=True)
    y = w.exp()
    values = y.detach().numpy()
    values /= 2 if writes else 1
    if not keeps_the_array:
        del values
    if writes:
        with pytest.raises(RuntimeError, match="a write through shared memory"):
            y.sum().backward()
    else:
        y.sum().backward()
        assert w.grad.tolist() == [1, 1]


@pytest.mark.parametrize("take", [et.tensor, et.from_numpy])
def test_every_byte_but_zero_is_true_as_in_numpy(device, take):
    mask = np.array([255, 0, 2], np.uint8).view(bool)
    for x in (take(mask).to(device), et.tensor(mask, device=device)):
        assert (x.sum().item(), (~x).tolist()) == (2, [False, True, False])
