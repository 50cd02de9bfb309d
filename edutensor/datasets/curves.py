"""Points in the plane whose classes no straight line can part, so that a hidden layer is needed."""

import numpy as np

from edutensor.datasets.examples import Examples, on_device
from edutensor.ops.host_room import check_room
from edutensor.ops.sampling import Generator, stream
from edutensor.registry import DeviceLike


def _along_curves(n: int, classes: int, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """The label of each point, and how far along its class's curve it lies, from 0 to 1."""
    if n < 0 or classes < 1 or not noise >= 0:
        raise ValueError(
            f"n and noise must be 0 or more and classes at least 1, not {n}, {noise} and {classes}."
        )
    check_room(n, 80)  # a point is ten numbers of 8 bytes, with the steps on the way
    return np.arange(n) % classes, np.linspace(0, 1, n)


def _scattered(
    points: np.ndarray,
    labels: np.ndarray,
    noise: float,
    generator: Generator | None,
    device: DeviceLike | None,
) -> Examples:
    random = stream(generator)
    order = random.permutation(len(labels))
    offsets = random.normal(points.size, points.dtype, std=noise).reshape(-1, 2)
    return on_device(points.T[order] + offsets, labels[order], device)


def moons(
    n: int = 200,
    noise: float = 0.1,
    *,
    generator: Generator | None = None,
    device: DeviceLike | None = None,
) -> Examples:
    """`n` points of shape `(n, 2)` on two interlocking half circles, in random order."""
    labels, along = _along_curves(n, 2, noise)
    x, y = np.cos(np.pi * along), np.sin(np.pi * along)
    return _scattered(np.where(labels, [1 - x, 0.5 - y], [x, y]), labels, noise, generator, device)


def spirals(
    n: int = 300,
    noise: float = 0.03,
    classes: int = 3,
    *,
    generator: Generator | None = None,
    device: DeviceLike | None = None,
) -> Examples:
    """`n` points of shape `(n, 2)` on one spiral arm for each class, in random order."""
    labels, along = _along_curves(n, classes, noise)
    radius, angle = 0.1 + 0.9 * along, 2 * np.pi * (labels / classes + 0.75 * along)
    points = radius * np.array([np.cos(angle), np.sin(angle)])
    return _scattered(points, labels, noise, generator, device)
