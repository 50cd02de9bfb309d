"""Steps through what `capture` did: the trace, dead launches, each fused run, and the buffers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from edutensor.capturing.captured import Captured
from edutensor.capturing.fusion import obstacle
from edutensor.capturing.program import Launch, Program
from edutensor.recording.units import count, size_text
from edutensor.viz.captions.event_groups import runs
from edutensor.viz.captions.numerals import listed
from edutensor.viz.panels.frames import code_line, heading
from edutensor.viz.player import View
from edutensor.viz.program_view import lifetimes
from edutensor.viz.program_view.listing import call_text, line_text, lines_of, shape_text, source_of
from edutensor.viz.scene import colors
from edutensor.viz.scene.blocks import Block, Column, Deck, Meter, Panels, Row, Span, Table, Text

_ROWS, _MOST_PAGES, _MOST_RUNS = 22, 5, 40
_SIDES, _SIDE_COLORS = ("as traced", "replayed"), (colors.SERIES[4], colors.SERIES[3])
_HOW = {
    "reduce": " It takes one row at a time, and uses each row's totals at once.",
    "matmul": " Each element of the product goes through the rest before it is stored.",
}


def program(captured: Captured) -> View:
    """The program of a captured function's latest call, before and after each pass."""
    captured = getattr(captured, "__func__", captured)  # a captured method
    if not isinstance(captured, Captured):
        raise TypeError(f"program takes what capture(f) gives, not a {type(captured).__name__}.")
    if captured._latest is None:
        raise ValueError(
            f"{captured._name} has no program yet. Call it first: twice, if the first call sets "
            "something up, as an optimizer does. A function that stays eager never gets one."
        )
    return ProgramView(captured._stages(captured._latest))


class _Slide(NamedTuple):
    stage: str
    sentence: str
    table: Sequence[Sequence[str]]
    draw: Callable[[], Sequence[Block]]


class ProgramView(View):
    """The view that `program` returns."""

    def __init__(self, stages: Sequence[Program]) -> None:
        traced, alive, fused, planned = stages
        self._slides = [
            *_traced(traced),
            _dead(traced, alive),
            *_fusion(fused),
            *_buffers(planned),
            _totals(traced, planned),
        ]
        super().__init__("program", [slide.sentence for slide in self._slides])

    def _table(self, step: int) -> Sequence[Sequence[str]]:
        return self._slides[step].table

    def _draw(self) -> Block:
        stages = [
            Span(stage, bold=True, fill=colors.PANEL, stage=steps)
            for stage, steps in runs(slide.stage for slide in self._slides)
        ]
        slides = [Column(slide.draw(), steps=step) for step, slide in enumerate(self._slides)]
        return Column([Text(*stages, size=15), Deck(slides)])


def _muted(text: str) -> Span:
    return Span(text, color=colors.MUTED)


def _listing(stage: str, sentence: str, numbered: Sequence[tuple[int, Launch]]) -> _Slide:
    rows = [[str(n + 1), call_text(x), shape_text(x), line_text(x)] for n, x in numbered]

    def draw() -> list[Block]:
        drawn = []
        for n, (number, call, shape, line) in enumerate(rows):
            color = colors.GRADIENT if numbered[n][1].is_backward else colors.INK
            origin = "" if n and rows[n - 1][3] == line else Span(line, color=color)
            drawn.append(Row([_muted(number), Span(call, mono=True), _muted(shape), origin]))
        return [
            Table("rlrw", drawn, size=13, dense=True) if rows else Text(_muted("None"), size=16)
        ]

    return _Slide(stage, sentence, [["", "launch", "shape", "from"], *rows] if rows else [], draw)


def _kernels(program: Program) -> int:
    """The launches, as the timeline counts them."""
    return sum(x.is_kernel for x in program.launches)


def _traced(traced: Program) -> list[_Slide]:
    launches, slides = list(enumerate(traced.launches)), []
    for start in range(0, min(len(launches) or 1, _ROWS * _MOST_PAGES), _ROWS):
        page = launches[start : start + _ROWS]
        sentence = f"The traced call made {count(_kernels(traced), 'launch', 'launches')}"
        if others := len(launches) - _kernels(traced):
            sentence += f" and {count(others, 'transfer or host step', 'transfers or host steps')}"
        sentence += "."
        if any(x.kernel == "host" for x in traced.launches):
            sentence += " An eager call can need fewer, as a trace must also suit later calls."
        if len(page) < len(launches):
            sentence += f" These are {start + 1} to {start + len(page)}."
        if page:
            sentence += " Each reads and writes numbered buffers, such as b0."
        slides.append(_listing("Trace", sentence, page))
    return slides


def _dead(traced: Program, alive: Program) -> _Slide:
    kept = set(map(id, alive.launches))
    dead = [(n, x) for n, x in enumerate(traced.launches) if id(x) not in kept]
    sentence = f"A replay drops {count(len(dead), 'launch', 'launches')} whose result nobody reads."
    if not dead:
        sentence = "Every launch has a result that is read, so none is dropped."
    return _listing("Dead launches", sentence, dead[:_ROWS])


def _fusion(fused: Program) -> list[_Slide]:
    alike: dict[object, list[int]] = {}
    for n, launch in enumerate(fused.launches):
        if launch.parts:
            alike.setdefault((launch.settings, *lines_of(launch.parts)), []).append(n)
    if alike:
        shown = sorted(
            sorted(alike.values(), key=lambda at: -len(fused.launches[at[0]].parts))[:_MOST_RUNS]
        )
        return [_run(fused, places[0], len(places)) for places in shown]
    pairs = zip(fused.launches, fused.launches[1:], strict=False)
    reasons = list(dict.fromkeys(obstacle(fused, [a], b) for a, b in pairs))
    lacking = [reason for reason in reasons if "no fused kernel" in reason]
    why = f"{lacking[0]}. Try sim:0 or opencl" if lacking else "; ".join(reasons[:3])
    return [_listing("Fusion", f"Nothing is fused: {why}." if why else "Nothing is fused.", [])]


def _why_apart(fused: Program, first: Sequence[Launch], second: Sequence[Launch]) -> str:
    reasons = (obstacle(fused, [*first, *second[:n]], launch) for n, launch in enumerate(second))
    return next(filter(None, reasons), "")


def _run(fused: Program, at: int, times: int) -> _Slide:
    launch = fused.launches[at]
    edges: list[tuple[str, str] | None] = [None, None]
    groups = [each.parts or (each,) for each in fused.launches]
    if at and (reason := _why_apart(fused, groups[at - 1], groups[at])):
        edges[0] = call_text(groups[at - 1][-1]), reason
    if groups[at + 1 :] and (reason := _why_apart(fused, groups[at], groups[at + 1])):
        edges[1] = call_text(groups[at + 1][0]), reason
    title, source = source_of(fused, launch)
    moved = size_text(sum(x.nbytes for x in launch.parts)), size_text(launch.nbytes)
    sentence = (
        f"{listed([x.name for x in launch.parts], 5)} over {shape_text(launch)} become one launch, "
        f"which moves {moved[1]} in place of {moved[0]}."
    )
    sentence += "".join(
        _HOW[kernel] for kernel in _HOW if kernel in {x.kernel for x in launch.parts}
    )
    sentence += f" This run occurs {times} times." if times > 1 else ""
    notes = [
        [f"{side}: {edge[0]} stays out, as {edge[1]}"]
        for side, edge in zip(("Before", "After"), edges, strict=True)
        if edge
    ]
    table = [
        *([line] for line in lines_of(launch.parts)),
        *notes,
        [f"{title}:"],
        *([line] for line in source),
    ]
    return _Slide("Fusion", sentence, table, partial(_draw_run, launch, edges, title, source))


def _draw_run(
    launch: Launch, edges: Sequence[tuple[str, str] | None], title: str, source: Sequence[str]
) -> list[Block]:
    """The launches that are fused, between those that stay out, and the kernel that they become."""
    before, after = (
        [code_line(edge[0], 13), Text(Span(f"stays out: {edge[1]}", color=colors.WARNING), size=13)]
        if edge
        else []
        for edge in edges
    )
    calls = Column([_code([call_text(x) for x in launch.parts], 13)], fill=colors.MARKER)
    kernel = Column([heading(title), _code(source, 12)], fill=colors.PANEL, width=480, grow=4)
    return [_code(lines_of(launch.parts), 13), Panels([Column([*before, calls, *after]), kernel])]


def _code(lines: Sequence[str], size: float) -> Table:
    return Table("w", [Row([code_line(line, size)]) for line in lines], size=size, dense=True)


def _buffers(planned: Program) -> list[_Slide]:
    apart, shared = (lifetimes.allocations(planned, flag) for flag in (False, True))
    sentences = [
        f"A buffer lives from the launch that writes it to the last that reads it. With a block "
        f"each, {count(len(apart), 'buffer')} would take {size_text(lifetimes.height_of(apart))}.",
        "Buffers whose lives do not overlap share their bytes, so all fit into "
        f"{size_text(lifetimes.height_of(shared))}. A replay has this memory from the start.",
    ]
    return [
        _Slide("Buffers", text, [], partial(lifetimes.chart, planned, bool(n)))
        for n, text in enumerate(sentences)
    ]


def _least_peak(traced: Program) -> int:
    """If each buffer were freed right after its last use. An eager call does no better."""
    changes = [0] * (len(traced.launches) + 1)
    for x in lifetimes.allocations(traced, planned=False):
        changes[x.first] += x.nbytes
        changes[x.last + 1] -= x.nbytes
    return max(accumulate(changes))


def _totals(traced: Program, planned: Program) -> _Slide:
    both = traced, planned
    allocations = (
        len(lifetimes.allocations(traced, False)),
        sum(x.role == "result" for x in planned.buffers),
    )
    peaks = _least_peak(traced), lifetimes.height_of(lifetimes.allocations(planned, True))
    figures: list[tuple[str, Sequence[int], Callable[[int], str]]] = [
        ("launches", [_kernels(x) for x in both], "{:,}".format),
        ("bytes moved", [sum(launch.nbytes for launch in x.launches) for x in both], size_text),
        ("peak memory, without the inputs", peaks, size_text),
        ("allocations, at most", allocations, "{:,}".format),
    ]
    rows = [[name, *map(spell, pair)] for name, pair, spell in figures]

    def draw() -> list[Block]:
        blocks: list[Block] = []
        for name, pair, spell in figures:
            bars = [
                Row([_muted(label), spell(figure), Meter(figure / max(*pair, 1), color)])
                for label, figure, color in zip(_SIDES, pair, _SIDE_COLORS, strict=True)
            ]
            blocks += [heading(name), Table("lrw", bars)]
        return blocks

    sentence = (
        f"A replay makes {count(_kernels(planned), 'launch', 'launches')} in place of "
        f"{rows[0][1]} as traced, and moves {rows[1][2]} in place of {rows[1][1]}. "
        "It builds no graph."
    )
    return _Slide("Before and after", sentence, [["", *_SIDES], *rows], draw)
