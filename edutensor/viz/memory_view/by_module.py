"""Memory by module at a device's peak: a bar for each module, stacked by purpose."""

from collections import Counter, defaultdict

from edutensor.recording.units import size_text
from edutensor.viz.captions.modules import OUTSIDE, grouped, modules_of_storages
from edutensor.viz.captions.names import name_span
from edutensor.viz.memory_view.footprint import SHARES, Footprint
from edutensor.viz.panels.frames import heading
from edutensor.viz.scene.blocks import Block, Row, Strip, Table, stacked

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


def module_bars(device: str, shares: dict[str, list[int]]) -> list[Block]:
    most, rows = max(1, *map(sum, shares.values())), []
    for name, sizes in shares.items():
        bars = stacked(
            (nbytes / most, color, f"{title}: {size_text(nbytes)}")
            for (title, color), nbytes in zip(SHARES.items(), sizes, strict=True)
        )
        rows.append(Row([name_span(name), size_text(sum(sizes)), Strip(bars)]))
    return [heading(f"By module, at the peak of {device}"), Table("lrw", rows, dense=True)]
