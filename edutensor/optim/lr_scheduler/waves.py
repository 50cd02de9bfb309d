"""Schedules that follow a cosine wave: down once, down again and again, or up and then down."""

import math
from collections.abc import Sequence
from itertools import pairwise

from edutensor.optim.lr_scheduler.base import (
    LRScheduler,
    check_period,
    for_each_group,
    repeated_in_replays,
)
from edutensor.optim.optimizer import Optimizer


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine wave, over `T_max` epochs."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        check_period("T_max", T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def get_lr(self) -> list[float]:
        rates = [group["lr"] for group in self.optimizer.param_groups]
        if self._step_count == 1:
            return rates
        floor, now, before = (
            self.eta_min,
            *map(self._height, (self.last_epoch, self.last_epoch - 1)),
        )
        if (self.last_epoch - 1) % (2 * self.T_max) == self.T_max:  # rising from the very bottom
            return [lr + (top - floor) * now for lr, top in zip(rates, self.base_lrs, strict=True)]
        return [floor + (lr - floor) * now / before for lr in rates]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half a cosine wave of `T_0` epochs, again and again, each `T_mult` times as long."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        check_period("T_0", T_0)
        if T_mult < 1:
            raise ValueError(f"T_mult is a whole number above 0, not {T_mult}.")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.T_i, self.T_cur = T_0, 0.0
        super().__init__(optimizer, last_epoch)

    @repeated_in_replays
    def step(self, epoch: float | None = None) -> None:
        """Go on to the next epoch, or to a given one, which may be a fraction."""
        self.T_i, self.T_cur = self.T_0, self.last_epoch + 1 if epoch is None else epoch
        self.last_epoch = math.floor(self.T_cur) - 1
        if self.T_mult == 1:
            self.T_cur %= self.T_0
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        super().step()

    def get_lr(self) -> list[float]:
        return [_between(top, self.eta_min, self.T_cur / self.T_i) for top in self.base_lrs]


def _between(start: float, end: float, part: float, strategy: str = "cos") -> float:
    return start + (end - start) * (
        (1 - math.cos(math.pi * part)) / 2 if strategy == "cos" else part
    )


class OneCycleLR(LRScheduler):
    """Raises the rate to `max_lr` and lowers it again, with the momentum going the other way.

    Call `step` after every batch.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = total_steps or (epochs or 0) * (steps_per_epoch or 0)
        if self.total_steps < 1:
            raise ValueError("Give total_steps, or epochs and steps_per_epoch, above 0.")
        if not 0 <= pct_start <= 1 or anneal_strategy not in ("cos", "linear"):
            raise ValueError(
                "pct_start lies from 0 to 1, and anneal_strategy is 'cos' or 'linear'."
            )
        tops = for_each_group("max_lr", max_lr, optimizer)
        if cycle_momentum and not {"momentum", "betas"} & optimizer.defaults.keys():
            raise ValueError("This optimizer has no momentum. Pass cycle_momentum=False.")
        self.cycle_momentum, self.anneal_strategy = cycle_momentum, anneal_strategy
        rise = pct_start * self.total_steps - 1
        self.turns = [  # the step, the rate and the momentum at the ends of the phases
            (0, "initial_lr", "max_momentum"),
            (rise, "max_lr", "base_momentum"),
            *[(2 * rise, "initial_lr", "max_momentum")] * three_phase,
            (self.total_steps - 1, "min_lr", "max_momentum"),
        ]
        lows = for_each_group("base_momentum", base_momentum, optimizer)
        highs = for_each_group("max_momentum", max_momentum, optimizer)
        for n, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            first = tops[n] / div_factor
            group.update(initial_lr=first, max_lr=tops[n], min_lr=first / final_div_factor)
            if cycle_momentum:
                group.update(max_momentum=highs[n], base_momentum=lows[n])
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"The cycle has {self.total_steps} steps, and this is step {self.last_epoch}. "
                "Give total_steps as the number of batches in all epochs."
            )
        phases = list(pairwise(self.turns))
        start, end = next((pair for pair in phases if self.last_epoch <= pair[1][0]), phases[-1])
        way = (self.last_epoch - start[0]) / ((end[0] - start[0]) or 1), self.anneal_strategy
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            momentum = _between(group[start[2]], group[end[2]], *way)
            if "betas" in group:
                group["betas"] = (momentum, *group["betas"][1:])
            else:
                group["momentum"] = momentum
        return [_between(g[start[1]], g[end[1]], *way) for g in self.optimizer.param_groups]
