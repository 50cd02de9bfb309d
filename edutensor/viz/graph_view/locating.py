"""Finds the step and the box that show an event, through as many folded boxes as it takes."""

from collections.abc import Callable
from functools import partial

from edutensor.viz.graph_view.folding import Folding, Group
from edutensor.viz.graph_view.sequence import StepSequence
from edutensor.viz.player import Place, View


def locate(sequence: StepSequence, event: int, inside: Callable[[Group], View]) -> Place:
    """`event` is an op or a derivative, and the sequence has been drawn."""
    diagram, happened = sequence.diagram, sequence.log.events[event]
    op = event if happened.forward is None else happened.forward
    reached = [n for n, step in enumerate(sequence.steps) if step.moment >= event]
    is_drawn = bool(reached) and event < diagram.stop
    if not is_drawn:
        last = Place(len(sequence.steps) - 1)
        if diagram.root or not diagram.outline.ops:
            return last
        # The picture of a long run stops early, so the ops nearby get a page of their own.
        near = Folding(diagram.outline, 0, False).around(op, f"Around {happened.source}")
        return last._replace(closer=(-1 - event, partial(inside, near)))

    steps = [n for n in reached if sequence.steps[n].moment == sequence.steps[reached[0]].moment]
    step = next((n for n in steps if sequence.steps[n].alarms), steps[0])
    box = diagram.box_of.get(op)
    marked = next(
        filter(None, [*sequence.steps[step].alarms, box, *sequence.steps[step].lit]), None
    )
    place = Place(step, sequence.targets.get(marked) if marked else None)
    # A library's function stays closed: the reader's line is the one that calls it.
    group = box.folded if box and box is marked and box in sequence.openers else None
    if box and group and group.call and (group.call.kind != "function" or group.rounds):
        return place._replace(closer=(sequence.openers[box], partial(inside, group)))
    return place
