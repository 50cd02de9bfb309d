"""After the same seed, each line gives PyTorch's numbers and leaves the stream where it does."""

import random

import numpy as np
import pytest

import edutensor as et

torch = pytest.importorskip("torch")

EXACT = """
t.rand(2, 3), t.rand(()), t.rand(0), t.rand(20000), t.rand(3000, dtype=t.float64)
t.rand(5000, dtype=t.float16), t.rand(5000, dtype=t.bfloat16)
t.empty(3, 4, 5).permute(2, 0, 1).uniform_(), t.rand_like(t.empty(6, 4).T[::2])
t.randint(10, (3, 4)), t.randint(-5, 2**28 - 6, (9,)), t.randint(2**28, (2000,), dtype=t.int32)
t.randint(-2**63, 2**63 - 1, (5,)), t.randint_like(t.empty(4), 7), t.empty(3, 2).T.random_(3, 9)
[t.empty(4, dtype=x).random_() for x in (t.bool, t.uint8, t.int32, t.long, t.float, t.double)]
[t.randperm(n) for n in (0, 1, 2, 10, 400, 401, 5000, 70000)]
t.empty(4, 5).T.bernoulli_(0.3), t.bernoulli(t.rand(30)), t.bernoulli(t.rand(30).double())
t.bernoulli(t.rand(5, 6).T), t.bernoulli(t.empty(9), 0.5), t.empty(3, 4).bernoulli_(t.rand(4))
t.multinomial(t.rand(5, 50), 1), t.multinomial(t.rand(50), 1, True), t.rand(3, 9).multinomial(4)
t.multinomial(t.rand(3, 50), 200, True), t.rand(8, 9).T.multinomial(1)
t.rand(9).double().multinomial(9, True), t.rand(40, 9).bfloat16().multinomial(1)
F.dropout(t.ones(3, 7000)), F.dropout(t.ones(4), 1.0), F.dropout(t.ones(4), 0.0)
F.dropout(t.ones(3, 4, 5).transpose(0, 1)), F.dropout2d(t.ones(3, 4, 2, 2))
F.dropout(t.ones(4, 5).T, inplace=True), F.dropout(t.ones(4, 1, 5).expand(4, 3, 5))
epochs(), epochs(shuffle=True), epochs(shuffle=True, batch_size=None)
epochs(shuffle=True, generator=t.Generator()), epochs(shuffle=True, drop_last=True)
epochs(sampler=data.RandomSampler(range(10), True, 40))
epochs(sampler=data.RandomSampler(range(10), False, 25))
epochs(sampler=data.SubsetRandomSampler([1, 5, 7, 8]))
epochs(sampler=data.WeightedRandomSampler(range(10), 6))
[iter(data.DataLoader(range(9), shuffle=True)), t.rand(1)][1]
[t.tensor(list(part)) for part in data.random_split(range(10), [0.7, 0.3])]
t.distributions.Categorical(t.rand(3, 4)).sample((5,)), t.distributions.Bernoulli(0.4).sample((9,))
"""
# These pass through a logarithm, a sine or a fused multiply-add, and may differ in the last bit.
CLOSE = """
[t.randn(n) for n in (1, 0, 2, 3, 15, 16, 17, 48, 1, 20001)]
[t.randn(n, dtype=t.float64) for n in (3, 16, 3001)]
[t.randn(n, dtype=x) for n in (3, 37) for x in (t.float16, t.bfloat16)]
t.empty(5, 7).T.normal_(1, 2), t.randn_like(t.empty(5, 7).T), t.randn_like(t.empty(9, 9)[:, :4])
t.normal(2, 3, (5, 5)), t.normal(t.arange(20.0), 2.0), t.normal(1.0, t.ones(3))
t.empty(999).uniform_(-0.3, 0.7), t.empty(9).double().uniform_(2, 5), t.empty(9).exponential_(3)
t.distributions.Normal(1.0, 2.0).sample((20,)), t.distributions.Uniform(1.0, 2.0).sample((4,))
nn.init.xavier_uniform_(t.empty(4, 5)), nn.init.kaiming_normal_(t.empty(4, 5, 3))
nn.init.orthogonal_(t.empty(4, 6)), nn.init.orthogonal_(t.empty(6, 2, 2), 2)
[nn.init.trunc_normal_(t.empty(99), 0, 1, a, b) for a, b in ((-2, 2), (-0.5, 0.5), (1, 2))]
nn.Linear(3, 4), nn.Conv1d(2, 4, 3), nn.Conv2d(4, 4, 3, groups=2), nn.ConvTranspose2d(2, 3, 2)
nn.Embedding(9, 4, 0), nn.RNN(2, 3), nn.LSTM(2, 3, 2, bidirectional=True), nn.GRUCell(2, 3)
nn.MultiheadAttention(4, 2), nn.MultiheadAttention(4, 2, add_bias_kv=True, kdim=3, vdim=5)
nn.Transformer(4, 2, 2, 2, 8, batch_first=True)
nn.LazyLinear(3)(t.ones(2, 4)), nn.LazyConv2d(2, 2)(t.ones(1, 3, 4, 4))
F.scaled_dot_product_attention(*t.randn(3, 2, 2, 5, 4), dropout_p=0.3)
nn.MultiheadAttention(4, 2, 0.3)(*t.randn(3, 5, 2, 4))
nn.Transformer(4, 2, 1, 1, 8, 0.3)(*t.randn(2, 5, 3, 4))
nn.Transformer(4, 2, 1, 1, 8, 0.3, batch_first=True)(*t.randn(2, 5, 3, 4))
nn.LSTM(2, 3, 3, dropout=0.3)(t.randn(4, 5, 2))
nn.GRU(2, 3, 2, dropout=0.3, batch_first=True, bidirectional=True)(t.randn(4, 5, 2))
F.dropout(nn.LSTM(2, 3, batch_first=True)(t.randn(4, 5, 2))[0])
F.dropout(nn.MultiheadAttention(4, 2, batch_first=True)(*t.randn(3, 5, 2, 4))[0])
"""


def leaves(x):
    if hasattr(x, "parameters"):
        x = list(x.parameters())
    if isinstance(x, list | tuple):
        return [leaf for item in x for leaf in leaves(item)]
    return [np.array(x.tolist() if hasattr(x, "tolist") else x)]


def run(lib, line):
    def epochs(batch_size=4, **settings):
        loader = lib.utils.data.DataLoader(range(10), batch_size, **settings)
        return [list(loader), list(loader)]

    names = {"t": lib, "nn": lib.nn, "F": lib.nn.functional, "data": lib.utils.data}
    lib.manual_seed(2**40 + len(line))
    return leaves([eval(line, names | {"epochs": epochs}), lib.rand(2)])


@pytest.mark.parametrize("line", EXACT.strip().splitlines())
def test_a_seed_gives_exactly_pytorchs_numbers(line):
    for ours, theirs in zip(run(et, line), run(torch, line), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("line", CLOSE.strip().splitlines())
def test_a_seed_gives_pytorchs_numbers_up_to_rounding(line):
    for ours, theirs in zip(run(et, line), run(torch, line), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=3e-6)


@pytest.mark.parametrize("drawn", [0, 1, 700])
def test_a_state_passes_to_pytorch_and_back(drawn):
    for first, second in ((et, torch), (torch, et)):
        first.manual_seed(5)
        first.randn(drawn)
        second.set_rng_state(second.tensor(first.get_rng_state().tolist(), dtype=second.uint8))
        assert second.initial_seed() == 5
        for count in (3, 700):
            np.testing.assert_allclose(second.randn(count), first.randn(count), atol=3e-6)


class Noise:
    def __init__(self, lib):
        self.rand = lib.rand

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return [index, self.rand(1).item(), np.random.rand(), random.random()]


@pytest.mark.filterwarnings("ignore:This DataLoader", "ignore:.*fork")
@pytest.mark.parametrize("persistent", [False, True])
def test_workers_draw_what_pytorchs_do(persistent):
    def epochs(lib):
        lib.manual_seed(0)
        loader = lib.utils.data.DataLoader(
            Noise(lib), None, True, num_workers=2, persistent_workers=persistent
        )
        return list(loader), list(loader), lib.rand(1).item()

    assert epochs(et) == epochs(torch)
