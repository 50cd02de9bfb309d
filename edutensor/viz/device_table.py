"""The devices of this machine as a table, with the cause and the fix of whatever is unavailable.

It is the picture of what `edutensor doctor` prints.
"""

from collections.abc import Sequence

from edutensor.diagnosis import DeviceFinding, Diagnosis, PluginFinding, Problem, diagnose
from edutensor.viz.player import View
from edutensor.viz.scene import WIDTH, Scene, colors, device_color, tint

__all__ = ["devices"]

_COLUMNS = {"device": 28, "kind": 180, "memory": 274, "dtypes": 364, "name": 560, "self-test": 858}
_RIGHT = WIDTH - 16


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

    def _draw(self) -> Scene:
        scene = Scene()
        for heading, x in _COLUMNS.items():
            scene.text(x, 20, heading, color=colors.MUTED, bold=True)
        y = 38.0
        for plugin in self.diagnosis.plugins:
            y = _draw_plugin(scene, y, plugin) + 6
        scene.height = y + 4
        return scene


def _draw_plugin(scene: Scene, y: float, plugin: PluginFinding) -> float:
    """Each of these functions draws downwards from `y`, and returns where it stopped."""
    scene.box(16, y, _RIGHT - 16, 28, fill=colors.PANEL, radius=4)
    x = 28 + scene.text(28, y + 14, f"plugin {plugin.name}", bold=True, width=400)
    scene.text(x + 10, y + 14, f"from {plugin.origin}", color=colors.MUTED, width=_RIGHT - x - 20)
    y += 32
    if plugin.problem:
        y = _draw_problem(scene, y, plugin.problem)
    for device in plugin.devices:
        y = _draw_device(scene, y, device)
    return y


def _draw_device(scene: Scene, y: float, device: DeviceFinding) -> float:
    name, *cells = device.cells()
    first, *lefts = _COLUMNS.values()
    scene.badge(first, y + 15, name, device_color(name), width=lefts[0] - first - 10)
    bottom = y + 30
    for cell, left, right in zip(cells, lefts, lefts[1:], strict=False):
        bottom = max(bottom, scene.paragraph(left, y + 5, right - left - 12, cell, lines=3) + 5)
    if device.problem:
        scene.text(lefts[-1], y + 15, "✗ failed", color=colors.ERROR, bold=True)
        return _draw_problem(scene, bottom + 2, device.problem)
    scene.text(lefts[-1], y + 15, "✓ passed")
    return bottom


def _draw_problem(scene: Scene, top: float, problem: Problem) -> float:
    left, width = 44, _RIGHT - 56
    if not problem.is_fault:
        return scene.paragraph(28, top + 5, width, f"{problem.reason} {problem.fix}") + 4
    heading = f"Unavailable. The step that failed: {problem.step}"
    scene.text(left, top + 13, heading, color=colors.ERROR, bold=True, width=width)
    y = scene.paragraph(left, top + 25, width, problem.reason, lines=12)
    scene.text(left, y + 13, "Fix:", bold=True)
    y = scene.paragraph(left + 36, y + 3, width - 36, problem.fix) + 4
    scene.box(28, top + 2, 4, y - top - 4, fill=tint(colors.ERROR, 0.8))
    return y


def devices() -> View:
    """Every plugin and device, and for whatever is unavailable, the step that failed and a fix.

    Each installed plugin is loaded and tried in a process of its own, which takes a few seconds.
    """
    return _DeviceTable(diagnose())
