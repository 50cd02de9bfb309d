"""What a recording holds: a list of events, and the tables that they refer to.

All of it is plain, frozen data. An entry refers to another by its index in that one's table. Time
is counted in events: what happened "at" 7 came after event 6 had begun, and before event 7.
"""

import math
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, get_args

EventId = Annotated[int, "events"]
TensorId = Annotated[int, "tensors"]
StorageId = Annotated[int, "storages"]
CallId = Annotated[int, "calls"]
ModuleId = Annotated[int, "modules"]
ProgramId = Annotated[int, "programs"]
Moment = Annotated[int, "moments"]
DeviceName = Annotated[str, "devices"]
Signed = Annotated[int, "signed"]
Seconds = Annotated[float, "seconds"]

Number = bool | int | float
Kind = Literal["op", "grad", "kernel", "alloc", "free", "copy", "cast", "sync"]
Role = Literal["", "parameter", "buffer", "gradient", "optimizer state", "workspace"]
DTypeName = Literal[
    "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"
]
_ITEMSIZES = dict(zip(get_args(DTypeName), (1, 1, 1, 2, 4, 8, 2, 2, 4, 8), strict=True))


@dataclass(frozen=True, slots=True)
class Source:
    """A sub-expression of the user's program. Lines count from 1, and columns from 0."""

    file: str
    """The name of the script or cell, without its folder. It is unique within a log."""
    line: int
    end_line: int
    column: int
    end_column: int
    text: str
    """The recorded statements of `line`, without indentation or comment."""
    script: str = ""
    """The file's short name. A notebook's cell has one only beside other cells or files."""

    def __str__(self) -> str:
        return f"line {self.line}" + (f" of {self.script}" if self.script else "")


@dataclass(frozen=True, slots=True)
class Listing:
    """The text of a script or cell. All but the recorded statements is left blank."""

    file: str
    lines: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ArrayInfo:
    """The layout of an array in memory. A numpy array has no `storage`."""

    device: DeviceName
    dtype: DTypeName
    shape: tuple[int, ...]
    strides: tuple[Signed, ...] = ()
    offset: Signed = 0
    storage: StorageId | None = None
    version: int = 0

    @property
    def nbytes(self) -> int:
        """The size of the elements if they were contiguous."""
        return math.prod(self.shape) * _ITEMSIZES[self.dtype]


BINS = 16
THUMBNAIL_SIDE = 32


@dataclass(frozen=True, slots=True)
class Thumbnail:
    """Evenly spaced elements of a tensor's first matrix or colour image, in sixteen levels."""

    rows: int
    columns: int
    channels: int
    low: Number
    high: Number
    levels: str
    """Row by row, a hex digit for each channel of each pixel, or x where it is not finite."""


@dataclass(frozen=True, slots=True)
class Statistics:
    """A summary of a large tensor. Range, mean, norm and histogram are of its finite values."""

    low: Number = 0.0
    high: Number = 0.0
    mean: Number = 0.0
    norm: Number = 0.0
    zeros: int = 0
    nans: int = 0
    infinities: int = 0
    histogram: tuple[int, ...] = ()
    """The counts in `BINS` equal bins, from `low` to `high`."""
    thumbnail: Thumbnail | None = None


@dataclass(frozen=True, slots=True)
class TensorInfo(ArrayInfo):
    """A tensor in one state. A change in place gives a new entry, which names the `previous` one.

    A sparse tensor has `parts` instead of a storage. A tensor that is known only because a
    gradient reached its place in the graph has neither.
    """

    name: str = ""
    """Its path in a module, or else its variable. Empty for a nameless intermediate."""
    role: Role = ""
    requires_grad: bool = False
    maker: EventId | None = None
    """The op that made it, or the launch of a replay."""
    previous: TensorId | None = None
    values: tuple[Number, ...] | None = None
    """The elements of a small tensor, row by row."""
    layout: str = "strided"
    parts: tuple[tuple[str, TensorId], ...] = ()
    born: Moment = 0
    """When it was first seen."""
    died: Moment | None = None
    statistics: Statistics | None = None
    """Of a tensor that is too large for `values`."""
    module: ModuleId | None = None
    """The owner of a parameter or a buffer, and so of its `.grad` and its optimizer's state."""


@dataclass(frozen=True, slots=True)
class StorageInfo:
    """A block of memory. `born` is None if it is older than the recording."""

    device: DeviceName
    nbytes: int
    name: str = ""
    role: Role = ""
    imported: bool = False
    """Another library owns the memory, so it has no `alloc` or `free` and counts in no figure."""
    address: int | None = None
    born: Moment | None = None
    died: Moment | None = None
    module: ModuleId | None = None


@dataclass(frozen=True, slots=True)
class Activity:
    """What a device says that it did. Simulated times are on a clock of their own."""

    kind: Literal["run", "compile", "wait"]
    name: str
    device: DeviceName
    issued: Seconds
    start: Seconds
    end: Seconds
    simulated: bool = False
    program: ProgramId | None = None


@dataclass(frozen=True, slots=True)
class Contribution:
    """A gradient on its way to `target`, whose sum is now `total`, with `awaited` more to come."""

    target: TensorId
    gradient: TensorId
    total: TensorId
    awaited: int


@dataclass(frozen=True, slots=True)
class CastSample:
    """What a cast did to the first `examined` elements. `pairs` has examples, the worst first."""

    examined: int
    rounded: int
    overflowed: int
    vanished: int
    """How many became zero."""
    pairs: tuple[tuple[Number, Number], ...]


@dataclass(frozen=True, slots=True, repr=False)
class Event:
    """One thing that happened. Events are listed as they begin, so an op precedes its kernels."""

    kind: Kind
    name: str
    device: DeviceName
    nbytes: int
    source: Source
    origin: DeviceName | None = None
    """Where a copy came from."""
    cause: str = ""
    parent: EventId | None = None
    """The op, grad, cast or copy during which this happened."""
    function: str = ""
    """The library function that the user called, unless that was a module."""
    call: CallId | None = None
    error: str = ""
    start: Seconds = 0.0
    end: Seconds = 0.0

    # op and grad. A kernel, copy or cast of a replay has inputs and outputs too.
    inputs: tuple[TensorId, ...] = ()
    """An op's tensors. For a grad, the results of the op whose derivative this is."""
    outputs: tuple[TensorId, ...] = ()
    arguments: tuple[TensorId | str, ...] = ()
    """All of an op's arguments in order: tensors by number, and the rest as text."""
    tracked: bool = False
    """Whether the op added a node to the graph."""
    cut: str = ""
    """Why no gradient passes this op, although an input requires grad."""
    forward: EventId | None = None
    """The op whose derivative this is, unless it ran before the recording."""
    contributions: tuple[Contribution, ...] = ()

    # kernel, copy, cast and sync
    reads: tuple[ArrayInfo, ...] = ()
    writes: ArrayInfo | None = None
    blocking: bool = True
    checksum: int | None = None
    """Of the bytes that a copy carried, if the host could see them."""
    sample: CastSample | None = None
    activities: tuple[Activity, ...] = ()

    # alloc and free
    storage: StorageId | None = None
    allocated: int = 0
    """The device's figure just afterwards, as in `memory_stats`."""
    reserved: int = 0

    flops: int | None = None
    """Of a fused kernel: those of all the launches that it stands for."""

    def __repr__(self) -> str:
        place = f"from {self.origin} to {self.device}" if self.origin else f"on {self.device}"
        cause = f" ({self.cause})" if self.cause else ""
        return f"<{self.kind} {self.name} {place}, {self.nbytes:,} B{cause}, {self.source}>"


@dataclass(frozen=True, slots=True)
class ModuleInfo:
    """One module object. A model's modules are listed in its own order, each after its parent."""

    kind: str
    """Its class."""
    name: str
    """What its parent calls it. A whole model goes by its variable, or else by its class."""
    path: str = ""
    """Such as `layers.0`. Where several models are used, it starts with the model's name."""
    parent: ModuleId | None = None


@dataclass(frozen=True, slots=True)
class Call:
    """One call of a module, of a library function that ran several ops, or a batch's fetch."""

    kind: Literal["module", "function", "fetch"]
    name: str
    """The module's class, the function, or the loader's class."""
    path: str = ""
    """That of its `module`."""
    parent: CallId | None = None
    source: Source | None = None
    """The user's sub-expression that made the call."""
    module: ModuleId | None = None


@dataclass(frozen=True, slots=True)
class SavedValue:
    """Memory that the graph held for a derivative. `op` is None if it ran before the recording."""

    op: EventId | None
    storage: StorageId
    tensor: TensorId | None = None
    """None if the op kept something other than one of its inputs or outputs."""
    released: Moment | None = None


@dataclass(frozen=True, slots=True)
class BackwardPass:
    """One backward pass. Its `grad` events lie from `start` up to `stop`."""

    start: Moment
    stop: Moment
    source: Source
    seeds: tuple[Contribution, ...]
    stored: tuple[tuple[TensorId, TensorId], ...] = ()
    """Each tensor that was given a `.grad`, and that `.grad`."""


@dataclass(frozen=True, slots=True)
class Move:
    """One tensor that `Module.to` converted, by the events from `start` up to `stop`."""

    start: Moment
    stop: Moment
    source: Source
    path: str
    role: Role
    before: ArrayInfo
    after: ArrayInfo


@dataclass(frozen=True, slots=True)
class Access:
    """The program read a tensor as Python's numbers, cleared gradients, or a hook kept tensors."""

    at: Moment
    source: Source
    name: Literal["item", "tolist", "zero_grad", "hook"]
    tensors: tuple[TensorId, ...]
    """Of a backward hook, all the gradients that it was given."""


Regions = tuple[tuple[int, int, Literal["used", "cached", "free"]], ...]
"""An address map: the address, size and state of each stretch. Empty if the device has none."""


@dataclass(frozen=True, slots=True)
class Refusal:
    """A request for memory that a device could not meet."""

    at: Moment
    source: Source
    device: DeviceName
    nbytes: int
    capacity: int | None = None
    regions: Regions = ()


@dataclass(frozen=True, slots=True)
class DeviceInfo:
    """A device, with its memory as it was when the recording began."""

    name: str
    kind: Literal["cpu", "gpu", "simulated", "meta"]
    description: str
    capacity: int | None = None
    allocated: int = 0
    reserved: int = 0
    regions: Regions = ()
    reserved_at_end: int = 0


@dataclass(frozen=True, slots=True, weakref_slot=True, repr=False)
class Log:
    """The whole of a recording."""

    events: tuple[Event, ...] = ()
    tensors: tuple[TensorInfo, ...] = ()
    storages: tuple[StorageInfo, ...] = ()
    devices: tuple[DeviceInfo, ...] = ()
    calls: tuple[Call, ...] = ()
    saved: tuple[SavedValue, ...] = ()
    passes: tuple[BackwardPass, ...] = ()
    moves: tuple[Move, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    listings: tuple[Listing, ...] = ()
    programs: tuple[str, ...] = ()
    """The texts of kernels."""
    values: bool = True
    truncated: bool = False
    """Whether the recording reached its limit, and so ended early."""
    error: str = ""
    """The exception that ended the block."""
    accesses: tuple[Access, ...] = ()
    modules: tuple[ModuleInfo, ...] = ()

    def calls_around(self, event: Event) -> list[int]:
        """The calls inside which an event happened, the outermost first."""
        chain, call = [], event.call
        while call is not None:
            chain.append(call)
            call = self.calls[call].parent
        return chain[::-1]


def _unpickle(self: Any, state: list[Any]) -> None:
    """A pickle lists the fields in order, and an older one lacks the newest."""
    for number, field in enumerate(fields(self)):
        object.__setattr__(self, field.name, state[number] if state[number:] else field.default)


for _grown in (TensorInfo, StorageInfo, Event, Call, Log):
    _grown.__setstate__ = _unpickle  # type: ignore[union-attr]
