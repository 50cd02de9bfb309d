"""Keeps track of the modules that a recording meets, by object, without keeping any alive.

While the program runs, each module only gets a list of its children. Which modules are whole
models, and so what each layer's path is, is decided when the log is built.
"""

import weakref
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

from edutensor.recording.log import ModuleInfo

_TABLES = {"parameter": "_parameters", "buffer": "_buffers"}


@dataclass
class ModuleNote:
    kind: str
    children: dict[str, int] = field(default_factory=dict)
    variables: dict[str, None] = field(default_factory=dict)
    """The names under which the program has held it, in order."""
    has_tensors: bool = False


class ModuleTable:
    """`label` is given each tensor of a module, with its name, its role and the module's number."""

    def __init__(self, label: Callable[[Any, str, str, int], object]) -> None:
        self.notes: list[ModuleNote] = []
        self._label = label
        self._known: dict[int, tuple[weakref.ref[Any], int]] = {}  # by the module's id
        self._members: dict[int, list[int]] = {}  # the ids of what each held, by its number

    def see(self, module: Any, variable: str = "") -> int:
        """A module's number. If it is new, or its members have changed, they are noted too."""
        known, fields = self._known.get(id(module)), vars(module)
        if known is None or known[0]() is not module:
            known = self._known[id(module)] = weakref.ref(module), len(self.notes)
            self.notes.append(ModuleNote(type(module).__name__))
        number, note = known[1], self.notes[known[1]]
        if variable:
            note.variables[variable] = None
        # It may be half made, and `named_modules` would refuse a module with a mistake.
        children, *tables = (fields.get(name, {}) for name in ("_modules", *_TABLES.values()))
        members = [id(x) for table in (children, *tables) for x in table.values()]
        if self._members.get(number) != members:
            self._members[number] = members
            for role, table in zip(_TABLES, tables, strict=True):
                for name, tensor in table.items():
                    if tensor is not None:
                        note.has_tensors = True
                        self._label(tensor, name, role, number)
            note.children |= {name: self.see(x) for name, x in children.items() if x is not None}
        return number

    def look_again(self) -> None:
        """Label the tensors of all modules afresh, as something unseen has set their `.grad`."""
        self._members.clear()
        for reference, _ in list(self._known.values()):
            if (module := reference()) is not None:
                self.see(module)

    def close(self) -> None:
        self._known.clear()
        del self._label


def arrange(
    notes: Sequence[ModuleNote], used: Collection[int], nested: Collection[int]
) -> tuple[list[ModuleInfo], dict[int, int]]:
    """The log's table of modules, and the place in it of each note.

    `used` has the modules that ran or whose tensors were read, in the order of their first use.
    Those that ran inside another are `nested`. If they belong to no model, as a layer in a plain
    list does not, they do not make a second one.
    """
    if not notes:
        return [], {}
    ranks = {number: rank for rank, number in enumerate(used)}
    inner = {child for note in notes for child in note.children.values()}

    def precedence(number: int) -> tuple[bool, ...]:
        """A shared layer goes to the first model that has it. Slices of a model have no name."""
        return number in inner, not notes[number].variables, number not in ranks

    claimed: set[int] = set()
    models = [
        members
        for number in sorted(range(len(notes)), key=precedence)
        if (members := _claim(notes, number, claimed))
    ]
    first_uses = {m[0][0]: min(ranks.get(n, len(ranks)) for n, _, _ in m) for m in models}
    models.sort(key=lambda members: first_uses[members[0][0]])
    # A loss or an activation that stands by itself is no model.
    roots = [m[0][0] for m in models if m[1:] or notes[m[0][0]].has_tensors]
    active = [
        root for root in roots if first_uses[root] < len(ranks) and root not in nested
    ] or roots
    sole = active[0] if len(active) == 1 else None
    names = _model_names(notes, roots, sole)

    table: list[ModuleInfo] = []
    places: dict[int, int] = {}
    for number, name, parent in chain.from_iterable(models):
        note, places[number] = notes[number], len(table)
        if parent is None:
            name = names.get(number) or next(iter(note.variables), note.kind)
            table.append(
                ModuleInfo(note.kind, name, name if number in names and number != sole else "")
            )
        else:
            path = joined(table[places[parent]].path, name)
            table.append(ModuleInfo(note.kind, name, path, places[parent]))
    return table, places


def joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _claim(
    notes: Sequence[ModuleNote], root: int, claimed: set[int]
) -> list[tuple[int, str, int | None]]:
    """The modules of a tree that no other has taken, in order, each with its name and parent."""
    found = []
    stack: list[tuple[int, str, int | None]] = [(root, "", None)]
    while stack:
        number, _, _ = member = stack.pop()
        if number not in claimed:
            claimed.add(number)
            found.append(member)
            stack += [(x, name, number) for name, x in reversed(notes[number].children.items())]
    return found


def _model_names(notes: Sequence[ModuleNote], roots: list[int], sole: int | None) -> dict[int, str]:
    """A different name for each model. A variable that held several, as in a loop, comes last."""
    holders = Counter(name for root in roots for name in notes[root].variables)
    taken = set() if sole is None else set(notes[sole].children)
    names = {}
    for root in roots:
        name = min(notes[root].variables, key=holders.__getitem__, default=notes[root].kind)
        spellings = chain([name], (f"{name}#{n}" for n in count(2)))
        names[root] = next(each for each in spellings if each not in taken)
        taken.add(names[root])
    return names
