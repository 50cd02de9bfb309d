"""Keeps track of the tensors and storages that a recording meets, without keeping any alive.

Each gets an entry: a dictionary with the fields of `TensorInfo` or `StorageInfo`. A weak reference
tells when a tensor is freed, and the program's own variables give it its name.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sized
from functools import partial
from types import FrameType
from typing import Any

from edutensor import optimizer_state
from edutensor.core.array import Array
from edutensor.core.storage import Storage
from edutensor.core.tensor import Node
from edutensor.ops import Tensor
from edutensor.ops.sharing import ImportedStorage
from edutensor.ops.views import current_node
from edutensor.recording.lifetimes import LifetimeTracker, Release
from edutensor.recording.module_table import ModuleTable
from edutensor.recording.sites import deleted_variable
from edutensor.recording.snapshots import SMALL, Reader

Entry = dict[str, Any]
_OPTIMIZED = 0x01  # the flag of a function's code, whose variables are not in a dictionary


def is_tensor(obj: object) -> bool:
    """Unlike `isinstance`, this runs no code of the object's, which may be any variable at all."""
    return issubclass(type(obj), Tensor)


def array_of(tensor: Tensor) -> Array | None:
    """A dense tensor's array. A sparse one has none, and raises if it is asked."""
    return vars(tensor).get("_array")


def is_initialized(tensor: Any) -> bool:
    """Whether a tensor has its values yet. One in the middle of its `__init__` has not."""
    fields = vars(tensor)
    return "_array" in fields or (bool(fields) and tensor.layout.name != "strided")


class TensorTable:
    """The entries so far. A storage is known by its serial, and a tensor by its entry's index."""

    def __init__(
        self,
        events: Sized,
        reader: Reader | None,
        lifetimes: LifetimeTracker,
        on_free: Callable[[int, Release], None],
    ) -> None:
        self.tensors: list[Entry] = []
        self.storages: dict[int, Entry] = {}
        self.reads_large = True
        self._events, self._reader = events, reader
        self._lifetimes, self._on_free = lifetimes, on_free
        self._unused: dict[int, Entry] = {}  # storages to list only once they are used or freed
        self._living: dict[int, int] = {}  # the latest entry, by the tensor's id
        self._of_node: dict[int, int] = {}  # the tensor that each node belongs to, by its serial
        self.modules = ModuleTable(self.label)

    def follow(self, storage: Storage) -> None:
        """Start watching a storage, so that its `free` is recorded."""
        entry = {"device": storage.device, "nbytes": storage._nbytes}
        if isinstance(storage, ImportedStorage):
            entry["imported"] = True
        elif storage._nbytes:
            buffer = vars(storage)["buffer"]  # without waiting for a download into it
            entry["address"] = storage.device.backend.allocator.address(buffer)
        self._unused[storage._serial] = entry
        self._lifetimes.watch(storage, partial(self._on_free, storage._serial), storage._serial)

    def followed(self, serial: int) -> Entry:
        """The entry of a storage that is being followed, or was until it was freed."""
        if serial in self._unused:
            self.storages[serial] = self._unused.pop(serial)
        return self.storages[serial]

    def storage(self, storage: Storage) -> Entry:
        """A storage's entry."""
        if storage._serial not in self.storages and storage._serial not in self._unused:
            self.follow(storage)
        return self.followed(storage._serial)

    def array(self, array: Array) -> tuple[Any, ...]:
        """The fields of an `ArrayInfo`."""
        storage = array.storage
        if storage._serial not in self.storages:
            self.storage(storage)
        return (
            array.device,
            array.dtype.name,
            array.shape,
            array.strides,
            array.offset,
            storage._serial,
            storage.version,
        )

    def tensor(self, tensor: Any, maker: int | None = None, read: bool = True) -> int:
        """The entry of a tensor as it is now. A result, which has a `maker`, is always new."""
        array = array_of(tensor)
        if array is None:
            parts = tuple(
                (name, self.tensor(x, None if id(x) in self._living else maker, read))
                for name, x in tensor._parts().items()
            )
            state = (tensor.device, tensor.dtype.name, tuple(tensor.shape), (), 0, None, 0)
        else:
            parts, state = (), self.array(array)
        number = self._living.get(id(tensor))
        if number is None or maker is not None or self.tensors[number]["state"] != state:
            entry: Entry = {"state": state, "maker": maker, "born": len(self._events)}
            if parts:
                entry.update(parts=parts, layout=tensor.layout.name)
            if number is not None:
                before = self.tensors[number]
                before["died"], entry["previous"] = entry["born"], number
                self._label(entry, *_label_of(before))
            else:
                self._lifetimes.watch(tensor, partial(self._tensor_freed, id(tensor)))
            number = self._living[id(tensor)] = len(self.tensors)
            self.tensors.append(entry)
        entry = self.tensors[number]
        if array is None:
            entry["requires_grad"] = tensor.requires_grad
            return number
        if node := current_node(tensor):
            entry["requires_grad"] = True
            # A saved value that backward unpacks has the node too, but is only a stand-in.
            if node.serial not in self._of_node or maker is not None or "previous" in entry:
                self._of_node[node.serial] = number
        if read and "values" not in entry:
            self._read(entry, array)
        return number

    def _read(self, entry: Entry, array: Array) -> None:
        """A large tensor that is passed over now is read when it is next used."""
        if self._reader and array.size <= SMALL:
            entry["values"] = self._reader.read(array)
        elif self._reader and self.reads_large:
            entry.update(values=None, statistics=self._reader.read_large(array))

    def operand(self, array: Array, maker: int | None = None, previous: int | None = None) -> int:
        """An entry for an array that a replay reads or writes. No tensor stands for it."""
        now = len(self._events)
        entry = {"state": self.array(array), "maker": maker, "previous": previous}
        self.tensors.append(entry := entry | {"born": now, "died": now})
        self._read(entry, array)
        return len(self.tensors) - 1

    def results(self) -> dict[tuple[int, int], int]:
        """The living tensors that recorded ops have made, by storage and version."""
        entries = ((number, self.tensors[number]) for number in self._living.values())
        return {x["state"][5:]: number for number, x in entries if x["maker"] is not None}

    def label_operand(self, number: int) -> None:
        """Call an operand what its storage is called."""
        entry = self.tensors[number]
        self._label(entry, *_label_of(self.storages[entry["state"][5]]))

    def share_reading(self, number: int, tensor: Tensor) -> None:
        """If a tensor has the array of an entry whose values are read, do not read them again."""
        known, entry = self.tensors[number], self.tensors[self.tensor(tensor, read=False)]
        if known["state"] == entry["state"] and known.get("statistics"):
            entry.update(values=None, statistics=known["statistics"])

    def _tensor_freed(self, key: int, release: Release) -> None:
        if (number := self._living.pop(key, None)) is not None:
            entry = self.tensors[number]
            entry["died"] = len(self._events)
            if "name" not in entry and release.stack:  # it may have had a variable, but briefly
                self._label(entry, deleted_variable(*release.stack[0]), "")

    def owner(self, node: Node, maker: int | None = None) -> int:
        """The tensor that a node belongs to. One that we never saw gets a bare entry."""
        number = self._of_node.get(node.serial)
        if number is None:
            if (tensor := node.owner and node.owner()) is not None:
                return self.tensor(tensor)
            state, now = (
                (node.device, node.dtype.name, node.shape, (), 0, None, 0),
                len(self._events),
            )
            number = self._of_node[node.serial] = len(self.tensors)
            self.tensors.append(
                {"state": state, "maker": maker, "requires_grad": True, "born": now, "died": now}
            )
        return number

    def label(self, tensor: Any, name: str = "", role: str = "", module: int | None = None) -> int:
        """Give a tensor, its storage and its `.grad` a name and a role, unless they have one.

        The name of a `module`'s tensor lacks that module's path, which is not known yet.
        """
        number = self.tensor(tensor, read=False)
        entry = earlier = self.tensors[number]
        while module is not None and "module" not in earlier and "previous" in earlier:
            self._label(earlier, name, role, module)  # `Module.to` may have seen it first
            earlier = self.tensors[earlier["previous"]]
        self._label(earlier, name, role, module)
        self._label(entry, name, role, module)
        if (gradient := getattr(tensor, "_grad", None)) is not None:
            name, _, module = _label_of(entry)
            entry = self.tensors[self.tensor(gradient, read=False)]
            self._label(entry, name and f"{name}.grad", "gradient", module)
        return number

    def label_moved(self, number: int, storage: Storage) -> None:
        """A storage is about to take the place of a tensor's."""
        self._label(self.storage(storage), *_label_of(self.tensors[number]))

    def _label(self, entry: Entry, name: str, role: str, module: int | None = None) -> None:
        serial = entry["state"][5] if "state" in entry else None
        for labelled in (entry, self.storages.get(serial, entry)):  # type: ignore[arg-type]
            if module is not None and "module" not in labelled:  # a path says more than a variable
                labelled.update(name=name, module=module)
            elif name:
                labelled.setdefault("name", name)
            if role:
                labelled.setdefault("role", role)
        for part, number in entry.get("parts", ()):
            self._label(self.tensors[number], name and f"{name}.{part}", role, module)

    def read_names(self, frame: FrameType, everything: bool = False) -> None:
        """Name tensors after a frame's variables: those that its code mentions, or `everything`."""
        code, variables = frame.f_code, frame.f_locals
        if variables is not frame.f_globals:
            # Every layer calls its input `x`, which would tell none from another.
            arguments = code.co_varnames[: code.co_argcount] if code.co_name == "forward" else ()
            self.label_variables(variables, [name for name in variables if name not in arguments])
        # Before Python 3.13, `f_locals` of a function is a copy that stays with the frame, and
        # would keep its tensors alive. Empty it, unless the program holds it too, by `locals()`.
        is_copy = code.co_flags & _OPTIMIZED and isinstance(variables, dict)
        if is_copy and sys.getrefcount(variables) <= 3:
            variables.clear()
        names = list(frame.f_globals) if everything else code.co_names
        self.label_variables(frame.f_globals, names)

    def label_variables(self, variables: Mapping[str, Any], names: Iterable[str]) -> None:
        """Name the tensors, and those of the modules, that some variables hold."""
        kinds = (Tensor, _module_class())
        for name in names:
            if not issubclass(type(value := variables.get(name)), kinds):
                continue
            if name == "self" or str(name).startswith(("_", "@", ".")):
                continue  # `self` may be half made, and IPython's `_3` is not the program's name
            if is_tensor(value):
                known = self._living.get(id(value))
                if is_initialized(value) and (known is None or "name" not in self.tensors[known]):
                    self.label(value, str(name))
            elif "_modules" in vars(value):
                self.modules.see(value, str(name))

    def see_modules(self, objects: Iterable[Any]) -> None:
        """Name the tensors of those objects that are modules."""
        for each in objects:
            if issubclass(type(each), _module_class()):
                self.modules.see(each)

    def label_optimizer_state(self) -> None:
        """Name what each optimizer keeps for a known parameter after that parameter."""
        for optimizer in optimizer_state.optimizers():
            states = vars(optimizer).get("state")
            for parameter, state in list(states.items()) if isinstance(states, dict) else ():
                if (known := self._living.get(id(parameter))) is not None:
                    path, _, module = _label_of(self.tensors[known])
                    named = {"state": state} if is_tensor(state) else state
                    for name, tensor in optimizer_state.named_tensors(named, path):
                        self.label(tensor, name, "optimizer state", module)

    def close(self) -> None:
        """Stop following the tensors."""
        self._living.clear()
        self._unused.clear()
        del self._on_free
        self._of_node.clear()
        self.modules.close()


def _module_class() -> Any:
    """A program that has not imported `nn` has no modules."""
    return getattr(sys.modules.get("edutensor.nn"), "Module", ())


def _label_of(entry: Entry) -> tuple[str, str, int | None]:
    return entry.get("name", ""), entry.get("role", ""), entry.get("module")
