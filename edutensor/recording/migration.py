"""Brings a log of format 1 or 2 up to date. Those have no table of modules, only paths.

The table is rebuilt from the paths, so it has one model: the layers of two models that have the
same path cannot be told apart any more.
"""

from dataclasses import replace
from typing import TypeVar

from edutensor.recording.log import Log, ModuleInfo, StorageInfo, TensorInfo

Owned = TypeVar("Owned", StorageInfo, TensorInfo)


def with_modules(log: Log) -> Log:
    """The log, with a table of modules if it lacks one."""
    if log.modules:
        return log
    kinds = {call.path: call.name for call in reversed(log.calls) if call.kind == "module"}
    owners = {
        x.name: x.name.rpartition(".")[0] for x in log.tensors if x.role in ("parameter", "buffer")
    }
    paths = [*(call.path for call in log.calls if call.kind == "module"), *owners.values()]
    if not paths:
        return log
    numbers: dict[str, int] = {}
    modules: list[ModuleInfo] = []
    for parts in (path.split(".") if path else [] for path in paths):
        for depth in range(len(parts) + 1):
            if (path := ".".join(parts[:depth])) not in numbers:
                kind, numbers[path] = kinds.get(path, "Module"), len(modules)
                parent = numbers[path.rpartition(".")[0]] if path else None
                modules.append(ModuleInfo(kind, parts[depth - 1] if path else kind, path, parent))

    def owned(entry: Owned) -> Owned:
        is_derived = entry.role in ("gradient", "optimizer state")
        name = entry.name.rpartition(".")[0] if is_derived else entry.name
        return (
            replace(entry, module=numbers[owners[name]]) if entry.role and name in owners else entry
        )

    return replace(
        log,
        modules=tuple(modules),
        calls=tuple(
            replace(x, module=numbers[x.path]) if x.kind == "module" else x for x in log.calls
        ),
        tensors=tuple(map(owned, log.tensors)),
        storages=tuple(map(owned, log.storages)),
    )
