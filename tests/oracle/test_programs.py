"""Random programs of views, in-place ops, moves and backward: PyTorch's numbers, or a refusal.

A program grows line by line, each line chosen for the tensors that exist by then. It runs three
times over: in edutensor; in PyTorch, to learn what that refuses; and in a PyTorch that copies all
that it saves for backward, which knows the true gradient even where the plain one refuses.
"""

import os
import re
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import edutensor as et
from tests.oracle.comparing import as_array, assert_same_tensor, torch
from tests.oracle.drawing import Drawing

PROGRAMS = int(os.environ.get("EDUTENSOR_EXAMPLES", 40))
# Hypothesis mixes in the constants from 100 up of whatever modules are loaded. With those in range,
# the programs would change from run to run.
SEEDS = st.integers(0, max(PROGRAMS, 100) - 1)
REFUSALS = "modified by an in-place|cannot be changed in place|cannot follow this view|one place in"


class Interpreter:
    def __init__(self, library, device, copies_what_it_saves=False):
        self.copies = copies_what_it_saves
        self.names = {"torch": library, "device": device, "move": self.move}

    def move(self, x):
        """To the host and back. Where that is no journey, it still has to make a copy."""
        return x.cpu().to(x.device, copy=True).contiguous()

    def run(self, line):
        """The line's refusal, if there is one."""
        hooks = torch.autograd.graph.saved_tensors_hooks
        with hooks(lambda x: x.detach().clone(), lambda x: x) if self.copies else nullcontext():
            try:
                exec(line, self.names)
            except RuntimeError as error:
                return error
        return None


class Program(RuleBasedStateMachine):
    def __init__(self, device, tally):
        super().__init__()
        self.device, self.tally = device, tally
        self.ours, self.plain = Interpreter(et, device), Interpreter(torch, "cpu")
        self.truth = Interpreter(torch, "cpu", copies_what_it_saves=True)
        self.lines, self.tensors, self.leaves, self.has_ended = [], [], [], False

    def run(self, line):
        if self.has_ended:
            return
        self.lines.append(line)
        if unknown := self.truth.run(line):
            # PyTorch has no answer. If it is about views, we may have one; so go no further.
            self.has_ended = "view" in str(unknown) or not self.refuses(line)
            return
        theirs, ours = self.plain.run(line), self.refuses(line)
        self.tally["lines"] += 1
        self.tally["backward"] += "backward" in line and not ours
        self.tally["refused here alone"] += bool(ours) and not theirs
        self.has_ended = bool(ours or theirs)
        if not ours:
            self.compare(gradients="backward" in line)

    def refuses(self, line):
        if error := self.ours.run(line):
            assert re.search(REFUSALS, str(error)), "\n".join([*self.lines, repr(error)])
        return error

    def compare(self, gradients):
        what = "\n".join(["", *self.lines, ""])
        for name in self.tensors:
            if name in self.truth.names:
                ours, theirs = self.ours.names[name], self.truth.names[name]
                self.has_ended |= not (abs(as_array(theirs)) < 1e3).all()
                assert_same_tensor(ours, theirs, 1e-3, f"{name} after{what}", self.device)
        for name in self.leaves if gradients else ():
            ours, theirs = (
                x * 0 if x.grad is None else x.grad
                for x in (self.ours.names[name], self.truth.names[name])
            )
            assert_same_tensor(ours, theirs, 1e-3, f"{name}.grad after{what}", self.device)

    def define(self, expression, prefix=""):
        self.tensors.append(name := f"t{len(self.lines)}")
        self.run(f"{prefix}{name} = {expression}")
        if name not in self.truth.names:
            self.tensors.pop()
        return name

    def shape(self, name):
        return tuple(self.truth.names[name].shape)

    def pick(self, draw, among=None):
        """Recent tensors are likelier, so that views of views and chains of writes come about."""
        among = among or self.tensors
        return draw.one(*among, *among[-3:] * 2)

    def operand(self, draw, shape):
        fitting = [name for name in self.tensors if stretches(self.shape(name), shape)]
        if draw.chance(0.2):
            return draw.one("0.5", "-1.5", f"{self.pick(draw)}.sum().sin()")
        return draw.one(*fitting) if fitting else f"{self.pick(draw, self.leaves)}.mean()"

    @initialize(seed=SEEDS)
    def start(self, seed):
        draw = Drawing(f"{self.device} {seed}")
        self.salt = seed
        for shape in ((3, 3), draw.one((3,), (2, 3), (3, 1)), draw.one((3, 3), (2, 3, 3), (4,))):
            values = np.random.default_rng(draw.integer(0, 999)).uniform(-2, 2, shape).round(2)
            tracked = len(self.leaves) < 2
            name = self.define(
                f"torch.tensor({values.tolist()}, device=device, requires_grad={tracked})"
            )
            self.leaves += [name] * tracked
        self.define("t0 * 1.5")

    @rule(seed=SEEDS)
    def grow(self, seed):
        draw = Drawing(f"{self.device} {self.salt} {len(self.lines)} {seed}")
        for _ in range(3):
            steps = [*[self.view, self.write] * 4, *[self.compute] * 2, self.unseen, self.backward]
            if not self.has_ended:
                draw.one(*steps)(draw)

    def view(self, draw):
        x = self.pick(draw, self.tensors[2:] if draw.chance(0.9) else None)
        shape = self.shape(x)
        views = ["[None]", "[...]", ".reshape(-1)", ".squeeze()", ".transpose(0, -1)"]
        if shape and min(shape):
            n = draw.integer(0, shape[0] - 1)
            views += [f"[{n}]", f"[{n}:]", f"[:{n + 1}]", "[::2]", "[..., -1]", "[..., 1:]"] * 2
            views += [".unfold(0, 1, 2)", f".unfold(-1, {min(shape[-1], 2)}, 1)"][
                : draw.one(0, 0, 2)
            ]
            views += [".contiguous()", ".flatten(-1)"]
        if draw.chance(0.3):
            views += [f".expand(2, *{shape})", ".detach()"]
        self.define(x + draw.one(*views))

    def compute(self, draw):
        x = self.pick(draw)
        y = self.operand(draw, self.shape(x))
        forms = [f"{x} * {y}", f"{x} + {y}", f"{x}.sin()", f"{x}.tanh()", f"{x}.clone()"]
        forms += [f"{x}.sum(0)", f"move({x})", f"torch.zeros_like({x})", f"{x}.flip(0)"]
        # PyTorch's result keeps its input's order in memory, which decides what reshape copies.
        self.define(f"({draw.one(*forms)}).clone().contiguous()")

    def writing(self, draw, x):
        shape = self.shape(x)
        y = self.operand(draw, shape)
        # PyTorch leaves the result open where a write overlaps what it reads.
        if y in self.tensors and shares_memory(self.truth.names[x], self.truth.names[y]):
            y = f"{y}.clone()"
        forms = [f"{x} += {y}", f"{x} -= {y}", f"{x} *= {y}", f"{x}[...] = {y}", f"{x}.div_(2)"] * 2
        forms += [f"{x}.zero_()", f"{x}.relu_()", f"{x}.clamp_(-0.777, 0.777)", f"{x}.copy_({y})"]
        forms += [f"{x}.add_({y}, alpha=0.5)", f"{x}[{x} > 0.1234] = 0.5"]
        if y[0] == "t":
            forms += [f"{x}.copy_({y}.cpu())"]
        if shape and shape[0] > 1:
            row = self.operand(draw, shape[1:])
            forms += [f"{x}[0] = {row} * 1", f"{x}[[1, 0]] = {row} * 1", f"{x}[[0]] += {row} * 1"]
            forms += [f"{x}[1:] = {x}[:-1].clone()"]
        return draw.one(*forms)

    def writable(self, draw):
        """A tensor in which no two elements share a place: PyTorch checks that only in part."""
        return self.pick(draw, [x for x in self.tensors[2:] if is_spread(self.truth.names[x])])

    def write(self, draw):
        self.run(self.writing(draw, self.writable(draw)))

    def unseen(self, draw):
        """What autograd is not told of."""
        if draw.chance(0.1):
            self.define(f"{self.writable(draw)}[...]", "with torch.no_grad(): ")
        else:
            x = draw.one(*self.leaves) if draw.chance(0.2) else self.writable(draw)
            self.run(f"with torch.no_grad(): {self.writing(draw, x)}")

    def backward(self, draw):
        chosen = [*{self.pick(draw): 0 for _ in range(3)}, "t0"]
        loss = " + ".join(f"({x} + {n}).sin().sum()" for n, x in enumerate(chosen))
        if draw.chance(0.25):
            loss = f"torch.autograd.grad({loss}, t0, create_graph=True)[0].sin().sum()"
        self.run(f"({loss}).backward(retain_graph=True)")

    def teardown(self):
        self.tally["programs"] += 1
        if self.tensors:
            self.backward(Drawing(len(self.lines)))


def stretches(shape, target):
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(n in (1, wanted) for n, wanted in pairs)


def shares_memory(x, y):
    return x.untyped_storage().data_ptr() == y.untyped_storage().data_ptr()


def is_spread(x):
    places = torch.arange(x.untyped_storage().nbytes()).as_strided(x.shape, x.stride())
    return len(places.unique()) == x.numel()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_random_program_gives_pytorchs_numbers_or_a_rare_and_clear_refusal(device):
    tally = Counter()
    run_state_machine_as_test(
        lambda: Program(device, tally),
        settings=settings(max_examples=PROGRAMS, stateful_step_count=7),
    )
    assert tally["lines"] > 12 * tally["programs"], tally
    assert tally["backward"] > 0.7 * tally["programs"], tally
    assert tally["refused here alone"] < 0.01 * tally["lines"], tally
