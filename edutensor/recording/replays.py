"""Notes what the launches of a captured step read and write.

A replay has no tensors, and its temporaries take turns in one block of memory. So each of the
program's buffers gets entries in the table of tensors, and the launches are linked through those.
"""

from collections.abc import Callable, Sequence

from edutensor.core.array import Array
from edutensor.core.storage import Storage
from edutensor.recording.tensor_table import Entry, TensorTable

Operands = Sequence[tuple[int, Array, bool]]
"""For each: the number of its buffer, the array, and whether the buffer is a temporary one."""


class ReplayNotes:
    def __init__(self, table: TensorTable, events: list[Entry]) -> None:
        self._table, self._events = table, events
        self._results: dict[tuple[int, int], int] = {}  # of earlier ops, by storage and version
        self._written: dict[int, int] = {}  # the latest entry of each buffer in this replay
        # What earlier launches found or left in the steps' inputs, by storage, version and offset.
        self._known: dict[tuple[int, int, int], int] = {}
        self._changed: set[int] = set()
        self._lasting: list[int] = []  # the entries of the steps' inputs and results
        self._reused: list[Entry] = []  # storages for results, which a step has kept from before

    def begin(
        self, workspace: Sequence[Storage], results: Sequence[Storage], changed: Sequence[Storage]
    ) -> None:
        """The version of each input that this replay will change has gone up already."""
        for storage in workspace:
            self._table.storage(storage).update(
                name="workspace of a captured step", role="workspace"
            )
        self._reused += [x for x in map(self._table.storage, results) if x.get("born") is None]
        self._results, self._written = self._table.results(), {}
        self._changed = {storage._serial for storage in changed}

    def launch(
        self, run: Callable[[], None], reads: Operands, writes: Operands, flops: int | None
    ) -> None:
        inputs = [self._input(buffer, array) for buffer, array, _ in reads]
        start = len(self._events)
        run()
        # A step on the host has no event that computes, but may have one that uploads its result.
        target = writes and self._table.array(writes[0][1])
        new = range(start, len(self._events))
        maker = next((at for at in new if self._events[at].get("writes") == target), None)
        outputs = []
        for buffer, array, is_temporary in writes:
            read = next(
                (n for (b, _, _), n in zip(reads, inputs, strict=False) if b == buffer), None
            )
            if read is None and buffer in self._written:  # it is filled piece by piece
                inputs.append(self._written[buffer])
            outputs.append(self._entry(array, is_temporary, maker, read))
            self._written[buffer] = outputs[-1]
            if array.storage._serial in self._changed:
                self._known[array.storage._serial, array.storage.version, array.offset] = outputs[
                    -1
                ]
        if maker is not None:
            self._events[maker].update(inputs=tuple(inputs), outputs=tuple(outputs), flops=flops)

    def _input(self, buffer: int, array: Array) -> int:
        if buffer in self._written:
            return self._written[buffer]
        serial = array.storage._serial
        version = array.storage.version - (serial in self._changed)
        # A weight and its transpose are one operand. Two slices of a data set are not.
        if (key := (serial, version, array.offset)) not in self._known:
            made = self._results.get((serial, version))
            self._known[key] = self._entry(_as_stored(array), False) if made is None else made
        return self._known[key]

    def _entry(
        self, array: Array, is_temporary: bool, maker: int | None = None, old: int | None = None
    ) -> int:
        number = self._table.operand(array, maker, old)
        if not is_temporary:
            self._lasting.append(number)
        return number

    def close(self) -> None:
        """Name the steps' inputs and results, now that the program's variables have been read."""
        if self._lasting:
            self._table.modules.look_again()
        for number in self._lasting:
            self._table.label_operand(number)
        for entry in self._reused:  # unless the program holds it too, such as for a gradient
            entry.setdefault("role", "workspace")


def _as_stored(array: Array) -> Array:
    """A kernel gets its operands broadcast and transposed. This undoes both."""
    axes = sorted((x for x in zip(array.strides, array.shape, strict=True) if x[0]), reverse=True)
    return array.restride(tuple(n for _, n in axes), tuple(stride for stride, _ in axes))
