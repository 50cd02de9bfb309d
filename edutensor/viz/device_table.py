"""The devices of this machine as a table, with the cause and the fix of whatever is unavailable.

It is the picture of what `edutensor doctor` prints.
"""

from collections.abc import Sequence

from edutensor.diagnosis import Diagnosis, Problem, diagnose
from edutensor.recording.units import count
from edutensor.viz.panels.frames import device_badge
from edutensor.viz.player import View
from edutensor.viz.scene import colors, tint
from edutensor.viz.scene.blocks import Block, Column, Row, Span, Table, Text

__all__ = ["devices"]

_HEADINGS = ("device", "kind", "memory", "dtypes", "name", "plugin", "self-test")
_MOST_LINES = 12


class _DeviceTable(View):
    def __init__(self, diagnosis: Diagnosis) -> None:
        self.diagnosis = diagnosis
        working = [d.device for p in diagnosis.plugins for d in p.devices if not d.problem]
        sentence = f"Ready to use: {', '.join(working) or 'nothing'}."
        if diagnosis.problems:
            sentence += f" Unavailable: {', '.join(name for name, _ in diagnosis.problems)}."
        super().__init__("devices", [sentence])

    def _table(self, step: int) -> Sequence[Sequence[str]]:
        return [[line] for line in self.diagnosis.listing().splitlines()]

    def _draw(self) -> Block:
        """One table of devices, and under it a panel for whatever is unavailable."""
        rows, problems = [], []
        for plugin in self.diagnosis.plugins:
            origin = [
                Span(f"plugin {plugin.name}"),
                Span(f"from {plugin.origin}", color=colors.MUTED),
            ]
            if plugin.problem:
                problems.append(_problem(origin, plugin.problem))
            for device in plugin.devices:
                name, *cells = device.cells()
                verdict = Span("✓ passed")
                if device.problem:
                    verdict = Span("✗ failed", color=colors.ERROR, bold=True)
                    problems.append(_problem([device_badge(name)], device.problem))
                source = Text(plugin.name, origin[1])
                rows.append(Row([device_badge(name), *cells, source, verdict]))
        return Column([Table("llrlllr", rows, _HEADINGS), *problems])


def _problem(subject: list[Span], problem: Problem) -> Column:
    heading = Span(
        f"Unavailable. The step that failed: {problem.step}", color=colors.ERROR, bold=True
    )
    lines = problem.reason.splitlines()
    if more := len(lines[_MOST_LINES:]):
        lines[_MOST_LINES:] = [f"… and {count(more, 'more line')}, which the view's text() has."]
    fix = Text(Span("Fix:", bold=True), problem.fix)
    blocks = [Text(*subject), Text(heading), Text("\n".join(lines)), fix]
    return Column(blocks, fill=tint(colors.ERROR, 0.05), edge=colors.ERROR)


def devices() -> View:
    """Every plugin and device, and for whatever is unavailable, the step that failed and a fix.

    Each installed plugin is loaded and tried in a process of its own, which takes a few seconds.
    """
    return _DeviceTable(diagnose())
