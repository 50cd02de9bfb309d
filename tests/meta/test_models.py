"""Models on meta: what a step would take, and how a model gets real memory afterwards."""

import pytest

import edutensor as et
import edutensor_meta
import edutensor_sim
from edutensor import nn, viz
from edutensor.plugin import NoValuesError
from edutensor.utils.checkpoint import checkpoint
from edutensor.viz.memory_view.footprint import WORKSPACE, Footprint
from edutensor.viz.timeline_view.costs import Costs
from edutensor.viz.timeline_view.schedule import bars_of
from tools.benchmarks.sizing import Transformer, train_step


def _transformer():
    return Transformer(blocks=2, width=128, words=50), et.randint(50, (1, 9))


def _convnet():
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 3)), et.randn(4, 1, 6, 6)


def _classify(model, optimizer, images):
    optimizer.zero_grad()
    nn.functional.cross_entropy(checkpoint(model, images), et.randint(3, (4,))).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()


@pytest.mark.parametrize("build, step", [(_transformer, train_step), (_convnet, _classify)])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_memory_and_flops_are_those_of_sim_byte_for_byte(build, step, dtype):
    figures = []
    for plugin in (edutensor_meta, edutensor_sim):
        with et.register_device("card", plugin.make_backend()):
            model, data = build()
            model.to(dtype)
            data = data.to(dtype) if data.is_floating_point() else data
            optimizer = et.optim.AdamW(model.parameters())
            with et.record() as rec:
                step(model, optimizer, data)
                step(model, optimizer, data)
        log = rec.log
        memory = Footprint(log, next(x for x in log.devices if x.name == "card:0"))
        moments = [at + 1 for at, event in enumerate(log.events) if event.kind in ("alloc", "free")]
        assert [n for n, share in enumerate(memory.shares) if not share.any()] == [WORKSPACE]
        costs = Costs(log, bars_of(log)).by_module
        flops = {name: (cost.flops, cost.nbytes) for name, cost in costs.items()}
        figures.append((memory.shares[:, moments].T.tolist(), flops))
        del model, data, optimizer
    assert figures[0] == figures[1]


def test_the_views_size_seven_billion_parameters_and_name_the_line_that_does_not_fit():
    with et.register_device("card", edutensor_meta.make_backend(80 * 2**30)):
        model, tokens = Transformer(), et.randint(65536, (2, 2049))
        with pytest.raises(et.OutOfMemoryError, match=r"layer 'blocks\.\d+"), et.record() as rec:
            model(tokens[:, :-1])
    count = sum(x.numel() for x in model.parameters())
    assert round(count / 1e9) == 7
    assert rec.log.refusals[0].source.text == "x = block(x, mask, is_causal=True)"
    text = str(viz.memory(rec))
    assert "of sizing.py, card:0 refuses" in text and "memory is exhausted" in text
    assert f"{4 * count / 2**30:.0f} GiB" in text


def test_the_timeline_gives_flops_and_no_times(tmp_path):
    with et.device("meta"), et.record() as rec:
        et.empty(1000, 2000) @ et.empty(2000, 3000)
    rec.save(tmp_path / "step.json")
    view = viz.timeline(et.load_recording(tmp_path / "step.json"))
    assert "12 G FLOPs" in str(view) and "measured" not in str(view)
    view.save(tmp_path / "step.svg")
    drawn = (tmp_path / "step.svg").read_text()
    assert "12 G" in drawn and "Measured time" not in drawn and "Roofline" not in drawn


def test_a_scaler_takes_the_step():
    w = et.ones(3, device="meta", requires_grad=True)
    optimizer, scaler = et.optim.Adam([w]), et.GradScaler("cpu", init_scale=8)
    scaler.scale(w.sum()).backward()
    scaler.step(optimizer)
    scaler.update()
    assert optimizer.state[w]["step"] == 1 and scaler.get_scale() == 8


def test_autocast_saves_what_it_saves_on_sim():
    held = []
    for plugin in (edutensor_meta, edutensor_sim):
        with et.register_device("card", plugin.make_backend()) as card:
            model, tokens = _transformer()
            with et.autocast(card.type, et.bfloat16):
                out = model(tokens)
        held.append((out.dtype, et.memory_stats(card).allocated))
    assert held[0] == held[1] and out.dtype is et.bfloat16


def _small(device):
    with et.device(device):
        return nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3, momentum=None), nn.Linear(3, 3))


def test_to_empty_keeps_ties_and_an_optimizer_starts_anew():
    model, real, x = _small("meta"), _small("cpu"), et.randn(4, 3)
    model[2].weight, real[2].weight = model[0].weight, real[0].weight
    optimizers = [et.optim.Adam(each.parameters()) for each in (model, real)]
    model(x.to("meta")).sum().backward()
    optimizers[0].step()
    with pytest.raises(NoValuesError, match="to_empty"):
        model.to("cpu")
    assert model.to_empty(device="cpu", recurse=False)[0].weight.is_meta
    assert model.to_empty(device="cpu") is model and model[2].weight is model[0].weight
    model.load_state_dict(real.state_dict())
    for each, optimizer in zip((model, real), optimizers, strict=True):
        optimizer.zero_grad()
        each(x).square().sum().backward()
        optimizer.step()
    assert model(x).equal(real(x))


def test_to_empty_changes_nothing_if_the_device_is_too_small():
    model = _small("meta")
    with pytest.raises(et.OutOfMemoryError):
        model.to_empty(device=et.register_device("tiny", edutensor_sim.make_backend(160)))
    assert all(x.is_meta for x in model.state_dict().values())


def test_assign_takes_the_tensors_themselves_as_pytorch_does():
    found = []
    for lib in (pytest.importorskip("torch"), et):
        state = dict(lib.nn.BatchNorm1d(3).double().state_dict())
        state["bias"] = lib.nn.Parameter(state["bias"])
        del state["num_batches_tracked"]
        model = lib.nn.BatchNorm1d(3, device="meta")
        old = model.weight
        model.bias.requires_grad = False
        model.load_state_dict(state, assign=True)
        state["weight"] += 1
        same = model.weight is old, model.bias is state["bias"]
        found.append(str([same, model.state_dict(keep_vars=True)]).replace(lib.__name__, ""))
    assert found[0].split() == found[1].split()


@pytest.mark.parametrize(
    "build", [lambda: nn.Sequential(nn.Linear(3, 3)), lambda: _small(et.get_default_device())]
)
def test_a_state_that_does_not_fit_assigns_nothing(build):
    state = build().state_dict()
    with et.device("meta"):
        model = build()
    before = list(model.parameters())
    state["0.bias"] = state["0.bias"].long()
    with pytest.raises(RuntimeError, match="cannot be int64"):
        model.load_state_dict(state, assign=True)
    assert all(a is b and a.is_meta for a, b in zip(before, model.parameters(), strict=True))


def test_loading_without_assign_warns_into_meta_and_raises_out_of_it():
    model, real = _small("meta"), _small("cpu")
    with pytest.warns(UserWarning, match="assign=True") as caught:
        model.load_state_dict(real.state_dict())
    assert {warning.filename for warning in caught} == {__file__}
    with pytest.raises(NoValuesError):
        real.load_state_dict(model.state_dict())


def test_masked_attention_saves_its_weights_once():
    x = et.ones(1, 512, 2, device="meta", requires_grad=True)
    mask, before = et.zeros(512, 512, device="meta"), et.memory_stats("meta").allocated
    out = nn.functional.scaled_dot_product_attention(x, x, x, mask)
    assert (et.memory_stats(out.device).allocated - before) // mask.nbytes == 1
