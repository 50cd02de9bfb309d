"""Writes what a release pickles. Run it once, with that release's Python, in that release's tree:

    python path/to/make_fixtures.py

`VERSION.pickle` holds objects, and what the release computed with them. `VERSION.json` has each
name under which the release pickles a public function or class, with the public path to it.
"""

import io
import json
import pickle
import runpy
from pathlib import Path

import edutensor as et
from edutensor import nn, optim
from edutensor.nn import functional as F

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
    reference = runpy.run_path("scripts/reference.py")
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
            except (pickle.PicklingError, AttributeError, TypeError):
                continue  # a local function has no name, and a class method goes by its class's
            if name.startswith("edutensor"):
                names.setdefault(name, path)
    return dict(sorted(names.items()))


if __name__ == "__main__":
    data = pickle.dumps(objects())
    expected = train(pickle.loads(data))
    (FOLDER / f"{et.__version__}.pickle").write_bytes(pickle.dumps((data, expected)))
    (FOLDER / f"{et.__version__}.json").write_text(json.dumps(pickled_names(), indent=0) + "\n")
