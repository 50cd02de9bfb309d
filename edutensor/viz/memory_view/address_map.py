"""Where a device's blocks lie, as a strip of addresses.

A request that the device refused is drawn under the strip, to the same scale, beside the largest
hole that there was.
"""

from bisect import bisect_left
from collections.abc import Callable

from edutensor.recording.log import Refusal
from edutensor.recording.units import size_text
from edutensor.viz.captions.storage_labels import StorageLabels
from edutensor.viz.memory_view.chart import END, LEFT, SHARE_COLORS
from edutensor.viz.memory_view.footprint import REST, Footprint
from edutensor.viz.scene import Scene, colors, measure, tint

_MOST_BLOCKS = 700


def draw_map(
    scene: Scene,
    each: Footprint,
    labels: StorageLabels,
    moments: list[int],
    refusals: dict[int, Refusal],
    top: float,
) -> float:
    """The strip at each step's moment, and the refusals at their steps. Returns its bottom."""
    storages, last = each.log.storages, len(moments) - 1
    blocks = []
    for number, share, first, stop in each.stretches:
        steps = list(range(*(bisect_left(moments, m, hi=last) for m in (first, stop))))
        if first <= moments[-1] < stop:
            steps.append(last)
        if steps and (address := storages[number].address) is not None:
            blocks.append((address, storages[number].nbytes, share, steps, labels.name(number)))
    known = {
        storage.address
        for storage in storages
        if storage.born is None and storage.device == each.device.name
    }
    blocks += [
        (address, nbytes, REST, list(range(last + 1)), "older than the recording")
        for address, nbytes, state in each.device.regions[:_MOST_BLOCKS]
        if state == "used" and address not in known
    ]
    span = max(
        [
            1,
            *(address + nbytes for address, nbytes, *_ in blocks),
            *(r.capacity or 0 for r in refusals.values()),
        ]
    )
    # A capacity can be changed. The one that counts is that at which a request was refused.
    capacity = max((r.capacity or 0 for r in refusals.values()), default=each.device.capacity or 0)
    if capacity <= 4 * span:
        span = max(span, capacity)

    def x_of(address: float) -> float:
        return LEFT + (END - LEFT) * min(address / span, 1)

    y = top + 22
    title = f"Addresses 0 to {size_text(span)} of {each.device.name}"
    if capacity > span:
        title += f", which has {size_text(capacity)}"
    if len(blocks) > _MOST_BLOCKS:
        title += ". The smallest blocks are left out"
    scene.text(LEFT, top + 8, title, size=13, color=colors.MUTED, width=END - LEFT)
    scene.box(
        LEFT,
        y,
        END - LEFT,
        30,
        fill=colors.BACKGROUND,
        edge=colors.MUTED,
        thickness=1,
        hover="free",
    )
    for address, nbytes, share, steps, name in sorted(blocks, key=lambda b: -b[1])[:_MOST_BLOCKS]:
        x, width = x_of(address), x_of(address + nbytes) - x_of(address)
        hover = f"{name}: {nbytes:,} bytes at address {address:,}"
        scene.box(
            x,
            y,
            width,
            30,
            fill=tint(SHARE_COLORS[share], 0.4),
            edge=SHARE_COLORS[share],
            thickness=1,
            steps=steps,
            hover=hover,
        )
        if width > min(measure(name, 13) + 8, 70):
            scene.text(
                x + width / 2, y + 15, name, size=13, align="center", width=width - 8, steps=steps
            )
    for step, refusal in refusals.items():
        _draw_refusal(scene, refusal, step, x_of, y)
    return y + 40 + 30 * bool(refusals)


def _draw_refusal(
    scene: Scene, refusal: Refusal, step: int, x_of: Callable[[float], float], y: float
) -> None:
    holes = sorted((r for r in refusal.regions if r[2] != "used"), key=lambda region: -region[1])
    for address, nbytes, state in holes[:40]:
        x, width, text = (
            x_of(address),
            x_of(address + nbytes) - x_of(address),
            f"{size_text(nbytes)} {state}",
        )
        fill = colors.MARKER if state == "free" else colors.FAINT
        scene.box(x, y + 1, width, 28, fill=fill, steps=step, hover=text)
        for label in (text, size_text(nbytes)):
            if measure(label, 13) + 6 < width:
                scene.text(x + width / 2, y + 15, label, size=13, align="center", steps=step)
                break
    width = max(x_of(refusal.nbytes) - LEFT, 2)
    x = min(x_of(holes[0][0]) if holes else LEFT, END - width)
    scene.box(
        x,
        y + 36,
        width,
        24,
        fill=tint(colors.ERROR, 0.2),
        edge=colors.ERROR,
        thickness=2,
        dashed=True,
        steps=step,
    )
    text = f"refused: {size_text(refusal.nbytes)}"
    if refusal.capacity and refusal.nbytes > refusal.capacity:
        text += f", which is {refusal.nbytes / refusal.capacity:,.3g} times this strip"
    needed = measure(text, bold=True) + 16
    left = (
        x + (width - needed) / 2
        if needed < width
        else x + width
        if x + width + needed < END
        else x - needed
    )
    scene.text(max(left, 0) + 8, y + 48, text, bold=True, color=colors.ERROR, width=800, steps=step)
