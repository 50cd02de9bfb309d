"""Modules that hold others. Unlike a plain list or dict, they let the model see what is inside."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Generic, Self, TypeVar, overload

from edutensor.core.errors import describe
from edutensor.nn.modules.module import Module
from edutensor.nn.parameter import Parameter
from edutensor.ops import Tensor

T = TypeVar("T")


class _Container(Module, Generic[T]):
    """What the containers share: their items are their own sub-modules, or parameters."""

    _kept_in, _takes_settings = "_modules", False

    @property
    def _items(self) -> dict[str, T]:
        items: dict[str, T] = vars(self)[self._kept_in]
        return items

    def _put(self, name: str, item: Any) -> None:
        if self._kept_in == "_modules":
            self.add_module(name, item)
        else:
            self.register_parameter(name, Parameter(item) if type(item) is Tensor else item)

    def __len__(self) -> int:
        return len(self._items)

    def extra_repr(self) -> str:
        items = self._items if self._kept_in == "_parameters" else {}  # modules list themselves
        return "\n".join(f"({name}): {describe(item)}" for name, item in items.items())


class _List(_Container[T]):
    """Items under the names "0", "1" and so on."""

    _of: Callable[[list[T]], Any]  # a new container of the same family

    def _name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"Index {index} is out of range for {len(self)} items.")
        return list(self._items)[index]

    def _renumber(self, items: list[T]) -> None:
        vars(self)[self._kept_in] = self._of(items)._items

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(list(self)[index])  # type: ignore[call-arg]
        return self._items[self._name_at(index)]

    def __setitem__(self, index: int, item: T) -> None:
        self._put(self._name_at(index), item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)

    def __iter__(self) -> Iterator[T]:
        return iter(self._items.values())

    def __add__(self, other: Iterable[T]) -> Any:
        return self._of([*self, *other])

    def __iadd__(self, items: Iterable[T]) -> Self:
        return self.extend(items)

    def append(self, item: T, /) -> Self:
        """Add one item at the end."""
        number = len(self)
        while str(number) in self._items:  # a slice of a Sequential keeps its old names
            number += 1
        self._put(str(number), item)
        return self

    def extend(self, items: Iterable[T], /) -> Self:
        """Add several items at the end."""
        for item in list(items):
            self.append(item)
        return self

    def insert(self, index: int, item: T, /) -> Self:
        """Add one item before an index."""
        items = list(self)
        items.insert(index, item)
        self._renumber(items)
        return self

    def pop(self, index: int, /) -> T:
        """Remove the item at an index, and return it."""
        item = self[index]
        del self[index]
        return item


class _Dict(_Container[T]):
    """Items under names of the user's choosing."""

    def __getitem__(self, key: str) -> T:
        return self._items[key]

    def __setitem__(self, key: str, item: T) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        del self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __contains__(self, key: str) -> bool:
        return key in self._items

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._items.keys()

    def values(self) -> ValuesView[T]:
        """The items."""
        return self._items.values()

    def items(self) -> ItemsView[str, T]:
        """Each name with its item."""
        return self._items.items()

    def update(self, items: Mapping[str, T] | Iterable[tuple[str, T]], /) -> None:
        """Add or replace several items."""
        for key, item in dict(items).items():
            self[key] = item

    def pop(self, key: str, /) -> T:
        """Remove the item of a name, and return it."""
        return self._items.pop(key)

    def clear(self) -> None:
        """Remove every item."""
        self._items.clear()


class Sequential(_List[Module]):
    """Layers in a row: each gets the result of the one before. One dict of layers names them."""

    def __init__(self, *layers: Module | Mapping[str, Module]) -> None:
        super().__init__()
        named: Any = layers[0] if len(layers) == 1 else None
        for name, layer in named.items() if isinstance(named, Mapping) else enumerate(layers):
            self._put(str(name), layer)

    def _of(self, items: list[Module]) -> Sequential:
        return Sequential(*items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return type(self)(OrderedDict(list(self._items.items())[index]))
        return super().__getitem__(index)

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input


class ModuleList(_List[Module]):
    """A list of modules. It has no `forward`: loop over it in yours."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def _of(self, items: list[Module]) -> ModuleList:
        return ModuleList(items)


class ModuleDict(_Dict[Module]):
    """A dict of modules, whose keys are also its attributes."""

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        super().__init__()
        self.update(modules or {})


class ParameterList(_List[Tensor]):
    """A list of parameters. A plain tensor that is put in becomes one."""

    _kept_in = "_parameters"

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def _of(self, items: list[Tensor]) -> ParameterList:
        return ParameterList(items)


class ParameterDict(_Dict[Tensor]):
    """A dict of parameters. A plain tensor that is put in becomes one."""

    _kept_in = "_parameters"

    def __init__(
        self, parameters: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] | None = None
    ) -> None:
        super().__init__()
        self.update(parameters or {})

    def update(self, items: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]], /) -> None:
        """Add or replace several items. As in PyTorch, a plain dict's keys are sorted first."""
        if isinstance(items, Mapping) and not isinstance(items, OrderedDict):
            items = sorted(items.items())
        super().update(items)
