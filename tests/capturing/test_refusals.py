"""What a replay could not repeat is refused, with its line."""

import numpy as np
import pytest

import edutensor as et
from edutensor.utils.checkpoint import checkpoint


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x.sum().item(), "item.*Return the tensor"),
        (lambda x: x if x.sum() > 0 else -x, "x.sum.. > 0.*use where"),
        (lambda x: print(x), "print.x"),
        (lambda x: print("hello"), "hello.*prints"),
        (lambda x: x.tolist(), "tolist"),
        (lambda x: x.cpu().numpy(), "numpy"),
        (lambda x: x[x > 0], r"x\[x > 0\].*mask"),
        (lambda x: x[x.argmax()], "argmax.*position"),
        (lambda x: x.unique(), "unique"),
        (lambda x: et.nn.functional.one_hot(x.long()), "one_hot"),
        (lambda x: et.manual_seed(0), "manual_seed.*random stream"),
        (lambda x: checkpoint(et.exp, x.requires_grad_()), "checkpoint"),
        (lambda x: et.from_numpy(np.ones(3)) * 2, "from_numpy.*pass it in"),
        (lambda x: et.distributions.Normal(x, 1), "returns a Normal"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_eager_mode_whole(device, function, words):
    captured = et.capture(function)
    with pytest.raises(et.CaptureError, match=words):
        for _ in range(2):
            captured(et.ones(3, device=device))
    assert et.ones(1, device=device).item() == 1


def test_backward_through_a_result_is_refused_from_the_first_call_on(device):
    w = et.ones(2, device=device, requires_grad=True)
    f = et.capture(lambda: w * 2)
    for _ in range(4):
        with pytest.raises(et.CaptureError, match="Call backward inside"):
            (f() + w).sum().backward()
    assert (f.replays, w.grad) == (2, None)


def test_backward_into_an_outside_graph_is_refused():
    w = et.ones(2, requires_grad=True)
    with pytest.raises(et.CaptureError, match=r"outside this call.*w \+ 1"):
        et.capture(lambda h: h.sum().backward())(w + 1)


def test_a_recording_goes_around_the_call():
    def f(x):
        with et.record():
            return x * 2

    with pytest.raises(et.CaptureError, match="around the call"):
        et.capture(f)(et.ones(1))


def test_a_result_in_place_of_the_function_is_refused():
    with pytest.raises(TypeError, match="without calling"):
        et.capture(et.ones(1))
