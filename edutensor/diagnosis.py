"""`diagnose` reports, as plain data, which devices work and how to fix the unavailable ones."""

from edutensor.testing.diagnosis import diagnose
from edutensor.testing.findings import DeviceFinding, Diagnosis, PluginFinding, Problem

__all__ = ["DeviceFinding", "Diagnosis", "PluginFinding", "Problem", "diagnose"]
