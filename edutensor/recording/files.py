"""Recordings as JSON files. The classes of `log` are the format, and their annotations the schema.

A field that has its default is left out. What a file says is checked before anything uses it: each
value's type and range, and each index against its table. So a view can trust any `Log`.
"""

import dataclasses
import json
import math
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from edutensor.recording.log import BINS, THUMBNAIL_SIDE, ArrayInfo, Event, Log, Source, Statistics
from edutensor.saving import replace_file

FORMAT = "edutensor recording"
VERSION = 3  # Each format only adds fields, so an older file opens as it is.

_LARGEST_FILE = 256 << 20
_MOST_VALUES = 16_000_000  # twice what a recording at the default limit of events needs
_LARGEST_INTEGER = 1 << 63
_LONGEST_TIME = 1e9
_MOST_AXES = 64
_TABLES = ("events", "tensors", "storages", "calls", "modules", "programs", "sources")
_NOT_FINITE = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}  # JSON has no such numbers


def write(log: Log, path: str | os.PathLike[str]) -> None:
    """Save a log, unless it is too large to be opened again."""
    sources: dict[Source, int] = {}  # most events share theirs with many others
    body = _plain(log, sources)
    body["sources"] = [dataclasses.asdict(source) for source in sources]
    header = {"format": FORMAT, "version": VERSION}
    data = json.dumps(header | body, allow_nan=False, separators=(",", ":")).encode() + b"\n"
    if _is_too_large(data):
        raise ValueError(
            f"This recording would take {len(data) >> 20} MiB, and could not be opened again. "
            "Record less, such as one step."
        )
    replace_file(path, data)


def _is_too_large(data: bytes) -> bool:
    """Two bytes of JSON can take a hundred in memory, so the values are counted as well."""
    return len(data) > _LARGEST_FILE or sum(map(data.count, (b",", b"[", b"{"))) > _MOST_VALUES


@cache
def _fields(kind: type) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(kind)}


def _plain(value: Any, sources: dict[Source, int]) -> Any:
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, tuple):
        return [_plain(item, sources) for item in value]
    if isinstance(value, Source):
        return sources.setdefault(value, len(sources))
    kind: type = type(value)
    return {
        name: _plain(item, sources)
        for name, field in _fields(kind).items()
        if (item := getattr(value, name)) != field.default
    }


class _InvalidFile(Exception):
    """What is wrong with a file, and the keys that lead there, innermost first."""

    def __init__(self, problem: str, *keys: str | int) -> None:
        self.problem, self.keys = problem, list(keys)

    def __str__(self) -> str:
        steps = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in reversed(self.keys))
        return f"{''.join(steps).lstrip('.') or 'it'} {self.problem}"


def read(path: str | os.PathLike[str]) -> Log:
    """Open a saved log, or raise a `ValueError` that says what is wrong with the file."""
    name = repr(os.fspath(path))
    with Path(path).expanduser().open("rb") as file:
        data = file.read(_LARGEST_FILE + 1)
    foreign = f"{name} is not an edutensor recording: %s. Open a file that Recording.save wrote."
    damaged = f"The recording {name} is damaged: %s. Record it again, or fetch a fresh copy."
    if _is_too_large(data):
        raise ValueError(foreign.replace("%s.", "it is larger than any can be."))
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        message = damaged if FORMAT.encode() in data[:200] else foreign
        reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise ValueError(message.replace("%s.", f"it is not whole JSON ({reason}).")) from None
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise ValueError(foreign.replace("%s.", "it is JSON of another kind."))
    version = content.pop("version", None)
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"The recording {name} is of format {version}, from a newer edutensor. This one "
            f"reads up to format {VERSION}. Upgrade edutensor to open it."
        )
    try:
        if type(version) is not int or version < 1:
            raise _InvalidFile("is not a version number", "version")
        log = _Decoder(content).log()
        _check(log)
    except _InvalidFile as damage:
        raise ValueError(damaged.replace("%s.", f"{damage}.")) from None
    return log


Decode = Callable[[Any], Any]


class _Decoder:
    """Builds, for each annotation, a function that checks a JSON value and converts it."""

    def __init__(self, content: dict[str, Any]) -> None:
        self.content = content
        tables = {name: content.get(name, []) for name in (*_TABLES, "devices")}
        for name, table in tables.items():
            if not isinstance(table, list):
                raise _InvalidFile("is not a list", name)
        self.limits = {name: range(len(tables[name])) for name in _TABLES}
        self.limits["moments"] = range(len(tables["events"]) + 1)
        self.limits["signed"] = range(-_LARGEST_INTEGER, _LARGEST_INTEGER)
        names = (device.get("name") for device in tables["devices"] if isinstance(device, dict))
        self.devices = {name for name in names if isinstance(name, str)}
        self.sources: tuple[Source, ...] = ()

    def log(self) -> Log:
        sources = self.sequence([self.record(Source)], repeats=True)
        self.sources = _at("sources", sources, self.content.pop("sources", []))
        log: Log = self.record(Log)(self.content)
        return log

    def decoder(self, hint: Any) -> Decode:
        origin, args = get_origin(hint), get_args(hint)
        if hint is Source:
            number = self.decoder(Annotated[int, "sources"])
            return lambda value: self.sources[number(value)]
        if dataclasses.is_dataclass(hint):
            return self.record(hint)
        if origin is tuple:
            repeats = args[-1] is ...
            return self.sequence([self.decoder(arg) for arg in args if arg is not ...], repeats)
        if origin is Literal:
            return _checker(str, args.__contains__, f"is not one of {', '.join(map(repr, args))}")
        if origin is Annotated:
            return self.restricted(args[1])
        if origin in (Union, UnionType):
            return self.either(args)
        if hint is int:
            return _checker(int, lambda n: 0 <= n < _LARGEST_INTEGER**2, "is not a size or count")
        return _text if hint is str else _checker(bool, lambda _: True, "is not true or false")

    def restricted(self, to: str) -> Decode:
        if to == "seconds":
            return _seconds
        if to == "devices":
            known = _checker(str, self.devices.__contains__, "is not among the file's devices")
            return lambda value: _text(known(value))
        problem = "is not a whole number" if to == "signed" else f"is not among the file's {to}"
        return _checker(int, self.limits[to].__contains__, problem)

    def either(self, options: tuple[Any, ...]) -> Decode:
        if float in options:
            return _number
        first = self.decoder(options[0])
        if str in options:
            return lambda value: _text(value) if isinstance(value, str) else first(value)
        return lambda value: None if value is None else first(value)

    def sequence(self, decoders: list[Decode], repeats: bool) -> Decode:
        def decode(value: Any) -> tuple[Any, ...]:
            if not isinstance(value, list) or not (repeats or len(value) == len(decoders)):
                raise _InvalidFile("is not a list" + ("" if repeats else f" of {len(decoders)}"))
            return tuple([_at(i, decoders[0 if repeats else i], x) for i, x in enumerate(value)])

        return decode

    def record(self, kind: Any) -> Decode:
        fields = _fields(kind)
        decoders = {name: self.decoder(field.type) for name, field in fields.items()}
        required = {name for name, field in fields.items() if field.default is dataclasses.MISSING}

        def decode(value: Any) -> Any:
            if not isinstance(value, dict):
                raise _InvalidFile("is not an object")
            if missing := required - value.keys():
                raise _InvalidFile("is missing", min(missing))
            if unknown := value.keys() - decoders.keys():
                raise _InvalidFile(f"has the unknown field {min(unknown)[:40]!r}")
            return kind(**{name: _at(name, decoders[name], x) for name, x in value.items()})

        return decode


def _at(key: str | int, decode: Decode, value: Any) -> Any:
    try:
        return decode(value)
    except _InvalidFile as damage:
        damage.keys.append(key)
        raise


def _checker(kind: type, is_right: Callable[[Any], bool], problem: str) -> Decode:
    def decode(value: Any) -> Any:
        if type(value) is not kind or not is_right(value):
            raise _InvalidFile(problem)
        return value

    return decode


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise _InvalidFile("is not text")
    return value.encode(errors="replace").decode()  # JSON can spell half a surrogate pair


def _seconds(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) < _LONGEST_TIME:
        raise _InvalidFile("is not a time in seconds")
    return float(value)


def _number(value: Any) -> Any:
    if isinstance(value, str) and value in _NOT_FINITE:
        return _NOT_FINITE[value]
    if isinstance(value, float) or (isinstance(value, int) and abs(value) <= _LARGEST_INTEGER):
        return value
    raise _InvalidFile("is not a number")


def _check(log: Log) -> None:
    """The rules that tie one value to another. References point backward, so none is a loop."""
    if len({device.name for device in log.devices}) < len(log.devices):
        raise _InvalidFile("names a device twice", "devices")
    for table, problem in (
        ("events", _event_problem),
        ("tensors", _tensor_problem),
        ("calls", lambda log, index, call: _points_forward(index, call.parent)),
        ("modules", lambda log, index, module: _points_forward(index, module.parent)),
        ("storages", _storage_problem),
        ("passes", lambda log, index, entry: _ends_early(entry)),
        ("moves", _move_problem),
    ):
        for index, entry in enumerate(getattr(log, table)):
            if found := problem(log, index, entry):
                raise _InvalidFile(found, index, table)


def _points_forward(index: int, *references: int | None) -> str:
    is_wrong = any(other is not None and other >= index for other in references)
    return "refers to itself or to a later entry" if is_wrong else ""


def _ends_early(entry: Any) -> str:
    return "stops before it starts" if entry.stop < entry.start else ""


def _array_problem(log: Log, *arrays: ArrayInfo | None) -> str:
    for array in filter(None, arrays):
        if len(array.shape) > _MOST_AXES or math.prod(array.shape) >= _LARGEST_INTEGER**2:
            return "has an impossible shape"
        if array.storage is not None and len(array.strides) != len(array.shape):
            return "has strides that do not fit its shape"
        if array.storage is not None and log.storages[array.storage].device != array.device:
            return "lies on a storage of another device"
    return ""


def _event_problem(log: Log, index: int, event: Event) -> str:
    if event.kind in ("alloc", "free") and event.storage is None:
        return "names no storage"
    if event.kind in ("kernel", "copy", "cast") and event.writes is None:
        return "writes nothing"
    if event.kind in ("copy", "cast") and len(event.reads) != 1:
        return "does not read one array"
    if (event.kind == "copy") != (event.origin is not None):
        return "has an origin and is no copy, or the reverse"
    if event.forward is not None and log.events[event.forward].kind != "op":
        return "is the derivative of something that is no op"
    if event.outputs and max(event.inputs, default=-1) >= min(event.outputs):
        return "has an output that is no newer than its inputs"
    if any(not x.issued - 1 <= x.start <= x.end for x in event.activities):
        return "has work that ends before it starts"
    return _points_forward(index, event.parent, event.forward) or _array_problem(
        log, event.writes, *event.reads
    )


def _tensor_problem(log: Log, index: int, tensor: Any) -> str:
    if problem := _array_problem(log, tensor):
        return problem
    if tensor.values is not None and len(tensor.values) != math.prod(tensor.shape):
        return "has values that do not fit its shape"
    if tensor.statistics and (problem := _statistics_problem(tensor.statistics, tensor.shape)):
        return problem
    if tensor.maker is not None and log.events[tensor.maker].kind in (
        "grad",
        "alloc",
        "free",
        "sync",
    ):
        return "was made by something that is no op"
    return _points_forward(index, tensor.previous, *(part for _, part in tensor.parts))


def _statistics_problem(found: Statistics, shape: tuple[int, ...]) -> str:
    counted = sum(found.histogram) + found.nans + found.infinities
    if len(found.histogram) not in (0, BINS) or not 0 < counted == math.prod(shape) >= found.zeros:
        return "has statistics that do not fit its shape"
    if not -math.inf < found.low <= found.high < math.inf or not found.norm >= 0:
        return "has statistics that no numbers have"
    if (x := found.thumbnail) and not (
        0 < min(x.rows, x.columns) <= max(x.rows, x.columns) <= THUMBNAIL_SIDE
        and x.channels in (1, 3)
        and -math.inf < x.low <= x.high < math.inf
        and re.fullmatch(f"[0-9a-fx]{{{x.rows * x.columns * x.channels}}}", x.levels)
    ):
        return "has a thumbnail that is no picture"
    return ""


def _storage_problem(log: Log, index: int, storage: Any) -> str:
    is_wrong = storage.died is not None and storage.died < (storage.born or 0)
    return "is freed before it is allocated" if is_wrong else ""


def _move_problem(log: Log, index: int, move: Any) -> str:
    return _ends_early(move) or _array_problem(log, move.before, move.after)
