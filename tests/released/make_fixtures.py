"""Writes what a release pickles. Run it once, with that release's Python, in that release's tree:

    python path/to/make_fixtures.py NAME

`NAME.pickle` holds objects, and what the release computed with them. `NAME.json` has each
name under which the release pickles a public function or class, with the public path to it.
"""

import io
import json
import pickle
import runpy
import sys
from pathlib import Path

import edutensor as et
from edutensor import nn, optim
from edutensor.nn import functional as F
from edutensor.utils import data

FOLDER = Path(__file__).parent


def model():
    layers = {
        "images": nn.Sequential(
            nn.Conv2d(1, 4, 3, padding=1),
            nn.BatchNorm2d(4),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(4, 4, 3, padding="same", groups=2, padding_mode="reflect"),
            nn.GELU(),
            nn.AvgPool2d(2),
            nn.Flatten(),
            nn.Dropout(0.25),
            nn.Linear(16, 6),
            nn.BatchNorm1d(6),
            nn.Tanh(),
        ),
        "words": nn.Sequential(nn.Embedding(5, 6, padding_idx=0), nn.LayerNorm(6), nn.Sigmoid()),
        "heads": nn.ModuleList([nn.Linear(6, 6), nn.Identity(), nn.Linear(6, 6), nn.Softmax(1)]),
        "scales": nn.ParameterList([et.rand(6)]),
        "shifts": nn.ParameterDict({"all": et.rand(6)}),
        "last": nn.LogSoftmax(1),
        "functions": nn.Module(),
    }
    net = nn.ModuleDict(layers)
    net.heads[2].weight = net.heads[0].weight
    net.functions.plain, net.functions.functional = et.tanh, F.relu
    net.functions.method, net.functions.operator = et.Tensor.relu, et.Tensor.__neg__
    return net


def scores(net, images, words):
    x = net.images(images) + net.words(words)
    for head in net.heads:
        x = head(x)
    x, use = x * net.scales[0] - net.shifts["all"], net.functions
    return net.last(use.plain(x) + use.functional(x) + use.method(use.operator(x)))


def train(saved):
    """One step of each optimizer and scheduler. Returns numbers that depend on all their state."""
    et.manual_seed(1)
    net, (images, words, labels) = saved["model"], saved["batch"]
    net.zero_grad()
    out, wanted = scores(net, images, words), F.one_hot(labels, 6).float()
    targets = (labels, labels, wanted, wanted)
    loss = sum(each(out, target) for each, target in zip(saved["losses"], targets, strict=True))
    loss.backward()
    for stepper in (*saved["optimizers"], *saved["schedulers"]):
        stepper.step()
    numbers = {"loss": loss, **net.state_dict()}
    rates = [group["lr"] for each in saved["optimizers"] for group in each.param_groups]
    return {name: x.numpy(force=True).copy() for name, x in numbers.items()} | {"rates": rates}


def doubled(module, args, kwargs, out):
    return out * 2


def decay(epoch):
    return 0.9**epoch


def layers():
    """Every layer and loss, each with inputs."""
    rows, steps, images = et.randn(3, 4), et.randn(3, 4, 4), et.randn(2, 4, 4, 4)
    signs, labels, chances = et.tensor([1.0, -1.0, 1.0]), et.tensor([0, 3, 1]), et.rand(3, 4)
    encoder, decoder = nn.TransformerEncoderLayer(4, 2, 8), nn.TransformerDecoderLayer(4, 2, 8)
    calls = [
        ("ELU GELU GLU SELU Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid", (), [rows]),
        ("Mish PReLU ReLU ReLU6 SiLU Sigmoid Softplus Tanh Identity Flatten", (), [rows]),
        ("Dropout Dropout2d LazyBatchNorm2d", (), [images]),
        ("Softmax LogSoftmax", (1,), [rows]),
        ("LazyLinear LayerNorm RMSNorm BatchNorm1d", (4,), [rows]),
        ("Linear RNNCell GRUCell LSTMCell", (4, 2), [rows]),
        ("RNN GRU LSTM Conv1d", (4, 3, 2), [steps]),
        ("LazyBatchNorm1d", (), [steps]),
        ("LazyConv1d", (3, 2), [steps]),
        ("AvgPool1d MaxPool1d AdaptiveAvgPool1d AdaptiveMaxPool1d", (2,), [steps]),
        ("AvgPool2d MaxPool2d AdaptiveAvgPool2d AdaptiveMaxPool2d", (2,), [images]),
        ("AdaptiveAvgPool3d ZeroPad2d ReflectionPad2d Upsample", (2,), [images]),
        ("BatchNorm2d InstanceNorm2d", (4,), [images]),
        ("GroupNorm LazyConv2d LazyConvTranspose2d", (2, 4), [images]),
        ("Conv2d ConvTranspose2d", (4, 2, 3), [images]),
        ("Unflatten", (1, (2, 2)), [rows]),
        ("Embedding", (4, 2), [labels]),
        ("MultiheadAttention", (4, 2), [steps] * 3),
        ("TransformerEncoderLayer", (4, 2, 8), [steps]),
        ("TransformerDecoderLayer", (4, 2, 8), [steps] * 2),
        ("TransformerEncoder", (encoder, 2), [steps]),
        ("TransformerDecoder", (decoder, 2), [steps] * 2),
        ("Transformer", (4, 2, 1, 1, 8, 0.1, "gelu"), [steps] * 2),
        ("Sequential DataParallel", (nn.Linear(4, 2),), [rows]),
        ("L1Loss MSELoss HuberLoss SmoothL1Loss KLDivLoss", (), [rows, chances]),
        ("BCEWithLogitsLoss CosineSimilarity", (), [rows, chances]),
        ("BCELoss", (), [rows.sigmoid(), chances]),
        ("CrossEntropyLoss NLLLoss", (), [rows, labels]),
        ("CosineEmbeddingLoss", (), [rows, chances, signs]),
        ("MarginRankingLoss", (), [rows[:, 0], chances[:, 0], signs]),
        ("TripletMarginLoss", (), [rows, chances, -rows]),
    ]
    made = {n: (getattr(nn, n)(*a), inputs) for names, a, inputs in calls for n in names.split()}
    made["packed"] = nn.GRU(4, 2), [nn.utils.rnn.pack_sequence([rows, rows[:2]])]
    made["hooked"] = nn.Linear(4, 2), [rows]
    made["hooked"][0].register_forward_hook(doubled, with_kwargs=True)
    made["hooked"][0].register_buffer("unsaved", rows, persistent=False)
    return made


def schedulers():
    """Every scheduler, over every optimizer in turn, some steps into a run."""
    lr = optim.lr_scheduler
    makers = [
        lambda o: lr.OneCycleLR(o, 0.1, 10),
        lambda o: lr.ChainedScheduler([lr.ConstantLR(o), lr.ExponentialLR(o, 0.9)]),
        lambda o: lr.SequentialLR(o, [lr.LinearLR(o), lr.PolynomialLR(o)], [3]),
        lambda o: lr.CosineAnnealingLR(o, 5),
        lambda o: lr.CosineAnnealingWarmRestarts(o, 3),
        lambda o: lr.LambdaLR(o, decay),
        lambda o: lr.MultiplicativeLR(o, decay),
        lambda o: lr.MultiStepLR(o, [1, 3]),
        lambda o: lr.StepLR(o, 3),
        lambda o: lr.ReduceLROnPlateau(o, patience=0),
    ]
    kinds = [optim.SGD, optim.Adadelta, optim.Adagrad, optim.Adam, optim.AdamW, optim.RMSprop] * 2
    return [
        make(kind([nn.Parameter(et.randn(3))], 0.1))
        for make, kind in zip(makers, kinds, strict=False)
    ]


def descend(scheduler):
    (group,) = scheduler.optimizer.param_groups
    (weight,) = group["params"]
    weight.grad = weight.detach().sin()
    scheduler.optimizer.step()
    scheduler.step(*[1.0] * isinstance(scheduler, optim.lr_scheduler.ReduceLROnPlateau))
    return weight.detach() + group["lr"]


def breadth():
    rows = data.TensorDataset(et.arange(6.0))
    part, rest = data.random_split(rows, [4, 2])
    batches = data.BatchSampler(data.SequentialSampler(rows), 4, False)
    normal, chances = et.distributions.Normal(et.randn(2), 2.0), et.tensor([0.25, 0.75])
    saved = {
        "layers": layers(),
        "all schedulers": schedulers(),
        "loaders": [
            data.DataLoader(rest + part, 4),
            data.DataLoader(rows, 6, shuffle=True, num_workers=2),
            data.DataLoader(rows, batch_sampler=batches),
            data.DataLoader(rows, 6, sampler=data.RandomSampler(rows)),
            data.DataLoader(rows, 2, sampler=data.SubsetRandomSampler([1, 4])),
            data.DataLoader(rows, 2, sampler=data.WeightedRandomSampler([0, 0, 1], 2)),
            data.DataLoader([et.ones(2), et.zeros(2)], None),
        ],
        "distributions": [
            normal,
            et.distributions.Independent(normal, 1),
            et.distributions.Uniform(-1.0, 3.0),
            et.distributions.Bernoulli(chances),
            et.distributions.Categorical(logits=chances),
        ],
        "scaler": et.GradScaler(),
        "limits": [et.finfo(et.float16), et.iinfo(et.int32)],
        "options": et.ones(1, device="sim:0").options(),
        "random state": et.get_rng_state(),
        "captured": et.capture(nn.Linear(2, 2)),
    }
    for scheduler in saved["all schedulers"] * 2:
        descend(scheduler)
    return saved


def use(saved):
    """Numbers that depend on all that `breadth` made, and on no random draw."""
    numbers = {}
    for name, (layer, inputs) in saved["layers"].items():
        out = layer.eval()(*inputs)
        while isinstance(out, tuple):
            out = out[0]
        if not name.startswith("Lazy") or "Norm" in name:  # these have only now drawn weights
            numbers[name] = out
        numbers[f"shape of {name}"] = et.tensor([len(layer.state_dict()), *out.shape])
    for each in saved["all schedulers"]:
        numbers[type(each).__name__] = et.stack([descend(each), descend(each)])
    for number, loader in enumerate(saved["loaders"]):
        numbers[f"loader {number}"] = et.stack([batch[0].sum() for batch in loader])
    for each in saved["distributions"]:
        numbers[type(each).__name__] = each.log_prob(et.tensor([0.0, 1.0]))
    numbers["captured"] = saved["captured"](et.ones(2, dtype=saved["options"].dtype))
    numbers["limits"] = et.tensor([float(each.max) for each in saved["limits"]])
    numbers["scaled"] = saved["scaler"].scale(et.ones(1))
    return {name: x.numpy(force=True).copy() for name, x in numbers.items()}


def objects():
    et.manual_seed(0)
    net = model()
    optimizers = [
        optim.Adam(net.images.named_parameters(), 0.01, eps=1e-3, amsgrad=True),
        optim.AdamW(net.words.parameters(), 0.01, eps=1e-3),
        optim.SGD([*net.heads.parameters(), *net.scales, net.shifts["all"]], 0.1, momentum=0.9),
    ]
    saved = {
        "model": net,
        "batch": (et.randn(4, 1, 8, 8), et.tensor([0, 1, 4, 1]), et.tensor([5, 0, 2, 2])),
        "losses": [
            nn.CrossEntropyLoss(et.rand(6), label_smoothing=0.1),
            nn.NLLLoss(),
            nn.MSELoss(),
            nn.BCEWithLogitsLoss(pos_weight=et.rand(6)),
        ],
        "optimizers": optimizers,
        "schedulers": [
            optim.lr_scheduler.StepLR(optimizers[0], 3, 0.5),
            optim.lr_scheduler.CosineAnnealingLR(optimizers[2], 10),
        ],
    }
    for _ in range(2):
        train(saved)
    dtypes = [et.bool, et.uint8, et.int32, et.int64, et.float16, et.float32, et.float64]
    matrix = et.tensor([[0.0, 2.0, 0.0], [3.0, 0.0, 4.0]])
    noted = nn.Parameter(matrix.clone())
    noted.note = "mine"
    with et.record() as rec:
        (noted * matrix).sum().backward()
    return saved | {
        "tensors": [matrix.to(dtype) for dtype in dtypes],
        "transposed": matrix.T,
        "tracked": matrix.clone().requires_grad_(),
        "on sim": matrix.to("sim:1"),
        "parameter": noted,
        "sparse": [matrix.to_sparse(), matrix.to_sparse_csr()],
        "dtypes": dtypes,
        "devices": [et.device("cpu"), et.device("sim:1")],
        "layouts": [et.strided, et.sparse_coo, et.sparse_csr],
        "size": matrix.shape,
        "maximum": matrix.max(1),
        "keys": nn.Linear(1, 1).load_state_dict({}, strict=False),
        "loader": et.utils.data.DataLoader(et.utils.data.TensorDataset(matrix), 2),
        "generator": et.Generator().manual_seed(3),
        "recording": rec,
    }


class _Names(pickle.Unpickler):
    """Opens a pickled function or class as the name that stands in the file."""

    def find_class(self, module, name):
        return f"{module}:{name}"


def pickled_names():
    reference = runpy.run_path("tools/scripts/reference.py")
    paths = {
        f"{module}:{name}": value
        for module, named in reference["public_objects"]().items()
        for name, value in named.items()
    }
    paths |= {f"edutensor:Tensor.{name}": getattr(et.Tensor, name) for name in dir(et.Tensor)}
    names, public = {}, reference["surface"]()
    for path, value in paths.items():
        if path in public and reference["is_function_or_class"](value):
            try:
                name = _Names(io.BytesIO(pickle.dumps(value))).load()
            except (pickle.PickleError, AttributeError, TypeError):
                continue  # a local function has no name, and a class method goes by its class's
            if name.startswith("edutensor"):
                names.setdefault(name, path)
    return dict(sorted(names.items()))


if __name__ == "__main__":
    stored = pickle.dumps(objects() | breadth())
    expected = train(pickle.loads(stored)), use(pickle.loads(stored))
    (FOLDER / f"{sys.argv[1]}.pickle").write_bytes(pickle.dumps((stored, *expected)))
    (FOLDER / f"{sys.argv[1]}.json").write_text(json.dumps(pickled_names(), indent=0) + "\n")
