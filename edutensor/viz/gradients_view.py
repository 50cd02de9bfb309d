"""The norm of each layer's gradient, from the input to the output, at each backward pass.

On a logarithmic scale, gradients that vanish or explode on their way back make a slope.
"""

import math
from typing import NamedTuple

from edutensor.recording.core import Recording
from edutensor.recording.log import BackwardPass, Log, Source
from edutensor.recording.units import count
from edutensor.viz.analyses.findings import Finding
from edutensor.viz.analyses.layer_gradients import (
    LayerGradient,
    joint_norm,
    layer_gradients,
    slope_words,
)
from edutensor.viz.captions.event_groups import at_line, log_of, subsample
from edutensor.viz.captions.modules import grouped_evenly
from edutensor.viz.captions.names import name_span
from edutensor.viz.captions.numerals import listed
from edutensor.viz.panels.frames import code_strip, empty_scene
from edutensor.viz.player import Place, View
from edutensor.viz.scene import colors
from edutensor.viz.scene.blocks import Block, Changing, Column, Meter, Row, Span, Strip, Table, Text

_MOST_PASSES = 60
_MOST_LAYERS = 48
_STEEP = 1000  # the ratio between the norms at the model's two ends
_EXTREME = 1e8  # a norm that no loss scale explains, and the inverse of Adam's eps
_TICKS, _MARGIN, _LEAST_AXIS = 5, 0.1, 220  # at most five labels, each a fifth of the axis wide


def gradients(rec: Recording) -> View:
    """The norm of the gradient of each layer's parameters, with a step for each backward pass."""
    return GradientsView(log_of(rec))


def has_layers(log: Log) -> bool:
    """Whether a backward pass has reached the parameters of a module."""
    return any(log.tensors[t].role == "parameter" for each in log.passes for t, _ in each.stored)


class _Norms(NamedTuple):
    source: Source
    moment: int
    by_layer: dict[str, float]
    verdict: str


class GradientsView(View):
    """The view that `gradients` returns. Its text has only powers of ten, which seldom vary."""

    def __init__(self, log: Log) -> None:
        passes = subsample([each for each in log.passes if each.stored], _MOST_PASSES, _never)
        found = [layer_gradients(log, each) for each in passes]
        rows = _rows(log, [layer for layers in sorted(found, key=len)[::-1] for layer in layers])
        self._rows, self._layers = rows, list(dict.fromkeys(rows.values()))
        self._passes = []
        for each, layers in zip(passes, found, strict=True):
            norms: dict[str, float] = {}
            for layer in layers:
                norms[rows[layer.title]] = joint_norm(norms.get(rows[layer.title], 0), layer.norm)
            if norms:
                verdict = _verdict(layers, norms)
                self._passes.append(_Norms(each.source, each.stop - 1, norms, verdict))
        self._passes.sort(key=lambda each: each.moment)
        nothing = "No backward pass left a .grad in this recording."
        if passes:
            nothing = "This recording holds no values of gradients. Record with values=True."
            if any(device.kind == "meta" for device in log.devices):
                nothing += " A meta device has none even then."
        sentences = [at_line(each.source, each.verdict) for each in self._passes]
        super().__init__(
            "gradients", sentences or [nothing], [each.moment for each in self._passes] or [-1]
        )

    def _locate(self, finding: Finding) -> Place:
        row = self._rows.get(finding.subject, "")
        steps = [step for step, each in enumerate(self._passes) if row in each.by_layer]
        return Place(max(steps, default=self.steps - 1), words=name_span(row).text)

    def _table(self, step: int) -> list[list[str]]:
        norms = self._passes[step].by_layer if self._passes else {}
        rows = [[layer, _magnitude(size)] for layer, size in norms.items()]
        return [["layer", "norm of the gradient"], *rows] if rows else []

    def _draw(self) -> Block:
        if not self._passes:
            return empty_scene(self._sentences[0])
        sizes = [x for each in self._passes for x in each.by_layer.values() if 0 < x < math.inf]
        high = math.ceil(math.log10(max(sizes, default=1)))
        low = min(math.floor(math.log10(min(sizes, default=1)) - 0.3), high - 3)
        stride = math.ceil((high - low) / (_TICKS - 1))

        def place(power: float) -> float:
            return 1 - _MARGIN - (1 - 2 * _MARGIN) * (high - power) / (high - low)

        ticks = {f"1e{power}": place(power) for power in range(high, low - 1, -stride)}
        axis = [Meter(2 * _MARGIN, None, x - _MARGIN, label=text) for text, x in ticks.items()]
        grid = [Meter(0, colors.FAINT, x) for x in ticks.values()]
        rows = [Row(["", Strip(axis, least=_LEAST_AXIS), ""])]
        for layer in self._layers:
            bars, figures = list(grid), []
            for step, each in enumerate(self._passes):
                if (size := each.by_layer.get(layer)) is None:
                    continue
                is_plain = 0 < size < math.inf
                color = colors.GRADIENT if is_plain else colors.ERROR
                share = place(math.log10(size)) if is_plain else float(size != 0)
                bars.append(Meter(share, color, steps=step))
                figure = Span(f"{size:.2g}".replace("nan", "NaN"), color=color, bold=not is_plain)
                figures.append(Text(figure, align="right", steps=step))
            rows.append(Row([name_span(layer), Strip(bars), Changing(figures)]))
        title = Span(
            "Each layer, from the input on, and the norm of its gradient", color=colors.MUTED
        )
        table = Table("lwr", rows, dense=len(self._layers) > 12)
        return Column([code_strip([each.source for each in self._passes]), Text(title), table])


def _never(_: BackwardPass) -> bool:
    return False


def _rows(log: Log, layers: list[LayerGradient]) -> dict[str, str]:
    """The row of each layer, by its title. Loose leaves share a row when there are too many."""
    loose = list(dict.fromkeys(layer.title for layer in layers if layer.module is None))
    modules = {layer.module for layer in layers if layer.module is not None}
    room = max(_MOST_LAYERS // 4, _MOST_LAYERS - len(modules))
    others = set(loose[room - 1 :] if len(loose) > room else ())
    groups = grouped_evenly(log, modules, _MOST_LAYERS - min(len(loose), room))
    titles = {title: f"{len(others)} other leaves" if title in others else title for title in loose}
    return {x.title: titles[x.title] if x.module is None else groups[x.module] for x in layers}


def _magnitude(size: float) -> str:
    if not 0 < size < math.inf:
        return f"{size:g}".replace("nan", "NaN")
    return f"about 1e{round(math.log10(size))}"


def _verdict(layers: list[LayerGradient], norms: dict[str, float]) -> str:
    """`norms` is by row. A row of several layers must not hide one that is dead."""
    start = f"backward reaches {count(len(layers), 'layer')}."
    if odd := [layer.title for layer in layers if not math.isfinite(layer.norm)]:
        return f"{start} The gradient is NaN or infinite in {listed(odd)}: the graph shows why."
    if dead := [layer.title for layer in layers if not layer.norm]:
        return f"{start} The gradient is exactly 0 in {listed(dead)}, which will not learn."
    if len(norms) == 1:
        return f"{start} The norm of its gradient is {_magnitude(*norms.values())}."
    (first, early), (last, late) = next(iter(norms.items())), next(reversed(norms.items()))
    if not 1 / _STEEP < early / late < _STEEP:
        return f"{start} {slope_words(first, early, last, late)}"
    if min(norms.values()) > _EXTREME or max(norms.values()) < 1 / _EXTREME:
        size = "huge" if late > 1 else "tiny"
        return f"{start} The gradient is {size} in all of them: {_magnitude(late)} in {last}."
    return f"{start} From {last} back to {first}, the gradient neither vanishes nor explodes."
