"""Steps for the calls that add no node to the graph: `item`, `numpy` and `zero_grad`."""

from collections.abc import Iterator

from edutensor.recording.log import Access
from edutensor.recording.units import count
from edutensor.viz.graph_view import wording
from edutensor.viz.graph_view.boxes import Diagram
from edutensor.viz.graph_view.steps import Step, capital

_CUT = "The graph is cut here: no gradient will pass through what is computed from that."


def access_steps(diagram: Diagram) -> Iterator[Step]:
    log, ops = diagram.log, diagram.folding.ops
    first, last = (ops[0] + 1, diagram.outline.ends[ops[-1]]) if diagram.root else (0, diagram.stop)
    loops = [box.events for box in diagram.boxes if box.folded and box.folded.rounds]

    def is_hidden(moment: int) -> bool:
        return any(events[0] < moment <= events[-1] for events in loops)

    for access in log.accesses:
        if first <= access.at <= last and access.name != "hook" and not is_hidden(access.at):
            yield (_cleared if access.name == "zero_grad" else _read)(diagram, access)
    for index in diagram.exports:
        event = log.events[index]
        names = wording.names(diagram, list(event.inputs)) or "nothing"
        sentence = f"{capital(str(event.source))}: {event.name} hands {names} to another library."
        lit = diagram.owners(list(event.inputs))
        yield Step(
            f"{sentence} {_CUT}", diagram.outline.ends[index], event.source, lit, is_aside=True
        )


def _read(diagram: Diagram, access: Access) -> Step:
    form = "a plain number" if access.name == "item" else "a list"
    names, lit = wording.names(diagram, list(access.tensors)), diagram.owners(list(access.tensors))
    sentence = f"{capital(str(access.source))}: {access.name} reads {names} as {form}. {_CUT}"
    return Step(sentence, access.at - 1, access.source, lit, is_aside=True)


def _cleared(diagram: Diagram, access: Access) -> Step:
    versions = []  # an optimizer's step has made each parameter a new entry
    for tensor in access.tensors:
        versions.append(tensor)
        while (previous := diagram.log.tensors[versions[-1]].previous) is not None:
            versions.append(previous)
            if previous in diagram.outline.grads:
                break
    sentence = (
        f"{capital(str(access.source))}: zero_grad clears the .grad of "
        f"{count(len(access.tensors), 'parameter')}, so the next backward has nothing to add to."
    )
    grads = {diagram.tensor_boxes[t]: "" for t in versions if t in diagram.tensor_boxes}
    lit = diagram.owners(list(access.tensors))
    return Step(sentence, access.at - 1, access.source, lit, grads=grads, is_aside=True)
