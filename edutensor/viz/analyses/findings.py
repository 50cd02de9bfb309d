"""The short list of what deserves a reader's attention in a recording, the most serious first.

The other analyses find all that their views can point at. Much of that is normal: a mask holds
infinity, and a loop reads its loss. This module leaves those out, and gives each cause one entry.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from edutensor.recording.log import Log, Source
from edutensor.recording.units import count, size_text
from edutensor.viz.analyses.layer_gradients import dead_layers, runaway_layers, slope_words
from edutensor.viz.analyses.leaks import leaks
from edutensor.viz.analyses.non_finite import Origin, origins
from edutensor.viz.analyses.stale_gradients import stale_gradient
from edutensor.viz.analyses.waste import ROUND_TRIP, UNDERFLOW, UPLOAD, WAIT, Waste, waste_in
from edutensor.viz.captions.modules import title_of
from edutensor.viz.captions.numerals import listed

_LEAK_BYTES = 4096  # a graph of scalars, as in a first lesson, holds less
_REMEDIES = {
    "log": "Keep the input of log above 0, or use log_softmax or a loss that takes logits.",
    "sqrt": "Keep the input of sqrt above 0: add a small number, or clamp it.",
    "div": "Keep the divisor away from 0: add a small number, or clamp it.",
    "exp": "Subtract the largest value before exp, or use softmax or logsumexp.",
}
_REMEDY = "Look at its operands. If they grow from step to step, lower the learning rate."


class Finding(NamedTuple):
    title: str
    source: Source
    sentence: str
    fix: str
    tab: Literal["graph", "gradients", "memory", "conversions", "timeline"]
    """The view that shows it."""
    event: int
    subject: str = ""
    """The layer or the device that it is about."""
    is_wrong: bool = False
    """Whether results suffer, and not only time or memory."""


def findings(log: Log) -> list[Finding]:
    """Wrong numbers come first, then layers that do not learn, lost memory and lost time."""
    waste = [each for each in waste_in(log) if not each.is_minor]
    # Gradients that underflow leave dead layers behind, so those are the same cause.
    unlearning = [*_underflow(waste)] or [*_dead(log), *_runaway(log)]
    found = [*_not_finite(log), *_stale(log), *unlearning, *_leaks(log), *_wasted(waste)]
    # The graph ends on an error by itself. A list in front of the graph must not hide it.
    return [*_error(log), *found] if found else []


def _error(log: Log) -> Iterator[Finding]:
    if log.error:
        index = max((n for n, x in enumerate(log.events) if x.error == log.error), default=-1)
        sentence = log.error.partition("\n")[0][:300]
        if index < 0:
            sentence = f"Some time after this line, the block stops with {sentence}"
        source = log.events[index].source
        yield Finding("Error", source, sentence, "", "graph", len(log.events), is_wrong=True)


def _not_finite(log: Log) -> Iterator[Finding]:
    harmful = [origin for origin in origins(log) if origin.is_harmful]
    nans = [origin for origin in harmful if origin.kind == "NaN"]
    causes: dict[object, list[Origin]] = {}
    # Once an update has spoiled a parameter, that explains all that follows.
    for origin in nans[:1] + [origin for origin in nans[1:] if not origin.follows_update]:
        root = origin.cause or origin
        key: object = root.source.file, root.source.line
        if origin.place == "given" and log.tensors[origin.tensor].role:
            key = "the model"
        causes.setdefault(key, []).append(origin)
    for first, *others in causes.values() or filter(None, [harmful[:1]]):
        sentence, fix = _origin_words(log, first, others)
        title = "NaN" if first.kind == "NaN" else "Infinity"
        yield Finding(title, first.source, sentence, fix, "graph", first.event, is_wrong=True)


def _origin_words(log: Log, origin: Origin, others: list[Origin]) -> tuple[str, str]:
    kind = "NaN" if origin.kind == "NaN" else "infinity"
    if origin.place == "given":
        tensors = [log.tensors[x.tensor] for x in (origin, *others) if x.place == "given"]
        names = listed(list(dict.fromkeys(x.name or "an input" for x in tensors)), 3)
        fix = "Look for missing values in the data, and for a division by 0 in its preparation."
        if tensors[0].role:
            fix = "Make the model again, and record the step in which this begins."
        return f"There is {kind} in {names} before this line reads it.", fix
    sentence = f"{kind.replace('inf', 'Inf')} first appears in {_maker(log, origin)}."
    if cause := origin.cause:
        name = log.tensors[cause.tensor].name or "an input"
        maker = f"in {name}" if cause.place == "given" else f"from {_maker(log, cause)}"
        is_here = str(cause.source) == str(origin.source)
        sentence += f" The cause is infinity {maker}{'' if is_here else f', at {cause.source}'}."
    root = cause or origin
    if root.is_meant:
        return sentence, "If that infinity is a mask, check that it leaves each row a value."
    return sentence, _REMEDIES.get(_op_name(log, root), _REMEDY)


def _op_name(log: Log, origin: Origin) -> str:
    event = log.events[origin.event]
    return (event if event.forward is None else log.events[event.forward]).name.rstrip("_")


def _maker(log: Log, origin: Origin) -> str:
    """The op, and the layer or function in which it ran."""
    event, name = log.events[origin.event], _op_name(log, origin)
    op = event if event.forward is None else log.events[event.forward]
    calls = [log.calls[number] for number in log.calls_around(op)]
    around = [title_of(log, x.module) for x in calls if x.module is not None]
    around = around or [x.name for x in calls if x.name != name]
    whose = "the gradient of " if origin.place == "gradient" else ""
    return f"{whose}{name}" + (f", inside {around[-1]}" if around else "")


def _stale(log: Log) -> Iterator[Finding]:
    if stale := stale_gradient(log):
        yield Finding(
            "Missing zero_grad",
            log.events[stale.event].source,
            f"Backward adds to the .grad of {stale.name or 'a parameter'} that the last step has "
            f"used, so the step at {stale.step} applies the old gradient again.",
            "Call optimizer.zero_grad() after each step, or before the first backward of the next.",
            "graph",
            stale.event,
            is_wrong=True,
        )


def _underflow(waste: list[Waste]) -> Iterator[Finding]:
    for each in [each for each in waste if each.title == UNDERFLOW][:1]:
        sentence = f"Backward {each.finding}"
        yield Finding(
            UNDERFLOW, each.source, sentence, each.fix, "conversions", each.event, is_wrong=True
        )


def _dead(log: Log) -> Iterator[Finding]:
    """The layer nearest to the loss is named first: it passes no gradient to those before it."""
    dead = [x for x in dead_layers(log) if log.tensors[x.tensors[0]].role == "parameter"]
    if dead:
        last, names = dead[-1], listed([layer.title for layer in reversed(dead)], 3)
        yield Finding(
            "Dead layers" if dead[1:] else "Dead layer",
            last.source,
            f"The gradient is exactly 0 in {names}, so {'they do' if dead[1:] else 'it does'} "
            "not learn.",
            f"Check what follows {last.title} for a ReLU that gets no positive input, weights that "
            "are all 0, or a flat function such as round.",
            "gradients",
            last.event,
            last.title,
            is_wrong=True,
        )


def _runaway(log: Log) -> Iterator[Finding]:
    if layers := runaway_layers(log):
        first, last = layers[0], layers[-1]
        title, fix = "Exploding gradient", "Start from smaller weights, as nn.init gives them."
        if first.norm < last.norm:
            title, fix = "Vanishing gradient", "Use ReLU, and weights from nn.init.kaiming_normal_."
        sentence = slope_words(first.title, first.norm, last.title, last.norm)
        fix += " A deep model also needs skip connections."
        yield Finding(
            title, first.source, sentence, fix, "gradients", first.event, first.title, is_wrong=True
        )


def _leaks(log: Log) -> Iterator[Finding]:
    """Results that are gathered on purpose have no graph, and are small or on the host."""
    largest = {leak.source: leak for leak in reversed(leaks(log))}
    for leak in sorted(largest.values(), key=lambda leak: -leak.nbytes):
        is_large, in_training = leak.nbytes >= _LEAK_BYTES, leak.passes > 1
        what = count(leak.results, "result") if leak.results > 1 else "a sum over a loop"
        size = f"{size_text(leak.nbytes)} on {leak.device}"
        fix = "Keep .item() or .detach() instead."
        if not leak.is_repeated:
            continue
        if leak.has_graph and is_large:
            sentence = f"It keeps {what} with the graph behind, which holds {size}."
            fix += " If no backward follows, run the loop under no_grad()."
        elif in_training and leak.requires_grad:
            sentence = f"It keeps {what}, and with that the nodes of each step's graph."
            sentence += f" They hold {size}." if is_large else ""
        elif in_training and is_large and (leak.is_hook or leak.device != "cpu"):
            sentence = f"It keeps {what}, which hold {size}, and adds more at each step."
            fix = "Keep only the latest, or a summary such as the norm."
        else:
            continue
        fix += " Remove a hook when it has done its work." if leak.is_hook else ""
        yield Finding("Leak", leak.source, sentence, fix, "memory", leak.event, leak.device)


def _wasted(waste: list[Waste]) -> Iterator[Finding]:
    trips = {str(each.source) for each in waste if each.title == ROUND_TRIP}
    causes: dict[object, list[Waste]] = {}
    for each in waste:
        # A round trip has to wait, and a wide result widens each line that it reaches.
        if each.title != UNDERFLOW and not (each.title == WAIT and str(each.source) in trips):
            line = str(each.source) if each.title in (WAIT, ROUND_TRIP, UPLOAD) else ""
            causes.setdefault((each.title, line), []).append(each)
    ranks = {WAIT: 0, ROUND_TRIP: 1, UPLOAD: 2}
    for first, *others in sorted(causes.values(), key=lambda group: ranks.get(group[0].title, 3)):
        sentence = f"It {first.finding}"
        if lines := {str(each.source) for each in others} - {str(first.source)}:
            sentence += f" The same happens on {count(len(lines), 'later line')}."
        if first.title == WAIT:
            yield Finding("Stall", first.source, sentence, first.fix, "timeline", first.event)
        else:
            yield Finding(
                first.title, first.source, sentence, first.fix, "conversions", first.event
            )
