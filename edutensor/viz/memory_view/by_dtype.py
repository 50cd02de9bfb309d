"""The saved activations by dtype, where 16-bit floats have made them smaller."""

from collections import Counter
from typing import NamedTuple

from edutensor.recording.units import size_text
from edutensor.viz.captions.storage_labels import StorageLabels
from edutensor.viz.memory_view.footprint import SAVED, SHARES, Footprint
from edutensor.viz.scene import Scene, tint

_HALVES = ("float16", "bfloat16")
_LEFT, _WIDTH = 224.0, 520.0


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


def draw_dtypes(scene: Scene, sizes: Sizes, top: float) -> float:
    """A bar for each dtype, with the outline that it would have in float32. Returns the bottom."""
    scene.text(16, top + 10, "Saved activations by dtype, at their most", size=15, bold=True)
    scale = _WIDTH / max((sizes.saved | sizes.in_float32).values())
    color, y = SHARES["saved activations"], top + 12
    for dtype, nbytes in sizes.saved.most_common():
        y, width, text = y + 22, max(2, nbytes * scale), size_text(nbytes)
        wide = sizes.in_float32[dtype]
        scene.text(16, y, dtype)
        if dtype in _HALVES:
            ghost = tint(color, 0.1)
            scene.box(
                _LEFT, y - 8, wide * scale, 16, fill=ghost, edge=color, thickness=1, dashed=True
            )
            text += f", not {size_text(wide)}"
        scene.box(_LEFT, y - 8, width, 16, fill=color)
        end = _LEFT + max(width, wide * scale)
        scene.text(end + 8, y, text, width=936 - end)
    return y + 21
