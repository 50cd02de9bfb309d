"""Each message names what happened, why, and one fix."""

import pytest

import edutensor as et
from edutensor.core.op import Op


def message(action):
    with pytest.raises(RuntimeError) as caught:
        action()
    return str(caught.value)


def cut_by_detach(x):
    return x.detach()


def cut_by_no_grad(x):
    with et.no_grad():
        return x * 2


def cut_by_argmax(x):
    return x.argmax().float()


def cut_by_cast(x):
    return x.long().float()


def cut_by_copy(x):
    return et.tensor(x)


def cut_before_an_update(x):
    return et.zeros_like(x).add_(x.detach())


def cut_before_a_write(x):
    y = et.zeros_like(x)
    with et.no_grad():
        y[0] = x[0]
    return y


@pytest.mark.parametrize(
    ("cut", "reason", "line"),
    [
        (cut_before_an_update, "detach", "add_(x.detach())"),
        (cut_before_a_write, "no_grad", "y[0] = x[0]"),
        (cut_by_detach, "detach", "return x.detach()"),
        (cut_by_no_grad, "no_grad", "return x * 2"),
        (cut_by_argmax, "argmax", "return x.argmax().float()"),
        (cut_by_cast, "the cast to int64", "return x.long().float()"),
        (cut_by_copy, "tensor()", "return et.tensor(x)"),
    ],
)
def test_a_loss_without_a_gradient_names_the_line_that_cut_the_graph(device, cut, reason, line):
    x, one = et.ones(2, requires_grad=True, device=device), et.ones(1, device=device)
    loss = et.cat([one, (one + cut(x)).reshape(-1), one]).sum()
    text = message(loss.backward)
    assert f"cut by {reason}" in text
    assert line in text


def test_a_loss_of_constants_says_that_no_input_asked():
    assert "no input asked" in message((et.ones(2) * 2).sum().backward)


def test_backward_twice_names_the_first_and_suggests_recomputing_first():
    loss = (et.ones(2, requires_grad=True) * 2).sum()
    loss.backward()  # the first
    text = message(loss.backward)
    assert "loss.backward()  # the first" in text
    assert text.index("Recompute") < text.index("retain_graph")


def test_backward_on_a_non_scalar_names_the_shape():
    text = message(et.ones(2, 3, requires_grad=True).backward)
    assert all(word in text for word in ("(2, 3)", "sum", "mean"))


def test_a_changed_view_of_a_saved_tensor_names_both_lines(device):
    w, data = et.ones(2, requires_grad=True, device=device), et.ones(2, device=device)
    product = w * data
    data[:1].zero_()
    text = message(product.sum().backward)
    assert "product = w * data" in text
    assert "data[:1].zero_()" in text


def test_two_devices_names_each_operand_even_a_scalar(accelerator):
    text = message(lambda: et.ones(2, device=accelerator) + et.tensor(1.0))
    assert f"operand 1 is float32 of shape (2,) on {accelerator}" in text
    assert "operand 2 is float32 of shape () on cpu" in text
    assert "Tensor.to returns a new tensor" in text


def test_a_seed_and_an_assigned_gradient_must_fit():
    x = et.ones(2, requires_grad=True)
    assert "shape (3,)" in message(lambda: x.backward(et.ones(3)))
    assert "sim:0" in message(lambda: setattr(x, "grad", et.ones(2, device="sim:0")))


def test_a_leaf_that_moved_after_the_forward_is_refused():
    x = et.ones(2, requires_grad=True)
    loss = (x + 1).sum()
    x.data = x.data.to("sim:0")
    assert "run the forward pass again" in message(loss.backward)


def test_only_a_leaf_can_stop_requiring_grad():
    y = et.ones(2, requires_grad=True).exp()
    assert "made by exp" in message(lambda: y.requires_grad_(False))


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"input": lambda grad: grad}, "a rule for `input`, but its forward takes x"),
        ({"x": lambda grad, result: grad}, "asks for `result`"),
        ({"x": lambda x, grad: grad}, "takes the gradient first"),
    ],
)
def test_a_slip_in_the_names_of_an_op_is_refused_when_it_is_defined(rules, words):
    with pytest.raises(TypeError, match=words):
        Op("mine", lambda x: x, **rules)
