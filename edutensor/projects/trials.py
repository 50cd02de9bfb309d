"""One run of a stage's check: the budgets that it exceeded, and a picture of each case.

A wrong value ends a run at once. An exceeded budget is only noted, and reported at the end. So all
values are checked before any cost, and a student's debugging output covers every case.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from edutensor.course.checking import tried

if TYPE_CHECKING:
    from edutensor.viz import View


@dataclass
class Trial:
    """What a run of a check found."""

    praise: str = ""
    mistake: AssertionError | None = None
    overruns: list[str] = field(default_factory=list)
    pictures: list[tuple[str, Callable[[], View]]] = field(default_factory=list)

    @property
    def rejection(self) -> AssertionError | None:
        return self.mistake or next(map(AssertionError, self.overruns), None)

    def picture(self) -> tuple[str, Callable[[], View]] | None:
        """The case that the rejection names in its first words, or else the last case."""
        said = self.rejection
        fitting = [x for x in self.pictures if said is None or str(said).startswith(f"{x[0]},")]
        return fitting[-1] if fitting else None


_current: ContextVar[Trial] = ContextVar("trial")


def run_trial(judge: Callable[[], str]) -> Trial:
    token = _current.set(trial := Trial())
    try:
        with tried():
            trial.praise = judge()
    except AssertionError as mistake:
        trial.mistake = mistake
    finally:
        _current.reset(token)
    return trial


def require_budget(condition: object, overrun: str) -> None:
    """Like `require`, for a cost such as time, bytes or FLOPs. The check goes on."""
    if not condition:
        _current.get().overruns.append(overrun)


def offer_picture(case: str, draw: Callable[[], View]) -> None:
    """Say how to draw a case. Each verdict on that case must start with `case` and a comma."""
    if case:
        _current.get().pictures.append((case, draw))


def prefer_picture(case: str) -> None:
    """Show this case, and not the last one, if the stage passes."""
    _current.get().pictures.sort(key=lambda picture: picture[0] == case)
