"""What a click on a box does: go to its steps and show its numbers, or open the call that it is."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from edutensor.viz.captions.tensor_facts import card
from edutensor.viz.graph_view import wording
from edutensor.viz.graph_view.boxes import MOST_BOXES, Box, Diagram
from edutensor.viz.graph_view.folding import Group
from edutensor.viz.graph_view.sequence import StepSequence
from edutensor.viz.scene import Scene, since
from edutensor.viz.scene.marks import Bounds

_UPPER_ROW = 24
_MOST_RESULTS = 4
_MOST_BETWEEN = 400  # ops. Each opening takes off only a few rounds, and is a page of its own


def add_targets(
    scene: Scene, sequence: StepSequence, frames: dict[Box, Bounds], inside: Callable[[Group], Any]
) -> None:
    """A folded box has two. Its upper row opens it, by `inside`, and the lower is its result."""
    diagram, steps_of = sequence.diagram, defaultdict(list)
    for index, step in enumerate(sequence.steps):
        for box in step.lit:
            steps_of[box].append(index)
    for box, (left, top, right, bottom) in frames.items():
        name, op, _, _ = wording.box_text(diagram, box)
        label, first = " = ".join(filter(None, [name, op])), sequence.appears[box]
        hover, steps = wording.hover(diagram, box), sorted({first, *steps_of[box]})
        facts = {"steps": steps, "about": _about(diagram, box), "cards": _cards(diagram, box)}
        if box.folded is not None and _can_open(diagram, box.folded):
            upper, top = (left, top, right, top + _UPPER_ROW), top + _UPPER_ROW
            opens, tip = partial(inside, box.folded), f"Click to open {op}.\n{hover}"
            sequence.openers[box] = len(scene.targets)
            scene.target(upper, op, since(first), tip, opens=opens, findable=True, **facts)
            label, findable = name or f"the result of {op}", bool(name)
        else:
            findable = bool(op) or name not in ("constant", "input")
        frame = left, top, right, bottom
        sequence.targets[box] = len(scene.targets)
        scene.target(frame, label, since(first), hover, findable=findable, **facts)


def _can_open(diagram: Diagram, group: Group) -> bool:
    """Not a function of more ops than a picture holds, such as `stack` of a whole batch."""
    if group.rounds:
        is_in_a_fetch = diagram.outline.is_fetching(group.events[0])
        return not group.first_round or (len(group.events) <= _MOST_BETWEEN and not is_in_a_fetch)
    is_function = group.call is not None and group.call.kind == "function"
    return group.number not in diagram.outline.optimizers and (
        not is_function or len(group.events) < MOST_BOXES // 4
    )


def _about(diagram: Diagram, box: Box) -> list[str]:
    tensor = diagram.tensor(box)
    lines = [f"{wording.kind(tensor)} on {tensor.device}"] if tensor else []
    if size := wording.parameter_count(diagram.log, box):
        lines.append(size)
    return [*lines, f"{box.source}: {box.source.text}"] if box.source else lines


def _cards(diagram: Diagram, box: Box) -> list[dict[str, Any]]:
    outline, tensors, cards = diagram.outline, diagram.log.tensors, []
    results = [] if box.result is None else [box.result, *box.others][:_MOST_RESULTS]
    for order, number in enumerate(results, 1):
        which = f" {order} of {len(box.others) + 1}" if box.others else ""
        cards.append(card(f"Value{which}", tensors[number]))
        if number in outline.grads:
            cards.append(card(f".grad{which}", tensors[outline.grads[number]], is_gradient=True))
        elif arrivals := outline.arrivals.get(number):
            _, last = max(arrivals[::-1], key=lambda arrival: arrival[0])
            cards.append(card(f"Gradient{which}", tensors[last.total], is_gradient=True))
    return cards
