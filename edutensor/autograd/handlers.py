"""Puts handlers on the core's stack, and reports the events that the core does not know.

A handler is any object with methods that are named after events. These get `run` first, and must
call it once and return its result:

    op(op, args)                         an `Op` runs
    call(name, args)                     a function marked `traced` runs, such as `add_` or `zeros`
    user_code(name, args)                a `Function` runs, or a checkpoint recomputes
    module(module)                       a module's forward runs
    hook(hook, args)                     a forward hook or pre-hook of a module runs
    fetch(loader)                        a `DataLoader` makes one batch
    replayed(line, reads, writes)        a captured step makes one of its launches
    move(tensor, path, role)             `Module.to` converts one tensor
    kernel(name, out, inputs, cause)     a kernel is launched; `inputs` are arrays and numbers
    copy(source, target, cause)          bytes change device; a fourth fact, False, if not blocking
    wait(device, cause)                  the host waits for a device
    walk(walk)                           a backward pass runs
    derivative(node)                     a node passes its gradient on

`autocast` alone may run an op again on other arguments, in place of `run`. So it keeps its handler
first on the stack, where no other has heard of the op yet.

These are only told:

    allocated(storage), freed(serial), refused(device, nbytes)
    uploading(out, values), reading(cause)       the host gives values to an array, or reads one
    cast_on_host(source, target)                 data changes dtype before it becomes a tensor
    reached(objects)                             what a captured step uses, in pairs with names
    replaying(workspace, results, changed)       it starts, with the storages that it will write
    reused(tensor)                               `autocast` uses its earlier cast of a weight
    function_node(node)                          a `Function` has added its node to the graph
    contribution(node, grad, total)              a gradient has reached a node's sum
    stored(node, tensor)                         a sum has gone into `tensor.grad`
    role(tensor, role), access(name, tensors)    what a tensor is for, and who reads or clears it
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from edutensor.core.events import intercept, state

if TYPE_CHECKING:
    from edutensor.capturing.tracer import Tracer

P = ParamSpec("P")
T = TypeVar("T")


def push(handler: object) -> None:
    state.handlers += (handler,)


def remove(handler: object) -> None:
    """Take a handler off this thread's stack. It need not be the latest, or be there at all."""
    state.handlers = tuple(each for each in state.handlers if each is not handler)


@contextmanager
def handled_by(handler: object) -> Iterator[None]:
    try:
        push(handler)
        yield
    finally:
        remove(handler)


def without(handler: object, run: Callable[[], T]) -> T:
    """Do some work that one handler must not see. It keeps its place on the stack."""
    place = state.handlers.index(handler)
    try:
        remove(handler)
        return run()
    finally:
        state.handlers = (*state.handlers[:place], handler, *state.handlers[place:])


def needs_every_op() -> bool:
    """Whether a handler changes or checks ops, so that no shortcut may skip one."""
    return any(hasattr(handler, "needs_every_op") for handler in state.handlers)


def capturing() -> Tracer | None:
    """The handler of `capture`, if a step is being traced."""
    for handler in state.handlers:
        if hasattr(handler, "on_host"):
            return handler  # type: ignore[return-value]
    return None


def traced(function: Callable[P, T]) -> Callable[P, T]:
    """Report each call of a function as one op, under the function's name."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if state.handlers:
            run = functools.partial(function, *args, **kwargs)
            return intercept("call", run, function.__name__, [*args, *kwargs.values()])
        return function(*args, **kwargs)

    return call
