"""The earlier name of `edutensor.recording.log`."""

from edutensor.recording.log import *  # noqa: F403
