"""The checks of the project "Kernels". Each takes the project's folder."""

from edutensor.projects.kernels.checks import STAGES, device, digits, race, stage, view

__all__ = ["STAGES", "device", "digits", "race", "stage", "view"]
