"""A scheduler changes an optimizer's learning rate as training goes on.

Large steps make quick progress at first, and small ones settle into the minimum.
"""

import functools
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from types import FunctionType
from typing import Any, SupportsFloat, TypeVar, cast

from edutensor import absent
from edutensor.core.events import is_library
from edutensor.nn.mistakes import refuse_overrides
from edutensor.ops.host_steps import on_host
from edutensor.optim.optimizer import Optimizer

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

Step = TypeVar("Step", bound=Callable[..., None])


def repeated_in_replays(step: Step) -> Step:
    @functools.wraps(step)
    def call(*args: Any, **kwargs: Any) -> None:
        on_host(functools.partial(step, *args, **kwargs), "schedule")

    return cast(Step, call)


class LRScheduler:
    """The base of all schedulers. One of your own defines `get_lr`."""

    _get_lr_called_within_step = _is_initial = False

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
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            del self._is_initial

    def get_lr(self) -> list[float]:
        """Work out each group's rate for epoch `last_epoch`. To read it, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr(). Define one.")

    def get_last_lr(self) -> list[float]:
        """The rates that the last `step` set."""
        return self._last_lr

    def _watched_by_capture(self, signature: Any) -> None:
        """A replay calls our `step` again, so its count matters only to code that reads it."""
        is_ours = is_library(type(self).step.__code__.co_filename)
        ways_to_read = {"get_last_lr", "state_dict", *vars(self)} - {"optimizer"}
        is_read = not signature.names.isdisjoint(ways_to_read)
        signature.visit("scheduler", self.optimizer if is_ours and not is_read else vars(self))

    @repeated_in_replays
    def step(self) -> None:
        """Go on to the next epoch. Call it after the optimizer's steps."""
        self._step_count += 1
        self._update_lr()

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        rule = self.get_lr if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr)
        self._get_lr_called_within_step = True
        try:
            self._last_lr = list(rule())
        finally:
            del self._get_lr_called_within_step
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


class _ByFactor(LRScheduler):
    """Works from the present rate, so that several schedules can act on one optimizer."""

    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        return [g["lr"] * self._factor(self.last_epoch) for g in self.optimizer.param_groups]

    def _get_closed_form_lr(self) -> list[float]:
        so_far = math.prod(map(self._factor, range(self.last_epoch + 1)))
        return [lr * so_far for lr in self.base_lrs]


class StepLR(_ByFactor):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        check_period("step_size", step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma if epoch > 0 and epoch % self.step_size == 0 else 1


class MultiStepLR(_ByFactor):
    """Multiplies the rate by `gamma` at each of some epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = dict(Counter(milestones)), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)


class ExponentialLR(_ByFactor):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma if epoch and self._step_count > 1 else 1


class ConstantLR(_ByFactor):
    """Holds the rate at `factor` times itself for `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 < factor <= 1:
            raise ValueError(f"factor lies above 0 and up to 1, not {factor}.")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return {self.total_iters: 1 / self.factor, 0: self.factor}.get(epoch, 1)


class LinearLR(_ByFactor):
    """Takes the rate from `start_factor` to `end_factor` times itself in a line: a warm-up."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError("start_factor lies above 0 and up to 1, and end_factor from 0 to 1.")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        if not epoch:
            return self.start_factor
        if epoch > self.total_iters or self._step_count == 1:
            return 1
        slope = (self.end_factor - self.start_factor) / self.total_iters
        return 1 + slope / (self.start_factor + (epoch - 1) * slope)


class PolynomialLR(_ByFactor):
    """Takes the rate to 0 over `total_iters` epochs, as a power of the part that is left."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        left = self.total_iters - epoch
        is_falling = epoch and left >= 0 and self._step_count > 1
        return float((left / (left + 1)) ** self.power) if is_falling else 1


_Rule = Callable[[int], float]


class _ByFunction(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, lr_lambda: _Rule | Sequence[_Rule], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas = for_each_group("lr_lambda", lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        """How far the schedule has come. Of a callable object it holds the attributes."""
        rules = [
            None if isinstance(rule, FunctionType) else dict(getattr(rule, "__dict__", {}))
            for rule in self.lr_lambdas
        ]
        return super().state_dict() | {"lr_lambdas": rules}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a saved state, with the functions that this scheduler was given."""
        rules = self.lr_lambdas
        super().load_state_dict(state_dict)
        self.lr_lambdas = rules
        for rule, attributes in zip(rules, state_dict["lr_lambdas"], strict=True):
            if attributes:
                vars(rule).update(attributes)


class LambdaLR(_ByFunction):
    """Sets the rate to the first rate, times `lr_lambda(epoch)`."""

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [lr * rule(self.last_epoch) for lr, rule in pairs]


class MultiplicativeLR(_ByFunction):
    """Multiplies the rate by `lr_lambda(epoch)` every epoch."""

    def get_lr(self) -> list[float]:
        pairs = zip(self.optimizer.param_groups, self.lr_lambdas, strict=True)
        is_due = not self._is_initial
        return [g["lr"] * rule(self.last_epoch) if is_due else g["lr"] for g, rule in pairs]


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

    def _get_closed_form_lr(self) -> list[float]:
        return [_between(top, self.eta_min, self.last_epoch / self.T_max) for top in self.base_lrs]

    def get_lr(self) -> list[float]:
        rates = [group["lr"] for group in self.optimizer.param_groups]
        if self._step_count == 1:
            return rates
        floor = self.eta_min
        now, before = self._height(self.last_epoch), self._height(self.last_epoch - 1)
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
    share = (1 - math.cos(math.pi * part)) / 2 if strategy == "cos" else part
    return start + (end - start) * share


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
        refuse_overrides(self, "_anneal_func _annealing_cos _annealing_linear")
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


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` after more than `patience` epochs without a better result."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs") or factor >= 1:
            raise ValueError(
                "mode is 'min' or 'max', threshold_mode is 'rel' or 'abs', and factor is below 1."
            )
        self.min_lrs = for_each_group("min_lr", min_lr, optimizer)
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.cooldown, self.eps = cooldown, eps
        self.last_epoch = 0
        refuse_overrides(self, "_init_is_better")
        self._reset()
        self._last_lr = [group["lr"] for group in optimizer.param_groups]

    def _reset(self) -> None:
        self.best = math.inf if self.mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0

    @property
    def in_cooldown(self) -> bool:
        """Whether the rate was lowered so recently that bad epochs do not count."""
        return self.cooldown_counter > 0

    def _is_better(self, a: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return a < bar if self.mode == "min" else a > bar

    def _reduce_lr(self, epoch: int) -> None:
        for group, least in zip(self.optimizer.param_groups, self.min_lrs, strict=True):
            if group["lr"] - (lower := max(group["lr"] * self.factor, least)) > self.eps:
                group["lr"] = lower

    def _watched_by_capture(self, signature: Any) -> None:
        signature.visit("scheduler", vars(self))

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        """Take an epoch's result."""
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._is_better(result := float(metrics), self.best):
            self.best, self.num_bad_epochs = result, 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = [group["lr"] for group in self.optimizer.param_groups]


class _Combined(LRScheduler):
    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        optimizers = {optimizer, *(each.optimizer for each in schedulers)} - {None}
        if not schedulers or len(optimizers) > 1:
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

    @repeated_in_replays
    def step(self) -> None:
        """Go on to the next epoch."""
        for scheduler in self._schedulers:
            scheduler.step()


class SequentialLR(_Combined):
    """Changes to the next scheduler at each milestone. Each starts from its epoch 0."""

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
        refuse_overrides(self, "recursive_undo")
        if last_epoch == -1:
            self._restart()

    def _restart(self) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = group["initial_lr"]
        scheduler = self._schedulers[bisect_right(self._milestones, self.last_epoch)]
        scheduler.last_epoch = -1
        scheduler._initial_step()

    @repeated_in_replays
    def step(self) -> None:
        """Go on to the next epoch."""
        self.last_epoch += 1
        scheduler = self._schedulers[bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch not in (0, *self._milestones):
            scheduler.step()
        elif isinstance(scheduler, _Combined) or not self.last_epoch:
            self._restart()
        else:
            scheduler._update_lr(0)


_LRScheduler = LRScheduler  # PyTorch has both names

absent.explain_missing_names(globals())
