"""The saved activations by dtype, where 16-bit floats have made them smaller."""

from collections import Counter
from typing import NamedTuple

from edutensor.recording.units import size_text
from edutensor.viz.captions.storage_labels import StorageLabels
from edutensor.viz.memory_view.footprint import SAVED, SHARES, Footprint
from edutensor.viz.panels.frames import heading
from edutensor.viz.scene import tint
from edutensor.viz.scene.blocks import Block, Meter, Row, Strip, Table

_HALVES = ("float16", "bfloat16")


class Sizes(NamedTuple):
    """Bytes by dtype."""

    saved: Counter[str]
    in_float32: Counter[str]
    """A cast of a weight or of data counts nothing here, as float32 would need no copy."""


def saved_by_dtype(each: Footprint, labels: StorageLabels) -> Sizes | None:
    """The bytes that are saved when the most is. None if none of them are in 16-bit floats."""
    casts = (e for e in each.log.events if e.kind == "cast" and e.reads[0].dtype == "float32")
    copies = {e.writes.storage for e in casts if e.writes and e.reads[0].storage in each.lasting}
    sizes = Sizes(Counter(), Counter())
    for number, share in each.live_storages(int(each.shares[SAVED].argmax())):
        if share == SAVED and number in labels.arrays:
            dtype, nbytes = labels.arrays[number].dtype, each.log.storages[number].nbytes
            sizes.saved[dtype] += nbytes
            if dtype not in _HALVES:
                sizes.in_float32[dtype] += nbytes
            elif number not in copies:
                sizes.in_float32[dtype] += 2 * nbytes
    return sizes if any(sizes.saved[dtype] for dtype in _HALVES) else None


def saving(sizes: Sizes | None) -> str:
    """A sentence, after a space."""
    if not sizes:
        return ""
    now, wide = (size_text(each.total()) for each in sizes)
    return f" Saved activations reach {now}. In float32 they would take {wide}."


def dtype_bars(sizes: Sizes) -> list[Block]:
    """A bar for each dtype, with the outline that it would have in float32."""
    most = max((sizes.saved | sizes.in_float32).values()) or 1
    color, rows = SHARES["saved activations"], []
    for dtype, nbytes in sizes.saved.most_common():
        bars, text = [Meter(nbytes / most, color)], size_text(nbytes)
        if dtype in _HALVES:
            bars.insert(0, Meter(sizes.in_float32[dtype] / most, tint(color, 0.1), edge=color))
            text += f", not {size_text(sizes.in_float32[dtype])}"
        rows.append(Row([dtype, text, Strip(bars)]))
    return [heading("Saved activations by dtype, at their most"), Table("lrw", rows, dense=True)]
