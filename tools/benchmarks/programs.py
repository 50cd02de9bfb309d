"""The workloads in PyTorch's terms. `lib` is edutensor or torch: the programs are the same."""

import contextlib

import edutensor as et
from tools.benchmarks import inputs
from tools.benchmarks.race import Contender


def _waiting(lib, device):
    if lib is et:
        return lambda: et.synchronize(device)
    return lib.cuda.synchronize if device == "cuda" else lambda: None


def _values(tensor):
    return tensor.detach().cpu().numpy()


def _contender(lib, device, work, compiler=None):
    """`compiler` is `et.capture` or `torch.compile`."""
    work, wait = compiler(work) if compiler else work, _waiting(lib, device)

    def step():
        result = work()
        wait()
        return result

    return Contender(step, _values)


def chain(lib, device, links=inputs.CHAIN_LINKS, compiler=None):
    x = lib.tensor(inputs.chain(), device=device, requires_grad=True)

    def work():
        x.grad, y = None, x
        for _ in range(links):
            y = (y * x + x).tanh()
        y.sum().backward()
        return x.grad

    return _contender(lib, device, work, compiler)


def _training(lib, device, model, data, around=contextlib.nullcontext, compiler=None, adam=False):
    images, labels, weights = data
    model.load_state_dict(dict(zip(model.state_dict(), map(lib.tensor, weights), strict=True)))
    parameters = model.to(device).parameters()
    optimizer = (
        lib.optim.AdamW(parameters) if adam else lib.optim.SGD(parameters, inputs.LEARNING_RATE)
    )
    images, labels = lib.tensor(images, device=device), lib.tensor(labels, device=device)

    def work():
        with around():
            optimizer.zero_grad()
            loss = lib.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
        return loss

    return _contender(lib, device, work, compiler)


def mlp(lib, device, batch=128, **options):
    layers = [lib.nn.Linear(784, 256), lib.nn.ReLU(), lib.nn.Linear(256, 10)]
    return _training(lib, device, lib.nn.Sequential(*layers), inputs.mlp(batch), **options)


def cnn(lib, device, batch=64, **options):
    nn = lib.nn
    layers = [nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(16, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(800, 10)]
    return _training(lib, device, nn.Sequential(*layers), inputs.cnn(batch), **options)


def gelu(lib, device, compiler=None):
    x = lib.tensor(inputs.normal(2**22), device=device)

    def work():
        return 0.5 * x * (1 + (0.7978845608 * (x + 0.044715 * x * x * x)).tanh())

    return _contender(lib, device, work, compiler)


def transformer(lib, device, compiler=None, width=128, words=96):
    """Four blocks with four heads, on 16 sequences of 64 tokens, trained by AdamW."""
    nn, F = lib.nn, lib.nn.functional

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.attention = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.projection = nn.Linear(width, width)
            wide = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            self.mlp = nn.Sequential(nn.LayerNorm(width), *wide)

        def forward(self, x):
            parts = self.attention(x).split(width, 2)
            heads = (part.view(16, 64, 4, -1).transpose(1, 2) for part in parts)
            mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
            x = x + self.projection(mixed.transpose(1, 2).reshape(x.shape))
            return x + self.mlp(x)

    head = nn.LayerNorm(width), nn.Linear(width, words), nn.Flatten(0, 1)
    model = nn.Sequential(nn.Embedding(words, width), *(Block() for _ in range(4)), *head)
    data = inputs.text(words, [x.shape for x in model.state_dict().values()])
    return _training(lib, device, model, data, compiler=compiler, adam=True)


def token(lib, device, by_inputs):
    """One token through a layer. GPT-2 stores a weight `by_inputs`, the transpose of `Linear`'s."""
    x, bias = inputs.normal(1, 768), inputs.normal(3072)
    weight = inputs.normal(*(768, 3072) if by_inputs else (3072, 768), seed=1)

    def layer(x, weight, bias):
        return lib.nn.functional.linear(x, weight.T if by_inputs else weight, bias)

    return kernel(lib, device, layer, x, weight, bias)


def kernel(lib, device, function, *arrays):
    """One op on arrays that are on the device already."""
    tensors, wait = [lib.tensor(x, device=device) for x in arrays], _waiting(lib, device)

    def step():
        result = function(*tensors)
        wait()
        return result

    return Contender(step, _values)
