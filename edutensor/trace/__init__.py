"""Recording: the core reports what it does, and a `Recording` keeps that as plain data."""
