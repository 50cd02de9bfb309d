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
from edutensor.viz.captions.numerals import listed
from edutensor.viz.player import View
from edutensor.viz.program_view import lifetimes
from edutensor.viz.program_view.listing import call_text, line_text, lines_of, shape_text, source_of
from edutensor.viz.scene import Scene, colors

_STAGES = ("Trace", "Dead launches", "Fusion", "Buffers", "Before and after")
_ROWS, _ROW, _TOP, _BOTTOM = 22, 19, 50, 490
_MOST_PAGES, _MOST_RUNS = 5, 40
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
    draw: Callable[[Scene, int], None]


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

    def _draw(self) -> Scene:
        scene = Scene(height=_BOTTOM)
        for n, stage in enumerate(_STAGES):
            steps = [step for step, slide in enumerate(self._slides) if slide.stage == stage]
            frame = 16 + 186 * n, 6, 182, 30
            scene.box(*frame, fill=colors.PANEL, radius=6)
            scene.box(*frame, fill=colors.MARKER, radius=6, steps=steps)
            scene.text(frame[0] + 91, 21, stage, size=15, bold=True, align="center")
            scene.target((frame[0], 6, frame[0] + 182, 36), stage, steps=steps[:1])
        for step, slide in enumerate(self._slides):
            slide.draw(scene, step)
        return scene


def _listing(stage: str, sentence: str, numbered: Sequence[tuple[int, Launch]]) -> _Slide:
    rows = [[str(n + 1), call_text(x), shape_text(x), line_text(x)] for n, x in numbered]

    def draw(scene: Scene, step: int) -> None:
        if not rows:
            scene.text(480, 250, "None", size=16, color=colors.MUTED, align="center", steps=step)
        for n, (number, call, shape, line) in enumerate(rows):
            y = _TOP + 10 + _ROW * n
            scene.text(56, y, number, size=13, color=colors.MUTED, align="right", steps=step)
            scene.text(68, y, call, size=13, mono=True, width=300, steps=step)
            scene.text(376, y, shape, size=13, color=colors.MUTED, width=116, steps=step)
            if not n or rows[n - 1][3] != line:
                color = colors.GRADIENT if numbered[n][1].is_backward else colors.INK
                scene.text(500, y, line, size=13, color=color, width=444, steps=step)

    return _Slide(stage, sentence, [["", "launch", "shape", "from"], *rows] if rows else [], draw)


def _kernels(program: Program) -> int:
    """The launches, as the timeline counts them."""
    return sum(x.kernel not in ("host", "constant", "move") for x in program.launches)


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
    runs = [each.parts or (each,) for each in fused.launches]
    if at and (reason := _why_apart(fused, runs[at - 1], runs[at])):
        edges[0] = call_text(runs[at - 1][-1]), reason
    if runs[at + 1 :] and (reason := _why_apart(fused, runs[at], runs[at + 1])):
        edges[1] = call_text(runs[at + 1][0]), reason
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


def _cut(lines: Sequence[str], most: int) -> list[tuple[str, str | None]]:
    """A limited number of lines, each with its hover text. The middle ones are dropped."""
    if len(lines) <= most:
        return [(line, None) for line in lines]
    head, tail = most // 3, most - most // 3 - 1
    hidden = lines[head : len(lines) - tail]
    gap = f"… {len(hidden)} more", "\n".join(hidden)
    return [*_cut(lines[:head], most), gap, *_cut(lines[len(lines) - tail :], most)]


def _draw_run(
    launch: Launch,
    edges: Sequence[tuple[str, str] | None],
    title: str,
    source: Sequence[str],
    scene: Scene,
    step: int,
) -> None:
    y: float = _TOP
    for line, hover in _cut(lines_of(launch.parts), 3):
        scene.text(16, y + 8, line, mono=True, size=13, width=928, steps=step, hover=hover)
        y += _ROW
    top = y = y + 8
    calls = _cut([call_text(x) for x in launch.parts], 12)
    for part in (edges[0], calls, edges[1]):
        if isinstance(part, tuple):
            scene.text(
                24, y + 10, part[0], size=13, mono=True, color=colors.MUTED, width=300, steps=step
            )
            y = 8 + scene.paragraph(
                24,
                y + 20,
                300,
                f"stays out: {part[1]}",
                size=13,
                color=colors.WARNING,
                lines=2,
                steps=step,
            )
        elif part:
            scene.box(16, y, 316, _ROW * len(part) + 8, fill=colors.MARKER, radius=6, steps=step)
            for n, (call, hover) in enumerate(part):
                scene.text(
                    24,
                    y + 13 + _ROW * n,
                    call,
                    size=13,
                    mono=True,
                    width=300,
                    steps=step,
                    hover=hover,
                )
            scene.arrow([(334, y + 13), (356, y + 13)], steps=step)
            y += _ROW * len(part) + 14
    scene.box(358, top, 586, _BOTTOM - top - 4, fill=colors.PANEL, radius=6, steps=step)
    scene.text(368, top + 15, title, bold=True, width=566, steps=step)
    for n, (line, hover) in enumerate(_cut(source, int(_BOTTOM - top - 38) // 15)):
        indent = 7.2 * (len(line) - len(line.lstrip()))
        scene.text(
            368 + indent,
            top + 38 + 15 * n,
            line.strip(),
            size=12,
            mono=True,
            width=570 - indent,
            steps=step,
            hover=hover,
        )


def _buffers(planned: Program) -> list[_Slide]:
    apart, shared = (lifetimes.allocations(planned, flag) for flag in (False, True))
    sentences = [
        f"A buffer lives from the launch that writes it to the last that reads it. With a block "
        f"each, {count(len(apart), 'buffer')} would take {size_text(lifetimes.height_of(apart))}.",
        "Buffers whose lives do not overlap share their bytes, so all fit into "
        f"{size_text(lifetimes.height_of(shared))}. A replay has this memory from the start.",
    ]

    def draw(is_planned: bool, scene: Scene, step: int) -> None:
        lifetimes.draw(scene, planned, is_planned, _TOP, _BOTTOM, step)

    return [_Slide("Buffers", text, [], partial(draw, bool(n))) for n, text in enumerate(sentences)]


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

    def draw(scene: Scene, step: int) -> None:
        for n, (name, pair, spell) in enumerate(figures):
            y = _TOP + 18 + 106 * n
            scene.text(16, y, name, size=16, bold=True, steps=step)
            for side, (label, figure) in enumerate(
                zip(("as traced", "replayed"), pair, strict=True)
            ):
                middle, width = y + 28 + 28 * side, max(1.5, 700 * figure / max(*pair, 1))
                scene.text(112, middle, label, align="right", color=colors.MUTED, steps=step)
                scene.box(122, middle - 11, width, 22, fill=colors.SERIES[4 - side], steps=step)
                scene.text(130 + width, middle, spell(figure), size=15, steps=step)

    sentence = (
        f"A replay makes {count(_kernels(planned), 'launch', 'launches')} in place of "
        f"{rows[0][1]} as traced, and moves {rows[1][2]} in place of {rows[1][1]}. "
        "It builds no graph."
    )
    return _Slide("Before and after", sentence, [["", "as traced", "replayed"], *rows], draw)
