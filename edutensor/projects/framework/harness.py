"""The stages of the project, and what their checks share."""

from __future__ import annotations

from typing import Any

import numpy as np

import edutensor as et
from edutensor.projects.framework.bridge import from_numpy
from edutensor.projects.stages import Code, Stages

stages = Stages("arrays", "autograd", "layers")


def random_array(code: Code, *shape: int) -> Any:
    """Random values that lie in reverse, so that code which ignores strides is caught."""
    values = et.randn(shape, dtype=et.float64).numpy().copy()
    return from_numpy(code, np.flip(values) if shape else values, values.reshape(-1))
