"""Where everything lives: a box for each device, and in it a row for each storage.

A storage keeps its row for as long as it lives, so the eye can follow it. A device with more
storages than rows has a row for each module, then for storages that are copied or have a name, and
adds up the rest.
"""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from edutensor.recording.core import Recording
from edutensor.recording.log import Event, Source
from edutensor.recording.units import size_text
from edutensor.viz.captions.event_groups import (
    EventGroup,
    at_line,
    ending,
    group_events,
    log_of,
    reason,
    runs,
    subsample,
)
from edutensor.viz.captions.modules import modules_of_storages
from edutensor.viz.captions.names import name_span
from edutensor.viz.captions.numerals import listed
from edutensor.viz.captions.storage_labels import ROLE_COLORS, StorageLabels, form
from edutensor.viz.panels.frames import changing, code_strip, device_badge, empty_scene, legend
from edutensor.viz.placement_view.module_rows import ModuleRows
from edutensor.viz.player import View
from edutensor.viz.scene import colors, device_color, tint
from edutensor.viz.scene.blocks import Block, Cell, Changing, Column, Panels, Row, Span, Table, Text
from edutensor.viz.scene.flatten import framed_width

_MOST_STEPS = 200
_MOST_ROWS = 16
_MOST_DEVICES = 8
_MOST_UNTOUCHED = 8
_FEW_STORAGES = 40  # with at most this many, unnamed ones get rows too
_NAMELESS = 4  # their rank
_NARROWEST, _WIDEST = 280, 380  # of a device's box; two of the widest fit a notebook's output


def placement(rec: Recording) -> View:
    """A box for each device, with its storages and the tensors on them, and each move between."""
    return PlacementView(rec)


class _PlacementStep(NamedTuple):
    moment: int
    sentence: str
    place: Source | str
    active: frozenset[int] = frozenset()
    copy: Event | None = None


class PlacementView(View):
    """The view that `placement` returns."""

    def __init__(self, rec: Recording) -> None:
        log = self._log = log_of(rec)
        self._labels = StorageLabels(log)
        ends = [x for e in log.events if e.kind == "copy" for x in (*e.reads, e.writes) if x]
        self._copied = {x.storage for x in ends if x.storage is not None}
        self._uses_numpy = {x.device for x in ends if x.storage is None}
        self._devices = [device.name for device in log.devices][:_MOST_DEVICES]
        self._notable = self._choose()
        steps = [step for group in group_events(log) for step in self._steps_of(group)]
        shown = subsample(steps, _MOST_STEPS, lambda step: step.copy is not None)
        self._plan = [
            _PlacementStep(0, self._state("At the start", 0), "Before the first line"),
            *shown,
        ]
        if log.events:
            last = self._state("At the end", len(log.events) + 1) + ending(log)
            if len(shown) < len(steps):
                last += f" The steps show {len(shown)} of {len(steps):,} changes."
            self._plan.append(_PlacementStep(len(log.events) + 1, last, "After the last line"))
        self._moments_after = [step.moment for step in self._plan]
        events = [min(step.moment, len(log.events)) - 1 for step in self._plan]
        super().__init__("placement", [step.sentence for step in self._plan], events)
        modules = modules_of_storages(log)
        self._modules = {d: ModuleRows(log, d, modules, self._lifetime) for d in self._devices}

    def _choose(self) -> dict[int, int]:
        """The storages that may get a row, each with its rank. The lowest rank comes first."""
        log, ranks, untouched = self._log, {}, []
        touched = {log.tensors[n].storage for e in log.events for n in e.inputs}
        for number, storage in enumerate(log.storages):
            if number in self._copied:
                ranks[number] = 0
            elif storage.born is None and storage.died is None and number not in touched:
                if storage.name:
                    untouched.append(number)
            elif storage.role == "parameter":
                ranks[number] = 1
            elif storage.name or storage.role in ("buffer", "optimizer state"):
                ranks[number] = 3 if storage.role == "optimizer state" else 2
            elif number in self._labels.tensors:
                ranks[number] = _NAMELESS
        if len(ranks) > _FEW_STORAGES:
            ranks = {number: rank for number, rank in ranks.items() if rank < _NAMELESS}
        # A notebook has many old variables. The newest are the likeliest to belong to this cell.
        return ranks | dict.fromkeys(untouched[-_MOST_UNTOUCHED:], _NAMELESS + 1)

    def _steps_of(self, group: EventGroup) -> list[_PlacementStep]:
        events, name = self._log.events[group.start : group.stop], self._labels.name
        steps = [
            self._copy_step(group, index, event)
            for index, event in enumerate(events, group.start)
            if event.kind == "copy"
        ]
        made, freed = (
            [e.storage or 0 for e in events if e.kind == kind and e.storage in self._notable]
            for kind in ("alloc", "free")
        )
        kept = [n for n in made if n not in freed]
        outputs = [self._log.tensors[number] for number in group.head.outputs]
        views = [
            x.storage for x in outputs if x.name and x.previous is None and x.storage is not None
        ]
        if steps:
            return steps
        if kept:
            sizes = size_text(sum(self._log.storages[n].nbytes for n in kept))
            device = self._log.storages[kept[0]].device
            sentence = f"{group.subject} puts {self._labels.names(kept, 3)} on {device} ({sizes})."
        elif group.head.kind == "free" and any(self._notable[n] < _NAMELESS for n in freed):
            names = self._labels.names(freed, 3)
            sentence = f"nothing holds {names} on {group.head.device} now, so the memory goes back."
        elif views and not made and outputs[0].name != name(views[0]):
            kept = views
            sentence = f"{group.subject} gives {outputs[0].name}, on memory that is there already."
        else:
            return []
        source = group.head.source
        return [_PlacementStep(group.stop, at_line(source, sentence), source, frozenset(kept))]

    def _copy_step(self, group: EventGroup, index: int, event: Event) -> _PlacementStep:
        ends = [x.storage for x in (event.reads[0], event.writes) if x]
        route = f"from {event.origin} to {event.device} ({size_text(event.nbytes)})"
        if group.move:
            sentence = f"Module.to copies the {group.move.role} {group.move.path} {route}."
        elif group.head.kind == "grad":
            what = self._labels.name(ends[-1])
            sentence = f"{_with_article(what)} crosses back {route}."
        else:
            what = self._labels.name(ends[0] if ends[0] is not None else ends[-1])
            sentence = (
                f"{group.subject} copies {_with_article(what)} {route}, {reason(event.cause)}."
            )
        active = frozenset(number for number in ends if number is not None)
        return _PlacementStep(
            index + 1, at_line(event.source, sentence), event.source, active, event
        )

    def _state(self, when: str, moment: int) -> str:
        held = [f"{d} holds {size_text(self._allocated(d, [moment])[0])}" for d in self._devices]
        return f"{when}, {listed(held, 4)}." if held else "Nothing was recorded."

    def _allocated(self, device: str, moments: list[int]) -> list[int]:
        """A device's allocated bytes at some moments."""
        first = next(each.allocated for each in self._log.devices if each.name == device)
        changes = [(0, first)] + [
            (index + 1, event.allocated)
            for index, event in enumerate(self._log.events)
            if event.storage is not None and event.device == device
        ]
        return [changes[bisect_right(changes, m, key=lambda c: c[0]) - 1][1] for m in moments]

    def _lifetime(self, born: int | None, died: int | None) -> range:
        """The steps at which something lives."""
        first = 0 if born is None else bisect_right(self._moments_after, born)
        return range(first, self.steps if died is None else bisect_right(self._moments_after, died))

    def _rows(self, device: str) -> dict[int, tuple[int, range]]:
        """The row and the steps of each storage that gets one."""
        modules, storages = self._modules[device], self._log.storages
        rows_in_use, chosen = [len(modules.sizes)] * self.steps, []
        singles = [number for number in self._notable if number not in modules.row_of]
        # Beside a whole model the few rows go to the largest.
        singles.sort(key=lambda n: -storages[n].nbytes if modules.sizes else self._notable[n])
        for number in singles:
            storage = self._log.storages[number]
            steps = self._lifetime(storage.born, storage.died)
            if (
                storage.device == device
                and steps
                and max(rows_in_use[steps.start : steps.stop]) < _MOST_ROWS
            ):
                chosen.append((steps.start, number, steps))
                for step in steps:
                    rows_in_use[step] += 1
        rows, free_from = {}, [self.steps] * len(modules.sizes) + [0] * _MOST_ROWS
        for start, number, steps in sorted(chosen, key=lambda entry: entry[:2]):
            row = next(row for row, step in enumerate(free_from) if step <= start)
            rows[number], free_from[row] = (row, steps), steps.stop
        return rows

    def _names(self, number: int, steps: range) -> list[str]:
        """At each of its steps, the variables on a storage, or else what it is."""
        named = [tensor for tensor in self._labels.tensors[number] if tensor.name][:200]
        alive: defaultdict[int, dict[str, None]] = defaultdict(dict)
        for tensor in named:
            is_first = tensor is named[0]  # a variable may be noticed a little after it is set
            for step in self._lifetime(None if is_first else tensor.born - 1, tensor.died):
                alive[step][tensor.name] = None
        return [", ".join(alive[step]) or self._labels.name(number) for step in steps]

    def _rest(self, device: str, rows: dict[int, tuple[int, range]]) -> list[int]:
        """At each step, the bytes of the storages that have no row."""
        rest = self._allocated(device, self._moments_after)
        for number, (_, steps) in rows.items():
            for step in () if self._log.storages[number].imported else steps:
                rest[step] -= self._log.storages[number].nbytes
        for sizes in self._modules[device].sizes.values():
            rest = [n - held for n, held in zip(rest, sizes.sum(axis=1).tolist(), strict=True)]
        return rest

    def _form(self, number: int) -> str:
        array = self._labels.arrays.get(number)
        return form(array) if array else ""

    def _table(self, step: int) -> list[list[str]]:
        table = [["device", "storage", "role", "elements", "size"]]
        for device in self._devices:
            rows = self._rows(device)
            for module, sizes in self._modules[device].sizes.items():
                table.append([device, module, "module", "", size_text(sizes[step].sum())])
            for number, (_, steps) in sorted(rows.items(), key=lambda item: item[1][0]):
                if step in steps:
                    storage, name = self._log.storages[number], self._names(number, steps)
                    role = "imported" if storage.imported else storage.role
                    facts = [role, self._form(number), size_text(storage.nbytes)]
                    table.append([device, name[step - steps.start], *facts])
            if (rest := self._rest(device, rows)[step]) > 0:
                table.append([device, "other storages", "", "", size_text(rest)])
        return table if table[1:] else []

    def _draw(self) -> Block:
        if not self._devices:
            return empty_scene("No tensor was seen.")
        rows = {device: self._rows(device) for device in self._devices}
        copies = {
            index: step.copy
            for index, step in enumerate(self._plan)
            if step.copy and step.copy.writes and {step.copy.origin, step.copy.device} <= set(rows)
        }
        panels = [self._panel(device, rows[device], copies) for device in self._devices]
        arrows = {
            step: colors.GRADIENT if "gradient" in copy.cause else colors.INK
            for step, copy in copies.items()
        }
        shown = [[*rows[device], *self._modules[device].row_of] for device in self._devices]
        roles = {self._log.storages[number].role for each in shown for number in each}
        keys = legend((x or "other tensor", ROLE_COLORS[x]) for x in ROLE_COLORS if x in roles)
        strip = code_strip([step.place for step in self._plan])
        return Column([strip, Panels(panels, arrows=arrows), keys])

    def _panel(
        self, device: str, places: dict[int, tuple[int, range]], copies: dict[int, Event]
    ) -> Column:
        """A device's box: its modules, its storages, the rest of its bytes, and numpy's data."""
        modules = self._modules[device]
        order = {name: row for row, name in enumerate(modules.sizes)}
        row_of = {number: order[name] for number, name in modules.row_of.items()}
        row_of |= {number: row for number, (row, _) in places.items()}
        cells = [modules.cells(name) for name in order]
        for row in range(len(cells), 1 + max(row_of.values(), default=-1)):
            cells.append(self._cells({n: steps for n, (at, steps) in places.items() if at == row}))
        rest = [size_text(n) if n > 0 else None for n in self._rest(device, places)]
        title = changing((x and "other storages" for x in rest), "left", color=colors.MUTED)
        others = len(cells)
        cells.append([title, "", changing(rest, color=colors.MUTED)])
        if device in self._uses_numpy:
            cells.append([Span("Python's and numpy's own data", color=colors.MUTED)])
        marked, leaves, arrives = (defaultdict[int, list[int]](list) for _ in range(3))
        for index, step in enumerate(self._plan):
            for number in step.active & row_of.keys():
                marked[row_of[number]].append(index)
        for index, copy in copies.items():
            for ends, array in ((leaves, copy.reads[0]), (arrives, copy.writes)):
                if array and device == (copy.origin if ends is leaves else copy.device):
                    row = -1 if array.storage is None else row_of.get(array.storage, others)
                    ends[row % len(cells)].append(index)
        rows = [
            Row(x, marked[n], leaves=leaves[n], arrives=arrives[n]) for n, x in enumerate(cells)
        ]
        about, color = next(d for d in self._log.devices if d.name == device), device_color(device)
        capacity = f"\n{size_text(about.capacity)} in all" if about.capacity else ""
        badge = replace(device_badge(device), hover=about.description + capacity)
        total = changing(map(size_text, self._allocated(device, self._moments_after)), bold=True)
        tables = [Table("wr", [Row([badge, total])], size=15), Table("lwr", rows[: others + 1])]
        if device in self._uses_numpy:
            tables.append(Table("w", rows[-1:]))
        width = min(max(framed_width(tables[1]), _NARROWEST), _WIDEST)
        return Column(tables, fill=tint(color, 0.07), edge=color, width=width)

    def _cells(self, storages: dict[int, range]) -> list[Cell]:
        """The name, form and size in a row, which each of these storages has at its steps."""
        names, forms, sizes = [], [], []
        for number, steps in storages.items():
            storage = self._log.storages[number]
            lines = [
                f"{self._labels.name(number)}: {storage.nbytes:,} bytes on {storage.device}",
                "imported: the memory is another library's" if storage.imported else storage.role,
                *dict.fromkeys(
                    f"{t.name or 'a view'}: {form(t)}, strides {t.strides}, offset {t.offset}"
                    for t in self._labels.tensors[number][:8]
                ),
            ]
            hover, color = "\n".join(filter(None, lines)), ROLE_COLORS[storage.role]
            for name, when in runs([*[None] * steps.start, *self._names(number, steps)]):
                span = name_span(name, 210, bold=True, key=color, hover=hover)
                names.append(Text(span, steps=when))
            facts = self._form(number) + (", imported" if storage.imported else "")
            forms.append(Text(Span(facts, color=colors.MUTED), size=13, steps=steps))
            sizes.append(Text(size_text(storage.nbytes), align="right", steps=steps))
        return [Changing(names), Changing(forms), Changing(sizes)]


def _with_article(name: str) -> str:
    """`the copy of x`, but `x` and `x.grad`."""
    return f"the {name}" if name.startswith(("copy of ", "gradient of ")) else name
