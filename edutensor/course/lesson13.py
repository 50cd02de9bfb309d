"""The checks of lesson 13, on compiling a step. A student's passes run inside a real `capture`."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, groupby, pairwise
from numbers import Integral
from typing import Any, NamedTuple

import edutensor as et
from edutensor import Tensor, nn
from edutensor.capturing import fusion
from edutensor.capturing.buffers import plan_buffers
from edutensor.capturing.captured import Captured
from edutensor.capturing.dead_launches import drop_dead_launches
from edutensor.capturing.program import Launch, Place, Program
from edutensor.course.checking import exercise, require, tried
from edutensor.course.comparing import contrast, same

__all__ = ["buffer_planner", "capturable", "compiled", "fusion_pass", "launches_left"]

_DEVICE = "sim:1"  # the lesson compares peaks on sim:0


class Kernel(NamedTuple):
    """A launch, as a student's pass sees it."""

    number: int
    name: str
    elementwise: bool
    shape: tuple[int, ...]


class Lifetime(NamedTuple):
    """A temporary buffer, as a student's planner sees it."""

    size: int
    first: int
    last: int


_Group = Callable[[list[Kernel]], Any]
_Plan = Callable[[list[Lifetime]], Any]


def _named(kernel: Kernel) -> str:
    return f"launch {kernel.number} ({kernel.name}, shape {kernel.shape})"


def _runs(group: _Group, kernels: list[Kernel]) -> list[list[Kernel]]:
    runs = group(list(kernels))
    is_nested = isinstance(runs, list) and all(isinstance(run, list) for run in runs)
    require(is_nested, "Return a list of runs, where each run is a list of launches, even of one.")
    require(all(runs), "One of the runs is empty. Start a run with the launch that opens it.")
    flat = [kernel for run in runs for kernel in run]
    if lost := [kernel for kernel in kernels if kernel not in flat]:
        raise AssertionError(f"No run has {_named(lost[0])}, so its work would never be done.")
    require(flat == kernels, "The runs must hold each launch once, in the order of the program.")
    for a, b in (pair for run in runs for pair in pairwise(run)):
        for each in (a, b):
            require(
                each.elementwise,
                f"A run has {_named(a)} and {_named(b)}, but {each.name} is not elementwise. It "
                "needs a run to itself.",
            )
        require(
            a.shape == b.shape,
            f"A run is one loop, so it cannot have two shapes: {_named(a)} and {_named(b)}.",
        )
    return list(runs)


def _starts(plan: _Plan, buffers: list[Lifetime]) -> list[int]:
    starts = plan(list(buffers))
    require(
        isinstance(starts, list) and len(starts) == len(buffers),
        f"Return a list with one address for each of the {len(buffers)} buffers, in their order.",
    )
    for start in starts:
        is_address = isinstance(start, Integral) and int(start) >= 0 and not int(start) % 16
        require(is_address, f"An address is 0 or a sum of sizes, and {start!r} is not.")
    for (a, here), (b, there) in combinations(zip(buffers, starts, strict=True), 2):
        if here < there + b.size and there < here + a.size:
            hint = " A launch still reads its inputs while it writes its output."
            is_edge = a.last == b.first or b.last == a.first
            require(
                a.last < b.first or b.last < a.first,
                f"{a} at {here} and {b} at {there} share bytes, and both are alive at launch "
                f"{max(a.first, b.first)}." + (hint if is_edge else ""),
            )
    return list(map(int, starts))


def _is_elementwise(program: Program, launch: Launch) -> bool:
    is_other = launch.kernel in ("reduce", "matmul")
    return not is_other and not fusion.why_not_in_a_run(program, launch)


def compiled(
    function: Callable[..., Any], group: _Group | None = None, plan: _Plan | None = None
) -> Captured:
    """`capture`, with a student's fusion pass or buffer planner in place of the library's."""

    def fuse(program: Program) -> Program:
        assert group
        kernels = [
            Kernel(n, x.name, _is_elementwise(program, x), x.outs[0].shape if x.outs else ())
            for n, x in enumerate(program.launches)
        ]
        runs: list[list[Launch]] = []
        for run in _runs(group, kernels):
            runs.append([program.launches[run[0].number]])
            for launch in (program.launches[kernel.number] for kernel in run[1:]):
                if fusion.obstacle(program, runs[-1], launch):  # one that the lesson leaves out
                    runs.append([])
                runs[-1].append(launch)
        return fusion.with_runs(program, runs)

    def place(program: Program) -> Program:
        assert plan
        buffers = {
            n: Lifetime(-(-program.buffers[n].nbytes // 16) * 16, *span)
            for n, span in program.lifetimes().items()
            if program.buffers[n].role == "temporary"
        }
        starts = _starts(plan, list(buffers.values()))
        return program._replace(
            places={n: Place(None, at) for n, at in zip(buffers, starts, strict=True)}
        )

    captured = Captured(function)
    captured._passes = (
        drop_dead_launches,
        fuse if group else fusion.fuse,
        place if plan else plan_buffers,
    )
    return captured


def _final(captured: Captured) -> Program:
    assert captured._latest
    return captured._stages(captured._latest)[-1]


def _by_the_two_rules(kernels: list[Kernel]) -> list[list[Kernel]]:
    """The fusion that the lesson begins with. The library's goes further."""
    runs = groupby(kernels, lambda x: x.shape if x.elementwise else x.number)
    return [list(run) for _, run in runs]


@exercise
def launches_left(answers: Mapping[str, int]) -> str:
    """How many launches each of five expressions takes, if only elementwise runs are fused."""
    cases: dict[str, tuple[Callable[[Tensor], object], str]] = {
        "(x * 2 + 1).tanh()": (lambda x: (x * 2 + 1).tanh(), "All three ops are elementwise."),
        "(x @ x + 1).relu()": (
            lambda x: (x @ x + 1).relu(),
            "An element of a product needs a whole row and a whole column, so by these rules it "
            "stands alone.",
        ),
        "(x - x.sum()).exp()": (
            lambda x: (x - x.sum()).exp(),
            "The sum must be finished first. Broadcasting it costs no launch.",
        ),
        "(x.T * x).exp()": (lambda x: (x.T * x).exp(), "A transpose is a view, and no launch."),
        "[x.exp(), x.sum()][0]": (
            lambda x: [x.exp(), x.sum()][0],
            "Nothing reads the sum, so its launch is dead and is dropped.",
        ),
    }
    for code, (function, reason) in cases.items():
        captured = compiled(function, _by_the_two_rules)
        captured(et.ones(4, 4, device=_DEVICE))
        given, truth = answers.get(code), len(_final(captured).launches)
        require(
            same(given, truth), f"{contrast(f'The answer for `{code}`', given, truth)} {reason}"
        )
    return "Dead launches are dropped, and each run of elementwise ops becomes one launch."


def _trained(compile: Callable[[Callable[..., Tensor]], Any]) -> tuple[list[float], Any]:
    """Six losses of a small network, and its step."""
    et.manual_seed(0)
    hidden = [layer for _ in range(3) for layer in (nn.Linear(16, 16), nn.GELU())]
    model = nn.Sequential(*hidden, nn.Linear(16, 4)).to(_DEVICE)
    optimizer = et.optim.Adam(model.parameters(), 0.01)

    def train(x: Tensor, y: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    step = compile(train)
    x, y = et.randn(32, 16, device=_DEVICE), et.randint(4, (32,), device=_DEVICE)
    return [step(x, y).item() for _ in range(6)], step


def _on_a_real_step(group: _Group | None, plan: _Plan | None) -> tuple[Program, Program]:
    with tried("On a training step"):
        losses, step = _trained(lambda train: compiled(train, group, plan))
    expected, _ = _trained(lambda train: train)
    is_right = et.allclose(et.tensor(losses), et.tensor(expected), atol=1e-5)
    require(is_right, contrast("The losses of a training step", losses, expected))
    return step._latest.program, _final(step)


@exercise
def fusion_pass(group: _Group) -> str:
    """Launches in runs that are legal and as long as can be, which then train a network."""
    names = ["add", "tanh", "matmul", "add", "exp", "sum", "log", "multiply", "subtract", "copy"]
    shapes = [(4, 3)] * 5 + [(4,)] * 3 + [(4, 3)] * 2
    kernels = [
        Kernel(n, name, name not in ("matmul", "sum"), shape)
        for n, (name, shape) in enumerate(zip(names, shapes, strict=True))
    ]
    for some in (kernels, kernels[2:6]):
        with tried(f"For {', '.join(kernel.name for kernel in some)}"):
            runs = _runs(group, some)
        for (*_, a), (b, *_) in pairwise(runs):
            require(
                not (a.elementwise and b.elementwise and a.shape == b.shape),
                f"That is legal, but {_named(a)} and {_named(b)} could share a run.",
            )
    traced, fused = _on_a_real_step(group, None)
    return (
        f"Your pass cut a training step from {len(traced.launches)} launches to "
        f"{len(fused.launches)}, and its losses match eager mode."
    )


@exercise
def buffer_planner(plan: _Plan) -> str:
    """Addresses at which no two live buffers meet, in little more room than the peak."""

    def within_budget(buffers: Sequence[Lifetime], starts: Sequence[int]) -> tuple[int, int]:
        used = max(start + x.size for start, x in zip(starts, buffers, strict=True))
        peak = max(sum(x.size for x in buffers if x.first <= y.first <= x.last) for y in buffers)
        require(
            used <= 1.3 * peak,
            f"That is safe, but takes {used:,} bytes, where at most {peak:,} are alive at once. "
            "Stay within 1.3 times that: reuse the bytes of buffers whose lifetimes have ended.",
        )
        return used, sum(x.size for x in buffers)

    chain = [Lifetime(64, n, n + 1) for n in range(5)]
    mixed = [Lifetime(*x) for x in ((32, 0, 1), (64, 0, 5), (32, 1, 2), (48, 3, 4), (16, 3, 5))]
    for buffers in (chain, mixed):
        with tried(f"For {len(buffers)} buffers"):
            within_budget(buffers, _starts(plan, buffers))
    figures = []

    def measured(buffers: list[Lifetime]) -> list[int]:
        starts = _starts(plan, buffers)
        figures.append(within_budget(buffers, starts))
        return starts

    _on_a_real_step(None, measured)
    return "A training step ran in your {:,} bytes. Without sharing, it would take {:,}.".format(
        *figures[0]
    )


@exercise
def capturable(robust_loss: Callable[[Tensor], Tensor]) -> str:
    """The mean square of the errors below 3, times 0.5 if it is above 1, with no host read."""
    captured = Captured(robust_loss)
    for values in ([0.5, -1, 9, 0], [2, 2.5, -2, 1], [-7, 5, 0.25, 1], [-4, 2, 2, 2], [1, 0, 0, 0]):
        case = f"For the errors {values}"
        with tried(case):
            found = captured(et.tensor(values, dtype=et.float32, device=_DEVICE))
        require(isinstance(found, Tensor) and not found.ndim, "Return the loss as a 0-d tensor.")
        small = [x * x for x in values if abs(x) < 3]
        mean, diluted = sum(small) / len(small), sum(small) / len(values)
        truth, loss = mean / 2 if mean > 1 else mean, found.item()
        is_diluted = diluted != mean and min(abs(loss - diluted), abs(2 * loss - diluted)) < 1e-5
        hint = " The errors that are left out must not count in the mean's divisor."
        require(
            abs(loss - truth) < 1e-5,
            contrast(f"{case}, the loss", round(loss, 5), round(truth, 5))
            + (hint if is_diluted else ""),
        )
    require(captured.replays, "The values are right, but it stays eager. Its warning says why.")
    return "The choices are now made on the device, so the same launches work for every batch."
