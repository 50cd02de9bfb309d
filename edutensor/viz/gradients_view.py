"""The norm of each layer's gradient, from the input to the output, at each backward pass.

On a logarithmic scale, gradients that vanish or explode on their way back make a slope.
"""

import math
from typing import NamedTuple

from edutensor.recording.core import Recording
from edutensor.recording.log import BackwardPass, Log, Source
from edutensor.recording.units import count
from edutensor.viz.captions.event_groups import at_line, log_of, subsample
from edutensor.viz.captions.modules import grouped_evenly, owner_of
from edutensor.viz.captions.numerals import listed
from edutensor.viz.captions.tensor_facts import norm
from edutensor.viz.panels.frames import draw_code, empty_scene
from edutensor.viz.player import View
from edutensor.viz.scene import Scene, colors, measure

_MOST_PASSES = 60
_MOST_LAYERS = 48
_STEEP = 1000  # the ratio between the norms at the model's two ends
_TOP, _RIGHT = 84, 850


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


class GradientsView(View):
    """The view that `gradients` returns. Its text has only powers of ten, which seldom vary."""

    def __init__(self, log: Log) -> None:
        passes = subsample([each for each in log.passes if each.stored], _MOST_PASSES, _never)
        first_uses: dict[int, int] = {}
        for index, event in enumerate(log.events):
            for tensor in event.inputs:
                first_uses.setdefault(tensor, index)
        leaves = [tensor for each in passes for tensor, _ in each.stored]
        leaves.sort(key=lambda tensor: first_uses.get(tensor, len(log.events)))
        paths = {tensor: _layer_of(log, tensor) for tensor in leaves}
        groups = grouped_evenly(list(paths.values()), _MOST_LAYERS)
        self._layers = list(dict.fromkeys(groups[path] for path in paths.values()))
        self._passes = []
        for each in passes:
            norms: dict[str, float] = {}
            for tensor, grad in each.stored:
                if (size := norm(log.tensors[grad])) is not None:
                    layer = groups[paths[tensor]]
                    other = norms.get(layer, 0.0)
                    norms[layer] = math.nan if math.isnan(size + other) else math.hypot(size, other)
            if in_order := {layer: norms[layer] for layer in self._layers if layer in norms}:
                self._passes.append(_Norms(each.source, each.stop - 1, in_order))
        self._passes.sort(key=lambda each: each.moment)
        nothing = "No backward pass left a .grad in this recording."
        if passes:
            nothing = "This recording holds no values of gradients. Record with values=True."
            if any(device.kind == "meta" for device in log.devices):
                nothing += " A meta device has none even then."
        sentences = [at_line(each.source, _verdict(each.by_layer)) for each in self._passes]
        super().__init__(
            "gradients", sentences or [nothing], [each.moment for each in self._passes] or [-1]
        )

    def _table(self, step: int) -> list[list[str]]:
        norms = self._passes[step].by_layer if self._passes else {}
        rows = [[layer, _magnitude(size)] for layer, size in norms.items()]
        return [["layer", "norm of the gradient"], *rows] if rows else []

    def _draw(self) -> Scene:
        if not self._passes:
            return empty_scene(self._sentences[0])
        pitch = 28 if len(self._layers) <= 12 else 18
        scene = Scene(height=_TOP + pitch * len(self._layers) + 12)
        draw_code(scene, [each.source for each in self._passes])
        sizes = [x for each in self._passes for x in each.by_layer.values() if 0 < x < math.inf]
        high = math.ceil(math.log10(max(sizes, default=1)))
        low = min(math.floor(math.log10(min(sizes, default=1)) - 0.3), high - 3)
        left = 32 + min(260, max(150, *map(measure, self._layers)))

        def x_of(power: float) -> float:
            return left + (_RIGHT - left) * (power - low) / (high - low)

        scene.text(16, 50, "layer, from the input on", size=13, color=colors.MUTED)
        scene.text(_RIGHT, 50, "norm of its gradient", size=13, color=colors.MUTED, align="right")
        for power in range(high, low - 1, -math.ceil((high - low) / 8)):
            x = x_of(power)
            scene.line([(x, _TOP - 4), (x, scene.height - 8)], color=colors.FAINT, thickness=1)
            scene.text(x, _TOP - 14, f"1e{power}", size=13, color=colors.MUTED, align="center")
        for row, layer in enumerate(self._layers):
            y = _TOP + pitch * (row + 0.5)
            scene.text(16, y, layer, width=left - 28)
            for step, each in enumerate(self._passes):
                if (size := each.by_layer.get(layer)) is None:
                    continue
                is_plain = 0 < size < math.inf
                end = x_of(math.log10(size)) if is_plain else _RIGHT if size else left
                color = colors.GRADIENT if is_plain else colors.ERROR
                scene.box(left, y - pitch * 0.36, end - left, pitch * 0.72, fill=color, steps=step)
                text = f"{size:.2g}".replace("nan", "NaN")
                scene.text(end + 6, y, text, color=color, bold=not is_plain, steps=step)
        return scene


def _never(_: BackwardPass) -> bool:
    return False


def _layer_of(log: Log, tensor: int) -> str:
    info = log.tensors[tensor]
    return owner_of(info.name, info.role) or info.name or "leaves with no name"


def _magnitude(size: float) -> str:
    if not 0 < size < math.inf:
        return f"{size:g}".replace("nan", "NaN")
    return f"about 1e{round(math.log10(size))}"


def _verdict(norms: dict[str, float]) -> str:
    start = f"backward reaches {count(len(norms), 'layer')}."
    if odd := [layer for layer, size in norms.items() if not math.isfinite(size)]:
        return f"{start} The gradient is NaN or infinite in {listed(odd)}: the graph shows why."
    if dead := [layer for layer, size in norms.items() if not size]:
        return f"{start} The gradient is exactly 0 in {listed(dead)}, which will not learn."
    (first, early), (last, late) = next(iter(norms.items())), next(reversed(norms.items()))
    slope = math.log10(early) - math.log10(late)
    if abs(slope) < math.log10(_STEEP):
        return f"{start} From {last} back to {first}, the gradient neither vanishes nor explodes."
    fate, way = ("explodes", "larger") if slope > 0 else ("vanishes", "smaller")
    ratio = f"about 1e{abs(slope):.0f} times {way}"
    return f"{start} The gradient {fate}: in {first} it is {ratio} than in {last}."
