"""Which devices work on this machine, and what to do about the others.

`diagnose` gives the answer as plain data, which `edutensor doctor` and `viz.devices` both show.
"""

from edutensor.diagnosis.findings import DeviceFinding, Diagnosis, PluginFinding, Problem
from edutensor.diagnosis.plugin_check import diagnose

__all__ = ["DeviceFinding", "Diagnosis", "PluginFinding", "Problem", "diagnose"]
