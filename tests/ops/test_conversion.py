import numpy as np
import pytest
from matplotlib.figure import Figure

import edutensor as et

DTYPES = [et.bool, et.uint8, et.int32, et.int64, et.float16, et.float32, et.float64]
DTYPES += [et.int8, et.int16, et.bfloat16]


def copies(rec):
    return [(e.origin, e.device, e.nbytes, e.cause) for e in rec.events if e.kind == "copy"]


def test_to_returns_the_tensor_itself_when_nothing_changes(device):
    x = et.ones(2, device=device)
    assert x.to(device, et.float32) is x.to(x) is x.float() is x.to() is x
    assert not x.to(device, copy=True).shares_storage(x)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("blocking", [True, False])
def test_a_strided_view_survives_a_trip_through_every_device(device, dtype, blocking):
    values = np.arange(24).reshape(2, 3, 4).astype(dtype.numpy)
    x = et.tensor(values)
    for place in (device, "sim:0", device, "cpu"):
        x, values = x[:, ::-1].to(place, blocking=blocking), values[:, ::-1]
    assert (x.dtype, x.tolist()) == (dtype, values.tolist())
    assert x.to(device)[1, 1:].to("cpu", blocking=blocking).tolist() == values[1, 1:].tolist()


@pytest.mark.parametrize("shape", [(), (0,), (2, 0)])
def test_empty_and_scalar_tensors_move(accelerator, shape):
    assert et.ones(shape).to(accelerator).to("sim:0").cpu().tolist() == np.ones(shape).tolist()


def test_the_gradient_of_a_conversion_is_the_way_back(accelerator):
    x = et.tensor([1.0, 2.0], requires_grad=True)
    with et.record() as rec:
        (x.to(accelerator, et.float16) ** 2).sum().backward()
    assert (x.grad.options(), x.grad.tolist()) == (x.options(), [2, 4])
    there = str(accelerator)
    assert copies(rec) == [("cpu", there, 4, "to"), (there, "cpu", 4, "gradient")]


def test_the_narrower_dtype_is_what_travels(accelerator):
    x = et.ones(10, dtype=et.uint8)
    with et.record() as rec:
        x.to(accelerator, et.float32).to("cpu", et.float16)
    assert [nbytes for _, _, nbytes, _ in copies(rec)] == [10, 20]


def test_compacting_for_a_transfer_is_recorded_with_its_cause(accelerator):
    x = et.ones(2, 3, device=accelerator)
    with et.record() as rec:
        x.T.cpu()
    seen = [(e.kind, e.cause) for e in rec.events if e.kind in ("kernel", "sync", "copy")]
    assert seen == [("kernel", "to"), ("sync", "to"), ("copy", "to")]


def test_a_non_blocking_upload_has_the_old_values(accelerator):
    source = et.ones(100_000)
    moved = source.to(accelerator, blocking=False)
    source.zero_()
    assert moved.sum().item() == 100_000


def test_a_non_blocking_download_waits_at_its_first_use(accelerator):
    source = et.ones(100_000, device=accelerator)
    with et.record() as before:
        moved = source.to("cpu", non_blocking=True)
        source.zero_()
    with et.record() as after:
        assert moved.numpy().sum() == 100_000
    assert [sum(e.kind == "sync" for e in rec.events) for rec in (before, after)] == [0, 1]


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((1.0,), {}),
        (("cpu", "cpu"), {}),
        ((et.float32, et.float32), {}),
        (("uint16",), {}),
        (("cpu", et.float32, False), {}),
        (("cpu",), {"blocking": 1}),
        (("cpu",), {"blocking": True, "non_blocking": True}),
        ((et.TensorOptions(),), {}),
    ],
)
def test_bad_arguments_are_refused(args, kwargs):
    with pytest.raises(TypeError):
        et.ones(1).to(*args, **kwargs)


def test_python_numbers_come_from_any_device(device):
    x = et.tensor([[2.5]], device=device, requires_grad=True)
    assert (x.item(), float(x), int(x), bool(x), f"{x[0, 0]:.2f}") == (2.5, 2.5, 2, True, "2.50")
    assert "abc"[x.long()] == "c"
    with pytest.raises(RuntimeError, match=r"shape \(2,\)"):
        bool(et.ones(2, device=device))


def test_numpy_shares_and_keeps_the_storage_alive():
    start = et.memory_stats("cpu").allocated
    x = et.arange(6.0).view(2, 3).T[::-1]
    values = np.asarray(x)
    values[0, 0] = 50
    assert x.tolist() == values.tolist() == [[50, 5], [1, 4], [0, 3]]
    del x
    assert et.memory_stats("cpu").allocated == start + 24
    del values
    assert et.memory_stats("cpu").allocated == start


def test_np_array_copies():
    x = et.ones(2)
    np.array(x)[0] = 5
    assert (x.tolist(), np.asarray(x, "f8").dtype) == ([1, 1], np.float64)


def plot(x):
    return Figure().subplots().plot(x)[0].get_ydata(orig=False)


@pytest.mark.parametrize("use", [np.asarray, et.Tensor.numpy, plot])
@pytest.mark.parametrize("tracked", [False, True])
def test_numpy_and_plotting_work_or_name_one_complete_fix(device, tracked, use):
    tensor = et.tensor([1.0, 2.0], device=device, requires_grad=tracked)
    fix = "tensor" + ".detach()" * tracked + ".cpu()" * (str(device) != "cpu")
    if fix != "tensor":
        with pytest.raises(RuntimeError) as caught:
            use(tensor)
        assert f"Use {fix}.numpy()." in str(caught.value)
    assert use(eval(fix)).tolist() == tensor.numpy(force=True).tolist() == [1, 2]
