"""The list of checks, and the loop that runs them.

The allocator comes first, because the kit can see a kernel's results only through it.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from edutensor.plugin import (
    DTYPES,
    ELEMENTWISE_OPS,
    EXTRA_DTYPES,
    FAST_KERNELS,
    REDUCE_OPS,
    Backend,
    OutOfMemoryError,
)
from edutensor.plugin.kernels import offers
from edutensor.registry import Device
from edutensor.testing import capture_cases
from edutensor.testing.allocator_cases import AllocatorCases, Attempt
from edutensor.testing.cases import Case
from edutensor.testing.kernel_cases import Cases
from edutensor.testing.report import Check, Failure, Report
from edutensor.testing.trial import judge, raised

_ALLOCATOR: dict[str, Callable[[AllocatorCases], Iterable[Attempt]]] = {
    "description": AllocatorCases.description,
    "allocator reuse": AllocatorCases.reuse,  # first: later, a leak would look like a small device
    "allocator round trip": AllocatorCases.round_trip,
    "allocator no overlap": AllocatorCases.no_overlap,
    "allocator offsets": AllocatorCases.offsets,
    "allocator own copy": AllocatorCases.own_copy,
    "allocator out of memory": AllocatorCases.out_of_memory,
    "allocator other thread": AllocatorCases.other_thread,
    "allocator bookkeeping": AllocatorCases.bookkeeping,
    "queue asynchronous copies": AllocatorCases.asynchronous_copies,
    "queue order": AllocatorCases.order,
}
_KERNELS: dict[str, Callable[[Cases], Iterable[Case]]] = {
    **{f"elementwise {op}": partial(Cases.elementwise, op=op) for op in ELEMENTWISE_OPS},
    **{f"reduce {op}": partial(Cases.reduce, op=op) for op in REDUCE_OPS},
    "matmul": Cases.matmul,
    **{n: partial(Cases.indexed, name=n) for n in ("gather", "scatter set", "scatter add")},
    **{f"fast {kernel}": partial(Cases.fast, kernel=kernel) for kernel in FAST_KERNELS},
}
_CAPTURE = {"capture fused": capture_cases.fused, "capture bind": capture_cases.bind}
_FOUNDATIONS = ("allocator round trip", "allocator no overlap")
_WITHOUT_VALUES = ("description", "allocator reuse", "allocator round trip")


def select(only: str | None) -> list[str]:
    """The names of the checks that have all the words of `only`."""
    names = [*_ALLOCATOR, *_KERNELS, *_CAPTURE]
    chosen = [name for name in names if set((only or "").split()) <= set(name.split())]
    if not chosen:
        raise ValueError(f"No check is called {only!r}. Use words from these: {', '.join(names)}.")
    return chosen


def _simplest_first(case: Case) -> tuple[int, int]:
    """A fault is easiest to read in float32, where nothing wraps, and in a small case."""
    order = ("float32", "int64", "float64", "int32", "float16", "uint8", "bool", *EXTRA_DTYPES)
    dtypes = (a.values.dtype.name for a in case.inputs if a.name not in ("index", "condition"))
    return max(map(order.index, dtypes)), case.size


def _run(name: str, attempts: Iterable[Attempt]) -> Check:
    tried = left_out = 0
    for attempt in attempts:
        try:
            failure = attempt()
        except OutOfMemoryError:
            left_out += 1
            continue
        except Exception as error:
            failure = raised(error)
        tried += 1
        if failure:
            return Check(name, tried, failure)
    if left_out and not tried:
        hint = "Delete the device's tensors, or raise its capacity. If it is empty, it leaks."
        return Check(name, left_out, Failure("it ran out of memory in every case", hint=hint))
    return Check(name, tried, note=f"no room for {left_out} more" if left_out else "")


def run_checks(backend: Backend, names: Iterable[str], quick: bool) -> Iterator[Check]:
    """Run the named checks, one at a time."""
    dtypes = [dtype for dtype in (*DTYPES, *EXTRA_DTYPES) if dtype in backend.description.dtypes]
    broken = ""
    for name in names:
        if broken:
            yield Check(name, 0, note=f"needs {broken}")
        elif backend.description.kind == "meta" and name not in _WITHOUT_VALUES:
            yield Check(name, 0, note="needs values")
        elif name in _ALLOCATOR:
            check = _run(name, _ALLOCATOR[name](AllocatorCases(backend, quick)))
            broken = name if check.failure and name in _FOUNDATIONS else ""
            yield check
        elif name.startswith("fast ") and not getattr(backend.kernels, name.split()[1], None):
            yield Check(name, 0, note="optional, and not offered")
        elif name in _CAPTURE:
            is_offered = offers(backend.kernels, name.split()[1], "elementwise")
            attempts = _CAPTURE[name](backend)
            yield (
                _run(name, attempts)
                if is_offered
                else Check(name, 0, note="optional, and not offered")
            )
        else:
            cases = sorted(_KERNELS[name](Cases(dtypes, quick)), key=_simplest_first)
            yield _run(name, (partial(judge, backend, case) for case in cases))


def check_device(
    device: str | Device | Backend, *, quick: bool = False, only: str | None = None
) -> Report:
    """Check a device, given as a name such as `"sim:0"`, a `Device` or a `Backend`.

    `quick` tries every op and dtype on fewer and smaller cases, for slow devices. `only` picks the
    checks by words of their names, as in `"allocator"`, `"matmul"` or `"reduce sum"`.

    A fault raises nothing: it is in the report. In a test, call `.assert_passed()` on that.
    """
    if isinstance(device, Backend):
        name, backend = device.description.name, device
    else:
        name, backend = str(Device(device)), Device(device).backend
    return Report(name, tuple(run_checks(backend, select(only), quick)))
