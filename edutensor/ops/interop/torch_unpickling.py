"""Reading the pickle in a PyTorch file.

A pickle is a program for a small stack machine, which may call any function that it names. So the
default reader knows only the names of tensors and plain data, and stands a function of its own,
which checks its arguments, in for each. It extends the pickle module's Python class, because the C
class lets no one check an instruction.
"""

from __future__ import annotations

import importlib
import math
import pickle
import re
from collections import Counter, OrderedDict
from collections.abc import Callable
from functools import partial
from typing import IO, Any, ClassVar

from edutensor.core import dtypes
from edutensor.core.array import Array, geometry_of
from edutensor.core.dtypes import DType
from edutensor.core.storage import Storage
from edutensor.ops import Tensor
from edutensor.ops.interop.copying import OWN_FIELDS, new_tensor
from edutensor.ops.interop.elements import CheckpointError
from edutensor.ops.interop.safe_globals import allowed_at, is_allowed
from edutensor.ops.interop.storages import UntypedStorage
from edutensor.ops.interop.torch_pickling import STORAGE_NAMES, parameter_class
from edutensor.ops.options import Layout
from edutensor.ops.sharing import extent
from edutensor.ops.size import Size
from edutensor.ops.sparse.construction import sparse_coo_tensor, sparse_csr_tensor
from edutensor.registry import Device

_LACKING = r"(?i)torch\.(complex|float[48]|uint|qu?int|bits|per_)\w*"
# PyTorch pickles a layer or a function under its inner module, which may be another one here.
_PUBLIC = {"torch.nn.modules.": "edutensor.nn", "torch._C._nn": "edutensor.nn.functional"}
_TENSOR_CLASS = object()  # a file may name `Tensor`, but calling it could allocate any amount
_LARGEST_KEY = 1000  # items in nested tuples; hashing far more could hang or overflow the stack


class UnsafeError(CheckpointError, pickle.UnpicklingError):
    """A file holds more than tensors and plain data. PyTorch raises an UnpicklingError."""


def _counts(numbers: Any) -> tuple[int, ...]:
    if not isinstance(numbers, tuple | list) or len(numbers) > 64:
        raise ValueError("a shape is not a short tuple")
    if not all(type(n) is int and 0 <= n < 2**63 for n in numbers):
        raise ValueError("a size, stride or offset is not a count")
    return tuple(numbers)


def _layout_of(size: Any, stride: Any) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    """A checked shape and strides, and how many elements they span."""
    shape, strides = _counts(size), _counts(stride)
    _counts([math.prod(max(n, 1) for n in shape) * 8])
    return shape, strides, 0 if 0 in shape else extent(shape, strides)[1] + 1


def rebuild_tensor(
    storage: UntypedStorage,
    offset: int,
    size: Any,
    stride: Any,
    requires_grad: bool = False,
    hooks: object = None,
    metadata: Any = None,
) -> Tensor:
    whole, (shape, strides, span) = storage._elements, _layout_of(size, stride)
    if _counts([offset])[0] + span > whole.size and span:
        raise ValueError(f"a tensor of shape {shape} reaches beyond its {whole.size} elements")
    x = Tensor(whole.restride(shape, strides, offset if span else 0))
    if metadata and metadata.get("neg"):  # PyTorch can put off a negation, as of an imaginary part
        x = Tensor((-Tensor(whole))._array.restride(shape, strides, offset if span else 0))
    return x.requires_grad_(requires_grad is True)


def _rebuild_meta(dtype: DType, size: Any, stride: Any, requires_grad: bool) -> Tensor:
    shape, strides, span = _layout_of(size, stride)
    array = Array(
        Storage(Device("meta"), span * dtype.itemsize), geometry_of(dtype, shape, strides)
    )
    return Tensor(array).requires_grad_(requires_grad is True)


def _rebuild_sparse(layout: Layout, parts: tuple[Any, ...]) -> Tensor:
    tensors = parts[: 3 if layout is Layout.sparse_csr else 2]
    if any(x.nbytes > x.storage().nbytes() for x in tensors):
        raise ValueError("a sparse tensor has more entries than are stored")
    if layout is Layout.sparse_csr:
        return sparse_csr_tensor(*parts)
    x = sparse_coo_tensor(*parts[:3])
    return x.coalesce() if parts[3:] == (True,) else x


def _set_attributes(x: Any, state: Any, is_trusted: bool) -> Any:
    if is_trusted and hasattr(x, "__setstate__"):
        x.__setstate__(state)
        return x
    for part in state if isinstance(state, tuple) else [state]:  # with `__slots__` there are two
        for name, value in (part or {}).items():
            if not is_trusted and (hasattr(x, name) or name in OWN_FIELDS or name[:2] == "__"):
                raise ValueError(f"it replaces the attribute {name!r} of a {type(x).__name__}")
            setattr(x, name, value)
    return x


def _key(key: Any) -> Any:
    """A dict's key or a set's member, if it is safe to hash."""
    pending = [key]
    for item in pending:
        pending += item if isinstance(item, tuple) else ()
        if len(pending) > _LARGEST_KEY:
            raise ValueError("a key is absurdly large")
    return key


def _only(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"a {type(value).__name__} is out of place")
    return value


_TORCH: dict[str, Any] = {
    "torch.Tensor": _TENSOR_CLASS,
    "torch.Size": lambda sizes: Size(_only(tuple, sizes)),
    "torch.device": lambda *name: Device(*name),
    "torch.serialization._get_layout": lambda name: Layout[name.removeprefix("torch.")],
    "torch._utils._rebuild_tensor": rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": rebuild_tensor,
    "torch._utils._rebuild_tensor_v3": rebuild_tensor,  # only for dtypes that are refused by name
    "torch._utils._rebuild_meta_tensor_no_storage": _rebuild_meta,
    "torch._utils._rebuild_sparse_tensor": _rebuild_sparse,
    "torch.storage.UntypedStorage": dtypes.uint8,
}
for _name, _kind in STORAGE_NAMES.items():  # of a storage's class, only its dtype matters
    _paths = [f"{top}.{_kind}{x}" for top in ("torch", "torch.cuda") for x in ("Storage", "Tensor")]
    _TORCH |= dict.fromkeys([f"torch.{_name}", *_paths], dtypes.BY_NAME[_name])

_PLAIN: dict[str, Any] = {
    "collections.OrderedDict": lambda pairs=(): OrderedDict(
        (_key(key), value)
        for key, value in map(partial(_only, list | tuple), _only(list, pairs or []))
    ),
    "collections.Counter": lambda counts: Counter(_only(dict, counts)),
    "builtins.set": lambda items: set(map(_key, _only(list, items))),
    "builtins.complex": complex,
    "builtins.bytearray": lambda data=b"": bytearray(_only(bytes, data)),
    "builtins.bytes": lambda: b"",
    "_codecs.encode": lambda text, encoding: _only(str, text).encode(
        {"latin1": "latin1"}[encoding]
    ),
}


class Reader(pickle._Unpickler):
    """Runs any pickle, with edutensor's classes for PyTorch's. `stored` gives a storage by id."""

    is_trusted = True

    def __init__(
        self, file: IO[bytes], label: str, stored: Callable[[Any], Any], encoding: str
    ) -> None:
        super().__init__(file, encoding=encoding)
        self.label, self.persistent_load = label, stored  # type: ignore[method-assign, assignment]

    def find_class(self, module: str, name: str) -> Any:
        if (found := self._of_tensors(f"{module}.{name}")) is not None:
            return Tensor if found is _TENSOR_CLASS else found
        for package, public in _PUBLIC.items():
            if module.startswith(package) and hasattr(
                home := importlib.import_module(public), name
            ):
                return getattr(home, name)
        if module.partition(".")[0] == "torch":
            module = "edutensor" + module.removeprefix("torch")
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError) as error:
            error.add_note(
                f"{self.label} holds an object of {module}.{name}, but not that code. Define or "
                "import it first. If edutensor lacks it, save the model's state_dict() instead."
            )
            raise

    def _of_tensors(self, path: str) -> Any:
        if path not in _TORCH and re.fullmatch(_LACKING, path):
            raise self._lacks(path)
        match path:
            case "torch._utils._rebuild_qtensor":
                raise self._lacks("a quantized dtype")
            case "torch.nn.parameter.Parameter":
                return parameter_class()
            case "torch._utils._rebuild_parameter" | "torch._utils._rebuild_parameter_with_state":
                return partial(_rebuild_parameter, self.is_trusted)
            case "torch._tensor._rebuild_from_type_v2":
                return partial(_rebuild_from_type, self.is_trusted)
        return _TORCH.get(path)

    def _lacks(self, what: str) -> CheckpointError:
        return CheckpointError(
            f"{self.label} has a tensor of {what}, which edutensor lacks. Convert it before "
            "saving: in PyTorch, with .float()."
        )

    def load_build(self) -> None:
        """Set the state of the object that is on top of the stack."""
        target, state = self.stack[-2:]  # type: ignore[attr-defined]
        if isinstance(target, Tensor) and isinstance(state, tuple) and len(state) == 5:
            # Before 0.4, a parameter was its data, gradient, hooks, requires_grad and volatile.
            Tensor.__init__(target.requires_grad_(False), state[0]._array)
            target._leaf = None
            target.requires_grad_(state[3] is True)
        elif self.is_trusted or is_allowed(type(target)):
            super().load_build()  # type: ignore[misc]
            return
        else:
            _set_attributes(_only(OrderedDict, target), state, False)
        self.stack.pop()  # type: ignore[attr-defined]

    dispatch: ClassVar[dict[int, Any]] = pickle._Unpickler.dispatch | {pickle.BUILD[0]: load_build}


def _rebuild_parameter(
    is_trusted: bool, data: Tensor, requires_grad: bool, hooks: object, state: Any = None
) -> Any:
    x = new_tensor(parameter_class(), data._array, requires_grad is True)
    return _set_attributes(x, state, is_trusted)


def _rebuild_from_type(is_trusted: bool, rebuild: Any, kind: Any, args: Any, state: Any) -> Any:
    x = rebuild(*_only(tuple, args))
    if kind is not _TENSOR_CLASS:
        x = new_tensor(kind, x._array, x.requires_grad)
    return _set_attributes(x, state, is_trusted)


class SafeReader(Reader):
    """Reads tensors and plain data, and refuses all else."""

    is_trusted = False
    stack: list[Any]
    pop_mark: Callable[[], list[Any]]

    def find_class(self, module: str, name: str) -> Any:
        path = f"{'builtins' if module == '__builtin__' else module}.{name}"
        found = _PLAIN.get(path, self._of_tensors(path))
        if found is None and (found := allowed_at(module, name)) is None:
            raise UnsafeError(
                f"{self.label} holds more than tensors and plain data: it names {path:.200}. "
                "Loading that can run any code. If you trust the file, pass weights_only=False. "
                "A model's state_dict() loads without that."
            )
        return found

    def load_reduce(self) -> None:
        args = self.stack.pop()
        self.stack[-1] = self.stack[-1](*_only(tuple, args))

    def load_newobj(self) -> None:
        if is_allowed(kind := self.stack[-2]):
            self.stack[-2:] = [kind.__new__(kind, *_only(tuple, self.stack[-1]))]
        else:
            self.load_reduce()

    def _fill(self, items: list[Any]) -> None:
        _only(dict, self.stack[-1]).update(zip(map(_key, items[::2]), items[1::2], strict=True))

    def load_setitem(self) -> None:
        self._fill([self.stack.pop(-2), self.stack.pop()])

    def load_setitems(self) -> None:
        self._fill(self.pop_mark())

    def load_additems(self) -> None:
        items = self.pop_mark()
        _only(set, self.stack[-1]).update(map(_key, items))

    def load_frozenset(self) -> None:
        items = self.pop_mark()
        self.stack.append(frozenset(map(_key, items)))

    def refuse(self) -> None:
        raise UnsafeError(
            f"{self.label} is damaged, or uses an instruction of pickle's that tensors and plain "
            "data do not need. If you trust the file, pass weights_only=False."
        )

    dispatch: ClassVar[dict[int, Any]] = {
        **Reader.dispatch,
        pickle.REDUCE[0]: load_reduce,
        pickle.NEWOBJ[0]: load_newobj,
        pickle.SETITEM[0]: load_setitem,
        pickle.SETITEMS[0]: load_setitems,
        pickle.ADDITEMS[0]: load_additems,
        pickle.FROZENSET[0]: load_frozenset,
        **dict.fromkeys(pickle.INST + pickle.OBJ + pickle.NEWOBJ_EX + pickle.DICT, refuse),
        **dict.fromkeys(pickle.EXT1 + pickle.EXT2 + pickle.EXT4 + pickle.BYTEARRAY8, refuse),
    }


class _Anything(dict[Any, Any]):
    """What a survey makes in place of each object."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *args: Any) -> None:
        """The arguments are dropped."""

    append = extend = __init__

    def __call__(self, *args: Any) -> _Anything:
        return _Anything()


class _Survey(SafeReader):
    def find_class(self, module: str, name: str) -> Any:
        found = self._of_tensors(f"{module}.{name}")
        return found if isinstance(found, DType) else _Anything

    def load_build(self) -> None:
        self.stack.pop()

    dispatch: ClassVar[dict[int, Any]] = SafeReader.dispatch | {pickle.BUILD[0]: load_build}


def survey(file: IO[bytes], label: str) -> list[Any]:
    """A dry run to a pickle's end, which builds nothing. It gives the ids of what is stored."""
    ids = []

    def note(saved_id: Any) -> Any:
        ids.append(saved_id)
        return _Anything

    _Survey(file, label, note, "latin1").load()
    return ids
