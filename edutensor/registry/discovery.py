"""Lists the installed plugins without importing them, and loads each on its first use.

Whatever goes wrong in a plugin stays with that plugin: the reason is kept, and is raised when one
of its devices is asked for.
"""

from __future__ import annotations

import functools
import importlib
import os
import re
import site
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from edutensor.plugin import (
    CONTRACT,
    DTYPES,
    EXTRA_DTYPES,
    Allocator,
    Backend,
    Description,
    Kernels,
    Plugin,
    SelfTest,
    UnavailableError,
)
from edutensor.registry import errors

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "edutensor.devices"
HAS_PROCESSES = sys.platform != "emscripten"
"""A browser's tab cannot start one. Its drivers run outside it, so they are tested directly."""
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
    package: str = ""
    verdicts: dict[int, UnavailableError | None] = field(default_factory=dict)

    def open(self) -> Outcome:
        """Load the plugin, the first time that this is called."""
        with _loading:
            if self.outcome is None:
                self.outcome = self.load_backends(before_listing=self._test_listing)
            return self.outcome

    def load_backends(self, before_listing: Callable[[Plugin], None]) -> Outcome:
        """Import the plugin, and ask it for its devices."""
        step = "import"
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
            before_listing(plugin)
            backends = plugin.backends()
            if isinstance(backends, Sequence) and not backends:
                raise UnavailableError("It lists no devices.", "Check its hardware and driver.")
            step = "entry point"
            return Outcome(checked_backends(backends))
        except UnavailableError as error:
            return Outcome(failure=error)
        except (Exception, SystemExit) as error:
            return Outcome(failure=errors.plugin_raised(self, error, step))

    def verdict(self, index: int) -> UnavailableError | None:
        """Why a device failed its self-test. None if it passed, or if its plugin asks for none."""
        request = self.open().backends[index].self_test
        with _loading:
            if request and index not in self.verdicts:
                self.verdicts[index] = self._test_device(index, request)
            return self.verdicts.get(index)

    def _test_listing(self, plugin: Plugin) -> None:
        if plugin.self_test and HAS_PROCESSES:
            from edutensor.registry.selftest.verdicts import verdict

            if failure := verdict(self, None, plugin.self_test()):
                raise failure

    def _test_device(self, index: int, request: SelfTest) -> UnavailableError | None:
        from edutensor.registry.selftest.kernels import try_kernels
        from edutensor.registry.selftest.verdicts import verdict

        if not HAS_PROCESSES:
            failure = try_kernels(self.open().backends[index])
            return failure and UnavailableError(failure.reason, request.fix, failure.step)
        if self.distribution:
            return verdict(self, index, request)
        # No other process has a registered device. The one that it was derived from stands in.
        for entry in installed():
            for place, backend in enumerate(entry.open().backends):
                if backend.self_test == request:
                    return entry.verdict(place)
        return try_kernels(self.open().backends[index])


def checked_backends(backends: object) -> tuple[Backend, ...]:
    """Make sure that what a plugin calls its devices has the parts of the contract."""
    if not isinstance(backends, Sequence) or not all(isinstance(b, Backend) for b in backends):
        raise TypeError(f"devices must be given as a list of Backend objects, not as {backends!r}")
    parts = {"description": Description, "allocator": Allocator, "kernels": Kernels}
    for backend in backends:
        for part, base in parts.items():
            if not isinstance(found := getattr(backend, part), base):
                raise TypeError(f"{part} must be an instance of {base.__name__}, not {found!r}")
        if backend.description.kind not in ("cpu", "gpu", "simulated", "meta"):
            kind = backend.description.kind
            raise TypeError(f"kind must be cpu, gpu, simulated or meta: {kind!r}")
        held = set(backend.description.dtypes)
        if not {"bool", "int64", "float32"} <= held <= {*DTYPES, *EXTRA_DTYPES}:
            raise TypeError(f"dtypes must be among {DTYPES}, and include bool, int64 and float32")
    return tuple(backends)


def name_problem(name: str) -> str | None:
    """Why devices cannot have this prefix, if they cannot."""
    if name == "gpu":
        return "The name 'gpu' is taken: it stands for the GPUs of every plugin."
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        return f"The name {name!r} is not a letter followed by letters, digits, '_' or '-'."
    return None


_installed: list[Entry] = []
_scanned: list[float] = []  # when each folder of `sys.path` had last changed, at the last scan


def installed() -> tuple[Entry, ...]:
    """Every plugin of every distribution. Where two claim a name, the one that gets it is first.

    One that is installed while the program runs is added, unless its name is in use by then.
    """
    times = [os.path.getmtime(p) for p in sys.path if os.path.exists(p)]
    with _loading:
        if _scanned != times:
            taken = {entry.name for entry in (*_installed, *registered.values())}
            _installed.extend(entry for entry in scan() if entry.name not in taken)
            _scanned[:] = times
        return tuple(_installed)


def scan() -> list[Entry]:
    """The plugins that are on the disk now, none of them loaded."""
    from importlib.metadata import entry_points  # slow to import, so not before it is needed

    found = [
        Entry(
            point.name.lower(),
            point.dist.name,
            point.dist.version,
            functools.partial(_load, point),
            package=re.split("[.:]", point.value)[0].strip(),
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
    return found


def _load(point: EntryPoint) -> object:
    if point.dist and not find_spec(point.module.partition(".")[0]):
        # `pip install -e` leaves a .pth file, and Python read those before this one was there.
        site.addsitedir(str(point.dist.locate_file("")))
        importlib.invalidate_caches()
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
