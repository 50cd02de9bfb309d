"""Keeps track of the tensors and storages that a recording meets, without keeping any alive.

Each gets an entry: a dictionary with the fields of `TensorInfo` or `StorageInfo`. A weak reference
tells when a tensor is freed, and the program's own variables give it its name.
"""

import sys
import weakref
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
        self._modules: dict[int, tuple[weakref.ref[Any], int]] = {}  # each with its size, by id
        self._optimizers: dict[int, weakref.ref[Any]] = {}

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
                self._label(entry, before.get("name", ""), before.get("role", ""))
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
        if read and self._reader and "values" not in entry:
            is_small = array.size <= SMALL
            entry["values"] = self._reader.read(array) if is_small else None
            if not is_small and self.reads_large:
                entry["statistics"] = self._reader.read_large(array)
        return number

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

    def label(self, tensor: Any, name: str = "", role: str = "", read: bool = False) -> int:
        """Give a tensor, its storage and its `.grad` a name and a role, unless they have one."""
        number = self.tensor(tensor, read=read)
        entry = self.tensors[number]
        self._label(entry, name, role)
        if (gradient := getattr(tensor, "_grad", None)) is not None:
            name = entry.get("name", "")
            self._label(
                self.tensors[self.tensor(gradient, read=read)], name and f"{name}.grad", "gradient"
            )
        return number

    def _label(self, entry: Entry, name: str, role: str) -> None:
        for labelled in (entry, self.storages.get(entry["state"][5], entry)):
            if name:
                labelled.setdefault("name", name)
            if role:
                labelled.setdefault("role", role)
        for part, number in entry.get("parts", ()):
            self._label(self.tensors[number], name and f"{name}.{part}", role)

    def label_module(self, module: Any) -> None:
        """Name the tensors of a module by their paths."""
        size = sum(len(vars(module).get(table, ())) for table in ("_modules", "_parameters"))
        if (known := self._modules.get(id(module))) and known[0]() is module and known[1] == size:
            return  # it is named already, and its `__init__` has added nothing since
        self._modules[id(module)] = weakref.ref(module), size
        tree = list(module._tree())  # `named_modules` would refuse a module with a mistake
        for role in ("parameter", "buffer"):
            for path, inner in tree:
                for name, tensor in vars(inner).get(f"_{role}s", {}).items():
                    if tensor is not None:
                        self.label(tensor, f"{path}.{name}" if path else name, role)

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
        module = getattr(sys.modules.get("edutensor.nn"), "Module", ())
        optimizer = getattr(sys.modules.get("edutensor.optim"), "Optimizer", ())
        kinds = (Tensor, module, optimizer)
        for name in names:
            if not issubclass(type(value := variables.get(name)), kinds):
                continue
            if name == "self" or str(name).startswith(("_", "@", ".")):
                continue  # `self` may be half made, and IPython's `_3` is not the program's name
            if is_tensor(value):
                known = self._living.get(id(value))
                if is_initialized(value) and (known is None or "name" not in self.tensors[known]):
                    self.label(value, str(name))
            elif issubclass(type(value), module):
                if "_modules" in vars(value):
                    self.label_module(value)
            else:
                self._optimizers[id(value)] = weakref.ref(value)

    def close(self) -> None:
        """Name each optimizer's state after its parameter, and stop following the tensors."""
        for reference in self._optimizers.values():
            states = getattr(reference(), "__dict__", {}).get("state")
            for parameter, state in states.items() if isinstance(states, dict) else ():
                if (known := self._living.get(id(parameter))) is not None:
                    path = self.tensors[known].get("name", "")
                    named = {"state": state} if is_tensor(state) else state
                    for name, tensor in optimizer_state.named_tensors(named, path):
                        self.label(tensor, name, "optimizer state")
        self._optimizers.clear()
        self._living.clear()
        self._unused.clear()
        del self._on_free
        self._of_node.clear()
        self._modules.clear()
