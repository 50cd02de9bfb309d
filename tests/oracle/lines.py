"""For each op, operator, index and factory: a way to draw one line of code, and its arguments."""

import functools
import math
from dataclasses import replace

import numpy as np

from edutensor.plugin import is_float
from tests.oracle import calls
from tests.oracle.comparing import Data
from tests.oracle.drawing import FLOATS, INTEGERS

LINES = {}


def line_for(*names):
    def register(function):
        LINES.update({name: functools.partial(function, name=name) for name in names})
        return function

    return register


@line_for(*calls.ARGUMENTS)
def _call(draw, name):
    arguments = calls.ARGUMENTS[name](draw)
    return calls.written(draw, name, arguments), arguments


ARITHMETIC = ("+", "-", "*", "/", "//", "%", "**", "&", "|", "^")


@line_for(*ARITHMETIC, "==", "!=", "<", "<=", ">", ">=")
def _operator(draw, name):
    arguments = calls.ARGUMENTS["bitwise_and" if name in "&|^" else "mul"](draw)
    if name == "**":
        arguments = dict(zip(arguments, calls.ARGUMENTS["pow"](draw).values(), strict=True))
        if isinstance(arguments["other"], Data) or arguments["other"] == -math.inf:
            return "input ** other", arguments
    return draw.one(f"input {name} other", f"other {name} input"), arguments


@line_for("@")
def _product(draw, name):
    return "input @ other", calls.ARGUMENTS["matmul"](draw)


@line_for("-x", "+x", "~x", "abs(x)", "x.T", "x.mT", "len(x)", "tuple(x)", "bool(x)", "1 in x")
@line_for("x.shape, x.size(), x.dim(), x.ndim, x.numel(), x.element_size()", "x.size(1)")
def _protocol(draw, name):
    return name, {"x": draw.tensor()}


def in_place(draw, statement, x, **others):
    """A write to a copy of `x`, or to a view of that copy."""
    view = draw.one("y", "y", "y[...]", "y[None][0]")
    return f"y = x.clone().contiguous(); z = {view}; {statement}; y, z", {"x": x, **others}


@line_for(*[f"{operator}=" for operator in ARITHMETIC])
def _augmented(draw, name):
    if name[0] in "&|^" or name == "**=":
        x, other = calls.ARGUMENTS["pow" if name == "**=" else "bitwise_and"](draw).values()
    else:
        x = draw.floats() if draw.flag() else draw.tensor()
        other = draw.operand(x.values.shape)
    return in_place(draw, f"z {name} other", x, other=other)


@line_for("add_", "sub_", "mul_", "div_", "clamp_", "relu_", "masked_fill_")
def _in_place_method(draw, name):
    arguments = calls.ARGUMENTS[name[:-1]](draw)
    x = arguments.pop("input")
    return in_place(draw, calls.written(draw, name, {"z": x, **arguments}), x, **arguments)


@line_for("zero_", "fill_", "copy_")
def _overwrite(draw, name):
    x = draw.tensor()
    shape = () if name == "fill_" else draw.stretchable(x.values.shape)
    value = draw.one(draw.castable(x.values.dtype, shape), draw.one(0, 2, 2.5, True))
    value = draw.one(value, draw.number()) if name == "fill_" and x.values.size > 1 else value
    return in_place(draw, f"z.{name}({'' if name == 'zero_' else 'value'})", x, value=value)


@line_for("x[key]")
def _read(draw, name):
    x = draw.tensor(draw.shape(0, 4))
    return name, {"x": x, "key": calls.key(draw, x.values.shape)}


def _places(shape, key):
    """The elements that a key selects, according to numpy. None if it refuses the key."""
    items = key if isinstance(key, tuple) else (key,)
    try:
        numbers = np.arange(math.prod(shape)).reshape(shape)
        return numbers[tuple(item.values if isinstance(item, Data) else item for item in items)]
    except IndexError:
        return None


@line_for("z[key] = value", "z[key] += value")
def _write(draw, name):
    """PyTorch leaves open which value wins where an index repeats, so those get one number."""
    x = draw.tensor(draw.shape(1, 4))
    key = calls.key(draw, x.values.shape)
    if "+=" in name:  # PyTorch trips over z[...] += v when only v requires grad
        x = replace(x, tracked=is_float(x.values.dtype))
    places = _places(x.values.shape, key)
    if places is None:  # reading too shows whether the wrong key selects anything
        return in_place(draw, f"{name}; y = z[key]", x, key=key, value=2)
    if len(np.unique(places)) < places.size:
        return in_place(draw, name, replace(x, tracked=False), key=key, value=2)
    shape = (1,) * draw.chance(0.1) + draw.stretchable(places.shape)
    value = draw.one(draw.number(), *[draw.tensor(shape, [x.values.dtype.name])] * 3)
    return in_place(draw, name, x, key=key, value=value)


def _factory(draw, name, arguments):
    counts = name.startswith(("arange", "linspace", "randperm"))
    settings = draw.one({}, {"dtype": draw.dtype(FLOATS + INTEGERS) if counts else draw.dtype()})
    settings |= {"requires_grad": True} if draw.chance(0.2) else {}
    keywords = "".join(f", {key}={key}" for key in settings)
    return f"torch.{name}{keywords}, device=device)", arguments | settings


def _blank(name, source):
    """Values that are random or not defined cannot be compared, but all else can."""
    is_open = name.startswith(("empty", "rand"))
    return f"y = {source}; y.detach().zero_(); y" if is_open else source


@line_for("zeros", "ones", "empty", "rand", "randn")
def _sized(draw, name):
    size = (*draw.shape(1), *[-1] * draw.chance(0.05))
    call = draw.one("(size", "(*size", "(size=size", "(()")
    source, arguments = _factory(draw, name + call, {"size": size})
    return _blank(name, source), arguments


@line_for("zeros_like", "ones_like", "empty_like", "rand_like", "randn_like", "full_like")
def _like(draw, name):
    call = draw.one("(x", "(input=x") + (", fill_value=value" if name == "full_like" else "")
    source, arguments = _factory(draw, name + call, {"x": draw.tensor(), "value": draw.number()})
    return _blank(name, source), arguments


@line_for("full")
def _full(draw, name):
    call = draw.one("full(size, value", "full(size=size, fill_value=value")
    return _factory(draw, call, {"size": draw.shape(), "value": draw.number()})


@line_for("new_zeros", "new_ones", "new_full")
def _new(draw, name):
    call = draw.one("(size", "(size=size") + (", fill_value=value" if name == "new_full" else "")
    arguments = {"x": draw.tensor(), "size": draw.shape(), "value": draw.number()}
    source, arguments = _factory(draw, name + call, arguments)
    return source.replace("torch.", "x.").replace(", device=device", ""), arguments


@line_for("normal")
def _normal(draw, name):
    call = draw.one("normal(3, std, size", "normal(mean=3, std=std, size=size")
    return _factory(draw, call, {"std": draw.one(0, 0, 0, -1), "size": draw.shape()})


@line_for("arange")
def _arange(draw, name):
    call = draw.one("b", "a, b", "a, b, c", "end=b", "start=a, end=b, step=c", "a, b, step=c")
    ends = [draw.one(draw.integer(-4, 9), draw.integer(-8, 18) / 2, 0.7) for _ in range(2)]
    step = draw.one(1, 2, 3, -1, -2, 0, 0.1, 0.25, -0.3, 1.5)
    source, arguments = _factory(draw, f"arange({call}", {"a": ends[0], "b": ends[1], "c": step})
    if "dtype" in arguments and any(n % 1 for n in (*ends, step)):
        arguments["dtype"] = draw.dtype(FLOATS)
    return source, arguments


@line_for("linspace")
def _linspace(draw, name):
    call = draw.one("linspace(a, b, steps", "linspace(start=a, end=b, steps=steps")
    ends = [draw.one(draw.integer(0, 9), draw.integer(-8, 18) / 4) for _ in range(2)]
    return _factory(draw, call, {"a": ends[0], "b": ends[1], "steps": draw.integer(-1, 9)})


@line_for("eye")
def _eye(draw, name):
    call = draw.one("eye(n", "eye(n, m", "eye(n=n, m=m")
    return _factory(draw, call, {"n": draw.integer(-1, 4), "m": draw.size()})


@line_for("randint", "randperm")
def _random_integers(draw, name):
    forms = ("b, size", "a, b, size", "low=a, high=b, size=size", "b, size=size", "a, b, size=size")
    call = (
        f"randint({draw.one(*forms)}"
        if name == "randint"
        else draw.one("randperm(b", "randperm(n=b")
    )
    arguments = {"a": draw.integer(-2, 3), "b": draw.one(-1, 0, 2, 5, 9, 300), "size": draw.shape()}
    source, arguments = _factory(draw, call, arguments)
    return _blank(name, source), arguments


@line_for("tensor", "as_tensor")
def _from_data(draw, name):
    values = draw.tensor(pools=("distinct", "ties")).values.copy()
    values = values.tolist() if values.dtype.kind == "V" else values  # PyTorch cannot read these
    data, dtype = draw.one(values, np.asarray(values).tolist()), draw.one(None, draw.dtype(FLOATS))
    return f"torch.{name}(data, dtype=dtype, device=device)", {"data": data, "dtype": dtype}


@line_for("uniform_", "normal_")
def _random_fill(draw, name):
    bounds = draw.one("", "1, 3", "2, -1", "to=3" if name == "uniform_" else "mean=1, std=2")
    return in_place(draw, f"z.{name}({bounds}).detach().zero_()", draw.floats())


@line_for("multinomial")
def _multinomial(draw, name):
    x = draw.floats([n or 1 for n in draw.shape()], pools=("ties", "distinct", "distinct"))
    count, replacement = draw.integer(0, 3), draw.flag() or not x.values.all()
    source = "torch.multinomial(x.abs() * scale, num_samples=count, replacement=replacement) * 0"
    return source, {"x": x, "count": count, "replacement": replacement, "scale": draw.one(1, 1, -1)}
