"""`viz.graph`: the code beside the graph that it builds, and then the gradients flowing back."""

from __future__ import annotations

import re
from difflib import get_close_matches

from edutensor.recording.core import Recording
from edutensor.recording.log import Log
from edutensor.viz.analyses.findings import Finding
from edutensor.viz.captions.event_groups import log_of
from edutensor.viz.captions.numerals import listed
from edutensor.viz.graph_view import wording
from edutensor.viz.graph_view.boxes import Box, Diagram
from edutensor.viz.graph_view.drawing import Drawing
from edutensor.viz.graph_view.folding import Folding, Group
from edutensor.viz.graph_view.locating import locate
from edutensor.viz.graph_view.outline import Outline
from edutensor.viz.graph_view.sequence import StepSequence
from edutensor.viz.player import Place, View
from edutensor.viz.scene import Scene, device_color, tint
from edutensor.viz.scene.fonts import printable


def graph(rec: Recording, depth: int | None = None, *, primitives: bool = False) -> GraphView:
    """Step through the graph as it grows op by op, in a lane for each device, and back again.

    `depth` is how many levels of modules to open: at 0 the model is one box, at 1 each of its
    children is. Left out, it is chosen to fit a screen. A function that is made of several ops,
    such as `cross_entropy`, is one box, unless `primitives` is true. The fetch of a batch and a
    long loop are always one.
    """
    return GraphView(log_of(rec), depth, primitives)


class GraphView(View):
    """What `viz.graph` returns: a view that can also be written for Graphviz."""

    def __init__(self, log: Log, depth: int | None = None, primitives: bool = False) -> None:
        if depth is not None and (not isinstance(depth, int) or depth < 0):
            raise ValueError(
                f"depth counts levels of modules: give 0, 1, 2 and so on, not {depth!r}."
            )
        outline = Outline(log)
        sequence = StepSequence(Diagram(Folding(outline, depth, primitives)))
        too_deep = range(0 if sequence.is_complete else min(depth or 0, outline.levels))
        for less in reversed(too_deep[1:]):
            if (fewer := StepSequence(Diagram(Folding(outline, less, primitives)))).is_complete:
                sequence = fewer
                for step in {0, len(fewer.steps) - 1}:
                    fewer.steps[step].sentence += (
                        f" Depth {depth} has too many boxes, so this is depth {less}: click a "
                        "module to open it."
                    )
                break
        self._start("graph", sequence)

    def _start(self, title: str, sequence: StepSequence) -> None:
        self._diagram, self._sequence, steps = sequence.diagram, sequence, sequence.steps
        super().__init__(title, [step.sentence for step in steps], [step.moment for step in steps])

    def inside(self, path: str) -> GraphView:
        """The first call of a module, such as `"blocks.3"`, alone, as a click opens it."""
        log, ran = self._diagram.log, self._diagram.outline.ops_in
        calls = log.calls
        modules = [n for n in sorted(ran, reverse=True) if calls[n].kind == "module"]
        paths = {calls[n].path: n for n in modules}
        # Beside other models a path starts with its model's name, which may be left out.
        paths = {calls[n].path.partition(".")[2]: n for n in modules if _is_named(log, n)} | paths
        if path not in paths:
            near = get_close_matches(str(path), paths, cutoff=0)
            hint = f"The nearest are {listed([*map(repr, near)])}." if near else "None did."
            raise ValueError(f"No module with the path {path!r} ran in this recording. {hint}")
        return self._inside(Group(ran[paths[path]], calls[paths[path]], paths[path]))

    def _inside(self, group: Group) -> GraphView:
        assert group.call
        outline, view = self._diagram.outline, object.__new__(GraphView)
        sequence = StepSequence(Diagram(Folding(outline, 0, False, group)))
        view._start(wording.call_name(group.call), sequence)
        return view

    def _draw(self) -> Scene:
        return Drawing(self._sequence, self._inside).scene()

    def _locate(self, finding: Finding) -> Place:
        if finding.event == len(self._diagram.log.events):  # the error that ended the block
            return Place(self.steps - 1)
        _ = self._content  # drawing gives the boxes their targets
        return locate(self._sequence, finding.event, self._inside)

    def _table(self, step: int) -> list[list[str]]:
        sequence = self._sequence
        grads: dict[Box, str] = {}
        for earlier in sequence.steps[: step + 1]:
            grads |= earlier.grads
        rows = []
        for box in self._diagram.boxes:
            if sequence.appears.get(box, step + 1) <= step:
                name, op, _, content = wording.box_text(self._diagram, box)
                tensor = self._diagram.tensor(box)
                kind = wording.kind(tensor) if tensor else ""
                value = content.removeprefix(kind).strip()
                # The last digits of a norm differ between devices, and this text must not.
                grad = re.sub(r" norm [^ ,]+", " ✓", grads.get(box, "")).replace(" ✓,", ",")
                notes = [grad, f"cut by {box.cut}" if box.cut else ""]
                notes.append("saved" if step in sequence.saved.get(box, ()) else "")
                rows.append([name, op, box.device, kind, value, ", ".join(filter(None, notes))])
        return (
            [["tensor", "made by", "device", "shape", "value", "backward"], *rows] if rows else []
        )

    def to_dot(self) -> str:
        """The finished graph in Graphviz's DOT language, with a cluster for each device."""
        boxes = self._diagram.boxes
        ids = {box: f"n{index}" for index, box in enumerate(boxes)}
        grads = {box: text for step in self._sequence.steps for box, text in step.grads.items()}
        lines = ["digraph edutensor {", '  node [shape=box, style="rounded,filled"];']
        for lane, device in enumerate(dict.fromkeys(box.device for box in boxes)):
            color = device_color(device)
            lines += [f"  subgraph cluster_{lane} {{", f"    label={_quoted(device)};"]
            for box in (box for box in boxes if box.device == device):
                name, op, aside, content = wording.box_text(self._diagram, box)
                label = _quoted(
                    " = ".join(filter(None, [name, op])), aside, content, grads.get(box, "")
                )
                lines.append(
                    f'    {ids[box]} [label={label}, color="{color}", fillcolor="{tint(color)}"];'
                )
            lines.append("  }")
        for link in self._diagram.links:
            style = (
                f" [style=dashed, label={_quoted(link.target.cut or 'cut')}]" if link.cut else ""
            )
            lines.append(f"  {ids[link.source]} -> {ids[link.target]}{style};")
        return "\n".join([*lines, "}", ""])


def _is_named(log: Log, call: int) -> bool:
    """Whether the path of a module's call starts with the name of its model."""
    module = log.calls[call].module
    while module is not None and (parent := log.modules[module].parent) is not None:
        module = parent
    return module is not None and bool(log.modules[module].path)


def _quoted(*lines: str) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines if line) + '"'
