"""What each module's kernels cost, forward and backward: time, FLOPs and bytes."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from math import prod

from edutensor.plugin import REDUCE_OPS
from edutensor.recording.log import ArrayInfo, Event, Log
from edutensor.viz.captions.modules import OUTSIDE, grouped, module_of
from edutensor.viz.timeline_view.schedule import HOST, Bar

_MOST_MODULES = 10


@dataclass
class Cost:
    seconds: float = 0
    flops: int = 0
    nbytes: int = 0


def flops_of(kernel: Event) -> int:
    """A multiply-add counts 2, any other op on an element 1, and moving one nothing."""
    out = kernel.writes.shape if kernel.writes else ()
    first, second, *_ = [x.shape for x in kernel.reads] + [(), ()]
    if kernel.name == "matmul":
        return 2 * prod(out) * prod(first[-1:])
    if kernel.name.startswith("conv2d"):
        results = out if kernel.name == "conv2d" else first
        weight = out if kernel.name == "conv2d_weight_grad" else second
        return 2 * prod(results) * prod(weight[1:])
    if kernel.name in (*REDUCE_OPS, "max_pool2d_argmax", "scatter"):
        return prod(first)
    return {"copy": 0, "gather": 0, "add_scaled": 2}.get(kernel.name, 1) * prod(out)


def traffic(array: ArrayInfo) -> int:
    """A stretched axis is read once."""
    repeats = prod(n for n, step in zip(array.shape, array.strides, strict=False) if not step)
    return array.nbytes // max(repeats, 1)


class Costs:
    """Of the device that did the most arithmetic. If no layer ran, `by_module` may be empty."""

    def __init__(self, log: Log, bars: list[Bar]) -> None:
        kernels: dict[int, Cost] = {}
        totals: Counter[str] = Counter()
        for bar in (bar for bar in bars if bar.kind == "kernel"):
            event = log.events[bar.event]
            if bar.event not in kernels:
                moved = sum(traffic(x) for x in (*event.reads, event.writes) if x)
                kernels[bar.event] = Cost(0, flops_of(event), moved)
                totals[event.device] += kernels[bar.event].flops
            kernels[bar.event].seconds += bar.seconds
        self.device = max(totals, key=totals.__getitem__, default=HOST)
        self.is_simulated = any(bar.simulated and bar.lane == self.device for bar in bars)
        self.is_meta = any(x.name == self.device and x.kind == "meta" for x in log.devices)
        """A meta device computes nothing, so its kernels have FLOPs and bytes, and no times."""
        kernels = {at: cost for at, cost in kernels.items() if log.events[at].device == self.device}
        timed = [cost for cost in kernels.values() if cost.seconds > 0]
        self.best_rate = max((cost.flops / cost.seconds for cost in timed), default=0.0)
        self.best_bandwidth = max((cost.nbytes / cost.seconds for cost in timed), default=0.0)

        paths = {at: module_of(log, log.events[at]) for at in kernels}
        weights: Counter[str] = Counter()
        for at, path in paths.items():
            if path:
                weights[path] += kernels[at].flops + kernels[at].nbytes
        groups = grouped(weights, _MOST_MODULES)
        self.by_module: dict[str, Cost] = defaultdict(Cost)
        self.row_of: dict[int, str] = {}
        """The row to which each kernel's event was added."""
        for at, cost in kernels.items() if groups or self.is_meta else ():
            elsewhere = "the optimizer's step" if log.events[at].function == "step" else OUTSIDE
            self.row_of[at] = groups.get(paths[at], elsewhere)
            total = self.by_module[self.row_of[at]]
            total.seconds += cost.seconds
            total.flops += cost.flops
            total.nbytes += cost.nbytes
