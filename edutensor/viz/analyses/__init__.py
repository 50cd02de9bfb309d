"""What went wrong in a recording: plain functions of a log, which draw nothing.

Each result names its event, its tensor or module, and the line of the program. `findings` chooses
those that deserve a reader's attention.
"""
