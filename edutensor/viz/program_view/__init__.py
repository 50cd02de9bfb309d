"""The program of a captured function, pass by pass."""

from edutensor.viz.program_view.view import program

__all__ = ["program"]
