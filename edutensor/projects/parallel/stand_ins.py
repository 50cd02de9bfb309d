"""Stand-ins for the stages that are not being checked. They are correct, but ignore the budgets."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import require
from edutensor.projects.stages import Code

Tensors = Sequence[Tensor]


def bounds(code: Code, length: int, parts: int) -> list[tuple[int, int]]:
    ends = np.cumsum([len(part) for part in np.array_split(range(length), parts)]).tolist()
    return list(zip([0, *ends[:-1]], ends, strict=True))


def shard(code: Code, x: Tensor, devices: Sequence[Any]) -> list[Tensor]:
    sizes = [b - a for a, b in bounds(code, len(x), len(devices))]
    return list(map(code.send, x.split(sizes), devices))


def replicate(code: Code, model: Any, devices: Sequence[Any]) -> list[Any]:
    return [pickle.loads(pickle.dumps(model)).to(device) for device in devices]


def flatten(code: Code, tensors: Tensors) -> Any:
    return et.hstack(list(map(et.flatten, tensors)))


def unflatten(code: Code, flat: Tensor, like: Tensors) -> list[Tensor]:
    like = list(like)
    return list(map(Tensor.view_as, flat.split([x.numel() for x in like]), like))


def broadcast(code: Code, x: Tensor, devices: Sequence[Any]) -> list[Tensor]:
    require(
        x.device is et.device(devices[0]),
        f"`broadcast` needs x on devices[0], which is {devices[0]}, but x is on {x.device}. Put "
        "that device first in the list, or use `send`.",
    )
    return [code.send(x, device) for device in devices]


def star_all_reduce(code: Code, vectors: Tensors) -> list[Tensor]:
    return [et.stack([code.send(x, own.device) for x in vectors]).sum(0) for own in vectors]


def reduce_scatter(code: Code, vectors: Tensors) -> list[Tensor]:
    pairs = bounds(code, len(vectors[0]), len(vectors))
    return [
        et.stack([code.send(x[a:b], own.device) for x in vectors]).sum(0)
        for own, (a, b) in zip(vectors, pairs, strict=True)
    ]


def all_gather(code: Code, parts: Tensors) -> list[Tensor]:
    return [et.cat([code.send(x, own.device) for x in parts]) for own in parts]


def ring_all_reduce(code: Code, vectors: Tensors) -> list[Tensor]:
    return all_gather(code, reduce_scatter(code, vectors))


def gradients(code: Code, replicas: Any, xs: Tensors, ys: Tensors, all_reduce: Any = None) -> None:
    """Every device works through the whole batch."""
    for replica, x, y in zip(replicas, all_gather(code, xs), all_gather(code, ys), strict=True):
        replica.zero_grad()
        code.row_losses(replica(x), y).mean().backward()


def buckets(code: Code, sizes: Sequence[int], limit: int) -> list[list[int]]:
    rest = list(range(len(sizes)))[::-1]
    fitting = max(1, int(np.searchsorted(np.cumsum(sizes[::-1]), limit, "right")))
    return [rest[:fitting], *buckets(code, sizes[:-fitting], limit)] if sizes else []


def overlapped_gradients(code: Code, replicas: Any, xs: Tensors, ys: Tensors, limit: int) -> None:
    gradients(code, replicas, xs, ys)


def pipelined_gradients(
    code: Code, first: Any, second: Any, x: Tensor, y: Tensor, parts: int
) -> None:
    et.nn.Sequential(first, second).zero_grad()
    code.row_losses(second(first(x).to(y.device)), y).mean().backward()
