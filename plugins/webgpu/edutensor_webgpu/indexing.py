"""Plans for `wgsl/gather.wgsl` and `wgsl/scatter.wgsl`."""

from collections.abc import Iterator

import numpy as np

from edutensor.plugin import View, is_half
from edutensor_webgpu.elementwise import elementwise
from edutensor_webgpu.launches import (
    GROUP,
    LONGEST_LOOP,
    Launch,
    Number,
    Walk,
    divided_up,
    launch,
    scratch,
    size_of,
    walk,
)

_MOST_LINKS = 1 << 22  # in one launch, which bounds the scratch memory


def gather(out: View, source: View, index: View) -> Iterator[Launch]:
    count, inputs = size_of(out.shape), {"source": source, "index": index}
    arguments: dict[str, Walk | int] = {
        "walk": walk(out, index, _row_starts(source)),
        "count": count,
        "source_step": source.strides[-1],
    }
    groups, types = divided_up(count, GROUP), {"index": "u32"}
    yield launch("gather", ("gather",), {"out": out}, inputs, arguments, groups, types=types)


def scatter(add: bool, out: View, index: View, values: View) -> Iterator[Launch]:
    """Long rows go piece by piece, since one work-item adds all that a piece sends to one place."""
    rows, length = size_of(index.shape[:-1]), size_of(index.shape[-1:])
    width = max(1, min(length, LONGEST_LOOP, _MOST_LINKS // rows))
    if add and is_half(out.dtype) and width < length:  # the sums must be rounded only once
        totals = scratch(np.float32, out.shape)
        yield from elementwise("copy", totals, out)
        yield from scatter(add, totals, index, values)
        yield from elementwise("copy", out, totals)
        return

    heads = scratch(np.uint32, out.shape, like=out.strides)
    links = scratch(np.int64, (rows * width if add else 1,))
    yield from elementwise("copy", heads._replace(dtype=np.dtype(np.int32)), Number.of(np.int32(0)))
    outs, inputs = {"out": out, "heads": heads, "links": links}, {"values": values, "index": index}
    types = {"index": "u32", "heads": "Long", "links": "Long"}
    for start in range(0, length, width):
        shape = (*index.shape[:-1], min(width, length - start))
        piece = [
            x._replace(shape=shape, offset=x.offset + start * x.strides[-1])
            for x in (values, index)
        ]
        arguments: dict[str, Walk | int] = {
            "walk": walk(*piece, _row_starts(out), _row_starts(heads)),
            "count": size_of(shape),
            "out_step": out.strides[-1],
            "heads_step": heads.strides[-1],
            "adds": add,
        }
        groups = divided_up(size_of(shape), GROUP)
        for name, is_choosing in (("scatter: choose", True), ("scatter: write", False)):
            arguments["is_choosing"] = is_choosing
            yield launch(name, ("scatter",), outs, inputs, arguments, groups, types=types)


def _row_starts(x: View) -> View:
    return x._replace(strides=(*x.strides[:-1], 0))
