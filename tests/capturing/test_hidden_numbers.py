"""A number is hidden behind a random chain of containers, attributes, calls and imports.

Each link of a chain is a line of source that wraps `V`, the value so far, and an expression that
takes it out of `W`, the wrapper. Whatever the chain, the captured step must follow the number.
"""

import random
import re
import sys
import warnings

import pytest

import edutensor as et

PRELUDE = """
import argparse, collections, contextvars, dataclasses, functools, importlib, itertools
import operator, queue, sys, threading, types, weakref
from collections.abc import Mapping
import numpy as np

class Plain: pass
class Slots: __slots__ = ("item",)
class Table(dict): pass
class Row(list): pass
class Dotted(dict): __getattr__ = dict.__getitem__
class Behind:
    def __init__(self, item): self._item = item
    def __call__(self): return self._item
    def __iter__(self): yield self._item
    def __neg__(self): return self._item
    def __getattr__(self, name): return self._item
    def method(self): return self._item
    item = property(method)
class Lookup(Mapping):
    def __init__(self, item): self._item = item
    def __getitem__(self, key): return self._item
    def __iter__(self): return iter("k")
    def __len__(self): return 1
@dataclasses.dataclass(frozen=True)
class Frozen: item: object
Point = collections.namedtuple("Point", "item")

def holding(owner, item, name="item"):
    setattr(owner, name, item)
    return owner
def closure(item): return lambda: item
def matched(owner):
    match owner:
        case Frozen(item): return item
def module(name, item):
    made = sys.modules[name] = types.ModuleType(name)
    made.__file__ = f"{sys.prefix}/lib/site-packages/{name}.py"
    exec(compile("def get(): return ITEM", made.__file__, "exec"), vars(made))
    return holding(made, item, "ITEM")
def importer(name, item, statements):
    module(name, item)
    exec(f"def get():\\n    {statements}", scope := {})
    return scope["get"]
def filled(container, method, item):
    getattr(container, method)(item)
    return container
"""

# A step behind these must also come to be replayed.
ORDINARY = [
    ("[0, V]", "W[1]"),
    ("(V, 0)", "W[-2]"),
    ("[V]", "[x for x in W][0]"),
    ("{'k': V}", "W['k']"),
    ("{'k': V}", "W.get('k')"),
    ("{(1, 2): V}", "next(iter(W.values()))"),
    ("{'k': V}.values()", "list(W)[0]"),
    ("{'k': V}.get", "W('k')"),
    ("collections.OrderedDict(k=V)", "W['k']"),
    ("collections.deque([V])", "W[0]"),
    ("collections.UserDict(k=V)", "W['k']"),
    ("collections.UserList([V])", "W[0]"),
    ("collections.ChainMap({}, {'k': V})", "W['k']"),
    ("collections.defaultdict(closure(V))", "W.default_factory()"),
    ("types.MappingProxyType({'k': V})", "W['k']"),
    ("Lookup(V)", "W.get('k')"),
    ("Lookup(V)", "dict(W)['k']"),
    ("Point(V)", "W.item"),
    ("Frozen(V)", "W.item"),
    ("Frozen(V)", "matched(W)"),
    ("Dotted(item=V)", "W.item"),
    ("types.SimpleNamespace(item=V)", "W.item"),
    ("argparse.Namespace(item=V)", "vars(W)['item']"),
    *((f"holding({x}, V)", "W.item") for x in ("Plain()", "Slots()", "Table()", "Row()")),
    ("holding(lambda: 0, V)", "W.item"),
    ("holding(et.ones(1), V)", "W.item"),
    ("holding(et.nn.Module(), V)", "W.item"),
    ("holding(Plain(), V, 'by_text')", "getattr(W, 'by_text')"),
    ("holding(Plain(), V, 'by_parts')", "getattr(W, '_'.join(['by', 'parts']))"),
    ("holding(Plain(), V, 'by_getter')", "operator.attrgetter('by_getter')(W)"),
    ("type('Sub', (type('Base', (), {'item': [V]}),), {})()", "W.item[0]"),
    ("type('Meta', (type,), {'item': [V]})('Made', (), {})", "W.item[0]"),
    *(("Behind(V)", x) for x in ("W()", "[*W][0]", "(-W)", "W.other", "W.item", "W.method()")),
    ("Behind(V).method", "W()"),
    ("closure(V)", "W()"),
    ("closure(V)", "next(map(operator.call, [W]))"),
    ("et.no_grad()(closure(V))", "W()"),
    ("functools.cache(closure(V))", "W()"),
    ("lambda item=V: item", "W()"),
    ("lambda *, item=V: item", "W()"),
    ("functools.partial(operator.getitem, [V])", "W(0)"),
    ("weakref.ref(KEPT := holding(Plain(), V))", "W().item"),
    ("filled(np.empty(1, object), 'fill', holding(Plain(), V))", "W[0].item"),
    ("module('NAME', V)", "W.ITEM"),
    ("module('NAME', V)", "W.get()"),
    ("importer('NAME', V, 'import NAME; return NAME.get()')", "W()"),
    ("importer('NAME', V, 'from NAME import ITEM; return ITEM')", "W()"),
]
UNUSUAL = [
    ("itertools.repeat(V)", "next(W)"),
    ("(x for x in itertools.repeat(V))", "next(W)"),
    ("holding(threading.local(), V)", "W.item"),
    ("filled(contextvars.ContextVar(''), 'set', V)", "W.get()"),
    ("filled(queue.Queue(), 'put', V)", "W.queue[0]"),
    ("weakref.proxy(KEPT := holding(Plain(), V))", "W.item"),
    ("ValueError(V)", "W.args[0]"),
    ("closure(V)", "W.__closure__[0].cell_contents"),
    ("module('NAME', V).get", "W.__globals__['ITEM']"),
    ("module('NAME', V).__name__", "importlib.import_module(W).ITEM"),
    ("module('NAME', V).__name__", "sys.modules[W].ITEM"),
    ("module('NAME', V).__name__", "__import__(W).ITEM"),
    ("[V]", "eval('w[0]', {'w': W})"),
]
# Where the number itself lies: how to make that, read the number, and change it from 2 to 5.
ENDS = [
    ("[2]", "W[0]", "W[0] = 5"),
    ("{'gain': 2.0}", "W['gain']", "W['gain'] = 5.0"),
    ("{}", "W.get('gain', 2)", "W['gain'] = 5"),
    ("{2}", "max(W)", "W.add(5)"),
    ("[0, 0]", "len(W)", "W += [0, 0, 0]"),
    ("bytearray([2])", "W[0]", "W[0] = 5"),
    ("np.full(3, 2.0)", "float(W[1])", "W[1] = 5"),
    ("et.tensor(2.0)", "W", "W.fill_(5)"),
    ("holding(Plain(), 2, 'gain')", "W.gain", "W.gain = 5"),
    ("type('Made', (), {'gain': 2})()", "W.gain", "type(W).gain = 5"),
    ("type('Made', (), {'gain': 2})()", "W.gain", "W.gain = 5"),
    ("module('NAME', 2)", "W.get()", "W.ITEM = 5"),
    ("et.capture(module('NAME', 2).get)", "W()", "W.__wrapped__.__globals__['ITEM'] = 5"),
]


def program(chain, end):
    """The source of a module with a `step`, and the statement that changes the number."""
    lines, expression = [], "W"
    for n, (make, read) in enumerate([end[:2], *chain]):
        make = re.sub(r"\bV\b", f"v{n - 1}", make)
        lines.append(f"v{n} = {make}".replace("NAME", f"hidden_{n}").replace("KEPT", f"kept{n}"))
        expression = expression.replace("W", read)
    lines.append(f"def step(x): return x * {expression.replace('W', f'v{len(chain)}')}")
    return "\n".join(lines), end[2].replace("W", "v0")


def check(chain, end):
    source, change = program(chain, end)
    scope = {"__name__": "hidden", "et": et}
    exec(PRELUDE + source, scope)
    step, results, replays = et.capture(scope["step"]), [], []
    with warnings.catch_warnings(record=True, action="always") as said:
        for statement in ("", change):
            exec(statement, scope)
            results += [step(et.ones(1)).item() for _ in range(5)]
            replays.append(step.replays)
    assert results == [2] * 5 + [5] * 5, source
    if all(link in ORDINARY for link in chain):
        assert 0 < replays[0] < replays[1] and not said, (source, [str(x.message) for x in said])
    else:
        assert len(said) == (not step.replays), source


@pytest.fixture(autouse=True)
def _no_modules_left():
    yield
    for name in [name for name in sys.modules if name.startswith("hidden_")]:
        del sys.modules[name]


def test_a_number_is_followed_behind_every_link():
    for n, link in enumerate(ORDINARY + UNUSUAL):
        check([link], ENDS[n % len(ENDS)])
    for end in ENDS:
        check([], end)


def test_a_number_is_followed_behind_random_chains():
    chance = random.Random(0)
    for _ in range(200):
        links = ORDINARY + UNUSUAL if chance.random() < 0.3 else ORDINARY
        check(chance.choices(links, k=chance.randint(2, 5)), chance.choice(ENDS))
