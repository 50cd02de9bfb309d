"""What went wrong in a recording: plain functions of a log, which draw and word nothing.

Each finding names its event, its tensor or module, and the line of the program.
"""
