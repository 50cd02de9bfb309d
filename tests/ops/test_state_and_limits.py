"""The names that compute nothing: the random state, limits, printing and Python's built-ins."""

import math

import pytest

import edutensor as et
from edutensor.core import dtypes
from tests.nn.pytorch import torch


def test_a_saved_random_state_gives_the_same_draws_again(device, tmp_path):
    def draws():
        x = et.nn.functional.dropout(et.randn(5, device=device))
        return x.tolist(), et.randint(9, (3,)).tolist(), list(et.utils.data.RandomSampler(range(9)))

    draws()
    et.save({"random": et.get_rng_state()}, tmp_path / "state")
    expected = draws()
    et.set_rng_state(et.load(tmp_path / "state")["random"])
    with et.random.fork_rng():
        assert draws() == expected
    assert draws() == expected != draws()


@pytest.mark.parametrize("name", [name for name in dtypes.BY_NAME if name != "bool"])
def test_limits_are_pytorchs(name):
    kind, fields = (
        ("finfo", "bits min max eps tiny resolution dtype")
        if "float" in name
        else ("iinfo", "bits min max")
    )
    ours, theirs = (getattr(library, kind)(getattr(library, name)) for library in (et, torch))
    assert [getattr(ours, x) for x in fields.split()] == [
        getattr(theirs, x) for x in fields.split()
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"precision": 2},
        {"sci_mode": False},
        {"sci_mode": True},
        {"threshold": 5, "edgeitems": 1},
        {"linewidth": 40},
        {"profile": "short"},
    ],
)
def test_print_options_give_pytorchs_text(options):
    texts = []
    for library in (et, torch):
        library.set_printoptions(**options)
        try:
            x = library.arange(1.0, 17).view(2, 8) / 7
            texts.append([repr(x), repr(x**9), repr(x.long())])
        finally:
            library.set_printoptions(profile="default")
    assert texts[0] == texts[1]


@pytest.mark.parametrize(
    "source",
    [
        "sum(x), max(x), min(x), sorted(x), list(reversed(x)), abs(x), pow(x, 2), 2.5 in x",
        "any(x), all(x), len(x), f'{x[0]:.2f}', '%d' % i, math.floor(x[0]), math.exp(x[0])",
        "list(range(i)), 'abc'[i], int(x[0]), complex(x[0]), dict(enumerate(x))",
    ],
)
def test_pythons_built_ins_take_a_tensor(source):
    ours, theirs = (
        repr(eval(source, {"x": lib.tensor([2.5, -1, 0]), "i": lib.tensor(2), "math": math}))
        for lib in (et, torch)
    )
    assert ours == theirs


def test_added_initialisers_have_their_properties(device):
    init, wide = et.nn.init, et.empty(30, 50, device=device)
    for x in (wide, wide.T.contiguous()):
        rows = init.orthogonal_(x, 2) if x is wide else init.orthogonal_(x, 2).T
        assert et.allclose(rows @ rows.T, 4 * init.eye_(et.empty(30, 30, device=device)), atol=1e-4)
    init.trunc_normal_(wide, 1, 1, 0.5, 3)
    assert 0.5 <= wide.min().item() < 0.51 < 2.9 < wide.max().item() <= 3
    assert wide.mean().item() == pytest.approx(1.446, abs=0.05)
