"""Small images of handwritten digits, which come with edutensor. See `digits-licence.txt`."""

from pathlib import Path

import numpy as np

from edutensor.datasets.examples import Examples, on_device
from edutensor.registry import DeviceLike


def digits(train: bool | None = None, *, device: DeviceLike | None = None) -> Examples:
    """1,797 images of 8×8 pixels from 0 to 1, as rows of 64, and the digit that each shows.

    `train=False` gives every fifth of them, 360 images, and `train=True` the other 1,437.
    """
    if not isinstance(train, bool | None):
        raise TypeError(f"train is True, False, or None for all the images, not {train!r}.")
    table = np.loadtxt(Path(__file__).with_name("digits.csv.gz"), np.uint8, delimiter=",")
    if train is not None:
        table = table[(np.arange(len(table)) % 5 != 0) == train]
    return on_device(table[:, :-1] / 16, table[:, -1], device)
