import numpy as np
import pytest

import edutensor as et
from tests.nn.pytorch import compare_calls, floats, torch

MAKINGS = [
    "Normal(a, b.exp())",
    "Normal(a[0, 0], 2.0)",
    "Uniform(a - 9, b + 9)",
    "Bernoulli(a.sigmoid())",
    "Bernoulli(logits=a * 30)",
    "Categorical(a.exp())",
    "Categorical(logits=a)",
    "Independent(Normal(a, b.exp()), 1)",
]


def made(library, source, a, b):
    return eval(source, vars(library.distributions) | {"a": a, "b": b})


@pytest.mark.parametrize("making", MAKINGS)
def test_scores_and_their_gradients_are_pytorchs(device, making):
    a, b = floats(2, 3), floats(2, 3, seed=1)
    drawn = made(torch, making, torch.tensor(a), torch.tensor(b)).sample((4,)).numpy()
    uses = ["d.log_prob(value)", "d.entropy()", "kl(d, other)"]
    for use in uses + ["d.mean", "d.variance"] * ("Categorical" not in making):

        def side(library, use=use):
            return lambda a, b, value: eval(
                use,
                {
                    "d": made(library, making, a, b),
                    "other": made(library, making, a * 0.9, b + 2),
                    "kl": library.distributions.kl_divergence,
                    "value": value,
                },
            )

        if not ("Uniform" in making and "kl" in use):
            compare_calls(device, side(et), side(torch), a, b, value=drawn)


@pytest.mark.parametrize("making", MAKINGS)
def test_draws_have_pytorchs_shape_mean_and_spread(device, making):
    a, b = floats(2, 3), floats(2, 3, seed=1)
    ours = made(et, making, *(et.tensor(x, device=device) for x in (a, b))).sample((20_000,))
    torch.manual_seed(0)
    theirs = made(torch, making, torch.tensor(a), torch.tensor(b)).sample((20_000,)).numpy()
    assert (ours.device, ours.shape, ours.dtype.numpy) == (device, theirs.shape, theirs.dtype)
    for figure in (np.mean, np.std):
        gap = figure(ours.cpu().numpy(), 0) - figure(theirs, 0)
        assert (abs(gap) <= 0.05 * theirs.std(0) + 0.01).all()


def test_only_rsample_passes_a_gradient():
    normal = et.distributions.Normal(loc := et.zeros(2, requires_grad=True), 1)
    normal.rsample((3,)).sum().backward()
    assert (loc.grad.tolist(), normal.sample().requires_grad) == ([3, 3], False)


@pytest.mark.parametrize(
    "mistake",
    [
        "Categorical(a)",
        "Normal(a, a)",
        "Bernoulli(a)",
        "Categorical(b, b)",
        "Bernoulli(b).log_prob(a)",
    ],
)
def test_what_pytorch_refuses_is_refused(mistake):
    for library in (torch, et):
        with pytest.raises(ValueError, match=r"\w"):
            made(library, mistake, library.tensor([-1.0, 3]), library.tensor([0.5, 0.5]))
