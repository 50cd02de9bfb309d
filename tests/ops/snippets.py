"""Runs a line of Python. Tables of ops are kept as text, which also makes each test's name."""

import functools


@functools.cache
def compiled(source):
    """The statements before the last semicolon, and the expression after it."""
    statements, _, result = source.rpartition("; ")
    return compile(statements, source, "exec"), compile(result, source, "eval")


def run(source, names):
    statements, result = compiled(source)
    names = dict(names)
    exec(statements, names)
    return eval(result, names)


def names_in(source):
    return {name for code in compiled(source) for name in code.co_names}
