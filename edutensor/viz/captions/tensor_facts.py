"""Facts about a recorded tensor, from its values or from their statistics."""

import math
from typing import Any

from edutensor.recording.log import TensorInfo
from edutensor.viz.captions.numerals import aligned, number


def _not_finite_counts(tensor: TensorInfo) -> tuple[int, int]:
    if tensor.statistics:
        return tensor.statistics.nans, tensor.statistics.infinities
    values = tensor.values or ()
    return sum(map(math.isnan, values)), sum(map(math.isinf, values))


def not_finite(*tensors: TensorInfo) -> str:
    """The worst non-finite value in the tensors: "NaN", "inf" or nothing."""
    counts = list(map(_not_finite_counts, tensors))
    if any(nans for nans, _ in counts):
        return "NaN"
    return "inf" if any(infinities for _, infinities in counts) else ""


def is_worse(result: str, given: str) -> bool:
    """Whether something that `not_finite` found is new. Infinities can turn into NaN."""
    order = ("", "inf", "NaN")
    return order.index(result) > order.index(given)


def norm(tensor: TensorInfo) -> float | None:
    """The Euclidean norm, if it is known."""
    if found := not_finite(tensor):
        return float(found)
    if tensor.values is not None:
        return math.hypot(*tensor.values)
    return tensor.statistics.norm if tensor.statistics else None


def card(title: str, tensor: TensorInfo, is_gradient: bool = False) -> dict[str, Any]:
    """A section of the inspector: `Card` in `inspector.js`."""
    size, found = math.prod(tensor.shape), tensor.statistics
    nans, infinities = _not_finite_counts(tensor)
    odd = [f"{n:,} {kind}" for n, kind in ((nans, "NaN"), (infinities, "infinite")) if n]
    result = {
        "title": title,
        "is_gradient": is_gradient,
        "alarm": f"{' and '.join(odd)} of {size:,}" if odd else "",
        "lines": [] if found else ["not recorded" if size else "no elements"],
        "facts": [],
        "histogram": [],
        "ends": ["", ""],
        "thumbnail": None,
    }
    if tensor.values:
        result["lines"] = aligned(tensor.values, tensor.shape)
    if found and found.histogram:
        ends = [number(found.low), number(found.high)]
        zeros = "<1%" if 0 < found.zeros < size / 100 else f"{found.zeros / size:.0%}"
        figures = [*ends, number(found.mean), number(found.norm), zeros]
        facts = list(zip(("min", "max", "mean", "norm", "zeros"), figures, strict=True))
        result.update(facts=facts, histogram=found.histogram, ends=ends)
    if found and (picture := found.thumbnail):
        result["thumbnail"] = {name: getattr(picture, name) for name in picture.__slots__}
    return result
