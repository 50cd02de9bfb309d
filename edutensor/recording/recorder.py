"""The handler that takes notes. A note holds the keyword arguments of a class of `log`.

The program is waiting, so its values are raw: devices, code objects, bytes.
`log_builder` turns the notes into a `Log` when somebody first reads the recording.
"""

from __future__ import annotations

import math
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from time import perf_counter
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from edutensor.autograd import handlers
from edutensor.autograd.function import FunctionOp
from edutensor.autograd.graph import Select, maker_of, running
from edutensor.core.array import Array
from edutensor.core.events import is_library, state
from edutensor.core.op import Saved
from edutensor.core.storage import Storage, blocks, reclaim, serials
from edutensor.ops.views import current_node
from edutensor.plugin.timing import watchers
from edutensor.recording import failures, keepers, snapshots
from edutensor.recording.arguments import argument_text
from edutensor.recording.lifetimes import LifetimeTracker, Release
from edutensor.recording.replays import Operands, ReplayNotes
from edutensor.recording.sites import Locator, Site
from edutensor.recording.tensor_table import Entry, TensorTable, array_of, is_initialized, is_tensor
from edutensor.registry import Device, host
from edutensor.registry.handle import opened_devices

if TYPE_CHECKING:
    from edutensor.core import Node
    from edutensor.core.backward import Walk
    from edutensor.core.errors import Position
    from edutensor.core.op import Op
    from edutensor.ops import Tensor
    from edutensor.plugin import Work

T = TypeVar("T")
_ARRAYS = Array, np.ndarray
_UNFILLED = ("empty", "mutable_data")  # their bytes are uninitialized, and must not reach a file


class Recorder:
    """Notes every event, and stops when it is past `limit`. `autograd.handlers` lists them."""

    def __init__(self, values: bool, limit: int) -> None:
        reclaim()
        self.events: list[Entry] = []
        self.calls: list[Entry] = []
        self.saved: list[Entry] = []
        self.passes: list[Entry] = []
        self.moves: list[Entry] = []
        self.refusals: list[Entry] = []
        self.accesses: list[Entry] = []
        self.reader = snapshots.Reader() if values else None
        self.lifetimes, self.locator = LifetimeTracker(), Locator()
        self.table = TensorTable(self.events, self.reader, self.lifetimes, self._storage_freed)
        for reference in list(blocks):
            if storage := reference():
                self.table.follow(storage)
        self.devices = {device: _memory_of(device) for device in opened_devices()}
        self._replays = ReplayNotes(self.table, self.events)
        self.began, self.error, self.truncated = perf_counter(), "", False
        self.limit = limit
        self._first_node = next(serials)
        self._makers: dict[int, int | None] = {}  # the op event of each node, by the node's serial
        # Not `WeakSet`s, which run Python code when a member goes: see `lifetimes`.
        self._savers: set[weakref.ref[Any]] = set()
        self._dropped: list[weakref.ref[Saved]] = []
        self._globals: dict[str, Any] = {}
        self._latest: Site | None = None
        self._latest_op = -1
        self._failure: object = None
        self._failed_call: tuple[object, int] = None, 0
        # What is running now:
        self._open: int | None = None
        self._op: int | None = None
        self._call: int | None = None
        self._site: Site | None = None  # set where no user's code can run, to save looking again
        self._awaited: Counter[int] | None = None  # by a node's serial
        self._pass: Entry = {}
        self._sums: dict[int, int] = {}  # the complete gradient of each tensor, in this pass

    def start(self) -> None:
        handlers.push(self)
        watchers.functions += (self.work,)

    def stop(self) -> None:
        handlers.remove(self)
        watchers.functions = tuple(each for each in watchers.functions if each != self.work)

    # Adding events

    def catch_up(self) -> None:
        """Note what was freed since the last report. Every report starts and ends with this."""
        if self.lifetimes.pending:
            reclaim()  # which calls `freed` after each block, while the device's figures fit it
            self.lifetimes.note()

    def _locate(self, innermost: FrameType | None = None) -> Site:
        """The running site. At a new one, tensors are named after the variables there."""
        self.catch_up()
        site, frame = self.locator.locate(innermost)
        if site != self._latest:
            self._latest, self._globals = site, frame.f_globals
            self.table.read_names(frame)
        return site

    def _add(self, event: Entry, site: Site | None = None) -> int:
        event["source"] = site or self._site or self._locate()
        event["parent"], event["call"], event["start"] = self._open, self._call, perf_counter()
        self.events.append(event)
        index = len(self.events) - 1
        if index >= self.limit and not self.truncated:
            self.truncated = True
            self.stop()
        return index

    def _run(self, event: Entry, index: int, run: Callable[[], T], sealed: bool = True) -> T:
        """Run the work of an event. No code of the user's runs inside one that is `sealed`."""
        before = self._open, self._site
        try:
            self._open, self._site = index, event["source"] if sealed else None
            result = run()
            self.catch_up()
            return result
        except BaseException as error:
            event["error"], self._failure = failures.message(error), failures.identity(error)
            raise
        finally:
            self._open, self._site = before
            event["end"] = perf_counter()

    # Ops and modules

    def op(self, run: Callable[[], T], op: Op, args: Sequence[Any]) -> T:
        return self.call(run, op.name, args)

    def user_code(self, run: Callable[[], T], name: str, args: Sequence[Any]) -> T:
        return self.call(run, name, args, sealed=False)

    def call(self, run: Callable[[], T], name: str, args: Sequence[Any], sealed: bool = True) -> T:
        if self._op is not None or (self._awaited is not None and not state.grad_enabled):
            result = run()
            if self._op is not None and state.grad_enabled:
                self._note_nodes(list(_tensors_in([result])), self._op, [], [])
            return result
        site = self._locate()
        # An optimizer's step makes a dozen tensors for each parameter, which no view shows.
        self.table.reads_large = state.grad_enabled or site.function != "step"
        event, inputs = self._describe_op(name, args)
        any_requires_grad = any(map(current_node, inputs))
        index = self._add(event, site)
        try:
            self._op = self._latest_op = index
            result = self._run(event, index, run, sealed)
        finally:
            self._op = None
        outputs = list(_tensors_in([result]))
        if result is None:  # as in `x[0] = 1`, whose result is its first argument
            outputs = inputs[:1]
        event["outputs"] = tuple([self.table.tensor(x, index) for x in outputs])
        for number in event["outputs"] if name in _UNFILLED else ():
            self.table.tensors[number].update(values=None, statistics=None)
        self.table.reads_large = True
        self._note_nodes(outputs, index, [*inputs, *outputs], [*event["inputs"], *event["outputs"]])
        if any_requires_grad and outputs and "tracked" not in event:
            cut = getattr(outputs[0], "_cut", None)
            if not state.grad_enabled or not outputs[0].requires_grad:
                event["cut"] = cut.reason if cut else name if state.grad_enabled else "no_grad"
        return result

    def _describe_op(self, name: str, args: Sequence[Any]) -> tuple[Entry, list[Any]]:
        inputs, numbers = [], []
        arguments: list[int | str] = []
        for arg in args:
            tensors = [arg] if is_tensor(arg) else list(_tensors_in([arg]))
            found = [self.table.tensor(x) for x in tensors]
            arguments += found or [argument_text(arg)]
            inputs += tensors
            numbers += found
        event = {
            "kind": "op",
            "name": name,
            "inputs": tuple(numbers),
            "arguments": tuple(arguments),
        }
        return event, inputs

    def _note_nodes(
        self, outputs: list[Any], op: int, tensors: list[Any], numbers: list[int]
    ) -> None:
        """Note the nodes that an op has made. `tensors` are those that it may have saved."""
        for output in outputs:
            node, _ = maker_of(current_node(output))
            if (
                node
                and node.op
                and node.serial > self._first_node
                and node.serial not in self._makers
            ):
                self.events[op]["tracked"] = True
                arrays = [id(array_of(x)) for x in tensors]
                self._note_saved(node, op, dict(zip(arrays, numbers, strict=True)))

    def _note_saved(self, node: Node, op: int | None, tensors: Mapping[int, int]) -> None:
        self._makers[node.serial] = op
        for value in node.saved.values():
            if not isinstance(value, Saved):
                continue
            if value.array is not None:
                self._watch(value, [value.array], op, tensors)
            elif segment := getattr(value, "segment", None):  # a checkpoint has taken it
                self._dropped.append(weakref.ref(value))
                self._watch(segment, segment.inputs, op, tensors)

    def _watch(
        self, saver: object, arrays: list[Array], op: int | None, tensors: Mapping[int, int]
    ) -> None:
        """Note that some arrays are saved, for as long as their saver lives."""
        if weakref.ref(saver) not in self._savers:
            entries = [
                {"op": op, "state": self.table.array(array), "tensor": tensors.get(id(array))}
                for array in arrays
            ]
            self.saved += entries
            self._savers.add(weakref.ref(saver))
            self.lifetimes.watch(saver, partial(_release, entries, self.events))

    def module(self, run: Callable[[], T], module: Any) -> T:
        site, number = self._locate(), self.table.modules.see(module)
        return self._within(run, {"kind": "module", "module": number}, module, site)

    def fetch(self, run: Callable[[], T], loader: object) -> T:
        return self._within(run, {"kind": "fetch"}, loader, self._locate())

    def _within(self, run: Callable[[], T], note: Entry, callee: object, site: Site) -> T:
        before, call = self._call, len(self.calls)
        self.calls.append(note | {"name": type(callee).__name__, "parent": before, "source": site})
        try:
            self._call = call
            result = run()
            self.catch_up()
            return result
        except Exception as error:
            if self._failed_call[0] != failures.identity(error):
                self._failed_call = failures.identity(error), call
            raise
        finally:
            self._call = before

    def hook(self, run: Callable[[], T], hook: object, args: Sequence[Any]) -> T:
        """Note the tensors that a module's hook keeps: they have more references afterwards."""
        if self._awaited is not None and not state.grad_enabled:
            return self._backward_hook(run, hook, args)
        given = [x for x in args if is_tensor(x) or type(x) is tuple]
        given += [x for each in given if type(each) is tuple for x in each if is_tensor(x)]
        before, result = list(map(sys.getrefcount, given)), run()
        after = list(map(sys.getrefcount, given))
        kept = [x for x, a, b in zip(given, before, after, strict=True) if b - a > (x is result)]
        code = keepers.code_of(hook) if kept else None
        if code and not is_library(code.co_filename):
            self.locator.label(code)  # so that its text is kept
            site = Site(code, keepers.storing_instruction(code))
            self._note_access("hook", list(_tensors_in(kept)), site)
        return result

    def _backward_hook(self, run: Callable[[], T], hook: object, args: Sequence[Any]) -> T:
        """Its ops are not recorded, so its line goes to its gradients and to what it allocates."""
        code = keepers.code_of(hook)
        if not code or is_library(code.co_filename) or len(self.accesses) >= self.limit:
            return run()
        self.catch_up()
        self.locator.label(code)
        site = Site(code, keepers.storing_instruction(code))
        numbers = tuple([self.table.tensor(x, read=False) for x in _tensors_in(args)])
        entry = {"at": len(self.events), "source": site, "name": "hook", "tensors": numbers}
        self.accesses.append(entry)
        before, self._site = self._site, site
        try:
            return run()
        finally:
            self._site = before

    def move(self, run: Callable[[], T], tensor: Tensor, path: str, role: str) -> T:
        site, start = self._locate(), len(self.events)
        number = self.table.label(tensor, path, role)
        before, result = self.table.array(tensor._array), run()
        self.catch_up()
        if isinstance(result, Array) and result.storage is not tensor._array.storage:
            self.table.label_moved(number, result.storage)
            move = {"start": start, "stop": len(self.events), "source": site, "path": path}
            self.moves.append(
                move | {"role": role, "before": before, "after": self.table.array(result)}
            )
        return result

    def role(self, tensor: Tensor, role: str) -> None:
        self.catch_up()
        self.table.label(tensor, role=role)

    def access(self, name: str, tensors: Sequence[Tensor]) -> None:
        if name != "zero_grad" and not tensors[0].requires_grad:
            return  # reading a number matters to a picture only where it leaves the graph
        self._note_access(name, tensors)

    def _note_access(self, name: str, tensors: Sequence[Tensor], site: Site | None = None) -> None:
        if self._op is None and self._awaited is None and len(self.accesses) < self.limit:
            site = site or self._locate()
            numbers = [self.table.tensor(x, read=False) for x in tensors]
            entry = {
                "at": len(self.events),
                "source": site,
                "name": name,
                "tensors": tuple(numbers),
            }
            self.accesses.append(entry)

    # Captured steps

    def reached(self, objects: Sequence[tuple[str, Any]]) -> None:
        """A replay calls no module, so only this tells which of them it trains."""
        self._locate()
        self.table.see_modules(x for _, x in objects)

    def replaying(self, *storages: Sequence[Storage]) -> None:
        self._replays.begin(*storages)

    def replayed(
        self,
        run: Callable[[], None],
        line: Position,
        reads: Operands,
        writes: Operands,
        flops: int | None,
    ) -> None:
        """One launch of a replay. Its events name the line of the step that it came from."""
        self.catch_up()
        self.locator.label(line.code)
        before, self._site = self._site, Site(*line)
        try:
            self._replays.launch(run, reads, writes, flops)
        finally:
            self._site = before

    # The backward walk

    def walk(self, run: Callable[[], T], walk: Walk) -> T:
        before, site, nodes = (self._awaited, self._pass), self._locate(), running(walk)
        for node in nodes:
            if node.serial not in self._makers:
                self._note_saved(node, None, {})
        awaited = Counter(x.serial for node in nodes for x in node.inputs.values() if x)
        entry: Entry = {"start": len(self.events), "source": site, "seeds": [], "stored": []}
        for root, seed in walk.sums.items():
            if seed is not None:
                target, number = self.table.owner(root), self._gradient(seed)
                entry["seeds"].append((target, number, number, awaited[root.serial]))
        self.passes.append(entry)
        try:
            self._awaited, self._pass = awaited, entry
            result = run()
            self.catch_up()
            return result
        finally:
            self._awaited, self._pass = before
            self._sums.clear()
            entry["stop"] = len(self.events)

    def derivative(self, run: Callable[[], T], node: Node) -> T:
        if isinstance(node.op, Select):  # a picture shows a Function as one box
            return run()
        self.catch_up()
        forward, results = self._makers.get(node.serial), [node]
        if isinstance(node.op, FunctionOp):
            results = [node.op.selector(node, index) for index in node.op.results]
        event = {"kind": "grad", "name": str(node.op), "device": node.device}
        event |= {"forward": forward, "contributions": []}
        event["inputs"] = tuple([self.table.owner(result, forward) for result in results])
        event["cause"] = "hook" if any(result.hooks for result in results) else ""
        index = self._add(event, self._pass.get("source"))
        result = self._run(event, index, run, sealed=not isinstance(node.op, FunctionOp))
        if self._dropped and self._latest_op > index:  # a checkpoint has recomputed its values
            values = [value for reference in self._dropped if (value := reference())]
            self._dropped = [weakref.ref(value) for value in values if value.array is None]
            for value in sorted(values, key=_storage_serial):
                if value.array is not None:
                    self._watch(value, [value.array], self._latest_op, {})
        return result

    def contribution(self, source: Node, gradient: Tensor, total: Tensor) -> None:
        self.catch_up()
        awaited = self._awaited
        if not awaited or source.serial not in awaited or self._open is None:
            return  # a seed, or the recording began in the middle of this walk
        awaited[source.serial] -= 1
        target = self.table.owner(source, self._makers.get(maker_of(source)[0].serial))
        number = self._gradient(gradient)
        # The many pieces of one tensor would each read the whole sum.
        self.table.reads_large = not awaited[source.serial] or total.shape == gradient.shape
        so_far = number if total is gradient else self._gradient(total)
        self.table.reads_large = True
        if not awaited[source.serial]:
            self._sums[target] = so_far
        self.events[self._open]["contributions"].append(
            (target, number, so_far, awaited[source.serial])
        )

    def _gradient(self, gradient: Tensor) -> int:
        storage = self.table.storage(gradient._array.storage)
        if "name" not in storage:  # a seed may be the user's own tensor
            storage.setdefault("role", "gradient")
        return self.table.tensor(gradient)

    def stored(self, node: Node, tensor: Tensor) -> None:
        self.catch_up()
        self.table.label(tensor)
        target = self.table.owner(node)
        if target in self._sums and not node.hooks:  # a new `.grad` is often that very array
            assert tensor._grad is not None
            self.table.share_reading(self._sums.pop(target), tensor._grad)
        self._pass["stored"].append((target, self.table.tensor(tensor._grad)))

    # The devices

    def kernel(
        self, run: Callable[[], None], name: str, out: Array, inputs: Sequence[Any], cause: str
    ) -> None:
        if name == "copy" and isinstance(inputs[0], Array) and inputs[0].dtype is not out.dtype:
            self._cast(partial(self._launch, run, name, out, inputs, cause), inputs[0], out, cause)
        else:
            self._launch(run, name, out, inputs, cause)

    def _launch(
        self, run: Callable[[], None], name: str, out: Array, inputs: Sequence[Any], cause: str
    ) -> None:
        event = self._describe_work("kernel", name, inputs, out, cause)
        self._run(event, self._add(event), run)

    def _describe_work(
        self, kind: str, name: str, inputs: Sequence[Any], out: Any, cause: str
    ) -> Entry:
        self.catch_up()
        reads = [self._state(x) for x in inputs if isinstance(x, _ARRAYS)]
        writes = self._state(out)
        return {"kind": kind, "name": name, "cause": cause, "reads": reads, "writes": writes}

    def _state(self, x: Any) -> tuple[Any, ...]:
        if isinstance(x, Array):
            return self.table.array(x)
        return host(), x.dtype.name, x.shape, (), 0, None, 0

    def cast_on_host(self, source: Any, target: Any) -> None:
        self._cast(lambda: None, source, target, "construction")

    def _cast(self, run: Callable[[], T], source: Any, target: Any, cause: str) -> T:
        name = f"{source.dtype.name} to {target.dtype.name}"
        event = self._describe_work("cast", name, [source], target, cause)
        index, reader = self._add(event), self.reader
        if reader is None:
            return self._run(event, index, run)
        if isinstance(source, np.ndarray):
            event["sample"] = source.flat[: snapshots.SAMPLE], target.flat[: snapshots.SAMPLE]
            return self._run(event, index, run)
        before = reader.read_start(source.expand(target.shape), snapshots.SAMPLE)
        result = self._run(event, index, run)
        event["sample"] = before, reader.read_start(target, snapshots.SAMPLE)
        return result

    def copy(
        self, run: Callable[[], T], source: Any, target: Any, cause: str, blocking: bool = True
    ) -> T:
        event = self._describe_work("copy", "transfer", [source], target, cause)
        origin, (device, dtype, shape, *_) = event["reads"][0][0], event["writes"]
        if host() in (origin, device):
            event["name"] = "upload" if origin is host() else "download"
        event["origin"], event["blocking"] = origin, blocking
        result = self._run(event, self._add(event), run)
        if self.reader:
            nbytes = math.prod(shape) * np.dtype(dtype).itemsize
            event["checksum"] = snapshots.checksum(source if origin is host() else target, nbytes)
        return result

    def wait(self, run: Callable[[], None], device: Device, cause: str) -> None:
        self.catch_up()
        event = {"kind": "sync", "name": "wait", "device": device, "cause": cause}
        self._run(event, self._add(event), run)

    def work(self, work: Work) -> None:
        if self._open is not None:
            self.events[self._open].setdefault("work", []).append(work)

    def allocated(self, storage: Storage) -> None:
        self.catch_up()
        entry, site = self.table.storage(storage), self._site or self._locate()
        entry["born"] = self._note_memory("alloc", storage._serial, entry, site)

    def freed(self, serial: int) -> None:
        self.lifetimes.note(until=serial)

    def _storage_freed(self, serial: int, release: Release) -> None:
        if release.thread == self.lifetimes.thread:
            site = self._site or self._pass.get("source")
            site = site or self.locator.site_of(release.stack, self._latest)
            entry = self.table.followed(serial)
            entry["died"] = index = self._note_memory("free", serial, entry, site)
            if index < len(self.events):
                self.events[index]["start"] = release.time

    def _note_memory(self, kind: str, serial: int, entry: Entry, site: Site) -> int:
        if "imported" in entry or not entry["nbytes"]:
            return len(self.events)
        device = entry["device"]
        figures = {"allocated": device._allocated, "reserved": _reserved(device)}
        return self._add({"kind": kind, "storage": serial, **figures}, site)

    def refused(self, device: Device, nbytes: int) -> None:
        site, regions = self._site or self._locate(), device.backend.allocator.address_map()
        refusal = {"at": len(self.events), "source": site, "device": device, "nbytes": nbytes}
        self.refusals.append(refusal | {"capacity": device._capacity, "regions": regions or ()})

    # The end

    def note_error(self, error: BaseException) -> None:
        """An exception ended the block. If the library raised it outside any op, add that op."""
        self.error = failures.message(error)
        if not isinstance(error, Exception) or self._failure == failures.identity(error):
            return
        call = self._failed_call[1] if self._failed_call[0] == failures.identity(error) else None
        layer = "" if call is None else self.calls[call]["name"]
        if failed := failures.refused_call(error, self.locator, layer):
            site, frame, arguments = failed
            self.table.read_names(frame)
            tensors = list(filter(is_initialized, _tensors_in(arguments)))
            event, _ = self._describe_op(site.function, tensors)
            self._add(event, site)
            event.update(error=self.error, call=call)

    def close(self, frame: FrameType) -> None:
        """Collect what may change later: names, and the timings of queued work."""
        self.catch_up()
        self.table.read_names(frame)
        self.table.label_variables(self._globals, list(self._globals))
        self.table.label_optimizer_state()
        self._replays.close()
        self.table.close()
        self.lifetimes.clear()
        self._globals = {}
        for device in opened_devices():
            at_end = {"reserved_at_end": _reserved(device), "capacity": device._capacity}
            self.devices.setdefault(device, {}).update(at_end)
        if self.reader:
            self.reader.finish()
        for event in self.events:
            for work in event.pop("work", ()):
                with suppress(Exception):  # a device that has failed has no times to give
                    done = work._replace(span=None), work.span()
                    event.setdefault("activities", []).append(done)


def _memory_of(device: Device) -> Entry:
    regions = device.backend.allocator.address_map()
    return {"allocated": device._allocated, "reserved": _reserved(device), "regions": regions or ()}


def _reserved(device: Device) -> int:
    reserved = device.backend.allocator.reserved()
    return device._allocated if reserved is None else reserved


def _storage_serial(value: Saved) -> int:
    return value.array.storage._serial if value.array else -1


def _release(entries: list[Entry], events: list[Entry], release: Release) -> None:
    for entry in entries:
        entry["released"] = len(events)


def _tensors_in(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        if is_tensor(value):
            yield value
        elif isinstance(value, list | tuple) and len(value) <= 10_000:
            yield from filter(is_tensor, value)
