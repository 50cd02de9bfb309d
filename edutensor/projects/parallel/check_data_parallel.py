"""The checks of stages 6 to 8 and 12, on data parallelism."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import require
from edutensor.course.comparing import expect, returned
from edutensor.projects.parallel import stand_ins as ours
from edutensor.projects.parallel.cluster import cluster, copies_in, problem, tasks
from edutensor.projects.parallel.harness import (
    record_call,
    require_gradients,
    require_tensors,
    stages,
)
from edutensor.projects.stages import Code, agrees, several


def _two_steps(code: Code, function: Any, count: int, last: Any) -> tuple[list[Any], et.Recording]:
    devices, (model, x, y) = cluster(count, "probe"), problem(200 * count + 1)
    replicas = ours.replicate(code, model, devices)
    for turn in ("first", "second"):
        case = f"On {several(count, 'device')}, in the {turn} call"
        xs, ys = ours.shard(code, x, devices), ours.shard(code, y, devices)
        _, recording = record_call(case, function, replicas, xs, ys, last)
        require_gradients(code, case, replicas, model, x, y)
    return replicas, recording


@stages.stage(6, ours.gradients)
def data_parallelism(code: Code) -> str:
    """Stage 6: `gradients` and `statistics`."""
    calls = []

    def all_reduce(vectors: Sequence[Tensor]) -> list[Tensor]:
        calls.append(len(vectors))
        return ours.star_all_reduce(code, vectors)

    for count in (1, 3):
        _two_steps(code, code.gradients, count, all_reduce)
    require(
        calls == [1, 1, 3, 3],
        "The gradients are right, but `all_reduce` should be called once, with a vector for "
        "each device.",
    )
    devices, x = cluster(3, "probe"), et.randn(10, 4)
    xs = ours.shard(code, x, devices)
    pairs, _ = record_call("In statistics", code.statistics, xs, all_reduce)
    returned("statistics", pairs, list, "a list of pairs")
    hint = "Deviations are from the whole batch's mean, and every row counts the same."
    for number, name, truth in ((0, "means", x.mean(0)), (1, "variances", x.var(0, correction=0))):
        found, truths = [pair[number] for pair in pairs], [truth.to(each) for each in devices]
        require_tensors(f"For 10 rows on 3 devices, of the {name}", found, truths, hint)
    return "Each replica has the gradient that one device would get from the whole batch."


@stages.stage(7, ours.buckets)
def bucketing(code: Code) -> str:
    """Stage 7: `buckets`."""
    for sizes, limit in (([5, 1, 2, 2], 4), ([3, 3, 3], 100), ([1, 1, 9], 4), ([2, 2, 2, 2, 2], 4)):
        found, truth = code.buckets(sizes, limit), ours.buckets(code, sizes, limit)
        expect(f"buckets({sizes}, {limit})", found, truth)
    return "The first bucket is the one that backward fills first."


@stages.stage(8, ours.overlapped_gradients)
def overlap(code: Code) -> str:
    """Stage 8: `overlapped_gradients`."""
    for count in (1, 2, 3):
        replicas, recording = _two_steps(code, code.overlapped_gradients, count, 1100)
    hooks = [p._leaf.hooks for replica in replicas for p in replica.parameters()]
    require(
        not any(hooks),
        "The gradients are right, but hooks are left behind. Keep what `register_hook` "
        "returns, and call its `remove`.",
    )
    copies, products = copies_in(recording), tasks(recording, "matmul")
    require(
        len(copies) == 16,
        f"With 4 buckets on 3 devices it makes {len(copies)} copies. Each bucket goes from "
        "2 devices and back to 2, which is 16.",
    )
    arrivals = Counter(copy.device for copy in copies)
    require(
        max(arrivals.values()) <= 6,
        f"{max(arrivals.values())} copies go to one device. Bucket b is added up on device b % n.",
    )
    for device in ("probe:0", "probe:1", "probe:2"):
        own = [x for x in tasks(recording) if x.device == device and x not in copies]
        last = max(x.end for x in own if x.name == "matmul")
        idle = sum(b.start - a.end for a, b in pairwise(own) if b.end <= last)
        require(
            idle < 2e-5,
            f"The gradients are right, but backward on {device} is held up by a copy. Only "
            "send from a hook, and add afterwards.",
        )
    for device in ("probe:1", "probe:2"):
        done = max(x.end for x in products if x.device == device)
        is_early = any(x.origin == device and x.start < done for x in copies)
        require(
            is_early,
            f"The gradients are right, but nothing leaves {device} until its backward is "
            "over. Send from a hook.",
        )
    return "The last layers' gradients travel while the first layers' are still being computed."


@stages.stage(12, is_last=True)
def training(code: Code) -> str:
    """Stage 12: `train` on four devices gives the weights that one device would."""
    model, x, y = problem(102)
    replicas = code.train(model, cluster(4, "probe"), x, y, 5, 0.1)
    returned("train", replicas, list, "the replicas")
    require(len(replicas) == 4, "train should return one replica for each device.")
    optimizer = et.optim.SGD(model.parameters(), 0.1)
    for _ in range(5):
        optimizer.zero_grad()
        code.row_losses(model(x), y).mean().backward()
        optimizer.step()
    hint = "Every replica takes every step, and the model that is given stays as it is."
    for replica in replicas:
        for (name, p), truth in zip(replica.named_parameters(), model.parameters(), strict=True):
            agrees(f"After 5 steps, {name} on {p.device}", p, truth, hint)
    return "After five steps, all four replicas have the weights that one device would have."
