"""Steps through a launch of OpenCL C: one step for each group, from each barrier to the next."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from edutensor.recording.units import count
from edutensor.viz.captions.numerals import listed
from edutensor.viz.kernel_view.drawing import KernelDrawing
from edutensor.viz.player import View
from edutensor.viz.scene.blocks import MEDIUM, Block, Column, Deck, Panels
from edutensor.workitems.running import KernelRun, Phase, Size

_MOST_STEPS, _MOST_ROWS, _MOST_LISTED = 40, 32, 6


def kernel(source: str, global_size: Size, local_size: Size | None, *args: Any) -> KernelView:
    """Run OpenCL C on arrays, tensors and numbers with no driver, and show each read and write.

    A fault, such as a stray index or a race, is the last step. Without one, the kernel's writes
    reach the arguments, as on a device.
    """
    run = KernelRun(source, global_size, local_size, *args)
    run._print()
    return KernelView(run)


class KernelView(View):
    """The view that `kernel` returns. Its `run` has the fault and the counts."""

    def __init__(self, run: KernelRun) -> None:
        self.run, phases = run, run._phases
        self._shown = list(range(len(phases)))
        if len(phases) > _MOST_STEPS:
            self._shown[_MOST_STEPS - 4 : -4] = []
        sentences = [self._sentence(n) for n in self._shown]
        super().__init__("kernel", sentences if run.fault else [*sentences, self._summary()])

    def _sentence(self, number: int) -> str:
        phases, phase = self.run._phases, self.run._phases[number]
        if self.run.fault and phase is phases[-1]:
            return str(self.run.fault).partition("\n")[0]
        before = phases[number - 1].barrier if number else None
        start = f"the barrier at line {before}" if before else "the start"
        end = f"the barrier at line {phase.barrier}" if phase.barrier else "the end"
        counts = [
            count(n, f"{space} {kind[:-1]}")
            for space in ("global", "local")
            for kind in ("reads", "writes", "updates")
            if (n := sum((a.memory.space, a.kind) == (space, kind) for a in phase.accesses))
        ]
        skipped = number - self._shown[self._shown.index(number) - 1] - 1 if number else 0
        after = f"After {count(skipped, 'more step')}: " if skipped else ""
        return (
            f"{after}Group {phase.items[0].group.number} runs from {start} to {end}, with "
            f"{listed(counts) or 'no reads or writes'}."
        )

    def _counts(self) -> list[list[str]]:
        run = self.run
        rows = [
            [
                f"{space} {kind}",
                f"{run.count(space, kind):,}",
                f"{run.most(space, kind):,}",
                f"{run.coalescing(kind):.0%}" if space == "global" else "",
            ]
            for space in ("global", "local")
            for kind in ("reads", "writes")
        ]
        return [["", "in all", "most by one", "coalesced"], *rows]

    def _summary(self) -> str:
        run = self.run
        items, groups = math.prod(run._global), math.prod(run._groups())
        return (
            f"{count(items, 'work-item')} in {count(groups, 'group')} ended without a "
            "fault. They made "
            f"{count(run.count('global', 'reads'), 'global read')}, and used "
            f"{run.coalescing():.0%} "
            "of the fetches that a GPU would make for those."
        )

    def _table(self, step: int) -> Sequence[Sequence[str]]:
        if step == len(self._shown):
            return self._counts()
        phase = self.run._phases[self._shown[step]]
        rows = [["", "reads", "writes"]]
        for item in self._rows(phase):
            own = [a for a in phase.accesses if a.item is item]
            sides = (
                [a.memory.element(a.place) for a in own if (a.kind == "reads") == is_read]
                for is_read in (True, False)
            )
            cells = (" ".join(x[:_MOST_LISTED]) + (" …" if x[_MOST_LISTED:] else "") for x in sides)
            rows.append([str(item), *cells])
        return rows

    def _rows(self, phase: Phase) -> list[Any]:
        """The work-items that get a row: the first of the group, or up to the faulty one."""
        faulty_access = self.run._state.faulty_access if phase is self.run._phases[-1] else None
        end = max(_MOST_ROWS, faulty_access.item.number + 1 if faulty_access else 0)
        return phase.items[end - _MOST_ROWS : end]

    def _draw(self) -> Block:
        run, drawing = self.run, KernelDrawing(self.run)
        panels = []
        for number, phase in enumerate(run._phases):
            drawing.advance(phase)
            if number in self._shown:
                panels.append(drawing.phase(phase, self._rows(phase), self._shown.index(number)))
        if not run.fault:
            panels.append(drawing.counts(self._counts(), len(self._shown)))
        code = drawing.code([run._phases[number] for number in self._shown])
        return Panels([Column([Deck(panels)], width=MEDIUM - 40, grow=0.3), code])
