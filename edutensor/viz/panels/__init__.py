"""Pieces of picture that several views draw: frames for devices and code, and grids of cells."""
