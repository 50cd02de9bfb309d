"""Schedules that multiply the rate: at some epochs, at every epoch, or by your own function."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any

from edutensor.optim.lr_scheduler.base import LRScheduler, check_period, for_each_group
from edutensor.optim.optimizer import Optimizer


class _ByFactor(LRScheduler):
    """Works from the present rate, so that several schedules can act on one optimizer."""

    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        return [g["lr"] * self._factor(self.last_epoch) for g in self.optimizer.param_groups]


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
        is_due = self.last_epoch and self._step_count > 1
        return [g["lr"] * rule(self.last_epoch) if is_due else g["lr"] for g, rule in pairs]
