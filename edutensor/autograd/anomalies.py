"""`detect_anomaly` is a handler that reads every result, and stops at the first NaN."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from edutensor.autograd import handlers
from edutensor.autograd.modes import ImmediateSwitch, Switch
from edutensor.core import Node, Tensor, launch
from edutensor.core.events import caller, state


def _has_nan(x: object) -> bool:
    if not isinstance(x, Tensor):
        return isinstance(x, float) and x != x
    array = x._array
    if not array.dtype.is_floating_point or not array.size or array.device.kind == "meta":
        return False
    largest = launch.reduce("max", array, tuple(range(len(array.shape))))  # NaN passes through max
    return _has_nan(launch.download(largest, "detect_anomaly").item())


class _NanFinder:
    needs_every_op = True
    _deriving: Node | None = None
    _is_inside = False  # a Function or a derivative may mask a NaN, so only its result counts

    def _unchecked(self, run: Callable[[], Any], *facts: object) -> Any:
        before = self._is_inside
        try:
            self._is_inside = True
            return run()
        finally:
            self._is_inside = before

    walk = _unchecked

    def op(self, run: Callable[[], Any], op: object, args: Sequence[object]) -> Any:
        if self._is_inside:
            return run()
        result = self._unchecked(run)
        results = result if isinstance(result, tuple) else [result]
        if any(map(_has_nan, results)) and not any(map(_has_nan, args)):
            raise RuntimeError(
                f"{op} made a NaN at {caller()}, from inputs that had none. Look there for a value "
                "outside its domain, such as the log of a negative number, 0/0 or inf - inf."
            )
        return result

    user_code = op

    def derivative(self, run: Callable[[], None], node: Node) -> None:
        before, self._deriving = self._deriving, node
        try:
            run()
        finally:
            self._deriving = before

    def contribution(self, source: Node, grad: Tensor, total: Tensor) -> None:
        node = self._deriving
        positions = [n for n, x in node.inputs.items() if x is source] if node else []
        if node and positions and _has_nan(grad):
            raise RuntimeError(
                f"The derivative of {node.op}, from {node.position}, gave a NaN for input "
                f"{positions[0]}. Look for a point where it has no finite derivative, such as sqrt "
                "or log at 0, and keep the input away from it with clamp or a small epsilon."
            )


def _swap_detection(wanted: bool) -> bool:
    present = next((each for each in state.handlers if isinstance(each, _NanFinder)), None)
    if wanted and not present:
        handlers.push(_NanFinder())
    elif not wanted:
        handlers.remove(present)
    return present is not None


class detect_anomaly(Switch):
    """Raise at the first op, forward or backward, that makes a NaN. This reads every result."""

    def __init__(self, check_nan: bool = True) -> None:
        super().__init__(_swap_detection, check_nan)


class set_detect_anomaly(ImmediateSwitch):
    """`detect_anomaly`, by a flag. Without `with`, it holds until the next call."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        super().__init__(_swap_detection, mode and check_nan)
