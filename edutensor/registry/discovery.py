"""Lists the installed plugins without importing them, and loads each on its first use.

Whatever goes wrong in a plugin stays with that plugin: the reason is kept, and is raised when one
of its devices is asked for.
"""

from __future__ import annotations

import functools
import importlib
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from edutensor.plugin import (
    CONTRACT,
    DTYPES,
    Allocator,
    Backend,
    Description,
    Kernels,
    Plugin,
    UnavailableError,
)

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "edutensor.devices"
_loading = threading.RLock()


class Outcome(NamedTuple):
    """What came of loading a plugin: its devices, or the reason that there are none."""

    backends: tuple[Backend, ...] = ()
    failure: UnavailableError | None = None


@dataclass
class Entry:
    """A plugin that is known, and perhaps not yet imported."""

    name: str
    distribution: str
    version: str
    load: Callable[[], object]
    outcome: Outcome | None = None

    def open(self) -> Outcome:
        """Load the plugin, the first time that this is called."""
        with _loading:
            if self.outcome is None:
                self.outcome = self._try_to_open()
            return self.outcome

    def _try_to_open(self) -> Outcome:
        step, fix = "import", f"Reinstall or remove {self.distribution}."
        try:
            plugin = self.load()
            step = "entry point"
            if not isinstance(plugin, Plugin):
                raise TypeError(f"it names a {type(plugin).__name__}, not a Plugin")
            if plugin.contract not in range(1, CONTRACT + 1):
                reason = f"It is written for contract {plugin.contract!r}; ours is {CONTRACT}."
                fix = f"Install versions of edutensor and {self.distribution} that match."
                raise UnavailableError(reason, fix, "contract version")
            step = "driver"
            backends = plugin.backends()
            if isinstance(backends, Sequence) and not backends:
                raise UnavailableError("It lists no devices.", "Check its hardware and driver.")
            step = "entry point"
            return Outcome(checked_backends(backends))
        except UnavailableError as error:
            return Outcome(failure=error)
        except (Exception, SystemExit) as error:
            failure = UnavailableError(f"{type(error).__name__}: {error}.", fix, step)
            failure.__cause__ = error
            return Outcome(failure=failure)


def checked_backends(backends: object) -> tuple[Backend, ...]:
    """Make sure that what a plugin calls its devices has the parts of the contract."""
    if not isinstance(backends, Sequence) or not all(isinstance(b, Backend) for b in backends):
        raise TypeError(f"devices must be given as a list of Backend objects, not as {backends!r}")
    parts = {"description": Description, "allocator": Allocator, "kernels": Kernels}
    for backend in backends:
        for part, base in parts.items():
            if not isinstance(found := getattr(backend, part), base):
                raise TypeError(f"{part} must be an instance of {base.__name__}, not {found!r}")
        if backend.description.kind not in ("cpu", "gpu", "simulated"):
            raise TypeError(f"kind must be cpu, gpu or simulated: {backend.description.kind!r}")
        if not {"bool", "int64", "float32"} <= set(backend.description.dtypes) <= set(DTYPES):
            raise TypeError(f"dtypes must be among {DTYPES}, and include bool, int64 and float32")
    return tuple(backends)


def name_problem(name: str) -> str | None:
    """Why devices cannot have this prefix, if they cannot."""
    if name == "gpu":
        return "The name 'gpu' is taken: it stands for the GPUs of every plugin."
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        return f"The name {name!r} is not a letter followed by letters, digits, '_' or '-'."
    return None


@functools.cache
def installed() -> tuple[Entry, ...]:
    """Every plugin of every distribution. Where two claim a name, the one that gets it is first."""
    from importlib.metadata import entry_points  # slow to import, so not before it is needed

    found = [
        Entry(
            point.name.lower(), point.dist.name, point.dist.version, functools.partial(_load, point)
        )
        for point in entry_points(group=GROUP)
        if point.dist
    ]
    found.sort(key=_precedence)
    owners: dict[str, Entry] = {}
    for entry in found:
        problem = name_problem(entry.name)
        if (owner := owners.setdefault(entry.name, entry)) is not entry:
            problem = f"The name {entry.name!r} is taken by {owner.distribution}."
        if problem:
            fix = f"Rename the entry point of {entry.distribution}, or remove it."
            entry.outcome = Outcome(failure=UnavailableError(problem, fix, "entry point"))
    return tuple(found)


def _load(point: EntryPoint) -> object:
    importlib.import_module(point.module)
    try:
        return point.load()
    except AttributeError:
        reason = f"It names {point.value}, but that module has no such object."
        fix = "Correct the entry point in its pyproject.toml, and install it again."
        raise UnavailableError(reason, fix, "entry point") from None


def _precedence(entry: Entry) -> tuple[bool, str, bool, str]:
    """Our own plugins come first. A contested name goes to the distribution named after it."""
    maker, namesake = entry.distribution.lower(), f"edutensor-{entry.name}"
    is_namesake = maker.replace("_", "-") == namesake.replace("_", "-")
    return maker != "edutensor", entry.name, not is_namesake, maker


registered: dict[str, Entry] = {}
"""The plugins that `register_device` added, which no distribution holds."""


def entries() -> list[Entry]:
    """All the plugins that are known: installed, then registered."""
    return [*installed(), *registered.values()]
