"""The handler behind `autocast`. It casts a function's arguments, and then lets the function run.

The casts are ordinary ops with the cause "autocast". So they are in the graph, and each gradient
comes back in the dtype of its own tensor. Most functions here are made of smaller ops, to which
PyTorch's lists do not apply. So the handler pauses inside a function, and during a backward pass.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from edutensor.autograd.modes import Switch
from edutensor.core import dtypes
from edutensor.core.array import Array
from edutensor.core.dtypes import DType
from edutensor.core.events import notify, state
from edutensor.core.op import DIV, EXP, LOG, Op
from edutensor.ops import Tensor, is_tensor
from edutensor.ops.autocast_lists import ACCELERATOR, HOST, Rule

T = TypeVar("T")


class Setting(NamedTuple):
    """What a region asks for, on one type of device."""

    dtype: DType
    is_enabled: bool
    follows_host_lists: bool
    caches: bool


class _Cast(NamedTuple):
    """The cast of a weight, and how that weight stood when it was made."""

    weight: Tensor
    stood: tuple[Array, int, object, DType]
    result: Tensor


class Region:
    """The settings of all open `autocast` blocks. A thread's stack has one region at most."""

    def __init__(self, settings: Mapping[str, Setting], casts: dict[Any, _Cast]) -> None:
        self.settings, self.casts, self.is_paused = settings, casts, False

    def setting_for(self, x: Tensor) -> Setting | None:
        setting = None if self.is_paused else self.settings.get(x.device.type)
        return setting if setting and setting.is_enabled else None

    def run(self, function: Callable[..., T], name: str, args: Any, kwargs: Any) -> T:
        """Call a function, on arguments that are cast by the rule for its name."""
        values = [x for each in (*args, *kwargs.values()) for x in _items(each)]
        floats = [x for x in values if self._is_eligible(x)]
        setting = self.setting_for(floats[0]) if floats else None
        rule = setting and _rule(HOST if setting.follows_host_lists else ACCELERATOR, name, values)
        if rule is Rule.STEPS:
            return function(*args, **kwargs)
        if rule is Rule.REFUSED:
            raise RuntimeError(
                f"{name} is unsafe to autocast: in 16 bits a probability rounds to 0 or 1, and its "
                "gradient overflows. Leave the sigmoid out, and use BCEWithLogitsLoss or "
                "binary_cross_entropy_with_logits."
            )
        if setting and rule:
            widest = dtypes.promoted([x.dtype for x in floats])
            dtype = {Rule.NARROW: setting.dtype, Rule.WIDEST: widest}.get(rule, dtypes.float32)
            cast = partial(self.cast, dtype=dtype)
            args, kwargs = tuple(map(cast, args)), {key: cast(x) for key, x in kwargs.items()}
        return self._paused(partial(function, *args, **kwargs))

    def _is_eligible(self, x: object) -> bool:
        """Integers and float64 are never cast: whoever uses those means it."""
        if not is_tensor(x) or not x.dtype.is_floating_point or x.dtype is dtypes.float64:
            return False
        return self.setting_for(x) is not None

    def cast(self, x: Any, dtype: DType) -> Any:
        """An argument in a dtype. A weight is cast once, and again only if it has changed."""
        if type(x) in (list, tuple):
            return type(x)(self.cast(item, dtype) for item in x)
        if not self._is_eligible(x) or x.dtype is dtype:
            return x
        convert = partial(self._paused, partial(x._convert, x.device, dtype, "autocast"))
        is_weight = x.dtype is dtypes.float32 and not x._parts() and x._node and not x._node.op
        if not is_weight or x._array.storage._is_shared or not self.settings[x.device.type].caches:
            return convert()
        # A cast under `no_grad` has no history, so it cannot serve where one is needed.
        key = id(x), state.grad_enabled
        stood = x._array, x._array.storage.version, x._node, dtype
        known = self.casts.get(key)
        if known and known.stood == stood and not known.result._array.storage.version:
            notify("reused", x)
        else:
            x._array.storage._was_saved = True  # so that a write through numpy counts as a version
            self.casts[key] = _Cast(x, stood, convert())
        return self.casts[key].result

    def _paused(self, run: Callable[[], T]) -> T:
        before, self.is_paused = self.is_paused, True
        try:
            return run()
        finally:
            self.is_paused = before

    def op(self, run: Callable[[], Any], op: Op, args: Sequence[Any]) -> Any:
        """The core's own methods pass through no `overridable`. `2 / x` is PyTorch's reciprocal."""
        is_listed = op is EXP or op is LOG or (op is DIV and not is_tensor(args[0]))
        if self.is_paused or not is_listed:
            return run()
        return self.run(op, "reciprocal" if op is DIV else op.name, args, {})

    def walk(self, run: Callable[[], T], walk: object) -> T:
        """A derivative runs in the dtype of its forward op."""
        return self._paused(run)


def _items(value: Any) -> Sequence[Any]:
    return value if type(value) in (list, tuple) else (value,)


def _rule(rules: Mapping[str, Rule | None], name: str, values: list[Any]) -> Rule | None:
    if any(isinstance(x, DType) for x in values):  # as in `x.sum(dtype=...)`
        return None
    modes = [f"{name}:{x}" for x in values if isinstance(x, str)]
    return next((rules[key] for key in (*modes, name) if key in rules), None)


def region() -> Region | None:
    """This thread's region. It comes first on the stack, so that all others see its casts."""
    first = state.handlers[0] if state.handlers else None
    return first if isinstance(first, Region) else None


def settings() -> dict[str, Setting]:
    """The present settings, by the type of device."""
    return dict(now.settings) if (now := region()) else {}


def setting_for(x: Tensor) -> Setting | None:
    """The setting that holds for a tensor, if autocast is on for it."""
    return now.setting_for(x) if (now := region()) else None


def cast(x: T, dtype: DType) -> T:
    """A value in a dtype, if it is a tensor that autocast may cast, or a list of such."""
    return now.cast(x, dtype) if (now := region()) else x


@cache
def _frame_named(name: str) -> Callable[..., Any]:
    """A recording knows a call by its outermost frame, and the casts belong to the function."""

    def call(now: Region, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        return now.run(function, name, args, kwargs)

    call.__code__ = call.__code__.replace(co_name=name, co_qualname=name)
    return call


def autocast_form(function: Callable[..., T]) -> Callable[..., T]:
    """A public function, as it must be called now."""
    now, name = region(), function.__name__
    if not now or now.is_paused or name.startswith("__r"):  # `2 ** x` only passes its call on
        return function
    return partial(_frame_named(name), now, function)


def swap(enter: Callable[[Region | None], Region | None]) -> Callable[[Any], Region | None]:
    """For a `Switch`: replace the region by what `enter` makes of it, and give the way back."""
    before = region()
    after, others = enter(before), state.handlers[1:] if before else state.handlers
    state.handlers = (after, *others) if after else others
    return lambda now: before


def nested(changes: Mapping[str, Setting], outer: Region | None) -> Region | None:
    """A region inside another one. The casts of weights last until the outermost has ended."""
    if outer:
        return Region({**outer.settings, **changes}, outer.casts)
    return Region(changes, {}) if any(each.is_enabled for each in changes.values()) else None


def restored(earlier: Mapping[str, Setting]) -> Switch:
    """A block with exactly these settings, which shares no cast with the code around it."""
    return Switch(swap, lambda outer: nested(earlier, None))
