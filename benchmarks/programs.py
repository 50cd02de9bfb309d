"""The workloads in PyTorch's terms. `lib` is edutensor or torch: the programs are the same."""

import contextlib

import edutensor as et
from benchmarks import inputs
from benchmarks.race import Contender


def _waiting(lib, device):
    if lib is et:
        return lambda: et.synchronize(device)
    return lib.cuda.synchronize if device == "cuda" else lambda: None


def _values(tensor):
    return tensor.detach().cpu().numpy()


def chain(lib, device, links=inputs.CHAIN_LINKS):
    x = lib.tensor(inputs.chain(), device=device, requires_grad=True)
    wait = _waiting(lib, device)

    def step():
        x.grad, y = None, x
        for _ in range(links):
            y = (y * x + x).tanh()
        y.sum().backward()
        wait()
        return x.grad

    return Contender(step, _values)


def _training(lib, device, layers, data, around=contextlib.nullcontext):
    images, labels, weights = data
    model = lib.nn.Sequential(*layers)
    model.load_state_dict(dict(zip(model.state_dict(), map(lib.tensor, weights), strict=True)))
    optimizer = lib.optim.SGD(model.to(device).parameters(), lr=inputs.LEARNING_RATE)
    images, labels = lib.tensor(images, device=device), lib.tensor(labels, device=device)
    wait = _waiting(lib, device)

    def step():
        with around():
            optimizer.zero_grad()
            loss = lib.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
        wait()
        return loss

    return Contender(step, _values)


def mlp(lib, device, batch=128, **options):
    layers = [lib.nn.Linear(784, 256), lib.nn.ReLU(), lib.nn.Linear(256, 10)]
    return _training(lib, device, layers, inputs.mlp(batch), **options)


def cnn(lib, device, batch=64):
    nn = lib.nn
    layers = [nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(16, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(800, 10)]
    return _training(lib, device, layers, inputs.cnn(batch))


def kernel(lib, device, function, *arrays):
    """One op on arrays that are on the device already."""
    tensors, wait = [lib.tensor(x, device=device) for x in arrays], _waiting(lib, device)

    def step():
        result = function(*tensors)
        wait()
        return result

    return Contender(step, _values)
