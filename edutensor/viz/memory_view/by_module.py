"""Memory by module at a device's peak: a bar for each module, stacked by purpose."""

from collections import Counter, defaultdict

from edutensor.recording.units import size_text
from edutensor.viz.captions.modules import OUTSIDE, grouped, modules_of_storages
from edutensor.viz.captions.names import draw_name
from edutensor.viz.memory_view.footprint import SHARES, Footprint
from edutensor.viz.scene import Scene

_MOST_ROWS = 12


def shares_by_module(each: Footprint) -> dict[str, list[int]]:
    """The bytes of each share, for each group of layers. Empty if there are not several."""
    log, alive = each.log, each.live_storages(each.peak)
    modules, weights = modules_of_storages(log), Counter[int]()
    for number, _ in alive:
        if number in modules:
            weights[modules[number]] += log.storages[number].nbytes
    if len(weights) < 2:
        return {}
    groups = grouped(log, weights, _MOST_ROWS)
    rows = defaultdict(lambda: [0] * len(SHARES), {x: [0] * len(SHARES) for x in groups.values()})
    for number, share in alive:
        row = groups[modules[number]] if number in modules else OUTSIDE
        rows[row][share] += log.storages[number].nbytes
    return rows


def draw_modules(scene: Scene, device: str, rows: dict[str, list[int]], top: float) -> float:
    """Returns the y of the bottom."""
    scene.text(16, top + 10, f"By module, at the peak of {device}", size=15, bold=True, width=900)
    scale = 620 / max(1, *map(sum, rows.values()))
    for row, (name, sizes) in enumerate(rows.items()):
        y = top + 34 + 21 * row
        draw_name(scene, 16, y, name, 200)
        parts = [
            (nbytes * scale, color, f"{title}: {size_text(nbytes)}")
            for (title, color), nbytes in zip(SHARES.items(), sizes, strict=True)
        ]
        scene.text(scene.bar(224, y - 8, 16, parts) + 8, y, size_text(sum(sizes)), width=96)
    return top + 34 + 21 * len(rows)
