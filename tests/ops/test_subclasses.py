"""A subclass of `Tensor`, and `__torch_function__`, do what they do in PyTorch."""

import copy
import pickle

import pytest

import edutensor as et

PRELUDE = """
F, log = torch.nn.functional, []

class Plain(torch.Tensor):
    pass

class Deeper(Plain):
    pass

class Other(torch.Tensor):
    pass

class Tagged(torch.Tensor):
    def __new__(cls, data, tag):
        return super().__new__(cls, data)

    def __init__(self, data, tag):
        self.tag = tag

class Doubling(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        if func in (torch.add, torch.Tensor.add, torch.mean, F.relu, F.linear):
            log.append(types)
            return result * 2
        return result

class Weight(torch.nn.Parameter):
    pass

class Frozen(torch.nn.Parameter):
    def __new__(cls, data, note):
        return super().__new__(cls, data, requires_grad=False)

class Watched(torch.nn.Parameter):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return "asked" if func is torch.sin else NotImplemented

class Duck:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return "quack" if func in (torch.mean, torch.cat, torch.add) else NotImplemented

class Twice(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, grad: grad * 2)

x, p, d = torch.tensor([1.0, -2.0]), Plain([3.0, 4.0]), Doubling([3.0, -4.0])
w = torch.tensor([1.0, 2.0], requires_grad=True)
layer = torch.nn.Linear(2, 2)
layer.load_state_dict({"weight": torch.eye(2), "bias": torch.ones(2)})
"""

LINES = """
p + 1;  1 + p;  x + p;  x - p;  x @ p;  x * p;  2 / p;  -p;  p ** 2;  p > 3;  x == p;  x % p
p.exp();  p.sum();  p.clone();  p.detach();  p[0];  x[p > 3];  p[None].T;  p[None].mT;  p.data
p.to(torch.float64);  p.float();  p.max(0);  p.split(1);  list(p);  p.add_(1);  x.add_(p)
x.matmul(p);  x.maximum(other=p);  torch.cat([x, p]);  torch.stack((p, x));  torch.zeros_like(p)
torch.where(x > 0, x, p);  torch.exp(p);  F.softmax(p, 0);  F.mse_loss(x, p);  layer(p)
Twice.apply(p)
p.new_zeros(2);  p.item;  p.tolist();  p.shape == (2,);  repr(p);  Plain(2, 1).shape == (2, 1)
p + Deeper([1.0, 1.0]);  torch.add(p, Other([1.0, 1.0]))
Tagged([1.0], "kg").tag;  Tagged([1.0], 0) * 2
x.as_subclass(Plain);  p.as_subclass(torch.Tensor)
torch.Tensor._make_subclass(Plain, x, True).is_leaf
((w.as_subclass(Plain) * p).sum().backward(), w.grad)
d + 1;  x + d;  torch.add(x, d);  x.add(d);  torch.mean(d);  F.relu(d);  layer(d);  d * 3
(torch.add(x, d), log == [(Doubling,)])
Weight(x) * 2;  Weight(x);  Frozen(x, "note").requires_grad;  torch.sin(Watched(x))
torch.mean(Duck());  torch.cat([x, Duck()]);  torch.add(x, other=Duck());  torch.sin(Duck())
"""


def outcome(value):
    if hasattr(value, "as_subclass"):
        return type(value).__name__, [round(n, 4) for n in value.reshape(-1).tolist()]
    if isinstance(value, list | tuple):
        return [outcome(item) for item in value]
    return "a method" if callable(value) else value


def run(library, line):
    names = {"torch": library, "__name__": "program"}
    exec(PRELUDE, names)
    try:
        return outcome(eval(line, names))
    except TypeError:
        return TypeError


@pytest.mark.parametrize("line", LINES.strip().replace("\n", ";  ").split(";  "))
def test_a_line_gives_pytorchs_class_and_values(line):
    assert run(et, line) == run(pytest.importorskip("torch"), line)


class Length(et.Tensor):
    pass


def test_a_subclass_keeps_its_class_and_attributes_in_results_copies_and_pickles(device):
    x = Length([1, 2], device=device, requires_grad=True)
    x.unit = "m"
    assert type(et.nn.functional.relu(x * 2 + 1).sum()) is Length
    for again in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert (type(again), again.unit, again.tolist()) == (Length, "m", [1, 2])
