"""What `diagnose` found. `dataclasses.asdict` turns any of it into JSON's types."""

from dataclasses import dataclass
from textwrap import indent

from edutensor.plugin import DTYPES, EXTRA_DTYPES
from edutensor.recording.units import size_text
from edutensor.testing.table import table


@dataclass(frozen=True)
class Problem:
    """Why a plugin or a device is unavailable."""

    step: str
    """What failed: "entry point", "import", "contract version", "driver" or "self-test". It is
    "hardware" if nothing did, and the machine simply has no such device."""
    reason: str
    fix: str

    @property
    def is_fault(self) -> bool:
        return self.step != "hardware"


@dataclass(frozen=True)
class DeviceFinding:
    """One device that a plugin lists. It passed the self-test unless it has a problem."""

    device: str
    name: str
    kind: str
    dtypes: tuple[str, ...]
    capacity: int | None
    problem: Problem | None = None

    def cells(self) -> tuple[str, str, str, str, str]:
        """Device, kind, memory, dtypes and name, in words."""
        lacking = [dtype for dtype in (*DTYPES, *EXTRA_DTYPES) if dtype not in self.dtypes]
        dtypes = f"all but {', '.join(lacking)}" if lacking else f"all {len(self.dtypes)}"
        if len(lacking) > len(self.dtypes):
            dtypes = ", ".join(self.dtypes)
        elif lacking == list(EXTRA_DTYPES):
            dtypes = f"the basic {len(DTYPES)}"
        no_figure = "no limit" if self.kind == "meta" else "unknown"
        memory = no_figure if self.capacity is None else size_text(self.capacity)
        return self.device, self.kind, memory, dtypes, self.name


@dataclass(frozen=True)
class PluginFinding:
    """One plugin. Its distribution and version are empty if `register_device` added it."""

    name: str
    distribution: str
    version: str
    devices: tuple[DeviceFinding, ...] = ()
    problem: Problem | None = None

    @property
    def origin(self) -> str:
        """Where the plugin comes from, in words."""
        return f"{self.distribution} {self.version}" if self.distribution else "register_device"


@dataclass(frozen=True)
class Diagnosis:
    """Every plugin that is installed or registered, and the software around them."""

    edutensor: str
    python: str
    numpy: str
    platform: str
    executable: str
    plugins: tuple[PluginFinding, ...]

    @property
    def problems(self) -> list[tuple[str, Problem]]:
        """All that is unavailable: what it is called, and why."""
        found = []
        for plugin in self.plugins:
            if plugin.problem:
                found.append((f"{plugin.name} ({plugin.origin})", plugin.problem))
            found += [(each.device, each.problem) for each in plugin.devices if each.problem]
        return found

    @property
    def healthy(self) -> bool:
        """Whether every plugin loaded, and every device passed its self-test."""
        return not any(problem.is_fault for _, problem in self.problems)

    def listing(self) -> str:
        """A table of the devices, then each problem with its fix."""
        rows = [("plugin", "from", "status", "device", "kind", "memory", "dtypes", "name")]
        for plugin in self.plugins:
            if plugin.problem:
                status = "FAILED" if plugin.problem.is_fault else "none"
                rows.append((plugin.name, plugin.origin, status, "", "", "", "", ""))
            for device in plugin.devices:
                status = "FAILED" if device.problem else "ok"
                rows.append((plugin.name, plugin.origin, status, *device.cells()))
        problems = [
            f"{name} failed at this step: {problem.step}\n"
            + indent(f"{problem.reason}\nFix: {problem.fix}", "  ")
            if problem.is_fault
            else f"{name}: {problem.reason} {problem.fix}"
            for name, problem in self.problems
        ]
        verdict = ["Every device works."] if self.healthy else []
        return "\n\n".join([table(rows), *problems, *verdict])

    def __str__(self) -> str:
        software = f"edutensor {self.edutensor}, numpy {self.numpy}, Python {self.python}"
        return f"{software} ({self.executable})\n{self.platform}\n\n{self.listing()}"
