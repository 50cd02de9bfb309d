"""The layers beyond the first lessons give PyTorch's results, gradients, state and errors."""

import re
from pathlib import Path

import numpy as np
import pytest

import edutensor as et
from tests.nn.pytorch import assert_same, floats, on_both_sides, torch, twin_modules

INPUTS = {
    "x": floats(5, 6) * 3,
    "y": floats(5, 6, seed=1),
    "p": 1 / (1 + np.exp(floats(5, 6, seed=2))),
    "q": 1 / (1 + np.exp(floats(5, 6, seed=3))),
    "edges": np.float32([0, 1, 0, 1, -3, 3, 6, -1, 100, -100]),
    "signs": np.array([1, -1, -1, 1, -1]),
    "images": floats(2, 4, 5, 7),
    "seq": floats(5, 3, 6),
    "memory": floats(4, 3, 6),
    "h": floats(4, 3, 2),
    "c": floats(4, 3, 2, seed=1),
    "causal": np.triu(np.ones((5, 5), bool), 1),
    "padding": np.arange(5) >= np.array([[5], [2], [4]]),
}

# A layer, an arrow, and the arguments of its call.
CASES = """
LeakyReLU(0.2) -> edges | LeakyReLU(inplace=True) -> x * 1 | ELU(0.5) -> edges | SELU() -> edges
ELU(inplace=True) -> x * 1 | SiLU() -> edges | Mish() -> edges | Softplus() -> edges
Softplus(2, 3) -> x | Hardtanh(-2, 3) -> edges | ReLU6() -> edges | Hardsigmoid() -> edges
Hardswish() -> x | LogSigmoid() -> edges | GLU() -> x | GLU(0) -> x | PReLU() -> edges
PReLU(4) -> images | PReLU(3) -> images | CosineSimilarity() -> x, y
CosineSimilarity(0) -> x, y[:, :1] | L1Loss() -> x, y | L1Loss(reduction='none') -> x, y
SmoothL1Loss(beta=2) -> x, y | SmoothL1Loss(beta=0, reduction='sum') -> x, y
HuberLoss(delta=2) -> x, y | BCELoss() -> p, q
BCELoss(torch.arange(6.0), reduction='none') -> p, q | BCELoss() -> x, q | BCELoss() -> p, x
BCELoss(reduction='none') -> edges[:4], edges.detach()[:4].roll(1) | BCELoss() -> p, q[0]
KLDivLoss(reduction='batchmean') -> x, q | KLDivLoss(reduction='sum', log_target=True) -> x, y
KLDivLoss(reduction='none') -> edges[:4], edges.detach()[:4] | TripletMarginLoss(3) -> x, y, p
TripletMarginLoss(p=1, swap=True) -> x, y, p | MarginRankingLoss(0.5) -> x[:, 0], y[:, 0], signs
CosineEmbeddingLoss(-0.2) -> x, y, signs | Unflatten(1, (2, 3)) -> x | ZeroPad2d(1) -> images
ReflectionPad2d((1, 2, 0, 3)) -> images | Dropout2d(1) -> images | Dropout2d().eval() -> images
Conv1d(3, 4, 2) -> seq | Conv1d(3, 6, 3, 2, 2, 2, 3, False) -> seq
Conv1d(3, 2, 4, padding='same') -> seq[0]
Conv1d(3, 2, 3, padding=2, padding_mode='circular') -> seq | Conv1d(6, 2, 1) -> seq
Conv2d(4, 4, 3, padding=1, groups=4) -> images | Conv2d(4, 6, 2, 2, groups=2) -> images
MaxPool1d(2) -> seq | MaxPool1d(3, 2, 1, return_indices=True, ceil_mode=True) -> seq
AvgPool1d(4, 1, 2) -> seq | ConvTranspose2d(4, 3, 4, 2, 1) -> images
ConvTranspose2d(4, 6, (2, 3), (3, 2), (0, 2), (2, 1), 2) -> images
ConvTranspose2d(4, 2, 3, 1, 1, 1, dilation=2, bias=False) -> images[0]
ConvTranspose2d(3, 2, 2) -> images | ConvTranspose2d(4, 2, 3, 2, 1) -> images, output_size=(10, 13)
ConvTranspose2d(4, 2, 3, 1, 0, 1) -> images
ConvTranspose2d(4, 2, 3, 2, 1) -> images, output_size=(11, 13)
ConvTranspose2d(4, 4, 1, 2, 2) -> images | AdaptiveAvgPool2d(1) -> images
AdaptiveAvgPool2d((3, None)) -> images | AdaptiveAvgPool2d(9) -> images[0]
AdaptiveAvgPool1d(3) -> seq | AdaptiveAvgPool3d((2, 2, 3)) -> images | AdaptiveMaxPool1d(4) -> seq
AdaptiveMaxPool2d((2, 3)) -> images.round() + images - images.detach() | AdaptiveAvgPool2d(2) -> x
Upsample(scale_factor=2) -> images | Upsample((3, 11)) -> images
Upsample(scale_factor=1.7) -> images | Upsample(9, mode='nearest-exact') -> seq
Upsample(scale_factor=2, mode='bilinear') -> images
Upsample((8, 3), mode='bilinear', align_corners=True) -> images | Upsample(9, mode='linear') -> seq
Upsample(scale_factor=(1.5, 0.7), mode='bicubic') -> images | Upsample(3, mode='area') -> images
Upsample(scale_factor=1.5, mode='trilinear', recompute_scale_factor=True) -> images[None]
Upsample(1, mode='bicubic', align_corners=True) -> images | Upsample(2, mode='bilinear') -> seq
PixelShuffle(2) -> images
Upsample() -> images | Upsample(2, align_corners=True) -> images | GroupNorm(2, 4) -> images
GroupNorm(3, 6, affine=False) -> x | GroupNorm(2, 6) -> images | InstanceNorm2d(4) -> images
InstanceNorm2d(4, affine=True) -> images[0] | RMSNorm(6) -> seq
RMSNorm((5, 7), 0.1, False) -> images | RNN(6, 2) -> seq
RNN(6, 2, 2, 'relu', False, True, 0, True) -> seq | RNN(6, 2, 4) -> seq, h
GRU(6, 2, 2, bidirectional=True) -> seq, h | GRU(6, 3) -> x | GRU(6, 2) -> seq, h | GRU(5, 2) -> seq
GRU(6, 2, 4, dropout=1) -> seq, h | LSTM(6, 2, 2, bidirectional=True) -> seq, (h, c)
LSTM(6, 2) -> seq[:0] | LSTM(6, 4, 2, batch_first=True, proj_size=3) -> seq
LSTM(6, 2, 4) -> x, (h[:, 0], c[:, 0])
LSTM(6, 2, 2, bidirectional=True) -> pack(seq, [2, 5, 3], enforce_sorted=False), (h, c)
GRU(6, 2) -> pack(seq, [4, 4, 1]) | RNNCell(6, 2) -> seq[0], h[0]
RNNCell(6, 2, False, 'relu') -> x[0] | GRUCell(6, 2) -> seq[0], h[0]
LSTMCell(6, 2) -> seq[0], (h[0], c[0]) | LSTMCell(6, 2) -> x | GRUCell(6, 2) -> x, h[0]
MultiheadAttention(6, 2) -> seq, seq, seq | MultiheadAttention(6, 3) -> x, y, p
MultiheadAttention(6, 2, bias=False) -> seq, seq, seq, padding, True, causal, False
MultiheadAttention(6, 3, batch_first=True) -> seq, seq, seq * 2, need_weights=False
MultiheadAttention(6, 2, 0, True, True, True, 2, 2) -> seq, h, c, padding[:, :4], True, x[:, :4] > 1
MultiheadAttention(6, 1) -> seq, memory, memory, attn_mask=seq.transpose(0, 1)[..., :4]
MultiheadAttention(6, 2) -> seq, seq, seq, is_causal=True | MultiheadAttention(6, 2) -> seq, h, h
MultiheadAttention(6, 2) -> seq, seq, seq, padding.T
TransformerEncoderLayer(6, 2, 8, 0) -> seq, causal, padding
TransformerEncoderLayer(6, 3, 8, 0, 'gelu', batch_first=True, norm_first=True, bias=False) -> seq
TransformerDecoderLayer(6, 2, 8, 0, nn.PReLU(), norm_first=True) -> seq, memory, causal
TransformerDecoderLayer(6, 2, 8, 0) -> seq, memory, causal, None, padding
TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 8, 0), 2) -> x, causal, None, True
TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 8, 0), 1, nn.LayerNorm(6)) -> x
TransformerDecoder(nn.TransformerDecoderLayer(6, 2, 8, 0), 2) -> x, y, None, causal, None, signs < 0
Transformer(6, 2, 1, 2, 8, 0) -> x, y, None, layer.generate_square_subsequent_mask(5, device)
DataParallel(nn.Linear(6, 2)) -> x
"""
CASES = [case.strip() for case in re.split(r"\||\n", CASES) if case.strip()]

CALLS = """
F.normalize(x) | F.normalize(seq, 1, -1) | F.normalize(x * 0)
F.pairwise_distance(x, y, keepdim=True) | rnn.pad_sequence([x, y[:2]])
rnn.pad_sequence([seq[:1], memory], True, -1.0, 'left') | rnn.pack_sequence([x[:2], y], False)
pack(seq, [1, 2, 3]) | pack(seq, [3, 2, 0]) | pack(seq, [2, 1])
rnn.pad_packed_sequence(pack(seq, [2, 1, 3, 1, 2], True, False), True, 7.0, 4)
"""


def flat(result):
    if isinstance(result, tuple | list):
        return [x for part in result for x in flat(part)]
    return [] if result is None else [result]


def outcome(library, source, layer, device):
    """The results, and the gradients of inputs and parameters; or the class of the error."""
    side, nn = int(library is torch), library.nn
    inputs = {name: on_both_sides(x, device)[side] for name, x in INPUTS.items()}
    names = {"layer": layer, "nn": nn, "F": nn.functional, "rnn": nn.utils.rnn}
    names |= {"pack": nn.utils.rnn.pack_padded_sequence, "device": ("cpu" if side else device)}
    try:
        results = flat(eval(source, names | inputs))
    except (RuntimeError, ValueError, AssertionError) as error:
        return error
    for x in filter(lambda x: x.requires_grad, results):
        x.backward(on_both_sides(floats(*x.shape, seed=5), device, False)[side], retain_graph=True)
    leaves = inputs | dict(layer.named_parameters() if layer else ())
    return results, {name: x.grad for name, x in leaves.items()}


def assert_same_outcome(source, layers, device):
    ours, theirs = (
        outcome(lib, source, x, device) for lib, x in zip((et, torch), layers, strict=True)
    )
    if isinstance(theirs, Exception):
        assert isinstance(ours, type(theirs)), f"PyTorch raises {theirs!r}"
    elif isinstance(ours, Exception):
        raise ours
    else:
        assert_same(ours, theirs)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_layer_is_pytorchs(device, case):
    making, given = case.split(" -> ")
    layers = twin_modules(device, lambda lib: eval(f"nn.{making}", {"nn": lib.nn, "torch": lib}))
    assert_same(layers[0].state_dict(), dict(layers[1].state_dict()))
    assert_same_outcome(f"layer({given})", layers, device)


@pytest.mark.parametrize("source", re.split(r" \| |\n", CALLS.strip()))
def test_a_function_is_pytorchs(device, source):
    assert_same_outcome(source, (None, None), device)


def test_layers_start_from_weights_of_pytorchs_spread():
    makings = "LSTM(40,50) GRUCell(40,50) ConvTranspose2d(60,40,3) Conv1d(60,90,3,groups=3)"
    for making in f"{makings} MultiheadAttention(96,2) Transformer(96,2,1,1,128)".split():
        ours, theirs = (eval(making, vars(lib.nn)).state_dict() for lib in (et, torch))
        for key, x in theirs.items():
            assert ours[key].std().item() == pytest.approx(x.std().item(), rel=0.3), (making, key)


def test_every_layer_is_compared():
    others = [Path(__file__).with_stem(name) for name in ("test_against_pytorch", "test_lazy")]
    text = "".join(path.read_text("utf-8") for path in others)
    layers = {
        n for n in et.nn.__all__ if n[0].isupper() and not re.search("Module|Parameter|Buffer", n)
    }
    assert layers - set(re.findall(r"\w+", text + " ".join(CASES))) == set()
