"""Plans for the three matrix products of `wgsl/`.

Where a product has few tiles, or its inner axis is very long, several work-groups share that axis,
and a reduction adds up their parts.
"""

from collections.abc import Iterator

from edutensor.plugin import View, is_float
from edutensor_webgpu.launches import (
    LONGEST_LOOP,
    Launch,
    Walk,
    divided_up,
    launch,
    leading,
    scratch,
    size_of,
    walk,
    working_dtype,
)
from edutensor_webgpu.reduce import reduce

_SPANS = {"naive": 16, "tiled": 16, "blocked": 64}  # the side of a tile
_ENOUGH_GROUPS = 64  # to keep a laptop's GPU busy
_LEAST_DEPTH = 256  # a shorter part is not worth a second launch
_MOST_READS = 1 << 28  # of `a` in one launch. A system resets a GPU whose kernel runs for seconds.


def matmul(method: str, out: View, a: View, b: View) -> Iterator[Launch]:
    (n, m), k, size = out.shape[-2:], size_of(a.shape[-1:]), size_of(out.shape)
    if method == "tuned":
        method = "blocked" if min(n, m) > 48 and is_float(out.dtype) else "tiled"
    span = _SPANS[method]
    groups = size // (n * m) * divided_up(n, span) * divided_up(m, span)
    wanted = 1 if groups >= _ENOUGH_GROUPS else 4 * _ENOUGH_GROUPS // groups
    depth = min(LONGEST_LOOP, max(_LEAST_DEPTH, 16 * divided_up(k, 16 * wanted)))
    parts = divided_up(k, depth)
    target = out
    if parts > 1:
        layers = scratch(working_dtype(out), (parts, *out.shape))
        target = layers._replace(shape=(*out.shape, parts), strides=(*layers.strides[1:], size))

    arguments: dict[str, Walk | int] = {
        "matrices": walk(*(leading(x, len(out.shape) - 2) for x in (a, b, target))),
        "n": n,
        "k": k,
        "m": m,
        "depth": depth,
        "parts": parts,
        "part_step": size,
        "a_down": a.strides[-2],
        "a_right": a.strides[-1],
        "b_down": b.strides[-2],
        "b_right": b.strides[-1],
    }
    name, outs, inputs = f"matmul_{method}", {"out": target}, {"a": a, "b": b}
    groups *= parts
    most = _MOST_READS // (span * min(k, depth))
    for first in range(0, groups, most):
        count, arguments["first_group"] = min(most, groups - first), first
        cost = count * span * min(k, depth)
        yield launch(name, (name, "tiles"), outs, inputs, arguments, count, cost=cost)
    if parts > 1:
        yield from reduce("sum", out, target)
