"""The tree of modules, its containers and its state."""

import collections

import pytest

import edutensor as et
import edutensor.nn.functional as F
from edutensor import nn


def names(pairs):
    return [name for name, _ in pairs]


def contents(module):
    return {key: value.tolist() for key, value in module.state_dict().items()}


def test_members_are_listed_in_order_and_a_shared_one_once():
    shared = nn.Linear(1, 1, bias=False)
    model = nn.Sequential(shared, nn.Sequential(nn.BatchNorm1d(1), shared))
    model.scale = nn.Parameter(et.ones(1))
    assert names(model.named_modules()) == ["", "0", "1", "1.0"]
    assert names(model.named_parameters()) == ["scale", "0.weight", "1.0.weight", "1.0.bias"]
    assert names(model.named_parameters("net", recurse=False)) == ["net.scale"]
    assert names(model.named_buffers())[0] == "1.0.running_mean"
    assert list(model.state_dict())[-1] == "1.1.weight"
    visited = []
    assert model.apply(visited.append) is model
    assert visited == [shared, model[1][0], shared, model[1], model]


def test_a_layer_that_refers_back_to_its_owner_is_walked_once():
    model = nn.Sequential(nn.Linear(1, 1))
    model[0].owner = model
    assert list(model.to("sim").state_dict()) == ["0.weight", "0.bias"]


def test_an_attribute_changes_its_kind_when_it_is_assigned_or_deleted():
    model = nn.Module()
    model.part = 3
    model.part = nn.Linear(1, 1)
    assert names(model.named_parameters()) == ["part.weight", "part.bias"]
    model.part = nn.Parameter(et.ones(1))
    assert list(model.state_dict()) == ["part"]
    assert "part" in dir(model)
    model.part = None
    assert not list(model.parameters())
    del model.part
    assert not hasattr(model, "part")


def test_a_parameter_shares_its_data_and_ops_on_it_give_plain_tensors():
    data = et.ones(2)
    parameter = nn.Parameter(data)
    assert parameter.shares_storage(data)
    assert parameter.requires_grad
    assert not data.requires_grad
    assert type(parameter * 2) is et.Tensor
    assert repr(parameter) == "Parameter containing:\ntensor([1., 1.], requires_grad=True)"


def test_modes_freezing_and_forgetting_reach_the_whole_tree():
    model = nn.Sequential(nn.Sequential(nn.Linear(1, 1)))
    assert not any(module.training for module in model.eval().modules())
    assert all(module.training for module in model.train().modules())
    model(et.ones(1)).sum().backward()
    model.zero_grad(set_to_none=False)
    assert model[0][0].bias.grad.tolist() == [0]
    model.zero_grad()
    assert model[0][0].bias.grad is None
    assert not model.requires_grad_(False)(et.ones(1)).requires_grad


def test_a_forward_hook_sees_and_can_replace_the_output_until_it_is_removed():
    layer = nn.ReLU()
    handle = layer.register_forward_hook(lambda module, inputs, out: out + inputs[0])
    assert layer(et.tensor([-1.0, 2])).tolist() == [-1, 4]
    handle.remove()
    assert layer(et.tensor([-1.0, 2])).tolist() == [0, 2]


@pytest.mark.parametrize("make", [nn.ModuleList, lambda layers: nn.Sequential(*layers)])
def test_a_list_of_modules_behaves_as_a_list(make):
    a, b, c, d = (nn.ReLU() for _ in range(4))
    layers = make([a, b]).append(c)
    layers.insert(0, d)
    assert list(layers) == [d, a, b, c]
    assert list(layers[1:3].append(d)) == [a, b, d]
    assert layers.pop(1) is a
    layers[-1] = a
    layers += [c]
    assert list(layers.named_children()) == [("0", d), ("1", b), ("2", a), ("3", c)]
    assert len(layers + layers) == 8
    with pytest.raises(IndexError, match="4 is out of range for 4"):
        layers[4]


def test_named_layers_keep_their_names_in_a_slice():
    model = nn.Sequential(collections.OrderedDict(act=nn.ReLU(), out=nn.Linear(1, 1)))
    assert list(model[1:].state_dict()) == ["out.weight", "out.bias"]
    assert model.out is model[-1]


def test_dicts_and_parameter_containers_register_what_they_hold():
    model = nn.ModuleDict({"a": nn.ParameterList([et.ones(1)]), "gone": nn.Linear(1, 1)})
    model.update([("b", nn.ParameterDict({"w": nn.Parameter(et.ones(1))}))])
    model.pop("gone")
    assert names(model.named_parameters()) == ["a.0", "b.w"]
    assert list(model) == list(model.keys()) == ["a", "b"]
    assert "a" in model
    assert model["b"]["w"] is model.b.w
    assert model.a[0].requires_grad


def test_loading_writes_into_the_same_tensors_from_any_device_and_dtype(device):
    source, target = nn.Linear(2, 2).half(), nn.Linear(2, 2).to(device)
    view = target.weight.detach()
    assert repr(target.load_state_dict(source.state_dict())) == "<All keys matched successfully>"
    assert contents(target) == contents(source)
    assert view.tolist() == source.weight.tolist()
    assert (target.weight.device, target.weight.dtype) == (device, et.float32)


def test_loading_names_every_bad_key_and_changes_nothing():
    model = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1))
    before = contents(model)
    state = {"0.weight": et.zeros(3, 2), "0.bias": [0.0], "1.weight": et.zeros(3, 1), "extra": 1}
    with pytest.raises(RuntimeError) as caught:
        model.load_state_dict(state)
    lines = str(caught.value).splitlines()[1:5]
    assert "Missing keys, which the state lacks: ['1.bias']" in lines[0]
    assert "Unexpected keys, which the model lacks: ['extra']" in lines[1]
    assert "'0.bias' is a list" in lines[2]
    assert "'1.weight': the state has shape (3, 1), and the model (1, 3)" in lines[3]
    assert contents(model) == before


def test_loading_a_part_reports_the_rest():
    layer = nn.Linear(1, 1)
    assert layer.load_state_dict({"bias": et.ones(1), "x": 0}, strict=False) == (["weight"], ["x"])
    assert layer.bias.tolist() == [1]


def test_a_model_can_load_its_own_tensors_under_other_keys():
    layer = nn.LayerNorm(1)
    layer.load_state_dict({"weight": layer.bias, "bias": layer.weight})
    assert contents(layer) == {"weight": [0], "bias": [1]}


def test_a_sparse_buffer_loads_another_pattern():
    model = nn.Module()
    model.register_buffer("links", et.eye(2).to_sparse())
    model.load_state_dict({"links": et.ones(2, 2).to_sparse()})
    assert model.links.to_dense().tolist() == [[1, 1], [1, 1]]


def test_dropout_drops_the_same_share_on_every_device_and_nothing_after_eval(device):
    results = []
    for place in ("cpu", device):
        et.manual_seed(0)
        results.append(nn.Dropout(0.75)(et.ones(4000, device=place)).tolist())
    assert results[0] == results[1]
    assert set(results[0]) == {0, 4}
    assert results[0].count(0) == pytest.approx(3000, abs=100)
    x = et.ones(50, device=device)
    assert nn.Dropout().eval()(x) is x
    assert F.dropout(x, inplace=True) is x
    assert set(x.tolist()) == {0, 2}


def test_a_padding_row_starts_at_zero_and_a_pretrained_table_is_frozen():
    assert nn.Embedding(3, 2, padding_idx=-1).weight[2].tolist() == [0, 0]
    table = nn.Embedding.from_pretrained(et.eye(2), padding_idx=0)
    assert table(et.tensor([0])).tolist() == [[1, 0]]
    assert not table.weight.requires_grad


def test_resetting_batch_norm_forgets_what_it_learned():
    layer = nn.BatchNorm1d(2)
    fresh = contents(layer)
    layer(et.randn(4, 2))
    nn.init.zeros_(layer.weight)
    layer.reset_parameters()
    assert contents(layer) == fresh


def test_resetting_batch_norm_leaves_other_buffers_alone():
    layer = nn.BatchNorm1d(2)
    layer.register_buffer("mask", et.ones(2))
    layer.reset_parameters()
    assert layer.mask.tolist() == [1, 1]


def test_a_parameter_dict_sorts_a_plain_dict_as_pytorch_does_and_prints_its_items():
    items = {"b": et.ones(1), "a": et.ones(2)}
    assert list(nn.ParameterDict(items)) == ["a", "b"]
    assert list(nn.ParameterDict(items.items())) == ["b", "a"]
    assert list(nn.ParameterDict(collections.OrderedDict(items))) == ["b", "a"]
    assert "(a): float32 of shape (2,) on cpu" in repr(nn.ParameterDict(items))


def test_a_parameter_that_a_class_attribute_would_hide_is_refused():
    class Layer(nn.Module):
        bias = None

    with pytest.raises(KeyError, match="attribute 'bias', which would hide"):
        Layer().bias = nn.Parameter(et.ones(1))


@pytest.mark.parametrize(
    "make", [lambda: et.ones(1).expand(2), lambda: et.from_blob(bytes(8), (2,), dtype="float32")]
)
def test_loading_changes_nothing_if_a_tensor_cannot_be_written(make):
    layer = nn.LayerNorm(1, bias=False)
    layer.register_buffer("fixed", make())
    with pytest.raises(RuntimeError, match="'fixed' is read-only or expanded"):
        layer.load_state_dict({"weight": et.zeros(1), "fixed": et.zeros(2)})
    assert layer.weight.tolist() == [1]


@pytest.mark.parametrize("strict", [True, False])
def test_a_state_may_lack_the_count_of_batches_as_in_pytorch(device, strict):
    def loaded(library, **where):
        norm = library.nn.BatchNorm1d(2, **where)
        model = library.nn.Sequential(norm, norm)
        model(library.eye(2, **where))
        state = {k: v + 1 for k, v in model.state_dict().items() if "batches" not in k}
        keys = model.load_state_dict(state, strict)
        return tuple(keys), norm.num_batches_tracked.item(), norm.bias.tolist()

    assert loaded(et, device=device) == (([], []), 2, [1, 1])
    assert loaded(pytest.importorskip("torch")) == (([], []), 2, [1, 1])


def test_only_batch_norms_count_may_be_missing():
    own = nn.Module()
    own.register_buffer("num_batches_tracked", et.tensor(0))
    assert own.load_state_dict({}, strict=False).missing_keys == ["num_batches_tracked"]
    with pytest.raises(RuntimeError, match=r"lacks: \['running_mean', 'running_var'\]"):
        nn.BatchNorm1d(2, affine=False).load_state_dict({})
