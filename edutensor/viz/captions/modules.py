"""Which module a tensor or an event belongs to, and how to sum many modules up in a few rows."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from edutensor.recording.log import Event, Log

OUTSIDE = "outside any layer"


def owner_of(name: str, role: str) -> str:
    """The module of a parameter, a buffer, a `.grad` or an optimizer's state, from its name.

    One that belongs to the outermost module stands for itself. Any other tensor has none.
    """
    if role == "gradient" and not name.endswith(".grad"):
        return ""
    parts = name.split(".")
    parts = parts[:-1] if role in ("gradient", "optimizer state") else parts
    return ".".join(parts[:-1] or parts) if role else ""


def module_of(log: Log, event: Event) -> str:
    """The path of the innermost layer in which an event happened, or whose derivative it is."""
    while event.parent is not None:
        event = log.events[event.parent]
    if event.forward is not None:
        event = log.events[event.forward]
    call = event.call
    while call is not None and not log.calls[call].path:
        call = log.calls[call].parent
    return "" if call is None else log.calls[call].path


def grouped(weights: Mapping[str, int], most: int) -> dict[str, str]:
    """For each path, the prefix under which it is shown, so that there are at most `most`.

    The heaviest group is split into its children for as long as there is room. If even the top
    level is too long, its lightest are taken together.
    """
    parts = {path: path.split(".") for path in weights}
    depths = dict.fromkeys(weights, 1)

    def name(path: str, more: int = 0) -> str:
        return ".".join(parts[path][: depths[path] + more])

    whole: set[str] = set()
    while True:
        members, totals = defaultdict(list), Counter[str]()
        for path, weight in weights.items():
            members[name(path)].append(path)
            totals[name(path)] += weight
        for group, _ in totals.most_common():
            children = {name(path, 1) for path in members[group]}
            if (
                group not in whole
                and children != {group}
                and len(members) + len(children) - 1 <= most
            ):
                depths.update((path, depths[path] + 1) for path in members[group])
                break
            whole.add(group)
        else:
            break
    kept = {group for group, _ in totals.most_common(most - (len(totals) > most))}
    rest = f"{len(totals) - len(kept)} others"
    return {path: name(path) if name(path) in kept else rest for path in weights}


def grouped_evenly(paths: Sequence[str], most: int) -> dict[str, str]:
    """Like `grouped`, but all are cut at one depth, so that the groups are comparable."""
    for depth in range(max((path.count(".") for path in paths), default=0) + 1, 1, -1):
        groups = {path: ".".join(path.split(".")[:depth]) for path in paths}
        if len(set(groups.values())) <= most:
            return groups
    return grouped(dict.fromkeys(paths, 1), most)


def modules_of_storages(log: Log) -> dict[int, str]:
    """The module of each storage that has one: its owner, or else the layer that allocated it."""
    found = {}
    for number, storage in enumerate(log.storages):
        path = owner_of(storage.name, storage.role)
        if not path and storage.born is not None and storage.born < len(log.events):
            path = module_of(log, log.events[storage.born])
        if path and not storage.imported:
            found[number] = path
    return found
