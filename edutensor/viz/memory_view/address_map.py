"""Where a device's blocks lie, as a strip of addresses.

A request that the device refused is drawn under the strip, to the same scale, beside the largest
hole that there was.
"""

from bisect import bisect_left
from typing import Any

from edutensor.recording.log import Refusal
from edutensor.recording.units import size_text
from edutensor.viz.captions.storage_labels import StorageLabels
from edutensor.viz.memory_view.chart import SHARE_COLORS
from edutensor.viz.memory_view.footprint import REST, Footprint
from edutensor.viz.scene import colors, tint
from edutensor.viz.scene.blocks import Block, Deck, Meter, Span, Strip, Text

_MOST_BLOCKS = 700
_LEAST_NAMED = 0.03  # of the strip. No frame has room for the name of a smaller block


def address_map(
    each: Footprint, labels: StorageLabels, moments: list[int], refusals: dict[int, Refusal]
) -> list[Block]:
    """The strip at each step's moment, and the refusals at their steps."""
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

    def meter(address: int, nbytes: int, fill: str, label: str, **more: Any) -> Meter:
        start = min(address / span, 1)
        share = min(nbytes / span, 1 - start)
        return Meter(share, fill, start, label=label if share > _LEAST_NAMED else "", **more)

    title = f"Addresses 0 to {size_text(span)} of {each.device.name}"
    if capacity > span:
        title += f", which has {size_text(capacity)}"
    if len(blocks) > _MOST_BLOCKS:
        title += ". The smallest blocks are left out"
    bars = [Meter(1, colors.BACKGROUND, hover="free", edge=colors.MUTED)]
    for address, nbytes, share, steps, name in sorted(blocks, key=lambda b: -b[1])[:_MOST_BLOCKS]:
        color, hover = SHARE_COLORS[share], f"{name}: {nbytes:,} bytes at address {address:,}"
        fill = tint(color, 0.4)
        bars.append(meter(address, nbytes, fill, name, edge=color, hover=hover, steps=steps))
    requests, notes = [], []
    for step, refusal in refusals.items():
        holes = sorted((r for r in refusal.regions if r[2] != "used"), key=lambda r: -r[1])
        for address, nbytes, state in holes[:40]:
            fill = colors.MARKER if state == "free" else colors.FAINT
            text = f"{size_text(nbytes)} {state}"
            bars.append(meter(address, nbytes, fill, text, hover=text, steps=step))
        text = f"refused: {size_text(refusal.nbytes)}"
        if refusal.capacity and refusal.nbytes > refusal.capacity:
            text += f", which is {refusal.nbytes / refusal.capacity:,.3g} times this strip"
        start = max(0, min(holes[0][0] if holes else 0, span - refusal.nbytes))
        fill = tint(colors.ERROR, 0.2)
        requests.append(meter(start, refusal.nbytes, fill, "", edge=colors.ERROR, steps=step))
        notes.append(Text(Span(text, bold=True, color=colors.ERROR, key=fill), steps=step))
    strips: list[Block] = [Text(Span(title, color=colors.MUTED), size=13), Strip(bars, 30)]
    return [*strips, Strip(requests, 20), Deck(notes)] if refusals else strips
