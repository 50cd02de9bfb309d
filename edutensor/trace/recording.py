"""The earlier name of `edutensor.recording.core`."""

from edutensor.recording.core import *  # noqa: F403
