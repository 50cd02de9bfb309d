"""Memory that comes from elsewhere: numpy, DLPack, any buffer, and checkpoint files."""
