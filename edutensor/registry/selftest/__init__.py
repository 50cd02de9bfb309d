"""Tries a device before it is trusted, in a process that may be lost.

A bad driver can give wrong numbers, abort the process or hang. So `kernels` compares a few kernels
with numpy, `child` does that in a new process, `parent` watches that process, and `verdicts` keeps
what came of it. None of this is imported until a plugin asks for it, or `edutensor doctor` runs.
"""
