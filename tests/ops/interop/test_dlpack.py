import subprocess
import sys

import numpy as np
import pytest

import edutensor as et
from tests.ops.interop.versions import IMPORTS_ARE_WRITABLE, needs_writable_imports

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]


@pytest.fixture(params=["numpy", "torch"])
def peer(request):
    return pytest.importorskip(request.param)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_peer_shares_our_strided_view(peer, dtype):
    base = et.arange(12).to(dtype).view(3, 4)
    view = base[1:, 1::2].T
    theirs = peer.from_dlpack(view)
    assert (theirs.tolist(), str(theirs.dtype).split(".")[-1]) == (view.tolist(), dtype)
    base[1, 3] = 0
    assert theirs.tolist() == view.tolist()
    if peer is np:
        needs_writable_imports()
    theirs[0, 1] = 0
    assert not base[2, 1]


def test_we_share_a_peers_strided_view(peer):
    base = peer.arange(12).reshape(3, 4)
    ours = et.from_dlpack(base[1:, 1::2].T)
    assert (ours.tolist(), ours.stride()) == ([[5, 9], [7, 11]], (2, 4))
    base[1, 3] = -2
    assert ours[1, 0].item() == -2
    if IMPORTS_ARE_WRITABLE:
        ours[0, 1] = -1
        assert base[2, 1] == -1
    else:
        with pytest.raises(RuntimeError, match="read-only"):
            ours[0, 1] = -1


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_scalars_and_empty_tensors_pass_both_ways(peer, shape):
    assert et.from_dlpack(peer.from_dlpack(et.ones(shape))).shape == shape


def test_a_reversed_view_is_exported_as_a_copy_or_not_at_all(peer):
    view = et.arange(3)[::-1]
    assert peer.from_dlpack(view).tolist() == [2, 1, 0]
    with pytest.raises(BufferError, match="contiguous"):
        view.__dlpack__(copy=False)


def test_copy_true_shares_nothing_in_either_direction():
    x, values = et.ones(2), np.ones(2)
    exported = np.from_dlpack(x, copy=True)
    x[0] = 5
    et.from_dlpack(values, copy=True)[0] = 5
    assert exported.tolist() == values.tolist() == [1, 1]


def test_copy_false_reaches_a_producer_that_would_copy():
    class Reversed:
        __dlpack__ = staticmethod(et.arange(3)[::-1].__dlpack__)

    assert et.from_dlpack(Reversed()).tolist() == [2, 1, 0]
    with pytest.raises(BufferError, match="contiguous"):
        et.from_dlpack(Reversed(), copy=False)


def test_copy_false_shares_with_new_producers_old_ones_and_capsules(peer):
    values = peer.ones(2)

    class Old:
        def __dlpack__(self, stream=None):
            return values.__dlpack__()

    shared = [et.from_dlpack(x, copy=False) for x in (values, Old(), values.__dlpack__())]
    values[0] = 5
    assert [x.tolist() for x in shared] == [[5, 1]] * 3


def test_max_version_chooses_the_kind_of_capsule():
    x = et.ones(2)
    assert '"dltensor"' in repr(x.__dlpack__())
    assert '"dltensor_versioned"' in repr(x.__dlpack__(max_version=(1, 0)))


def test_read_only_data_needs_a_capsule_that_can_say_so():
    x = et.from_blob(bytes(8), (2,), dtype=et.float32)
    assert not np.from_dlpack(x).flags.writeable
    with pytest.raises(BufferError):
        x.__dlpack__()


def test_each_device_reports_its_code(device):
    expected = {"cpu": (1, 0), "sim": (12, 1), "opencl": (4, device.index)}[device.type]
    assert et.ones(1, device=device).__dlpack_device__() == expected


def test_a_device_tensor_is_exported_only_as_a_copy_that_was_asked_for(accelerator):
    x = et.arange(3, device=accelerator)
    assert np.from_dlpack(x, device="cpu").tolist() == [0, 1, 2]
    for request in ({}, {"copy": True}, {"dl_device": (1, 0), "copy": False}):
        with pytest.raises(BufferError, match=rf"is on {accelerator}.*tensor\.cpu\(\)"):
            x.__dlpack__(**request)


def test_from_dlpack_brings_data_to_a_device_if_it_may_copy(accelerator):
    moved = et.from_dlpack(np.arange(3), device=accelerator)
    assert (moved.device, moved.tolist()) == (accelerator, [0, 1, 2])
    assert et.from_dlpack(moved).shares_storage(moved)
    with pytest.raises(BufferError, match="takes a copy"):
        et.from_dlpack(moved, device="cpu", copy=False)


def test_a_producer_on_another_device_is_asked_for_a_host_copy():
    x = et.arange(3, device="sim:0")

    class Foreign:
        __dlpack__ = staticmethod(x.__dlpack__)
        __dlpack_device__ = staticmethod(x.__dlpack_device__)

    assert et.from_dlpack(Foreign(), device="cpu").tolist() == [0, 1, 2]
    with pytest.raises(BufferError, match="device='cpu'"):
        et.from_dlpack(Foreign())


@pytest.mark.parametrize(
    ("x", "asked", "fix"),
    [
        (et.ones(1, requires_grad=True), {}, "detach"),
        (et.ones(1).to_sparse(), {}, "to_dense"),
        (et.ones(1), {"stream": 1}, "must be None"),
        (et.ones(1), {"dl_device": (2, 0)}, "to the host"),
    ],
)
def test_other_refusals_are_buffer_errors_with_a_fix(x, asked, fix):
    with pytest.raises(BufferError, match=fix):
        x.__dlpack__(**asked)


def test_a_dtype_that_we_lack_and_a_non_producer_are_refused():
    with pytest.raises(TypeError, match="no uint16"):
        et.from_dlpack(np.ones(2, "u2"))
    with pytest.raises(TypeError, match="does not support DLPack"):
        et.from_dlpack([1, 2])


FATES = {
    "consumed twice": """
first = et.from_dlpack(capsule)
try:
    et.from_dlpack(capsule)
except BufferError as error:
    assert "consumed" in str(error)
else:
    raise SystemExit("taken twice")
del capsule
assert first.tolist() == [0, 0] and not released
del first
""",
    "rejected": """
class Picky:
    def __dlpack__(self, kept=[capsule], **request):
        kept.pop()
        raise BufferError("no")
del capsule
try:
    np.from_dlpack(Picky())
except BufferError:
    pass
""",
    "dropped unused": "assert not released\ndel capsule",
    "alive at exit": "kept = et.from_dlpack(et.ones(2))\nassert not released\nsys.exit()",
}


@pytest.mark.parametrize("fate", FATES)
def test_a_capsule_releases_its_memory_once_and_the_process_ends_cleanly(fate):
    program = f"""
import sys, numpy as np, edutensor as et
released = []
capsule = et.from_blob(bytearray(8), (2,), dtype="f4", deleter=released.append).__dlpack__()
{FATES[fate]}
assert len(released) == 1, released
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_pytorch_can_hold_our_memory_until_exit():
    pytest.importorskip("torch")
    program = """
import torch, edutensor as et
theirs, ours = torch.from_dlpack(et.ones(3)), et.from_dlpack(torch.ones(3))
try:
    torch.from_dlpack(et.ones(3, device="sim:0"))
except BufferError as error:
    print("refused")
try:
    et.from_dlpack(torch.ones(3, dtype=torch.bfloat16))
except BufferError as error:
    print("refused")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "refused\n" * 2, "")


def test_a_copy_may_widen():
    for how in ({"copy": True}, {"device": "sim:1"}):
        assert et.from_dlpack(np.ones(2, "u2"), **how).dtype is et.int32
