"""Puts each origin of NaN or infinity on the box that shows it, with a sentence for its step."""

from edutensor.viz.analyses.non_finite import Origin
from edutensor.viz.captions.tensor_facts import SEVERITY, not_finite
from edutensor.viz.graph_view.boxes import Box, Diagram
from edutensor.viz.graph_view.steps import Step


def origins_in(diagram: Diagram, events: list[int]) -> list[Origin]:
    """Those of some events: the worst first, and of equal ones the earliest."""
    known = diagram.outline.origins
    found = [origin for event in events for origin in known.get(event, ())] if known else []
    return sorted(found, key=lambda origin: -SEVERITY.index(origin.kind))


def mark_forward(diagram: Diagram, box: Box, step: Step) -> None:
    """Infinity may be meant, as in a mask. It is marked only if an op's result has some left."""
    tensors = diagram.log.tensors
    found = not_finite(*(tensors[x] for x in (box.result, *box.others) if x is not None))
    for origin in origins_in(diagram, box.events):
        if origin.place == "given":
            home, name = diagram.tensor_boxes.get(origin.tensor, box), tensors[origin.tensor].name
            if (origin.kind == "NaN" or (found and home is box)) and home not in step.alarms:
                place = f"in {name}" if name and home is box else "from the start"
                step.alarms[home] = f"{origin.kind} {place}"
                step.sentence += f" There is {origin.kind} in {name or 'an input'} already."
        elif box not in step.alarms and origin.kind == found and (box.op or found == "NaN"):
            step.alarms[box] = f"first {found}"
            inner = f", in {diagram.log.events[origin.event].name}" if box.call else ""
            step.sentence += f" This is where {found} first appears{inner}."
