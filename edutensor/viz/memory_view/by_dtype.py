"""The saved activations by dtype, where 16-bit floats have made them smaller."""

from collections import Counter

from edutensor.recording.units import size_text
from edutensor.viz.captions.storage_labels import StorageLabels
from edutensor.viz.memory_view.footprint import SAVED, SHARES, Footprint
from edutensor.viz.scene import Scene, tint

_HALVES = ("float16", "bfloat16")
_LEFT, _WIDTH = 224.0, 520.0


def saved_by_dtype(each: Footprint, labels: StorageLabels) -> Counter[str]:
    """The bytes that are saved when the most is. Empty if none of them are in 16-bit floats."""
    sizes = Counter[str]()
    for number, share in each.live_storages(int(each.shares[SAVED].argmax())):
        if share == SAVED and number in labels.arrays:
            sizes[labels.arrays[number].dtype] += each.log.storages[number].nbytes
    return sizes if _narrow(sizes) else Counter()


def _narrow(sizes: Counter[str]) -> int:
    return sum(sizes[dtype] for dtype in _HALVES)


def saving(sizes: Counter[str]) -> str:
    """A sentence, after a space."""
    if not sizes:
        return ""
    now, wide = size_text(sizes.total()), size_text(sizes.total() + _narrow(sizes))
    return f" Saved activations reach {now}. In float32 the same tensors would take {wide}."


def draw_dtypes(scene: Scene, sizes: Counter[str], top: float) -> float:
    """A bar for each dtype, with the outline that it would have in float32. Returns the bottom."""
    scene.text(16, top + 10, "Saved activations by dtype, at their most", size=15, bold=True)
    scale = _WIDTH / max(n * (1 + (dtype in _HALVES)) for dtype, n in sizes.items())
    color, y = SHARES["saved activations"], top + 12
    for dtype, nbytes in sizes.most_common():
        y, width, text = y + 22, max(2, nbytes * scale), size_text(nbytes)
        scene.text(16, y, dtype)
        if dtype in _HALVES:
            ghost = tint(color, 0.1)
            scene.box(_LEFT, y - 8, 2 * width, 16, fill=ghost, edge=color, thickness=1, dashed=True)
            text += f", not {size_text(2 * nbytes)}"
        scene.box(_LEFT, y - 8, width, 16, fill=color)
        end = _LEFT + width * (1 + (dtype in _HALVES))
        scene.text(end + 8, y, text, width=936 - end)
    return y + 21
