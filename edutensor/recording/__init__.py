"""A recorder listens to the core's events, and a `Recording` keeps them as plain data."""
