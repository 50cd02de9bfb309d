import gc

import pytest

import edutensor as et
from edutensor.autograd import Function, GradcheckError, gradcheck


class Cube(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * 3 * x**2


class Exp(Function):
    @staticmethod
    def forward(x):
        return x.exp()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0]


class Scales(Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x * factor, "label", x.argmax(), x * 100

    @staticmethod
    def backward(ctx, first, label, place, second):
        assert label is None
        assert ctx.needs_input_grad == (True, False)
        return first * ctx.factor + second * 100, None


def with_backward(rule, forward=lambda ctx, *args: args[0] * 1):
    return type("Mine", (Function,), {"forward": forward, "backward": rule}).apply


@pytest.mark.parametrize(("function", "expected"), [(Cube, [12, 12]), (Exp, [7.389056] * 2)])
def test_a_function_has_higher_orders_through_saved_inputs_and_outputs(device, function, expected):
    x = et.tensor(2.0, requires_grad=True, device=device)
    (first,) = et.autograd.grad(function.apply(x), x, create_graph=True)
    (second,) = et.autograd.grad(first, x)
    assert [first.item(), second.item()] == pytest.approx(expected, rel=1e-6)


def test_unused_outputs_get_zeros_and_integers_no_gradient(device):
    x = et.tensor([1.0, 2.0], requires_grad=True, device=device)
    first, label, place, second = Scales.apply(x, 3)
    assert (label, place.requires_grad, second.requires_grad) == ("label", False, True)
    first.sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_saving_the_output_makes_no_cycle():
    gc.collect()
    gc.disable()
    try:
        start = et.memory_stats("sim:1").allocated
        Exp.apply(et.ones(8, requires_grad=True, device="sim:1"))
        assert et.memory_stats("sim:1").allocated == start
    finally:
        gc.enable()


def test_a_saved_tensor_that_was_changed_is_refused():
    x = et.ones(2, requires_grad=True) * 2
    y = Cube.apply(x)
    x += 1
    with pytest.raises(RuntimeError, match=r"Cube.*x \+= 1"):
        y.sum().backward()


def test_returning_the_input_itself_leaves_the_input_a_leaf():
    x = et.ones(2, requires_grad=True)
    y = with_backward(lambda ctx, grad: -grad, lambda ctx, x: x)(x)
    y.sum().backward()
    assert (x.is_leaf, x.grad.tolist()) == (True, [-1, -1])


def test_an_output_can_be_marked_as_constant():
    def forward(ctx, x):
        ctx.mark_non_differentiable(sign := x.sign())
        return x.abs(), sign

    size, sign = with_backward(None, forward)(et.ones(2, requires_grad=True))
    assert (size.requires_grad, sign.requires_grad) == (True, False)


def test_changing_a_tracked_input_in_forward_is_refused():
    with pytest.raises(RuntimeError, match="changed an input in place"):
        with_backward(None, lambda ctx, x: x.mul_(2))(et.ones(2, requires_grad=True) * 1)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda ctx, grad: grad.T, r"shape \(3, 2\).* shape \(2, 3\).*transpose"),
        (lambda ctx, grad: grad.to("sim:0"), "on sim:0 .* on cpu"),
        (lambda ctx, grad: grad.numpy(), "returned a numpy array"),
        (lambda ctx, grad: (grad, grad), r"returned 2 gradient.* took 1"),
    ],
)
def test_a_gradient_that_does_not_fit_is_named(rule, message):
    x = et.ones(2, 3, requires_grad=True)
    with pytest.raises(RuntimeError, match=message):
        with_backward(rule)(x).sum().backward()
    assert x.grad is None


def test_the_walk_undoes_broadcasting_and_casts_for_a_function():
    x = et.ones(3, requires_grad=True)
    stretch = with_backward(lambda ctx, grad: grad.double(), lambda ctx, x: x + et.ones(2, 3))
    stretch(x).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (et.float32, [2, 2, 2])


def test_gradcheck_accepts_a_right_rule_and_restores_its_input():
    x = et.tensor([[0.5, -1.0]], dtype=et.float64, requires_grad=True)
    assert gradcheck(Cube.apply, x)
    assert (x.tolist(), x.grad) == ([[0.5, -1.0]], None)


def test_gradcheck_names_argument_index_and_both_values():
    a, b = (et.tensor([1.0, 2.0], dtype=et.float64, requires_grad=True) for _ in range(2))
    wrong = with_backward(
        lambda ctx, grad: (grad, grad * et.tensor([5.0, 7.0])), lambda ctx, a, b: a + 5 * b
    )
    with pytest.raises(GradcheckError, match=r"argument 1 at \[1\] is 5 .* gives 7"):
        gradcheck(wrong, (a, b))
    assert gradcheck(wrong, (a, b), raise_exception=False) is False


def test_gradcheck_catches_a_cut_graph():
    x = et.ones(2, dtype=et.float64, requires_grad=True)
    assert gradcheck(lambda x: x.detach() * 2, x, raise_exception=False) is False


def test_saved_tensors_keep_their_history_so_backward_can_recompute():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        assert x.requires_grad
        with et.enable_grad():
            return et.autograd.grad(x.sin(), x, grad)

    x = et.zeros(2, requires_grad=True)
    with_backward(backward, forward)(x).sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_setup_context_sees_default_arguments():
    class Times(Function):
        forward = staticmethod(lambda x, factor=2: x * factor)
        setup_context = staticmethod(lambda ctx, inputs, output: setattr(ctx, "by", inputs[1]))
        backward = staticmethod(lambda ctx, grad: (grad * ctx.by, None))

    x = et.ones(1, requires_grad=True)
    Times.apply(x).backward()
    assert x.grad.item() == 2
