"""One step of the graph view: its sentence, and what the picture points at meanwhile."""

from __future__ import annotations

from dataclasses import dataclass, field

from edutensor.recording.log import Source
from edutensor.viz.graph_view.boxes import Box

MOST_STEPS = 800


@dataclass
class Step:
    sentence: str
    moment: int
    """The latest event that has happened."""
    source: Source | None = None
    lit: list[Box] = field(default_factory=list)
    new: list[Box] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    clock: int | None = None
    """Saved values that were released by this moment are gone. It is `moment`, if not given."""
    backward: bool = False
    link: int | None = None
    """The link down which a gradient comes, and `arriving` is that gradient."""
    arriving: str = ""
    grads: dict[Box, str] = field(default_factory=dict)
    """What boxes say about their gradient from this step on."""
    failed: Box | None = None
    is_aside: bool = False
    """It adds nothing to the graph, so it lights only boxes that are there already."""
    alarms: dict[Box, str] = field(default_factory=dict)
    """The boxes in which NaN or infinity begins, and the words that they bear from now on."""


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def brief(error: str) -> str:
    """An error's first sentence. The panel beside the graph has the rest."""
    first = error.partition("\n")[0].partition(". ")[0].rstrip(".:")
    return first + "." if len(first) <= 140 else first[:140].rpartition(" ")[0] + " …"
