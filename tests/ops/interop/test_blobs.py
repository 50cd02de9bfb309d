import array
import mmap
import weakref

import numpy as np
import pytest

import edutensor as et


def test_shape_strides_and_offset_pick_elements_of_the_buffer():
    buffer = array.array("i", range(10))
    x = et.from_blob(buffer, (2, 3), (-4, 2), 5, dtype=et.int32)
    assert (x.tolist(), x.storage_offset(), x.storage().nbytes()) == ([[5, 7, 9], [1, 3, 5]], 5, 40)
    x[1, 0] = -1
    buffer[9] = -2
    assert (buffer[1], x[0, 2].item()) == (-1, -2)


@pytest.mark.parametrize(
    ("shape", "strides", "offset"),
    [
        ((5,), None, 0),
        ((4,), None, 1),
        ((2,), (4,), 0),
        ((2,), (-1,), 0),
        ((), None, 4),
        ((1,), None, -1),
        ((2**62, 2**62), (2**62, 1), 0),
    ],
)
def test_a_view_that_leaves_the_buffer_is_refused_and_not_deleted(shape, strides, offset):
    deleted = []
    with pytest.raises(ValueError, match="19 bytes hold 4 of float32"):
        et.from_blob(bytearray(19), shape, strides, offset, dtype="f4", deleter=deleted.append)
    assert deleted == []


@pytest.mark.parametrize(
    ("buffer", "message"),
    [
        ([0.0], "not host memory"),
        (np.ones(4, "f4")[::2], "unbroken"),
        (np.array([None]), "plain bytes"),
        (np.zeros(9, "u1")[1:], "multiple of 4"),
    ],
)
def test_what_is_no_plain_buffer_is_refused(buffer, message):
    with pytest.raises((TypeError, ValueError), match=message):
        et.from_blob(buffer, (1,), dtype=et.float32)


def test_a_device_that_wraps_nothing_says_so():
    with pytest.raises(RuntimeError, match="sim:0 cannot use this buffer"):
        et.from_blob(bytearray(4), (1,), dtype=et.float32, device="sim:0")


def test_the_owner_lives_until_the_last_view_goes():
    buffer = array.array("f", [1, 2])
    owner, view = weakref.ref(buffer), et.from_blob(buffer, (2,), dtype=et.float32)[1:]
    del buffer
    assert (owner() is not None, view.item()) == (True, 2)
    del view
    assert owner() is None


def test_the_deleter_can_close_a_mapped_file_after_the_last_export(tmp_path):
    path = tmp_path / "numbers.bin"
    np.arange(4, dtype="f4").tofile(path)
    with path.open("r+b") as file:
        mapped = mmap.mmap(file.fileno(), 0)
    values = et.from_blob(mapped, (2, 2), dtype="f4", deleter=mmap.mmap.close).mul_(2).numpy()
    assert not mapped.closed
    del values
    assert mapped.closed
    assert np.fromfile(path, "f4").tolist() == [0, 2, 4, 6]


def test_records_are_plain_bytes_whatever_their_fields_are_called():
    records = np.array([(1, 2)], [("Open", "f4"), ("Close", "f4")])
    assert et.from_blob(records, (2,), dtype=et.float32).tolist() == [1, 2]


def test_a_wrapped_device_buffer_may_overlap_the_tensor_that_owns_it(opencl):
    from edutensor_opencl import tensor_handles

    x = et.arange(10_000, device=opencl)
    twin = et.from_blob(tensor_handles(x).buffer, x.shape, dtype=x.dtype, device=opencl)
    assert x.copy_(twin[::-1]).tolist() == list(range(9_999, -1, -1))
