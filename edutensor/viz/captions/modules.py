"""Which module a tensor or an event belongs to, and how to sum many modules up in a few rows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from edutensor.recording.log import Event, Log

OUTSIDE = "outside any layer"


def title_of(log: Log, module: int) -> str:
    """A module's name in a row. A number says too little, so that comes with the class."""
    info = log.modules[module]
    if not info.path:
        is_container = any(other.parent == module for other in log.modules[module:][:2])
        return f"{info.kind} itself" if is_container else info.kind
    return f"{info.kind} ({info.path})" if info.name.isdigit() else info.path


def module_of(log: Log, event: Event) -> int | None:
    """The innermost layer in which an event happened, or whose derivative it is."""
    while event.parent is not None:
        event = log.events[event.parent]
    if event.forward is not None:
        event = log.events[event.forward]
    call = event.call
    while call is not None and not log.calls[call].path:
        call = log.calls[call].parent
    return None if call is None else log.calls[call].module


def modules_of_storages(log: Log) -> dict[int, int]:
    """The module of each storage that has one: its owner, or else the layer that allocated it."""
    found = {}
    for number, storage in enumerate(log.storages):
        module = storage.module
        if module is None and storage.born is not None and storage.born < len(log.events):
            module = module_of(log, log.events[storage.born])
        if module is not None and not storage.imported:
            found[number] = module
    return found


def _lineage(log: Log, module: int) -> list[int]:
    """A module after those around it. The only model is left out, as everything is in it."""
    line = [module]
    while (parent := log.modules[line[-1]].parent) is not None and log.modules[parent].path:
        line.append(parent)
    return line[::-1]


def grouped(log: Log, weights: Mapping[int, int], most: int) -> dict[int, str]:
    """For each module, in the model's order, the title of its row. There are at most `most` rows.

    The heaviest groups are split into their children for as long as there is room. Those of one
    class and depth are split together, so that their rows can be compared. If even the top level
    is too long, its lightest are taken together, and come last.
    """
    lines = {module: _lineage(log, module) for module in sorted(weights)}
    depths = dict.fromkeys(lines, 1)

    def head(module: int, more: int = 0) -> int:
        return lines[module][: depths[module] + more][-1]

    while True:
        members, totals = defaultdict(list), Counter[int]()
        for module in lines:
            members[head(module)].append(module)
            totals[head(module)] += weights[module]
        alike: dict[tuple[str, int], list[int]] = defaultdict(list)
        for group, _ in totals.most_common():
            alike[log.modules[group].kind, lines[members[group][0]].index(group)] += members[group]
        for modules in alike.values():
            before, after = ({head(module, more) for module in modules} for more in (0, 1))
            if after != before and len(members) + len(after) - len(before) <= most:
                depths.update((module, depths[module] + 1) for module in modules)
                break
        else:
            break
    kept = {group for group, _ in totals.most_common(most - (len(totals) > most))}
    split = {outer for module, line in lines.items() for outer in line[: line.index(head(module))]}
    titles = {x: title_of(log, x) + (" itself" if x in split else "") for x in kept}
    rows = {module: titles[head(module)] for module in lines if head(module) in kept}
    rest = f"{len(totals) - len(kept)} others"
    return rows | {module: rest for module in lines if module not in rows}


def grouped_evenly(log: Log, modules: Collection[int], most: int) -> dict[int, str]:
    """Like `grouped`, but all are cut at one depth, so that the groups are comparable."""
    lines = {module: _lineage(log, module) for module in modules}
    for depth in range(max(map(len, lines.values()), default=0), 1, -1):
        heads = {module: line[:depth][-1] for module, line in lines.items()}
        if len(set(heads.values())) <= most:
            return {module: title_of(log, head) for module, head in heads.items()}
    return grouped(log, dict.fromkeys(modules, 1), most)
