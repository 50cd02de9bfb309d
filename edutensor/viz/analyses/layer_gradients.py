"""The gradient that each backward pass left in each layer, and the layers that got none of it."""

import math
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from edutensor.recording.log import BackwardPass, Log, Source
from edutensor.viz.analyses.caching import once_per_log
from edutensor.viz.captions.modules import title_of
from edutensor.viz.captions.tensor_facts import norm

_RUNAWAY, _ONE_LAYER = 6, 1.5  # powers of ten


class LayerGradient(NamedTuple):
    """A layer is a module with parameters of its own, or a leaf that stands by itself."""

    title: str
    """No other layer of the pass has it."""
    module: int | None
    tensors: tuple[int, ...]
    norm: float
    event: int
    """The derivative that completed the gradient."""
    source: Source
    """The line at which the layer was used."""


def layer_gradients(log: Log, backward: BackwardPass) -> list[LayerGradient]:
    """The layers whose `.grad` is known, from the input of this pass to its output."""
    known = _by_pass(log)
    if id(backward) not in known:
        known[id(backward)] = _layers(log, backward)
    return known[id(backward)]


@once_per_log
def _by_pass(log: Log) -> dict[int, list[LayerGradient]]:
    return {}


def _layers(log: Log, backward: BackwardPass) -> list[LayerGradient]:
    events = log.events
    arrivals = {
        sent.target: index
        for index in range(backward.start, backward.stop)
        for sent in events[index].contributions
    }

    def position(stored: tuple[int, int]) -> tuple[int, int]:
        index = arrivals.get(stored[0])
        return (len(events), 0) if index is None else (events[index].forward or 0, -index)

    containers = {module.parent for module in log.modules}
    layers: dict[str, LayerGradient] = {}
    namesakes = Counter[str]()
    for tensor, grad in sorted(backward.stored, key=position):
        if (size := norm(log.tensors[grad])) is None:
            continue
        name, module = log.tensors[tensor].name, log.tensors[tensor].module
        if module is not None and (log.modules[module].path or module not in containers):
            title = title_of(log, module)
        elif name:  # a loose leaf, or a parameter of the model itself
            namesakes[name] += 1
            is_taken = module is None and any(x.path == name for x in log.modules)
            order = namesakes[name] + is_taken
            module, title = None, name if order == 1 else f"{name}#{order}"
        else:
            title = "leaves with no name"
        if layer := layers.get(title):
            size = joint_norm(layer.norm, size)
            layers[title] = layer._replace(tensors=(*layer.tensors, tensor), norm=size)
        else:
            index = arrivals.get(tensor, backward.stop - 1)
            forward = events[index].forward if tensor in arrivals else None
            source = backward.source if forward is None else events[forward].source
            layers[title] = LayerGradient(title, module, (tensor,), size, index, source)
    return list(layers.values())


def dead_layers(log: Log) -> list[LayerGradient]:
    """The layers whose gradient was exactly 0 in every pass that reached them."""
    if all(norm(log.tensors[grad]) != 0 for each in log.passes for _, grad in each.stored):
        return []
    found = [layer for backward in log.passes for layer in layer_gradients(log, backward)]
    alive = {layer.title for layer in found if layer.norm}
    return list({layer.title: layer for layer in found if layer.title not in alive}.values())


def runaway_layers(log: Log) -> list[LayerGradient]:
    """The last pass's layers, if in every pass the norms at the two ends differ a millionfold.

    That must build up over many layers. One jump is normal, behind weights that start near 0.
    """
    layers: list[LayerGradient] = []
    for backward in (each for each in log.passes if each.stored):
        layers = [x for x in layer_gradients(log, backward) if x.module is not None]
        if not layers or not all(0 < layer.norm < math.inf for layer in layers):
            return []
        rises = [a - b for a, b in pairwise(math.log10(layer.norm) for layer in layers)]
        gradual = sum(max(-_ONE_LAYER, min(rise, _ONE_LAYER)) for rise in rises)
        if min(gradual, sum(rises)) < _RUNAWAY and max(gradual, sum(rises)) > -_RUNAWAY:
            return []
    return layers


def slope_words(first: str, early: float, last: str, late: float) -> str:
    """From the titles and the norms of the layers at a model's two ends."""
    fate, way = ("explodes", "larger") if early > late else ("vanishes", "smaller")
    ratio = f"about 1e{abs(math.log10(early) - math.log10(late)):.0f} times {way}"
    return f"The gradient {fate}: in {first} it is {ratio} than in {last}."


def joint_norm(a: float, b: float) -> float:
    return math.nan if math.isnan(a + b) else math.hypot(a, b)
