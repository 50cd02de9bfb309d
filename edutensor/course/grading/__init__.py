"""Marks a class's notebooks. nbgrader runs and scores them; this package does the rest."""
