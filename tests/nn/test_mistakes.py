"""What each error names."""

import re
import warnings

import numpy as np
import pytest

import edutensor as et
import edutensor.nn.functional as F
from edutensor import nn


def assert_says(kind, call, *phrases):
    with pytest.raises(kind) as caught:
        call()
    assert [phrase for phrase in phrases if phrase not in str(caught.value)] == [], caught.value


class Net(nn.Module):
    def __init__(self, **parts):
        super().__init__()
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.body(x)


def test_wrong_features_name_both_shapes_both_sizes_and_the_layers_path(device):
    model = Net(body=nn.Sequential(nn.Linear(4, 6), nn.Sequential(nn.Linear(7, 2)))).to(device)
    phrases = "layer 'body.1.0' (Linear) of Net", "(3, 6)", "(2, 7)", "6 features", "takes 7"
    assert_says(RuntimeError, lambda: model(et.ones(3, 4, device=device)), *phrases)


def test_a_matmul_in_a_forward_names_its_layer_once():
    model = nn.Sequential(Net(body=lambda x: x @ et.ones(5, 2)))
    with pytest.raises(RuntimeError, match=r"^In layer '0' \(Net\) of Sequential: The shapes"):
        model(et.ones(3, 4))


def test_a_users_own_error_passes_unchanged():
    def fail(x):
        raise ValueError("mine")

    with pytest.raises(ValueError, match=r"^mine$"):
        nn.Sequential(Net(body=fail))(1)


def test_two_devices_name_which_is_where_and_the_fix(accelerator):
    here, there = et.ones(1, 2), et.ones(1, 2, device=accelerator)
    moved, to = nn.Linear(2, 2).to(accelerator), f".to('{accelerator}')"
    phrases = "input is on cpu", f"weight is on {accelerator}", "returns a new tensor"
    assert_says(RuntimeError, lambda: moved(here), *phrases, f"input = input{to}")
    assert_says(RuntimeError, lambda: nn.Linear(2, 2)(there), f"model{to}")
    assert_says(
        RuntimeError, lambda: F.cross_entropy(there, et.tensor([0])), f"target = target{to}"
    )


@pytest.mark.parametrize("label", [3, -1, 2**40])
@pytest.mark.parametrize("ignored", [[], [-100]])
def test_a_bad_label_names_the_value_and_the_range(device, label, ignored):
    labels = et.tensor([0, label, *ignored], device=device)
    scores = et.zeros(len(labels), 3, device=device)
    for loss in (F.cross_entropy, F.nll_loss):
        assert_says(IndexError, lambda f=loss: f(scores, labels), f"Target {label} ", "0 to 2")
    table = nn.Embedding(3, 2).to(device)
    assert_says(IndexError, lambda: table(labels[:2]), f"Index {label} ", "0 to 2")


@pytest.mark.parametrize("loss", [nn.MSELoss(), nn.BCEWithLogitsLoss()])
def test_a_column_against_a_row_is_refused(loss):
    assert_says(
        ValueError, lambda: loss(et.ones(5, 1), et.ones(5)), "(5, 1)", "(5,)", "reshape(5, 1)"
    )


X, IMAGES = et.ones(2, 3), et.ones(2, 3, 4, 4)
MISTAKES = [
    (
        lambda: nn.Linear(3, 1)(et.tensor(np.ones(3))),
        RuntimeError,
        "input is float64 and the weight is float32. numpy defaults to float64",
    ),
    (lambda: nn.Linear(3, 1)(np.ones(3)), TypeError, "tensor(...)"),
    (lambda: nn.Linear(48, 1)(IMAGES), RuntimeError, "nn.Flatten()"),
    (lambda: nn.Linear(3, 4, 5), TypeError, "bias is True or False"),
    (lambda: nn.Conv2d(5, 1, 1)(IMAGES), RuntimeError, "in_channels=3"),
    (lambda: nn.Conv2d(4, 1, 1)(IMAGES), RuntimeError, "permute(0, 3, 1, 2)"),
    (lambda: nn.Conv2d(1, 1, 1)(IMAGES[0]), RuntimeError, "unsqueeze(1)"),
    (lambda: nn.Conv2d(3, 1, 5)(IMAGES), RuntimeError, "5×5 does not fit an image of 4×4"),
    (lambda: nn.Conv2d(3, 1, 1)(X), RuntimeError, "(n, channels, height, width)"),
    (lambda: nn.Conv2d(3, 2, 1, groups=2), ValueError, "groups must divide"),
    (lambda: nn.Conv2d(1, 1, 3, 2, "same"), ValueError, "stride of 1"),
    (lambda: nn.Conv2d(1, 1, 1.5), TypeError, "kernel_size"),
    (lambda: F.max_pool2d(IMAGES, 2, padding=2), RuntimeError, "half of the window"),
    (lambda: F.max_pool2d(et.ones(1, 2, 2), 2, 1, 1, 3), RuntimeError, "misses the whole"),
    (lambda: nn.BatchNorm1d(3)(X[:1]), ValueError, "model.eval()"),
    (lambda: nn.BatchNorm1d(4)(X), RuntimeError, "num_features=3"),
    (lambda: nn.BatchNorm1d(3)(IMAGES), ValueError, "BatchNorm2d"),
    (lambda: nn.LayerNorm(2)(X), RuntimeError, "(2,), but the input has shape (2, 3)"),
    (lambda: nn.Embedding(3, 2)(X), RuntimeError, ".long()"),
    (lambda: nn.Embedding(3, 2, max_norm=1), TypeError, "max_norm"),
    (lambda: nn.Dropout(50), ValueError, "from 0 to 1"),
    (lambda: F.cross_entropy(X, et.ones(2)), RuntimeError, ".long()"),
    (lambda: F.cross_entropy(X, et.tensor([[0], [1]])), ValueError, "(2, 1), where it needs (2,)"),
    (lambda: F.mse_loss(X, X, reduction="avg"), ValueError, "'mean', 'sum', 'none'"),
    (lambda: nn.MSELoss(size_average=False), TypeError, "size_average"),
    (lambda: F.pad(X, (3, 0), "reflect"), RuntimeError, "2 wide at most"),
    (lambda: F.scaled_dot_product_attention(X, X.T, X), RuntimeError, "agree in width"),
    (lambda: nn.Sequential(nn.ReLU), TypeError, "ReLU()"),
    (lambda: nn.Sequential([nn.ReLU()]), TypeError, "Sequential(*layers)"),
    (lambda: setattr(nn.Linear(1, 1), "bias", et.ones(1)), TypeError, "Parameter(...)"),
    (lambda: nn.Module().register_buffer("a.b", X), KeyError, "dots"),
    (lambda: nn.Module().register_buffer("train", X), KeyError, "already has"),
    (lambda: nn.Module()(X), NotImplementedError, "no forward()"),
    (lambda: nn.Module().train(X), ValueError, "only sets the mode"),
    (lambda: nn.Linear(1, 1).wieght, AttributeError, "Did you mean 'weight'"),
    (lambda: nn.init.xavier_normal_(et.ones(3)), ValueError, "zeros_"),
    (lambda: nn.Parameter([1.0]), TypeError, "tensor(...)"),
]


@pytest.mark.parametrize(("call", "kind", "phrase"), MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_explained(call, kind, phrase):
    assert_says(kind, call, phrase)


@pytest.mark.parametrize(
    "name",
    [
        "nn.Conv3d",
        "nn.functional.ctc_loss",
        "nn.init.dirac_",
        "nn.utils.weight_norm",
        "optim.Rprop",
        "optim.lr_scheduler.CyclicLR",
        "utils.data.StackDataset",
    ],
)
def test_a_pytorch_name_that_we_lack_points_to_the_list(name):
    with pytest.raises(AttributeError, match=re.escape("api.md")):
        eval(f"et.{name}")


def test_forgetting_super_init_is_explained():
    class Forgetful(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

    assert_says(AttributeError, Forgetful, "Forgetful", "super().__init__()")


def test_an_attribute_error_inside_a_property_is_not_disguised():
    class Model(nn.Module):
        size = property(lambda self: self.wieght)

    assert_says(AttributeError, lambda: Model().size, "wieght")


@pytest.mark.parametrize(
    ("hide", "fix"),
    [
        (lambda layer: [1, layer], "ModuleList"),
        (lambda layer: [(layer, 1)], "ModuleList"),
        (lambda layer: {"a": layer}, "ModuleDict"),
        (lambda layer: (layer.weight,), "ParameterList"),
    ],
)
def test_what_only_a_plain_container_holds_is_refused(hide, fix):
    model = nn.Sequential(Net(layers=hide(nn.Linear(1, 1))))
    for walk in (model.parameters, model.state_dict, model.cpu):
        assert_says(TypeError, walk, "Net.layers", fix)


def test_a_list_that_is_filled_later_is_found_and_one_of_registered_layers_is_fine():
    model = Net(body=nn.Linear(1, 1), order=[])
    model.order.append(model.body)
    assert len(list(model.parameters())) == 2
    model.order.append(nn.Dropout())
    assert_says(TypeError, model.parameters, "Dropout")


def test_a_parameter_that_is_lost_by_an_op_draws_a_warning_with_the_fix(accelerator):
    model, kept = nn.Module(), nn.Parameter(et.ones(2))
    with pytest.warns(UserWarning, match=re.escape("Parameter(x.to(device))")) as caught:
        model.a = nn.Parameter(et.ones(2)).to(accelerator)
        model.b = kept.to(accelerator, et.float16)
        model.c = nn.Parameter(et.ones(2)) * 0.1
    assert [warning.filename for warning in caught] == [__file__] * 3


def test_keeping_an_activation_or_a_cast_of_an_own_parameter_draws_no_warning():
    model, x = nn.Linear(2, 2), et.ones(2, requires_grad=True)
    with warnings.catch_warnings(action="error"):
        model.last, model.scaled, model.small = model(x), x * 2, model.weight.half()
    assert len(list(model.parameters())) == 2
