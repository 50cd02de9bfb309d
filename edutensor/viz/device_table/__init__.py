"""`viz.devices`: the devices of this machine, and what is wrong with any."""

from edutensor.viz.device_table.view import devices

__all__ = ["devices"]
