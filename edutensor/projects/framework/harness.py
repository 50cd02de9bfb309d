"""The stages of the project, and what their checks share."""

from __future__ import annotations

from typing import Any

import numpy as np

import edutensor as et
from edutensor.projects.framework.bridge import stored_in_reverse
from edutensor.projects.stages import Code, Stages

stages = Stages("arrays", "autograd", "layers")


def random_array(code: Code, *shape: int) -> Any:
    """An Array of random values that is not contiguous."""
    return stored_in_reverse(code, np.flip(et.randn(shape, dtype=et.float64).numpy()))
