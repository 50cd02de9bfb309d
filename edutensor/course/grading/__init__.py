"""Marks a class's notebooks. nbgrader runs and scores them; this does the gathering."""
