"""What "cuda" stands for, and the names that only programs for it use."""

import pytest

import edutensor as et
from edutensor import nn
from edutensor.ops import sampling
from edutensor.plugin import DeviceError
from edutensor.registry import handle


@pytest.fixture
def two_cards(monkeypatch):
    monkeypatch.setattr(handle.cuda, "chosen", [et.device("sim:0"), et.device("sim:1")])
    yield
    sampling.device_generators.clear()


def test_with_no_gpu_the_probe_is_false_and_the_error_says_what_to_do():
    if any(device.kind == "gpu" for device in et.devices()):
        assert et.ones(1).cuda().device is et.device("gpu")
        return
    assert not any(x.is_available() for x in (et.cuda, et.accelerator, et.backends.mps))
    assert et.cuda.device_count() == et.cuda.max_memory_allocated() == 0
    for move in (et.ones(1).cuda, nn.Linear(1, 1).cuda, lambda: et.ones(1, device="cuda:0")):
        with pytest.raises(DeviceError, match=r"is_available.*best_device.*--device"):
            move()


@pytest.mark.usefixtures("two_cards")
def test_every_spelling_means_the_chosen_devices():
    x = et.ones(2)
    first = [x.cuda(), x.to("cuda"), x.to(0), et.cuda.LongTensor([1]), x.type(et.cuda.FloatTensor)]
    with et.cuda.device(1):
        second = [x.cuda(), x.cuda(1), x.to("cuda:1"), x.to(et.device("cuda", 1))]
    assert [y.get_device() for y in (x, *first, *second)] == [-1] + [0] * 5 + [1] * 4
    assert (x.is_cuda, first[0].is_cuda, str(x.cuda().device)) == (False, True, "sim:0")
    assert isinstance(first[0], et.cuda.FloatTensor) and not isinstance(first[0], et.FloatTensor)
    with pytest.raises(DeviceError, match="cuda:2"):
        x.to("cuda:2")


@pytest.mark.usefixtures("two_cards")
def test_memory_figures_and_events_are_the_devices():
    start, end = (et.cuda.Event(enable_timing=True) for _ in range(2))
    before = et.cuda.memory_allocated()
    et.cuda.reset_peak_memory_stats()
    start.record()
    kept = et.ones(256, device="cuda") * 2
    end.record()
    assert et.cuda.memory_allocated() - before == kept.nbytes == 1024
    assert et.cuda.max_memory_allocated() - before == 2048
    assert start.elapsed_time(end) > 0


@pytest.mark.usefixtures("two_cards")
@pytest.mark.parametrize("rows", [1, 5])
def test_data_parallel_splits_the_batch_and_gives_the_whole_batchs_gradient(rows):
    model, x = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)).cuda(), et.randn(rows, 3)
    expected = et.autograd.grad(model(x.cuda()).square().sum(), list(model.parameters()))
    parts, parallel = [], nn.DataParallel(model)
    model[1].register_forward_pre_hook(
        lambda _, args: parts.append((args[0].get_device(), len(args[0])))
    )
    parallel(x).square().sum().backward()
    assert sorted(parts) == ([(0, 3), (1, 2)] if rows == 5 else [(0, 1)])
    assert all(
        et.allclose(p.grad, g, atol=1e-6) for p, g in zip(model.parameters(), expected, strict=True)
    )
    assert next(iter(parallel.state_dict())) == "module.0.weight"


def test_the_type_and_the_index_of_a_chosen_device_are_cudas(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(handle.cuda, "chosen", [et.device("sim:1")])
        place = et.ones(1).cuda().device
        assert (place.type, place.index, str(place)) == ("cuda", 0, "sim:1")
        assert et.device(place.type, place.index) is place
        assert et.device("sim:0").type == "sim"
    assert (place.type, place.index, et.device("cpu").index) == ("sim", 1, None)


def draws(place):
    x = et.ones(8, device=place)
    made = et.randn(8, device=place), nn.functional.dropout(x), nn.init.trunc_normal_(x.clone())
    return [each.tolist() for each in made]


@pytest.mark.usefixtures("two_cards")
def test_each_device_has_a_stream_of_its_own():
    et.manual_seed(0)
    host, first = draws("cpu"), draws("cuda")
    et.manual_seed(0)
    assert draws("cuda") == first != host
    et.cuda.manual_seed(0)
    state = et.cuda.get_rng_state()
    assert (draws("cuda"), draws("cuda:1"), draws("cpu")) == (first, first, host)
    et.cuda.set_rng_state(state)
    with et.random.fork_rng():
        assert draws("cuda") == first
    assert draws("cpu") != host
    assert draws("cuda:1") != first == draws("cuda")
    et.cuda.manual_seed_all(0)
    assert draws("cuda:1") == first


@pytest.mark.usefixtures("two_cards")
def test_a_checkpoint_draws_the_same_again_on_such_a_device():
    x = et.ones(64, device="cuda", requires_grad=True)
    out = et.utils.checkpoint.checkpoint(nn.functional.dropout, x)
    out.sum().backward()
    assert et.equal(x.grad, out)


def test_a_real_gpu_is_cuda_and_shares_the_hosts_stream_until_it_is_seeded(monkeypatch):
    gpu = et.device("sim:1")
    monkeypatch.setattr(handle, "_gpus", lambda: iter([gpu]))
    monkeypatch.setattr(type(gpu), "kind", property(lambda x: "gpu" if x is gpu else "cpu"))
    monkeypatch.setattr(gpu, "type", handle.cuda.type_of(gpu))
    assert (et.device("cuda").type, gpu.index) == ("cuda", 0)
    et.cuda.manual_seed(0)
    own = draws(gpu)
    et.cuda.manual_seed(0)
    assert draws(gpu) == own
    et.manual_seed(0)
    shared = draws(gpu)
    et.manual_seed(0)
    assert draws("cpu") == shared != own
