"""What all schedulers share: counting the epochs, and setting each group's rate."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from edutensor.arrays.host_steps import on_host
from edutensor.events.position import is_library
from edutensor.optim.optimizer import Optimizer

Step = TypeVar("Step", bound=Callable[..., None])


def repeated_in_replays(step: Step) -> Step:
    @functools.wraps(step)
    def call(*args: Any, **kwargs: Any) -> None:
        on_host(functools.partial(step, *args, **kwargs), "schedule")

    return cast(Step, call)


class LRScheduler:
    """The base of all schedulers. One of your own defines `get_lr`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"A scheduler takes an optimizer, not {type(optimizer).__name__}.")
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"])
            elif "initial_lr" not in group:
                raise KeyError("To resume at last_epoch, load the optimizer's state first.")
        self.optimizer = optimizer
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._step_count = 0
        self.step()

    def get_lr(self) -> list[float]:
        """Work out each group's rate for epoch `last_epoch`. To read it, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr(). Define one.")

    def get_last_lr(self) -> list[float]:
        """The rates that the last `step` set."""
        return self._last_lr

    def _watched_by_capture(self, signature: Any) -> None:
        """A replay calls our `step` again, so its count matters only to code that reads it."""
        is_ours = is_library(type(self).step.__code__.co_filename)
        is_read = not signature.names.isdisjoint(
            {"get_last_lr", "state_dict", *vars(self)} - {"optimizer"}
        )
        signature.visit("scheduler", self.optimizer if is_ours and not is_read else vars(self))

    @repeated_in_replays
    def step(self) -> None:
        """Go on to the next epoch. Call it after the optimizer's steps."""
        self._step_count += 1
        self.last_epoch += 1
        self._last_lr = self.get_lr()
        for group, lr in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = lr

    def state_dict(self) -> dict[str, Any]:
        """The settings, and how far the schedule has come."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a saved state. The present rate is part of the optimizer's state."""
        if lacking := self.state_dict().keys() - state_dict.keys():
            raise ValueError(
                f"The state lacks {sorted(lacking)}, so it is no {type(self).__name__}'s. "
                "Build the kind of scheduler that was saved."
            )
        vars(self).update(state_dict)


def check_period(name: str, epochs: float) -> None:
    if not epochs > 0:
        raise ValueError(f"{name} is a number of epochs, above 0, not {epochs}.")


def for_each_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    """A setting that is given once, or in a list with an entry for each parameter group."""
    count = len(optimizer.param_groups)
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} entries, for {count} parameter groups.")
    return values
