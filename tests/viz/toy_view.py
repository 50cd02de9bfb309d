"""A small view that needs no recording, for testing the engine by itself."""

from edutensor.viz import View
from edutensor.viz.scene import Scene, colors, since


class Counting(View):
    """Boxes appear one a step, and a label says which is the newest."""

    def __init__(self, names=("zero", "one", "two", "three", "four"), events=None):
        self.names = names
        super().__init__("counting", [f"Here comes {name}." for name in names], events)

    def _draw(self):
        scene = Scene(960, 140)
        for step, name in enumerate(self.names):
            x = 16 + 186 * step
            scene.box(x, 20, 170, 50, fill=colors.PANEL, steps=since(step), hover=f"about {name}")
            scene.text(x + 8, 45, name, width=154, steps=since(step))
            scene.text(16, 110, f"newest: {step}", steps=step)
        return scene

    def _table(self, step):
        return [
            ("name", "step"),
            *((name, str(at)) for at, name in enumerate(self.names[: step + 1])),
        ]
