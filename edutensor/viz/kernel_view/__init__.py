"""A kernel's work-items, and what each reads and writes from barrier to barrier."""

from edutensor.viz.kernel_view.view import kernel

__all__ = ["kernel"]
