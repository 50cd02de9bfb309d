"""Several schedules on one optimizer: one after the other, or all at once."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any

from edutensor.optim.lr_scheduler.base import LRScheduler, repeated_in_replays
from edutensor.optim.optimizer import Optimizer


class _Combined(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        if (
            not schedulers
            or len({optimizer, *(each.optimizer for each in schedulers)} - {None}) > 1
        ):
            raise ValueError("Give at least one scheduler, and all for the same optimizer.")
        self.optimizer, self._schedulers = schedulers[0].optimizer, list(schedulers)

    def get_last_lr(self) -> list[float]:
        """The rates that the last `step` set."""
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """The settings, and how far each schedule has come."""
        return super().state_dict() | {"_schedulers": [x.state_dict() for x in self._schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a saved state. The present rate is part of the optimizer's state."""
        schedulers = self._schedulers
        super().load_state_dict(state_dict)
        self._schedulers = schedulers
        for scheduler, state in zip(schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)


class ChainedScheduler(_Combined):
    """Steps several schedulers at every epoch."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(schedulers, optimizer)

    @repeated_in_replays
    def step(self) -> None:
        """Go on to the next epoch."""
        for scheduler in self._schedulers:
            scheduler.step()


class SequentialLR(_Combined):
    """Changes to the next scheduler at each milestone. Each starts from the first rate."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones.")
        self._milestones, self.last_epoch = list(milestones), last_epoch + 1
        if last_epoch == -1:
            self._restart()

    def _restart(self) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = group["initial_lr"]
        scheduler = self._schedulers[bisect_right(self._milestones, self.last_epoch)]
        scheduler.last_epoch, scheduler._step_count = -1, 0
        scheduler.step()

    @repeated_in_replays
    def step(self) -> None:
        """Go on to the next epoch."""
        self.last_epoch += 1
        if self.last_epoch in (0, *self._milestones):
            self._restart()
        else:
            self._schedulers[bisect_right(self._milestones, self.last_epoch)].step()
