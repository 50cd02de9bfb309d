"""What `capture` says when a replay could give a stale number."""

from edutensor.core.errors import Position
from edutensor.core.events import caller


class CaptureError(RuntimeError):
    """A function does something that a replay could not repeat."""


class CaptureWarning(UserWarning):
    """A captured function runs eagerly, so it is right but no faster."""


class NotClosed(Exception):
    """A step can reach something that might change, or be changed, without capture noticing."""

    def __init__(self, what: str, where: Position | None = None) -> None:
        self.what, self.where, self.through = what, where, ""

    def __str__(self) -> str:
        return (
            f"capture cannot watch {self.what}, which {self.where or caller()} reaches"
            f"{self.through}. Use that outside the captured function, and pass in the result"
        )


_OUTSIDE = "Do that outside the captured function."
_RETURN = "Return the tensor, and read it outside the captured function."
_HOST_READS = {
    "mask": "the size of its result depends on a mask's values. Keep the shape, with where(mask, "
    "x, 0) or masked_fill.",
    "index": "it takes a position from a tensor's value. Index with a tensor that has an axis, on "
    "the same device: x[i[None]].",
    "random numbers": f"it uses the random stream in a way that cannot be repeated. {_OUTSIDE}",
    "view as a dtype": f"it reads the bytes of one dtype as another. {_OUTSIDE}",
    "checkpoint": "checkpoint looks at values on the host. Leave it out.",
}


def refusal(reason: str, where: Position | None = None) -> CaptureError:
    return CaptureError(f"Cannot capture {where or caller()}: {reason}")


def host_read(cause: str) -> CaptureError:
    usual = f"it brings a tensor's values to Python ({cause}), and a replay runs no Python."
    return refusal(_HOST_READS.get(cause, f"{usual} {_RETURN} To choose by a value, use where."))


def printing() -> CaptureError:
    return refusal(f"it prints, and a replay would print nothing. {_OUTSIDE}")


def imported() -> CaptureError:
    return refusal("it shares numpy's memory. Make that tensor outside, and pass it in.")


def outside_graph(made: Position) -> CaptureError:
    return refusal(
        f"backward goes on into a graph that was built outside this call, at {made}. Compute that "
        "inside the captured function, or pass it in with .detach()."
    )


def unknown_result(name: str, value: object) -> CaptureError:
    return CaptureError(
        f"Cannot capture {name}: it returns a {type(value).__name__}. Return dense tensors, "
        "numbers, text or None, alone or in tuples, lists and dicts."
    )


def no_graph(name: str) -> CaptureError:
    return CaptureError(
        f"backward at {caller()} reached a result of the captured {name}, which keeps no graph. "
        "Call backward inside the captured function. If no gradient should pass, use .detach()."
    )
