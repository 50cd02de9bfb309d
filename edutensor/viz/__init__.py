"""Views of a recording: pictures in steps, live in a notebook and saved in five formats.

Each view is imported when it is first asked for, so that importing this package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edutensor.viz.broadcast_view import broadcast as broadcast
    from edutensor.viz.compare_view import compare as compare
    from edutensor.viz.conversions_view import conversions as conversions
    from edutensor.viz.device_table import devices as devices
    from edutensor.viz.findings_view import findings as findings
    from edutensor.viz.gradients_view import gradients as gradients
    from edutensor.viz.graph_view import graph as graph
    from edutensor.viz.kernel_view import kernel as kernel
    from edutensor.viz.memory_view import memory as memory
    from edutensor.viz.placement_view import placement as placement
    from edutensor.viz.player import View as View
    from edutensor.viz.program_view import program as program
    from edutensor.viz.strides_view import strides as strides
    from edutensor.viz.tabs_view import tabs as tabs
    from edutensor.viz.timeline_view import timeline as timeline
    from edutensor.viz.training_view import training as training
    from edutensor.viz.what_if_view import what_if as what_if

_MODULES = {
    "View": "player",
    "broadcast": "broadcast_view",
    "compare": "compare_view",
    "conversions": "conversions_view",
    "devices": "device_table",
    "findings": "findings_view",
    "gradients": "gradients_view",
    "graph": "graph_view",
    "kernel": "kernel_view",
    "memory": "memory_view",
    "placement": "placement_view",
    "program": "program_view",
    "strides": "strides_view",
    "tabs": "tabs_view",
    "timeline": "timeline_view",
    "training": "training_view",
    "what_if": "what_if_view",
}

if not TYPE_CHECKING:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"there is no view {name!r}; there are {', '.join(_MODULES)}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return list(_MODULES)
