"""The checks of stages 6 to 8 and 12, on data parallelism."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import edutensor as et
from edutensor import Tensor, nn
from edutensor.course.checking import require, tried
from edutensor.course.comparing import expect, returned
from edutensor.projects.parallel import stand_ins as ours
from edutensor.projects.parallel.cluster import cluster, copies_in, problem, tasks, traffic
from edutensor.projects.parallel.harness import (
    DIVIDE,
    record_call,
    recorded,
    require_gradients,
    require_tensors,
    stages,
)
from edutensor.projects.stages import Code, several
from edutensor.projects.trials import prefer_picture, require_budget


class _Reordered(nn.Module):
    """A model that lists its later layers first, so that gradients do not come in bucket order."""

    def __init__(self, model: nn.Sequential) -> None:
        super().__init__()
        self.second, self.first = model[4:], model[:4]

    def forward(self, x: Tensor) -> Any:
        return self.second(self.first(x))


def _two_steps(
    code: Code, function: Any, count: int, last: Any, first_hint: str
) -> tuple[str, list[Any], et.Recording]:
    devices, (model, x, y) = cluster(count, "probe"), problem(200 * count + 1)
    replicas = ours.replicate(code, model, devices)
    second_hint = "The first call was right. Clear its gradients, and keep nothing else from it."
    for turn, hint in (("first", f"{DIVIDE} {first_hint}"), ("second", second_hint)):
        case = f"In the {turn} call on {several(count, 'device')}"
        xs, ys = ours.shard(code, x, devices), ours.shard(code, y, devices)
        _, recording = record_call(case, function, replicas, xs, ys, last)
        require_gradients(code, case, replicas, model, x, y, hint)
    return case, replicas, recording


@stages.stage(6, ours.gradients)
def data_parallelism(code: Code) -> str:
    """Stage 6: `gradients` and `statistics`."""
    calls = []

    def all_reduce(vectors: Sequence[Tensor]) -> list[Tensor]:
        vectors = list(vectors)
        calls.append(len(vectors))
        are_flat = all(isinstance(x, Tensor) and x.ndim == 1 for x in vectors)
        if not are_flat:
            found = [tuple(x.shape) if isinstance(x, Tensor) else type(x).__name__ for x in vectors]
            raise TypeError(f"`all_reduce` takes one flat vector for each device, not {found}.")
        return ours.star_all_reduce(code, vectors)

    def require_no_other_copies(case: str, recording: et.Recording, times: int) -> None:
        require_budget(
            len(copies_in(recording)) <= 6 * times,
            f"{case}, the values are right, but it makes copies of its own. Only `all_reduce` "
            "should move values between devices.",
        )

    hint = (
        "Flatten the `.grad`s, and assign them their pieces of the sum. `parameters()` can be "
        "looped over only once, so make a list of it."
    )
    for count in (1, 3):
        calls.clear()
        case, _, recording = _two_steps(code, code.gradients, count, all_reduce, hint)
        require(
            calls == [count] * 2,
            f"{case}, the gradients are right, but the `all_reduce` that is passed in should be "
            "called once, with a vector for each device.",
        )
    require_no_other_copies(case, recording, 1)
    rounding = (
        "Subtract the mean before you square. Otherwise two large numbers cancel, and rounding "
        "errors are all that is left."
    )
    whole = "Deviations are from the whole batch's mean, and every row counts the same."
    for middle, hint in ((0, whole), (1000, rounding)):
        devices, x = cluster(3, "probe"), et.randn(10, 4) + middle
        case = f"For statistics of 10 rows near {middle} on 3 devices"
        calls.clear()
        pairs, recording = record_call(
            case, code.statistics, ours.shard(code, x, devices), all_reduce
        )
        returned("statistics", pairs, list, "a list of pairs")
        truths = {"means": x.mean(0), "variances": x.var(0, correction=0)}
        for number, (name, truth) in enumerate(truths.items()):
            found, copies = [pair[number] for pair in pairs], [truth.to(each) for each in devices]
            require_tensors(f"{case}, among the {name}", found, copies, hint)
        require_budget(
            len(calls) <= 2, f"{case}, it calls `all_reduce` {len(calls)} times, and 2 are enough."
        )
        require_no_other_copies(case, recording, len(calls))
    prefer_picture("In the second call on 3 devices")
    return "Each replica has the gradient that one device would get from the whole batch."


@stages.stage(7, ours.buckets)
def bucketing(code: Code) -> str:
    """Stage 7: `buckets`."""
    cases = [([5, 1, 2, 2], 4), ([3, 3, 3], 100), ([1, 1, 9], 4), ([2] * 5, 4), ([1, 3, 2, 3], 4)]
    for sizes, limit in cases:
        with tried(what := f"buckets({sizes}, {limit})"):
            expect(what, code.buckets(list(sizes), limit), ours.buckets(code, sizes, limit))
    return "The first bucket holds the gradients that backward computes first."


def _require_any_order(code: Code) -> None:
    devices, (layers, x, y) = cluster(2, "probe"), problem(10)
    case = "For a model whose gradients do not come in the order of their bucket's list"
    replicas = ours.replicate(code, model := _Reordered(layers), devices)
    shards = ours.shard(code, x, devices), ours.shard(code, y, devices)
    record_call(case, code.overlapped_gradients, replicas, *shards, 4000)
    hint = "Wait for all of a bucket's gradients, and flatten them in the order of its list."
    require_gradients(code, case, replicas, model, x, y, hint)


@stages.stage(8, ours.overlapped_gradients)
def overlap(code: Code) -> str:
    """Stage 8: `overlapped_gradients`."""
    hint = "Each replica sends each bucket once. Flatten and unflatten it in the same order."
    for count, limit, groups in ((1, 1100, 4), (2, 2200, 2), (3, 1100, 4)):
        case, replicas, recording = _two_steps(code, code.overlapped_gradients, count, limit, hint)
        case, copies = f"{case}, the gradients are right, but", copies_in(recording)
        require(
            not any(p._leaf.hooks for replica in replicas for p in replica.parameters()),
            f"{case} hooks are left behind. Keep what `register_hook` returns, and call its "
            "`remove`.",
        )
        wanted = groups * 2 * (count - 1)
        require_budget(
            len(copies) == wanted,
            f"{case} it makes {len(copies)} copies, and should make {wanted}. A limit of {limit} "
            f"gives {groups} buckets. Each goes to its owner from every other device, and back.",
        )
    most = max(Counter(copy.device for copy in copies).values(), default=0)
    require_budget(
        most <= 6, f"{case} {most} copies go to one device. Bucket b is added up on device b % n."
    )
    for device in ("probe:0", "probe:1", "probe:2"):
        own = [x for x in tasks(recording) if x.device == device and x not in copies]
        done = max((x.end for x in own if x.name == "matmul"), default=0)
        idle = sum(b.start - a.end for a, b in pairwise(own) if b.end <= done)
        require_budget(
            idle < 2e-5,
            f"{case} backward on {device} is held up by a copy. In a hook, only send. Add when "
            "all the backward passes are queued.",
        )
        require_budget(
            any(x.origin == device and x.start < done for x in copies),
            f"{case} nothing leaves {device} until its backward pass is over. Send from a hook.",
        )
    _require_any_order(code)
    prefer_picture("In the second call on 3 devices")
    return "The last layers' gradients are sent while the first layers' are still being computed."


@stages.stage(12, is_last=True)
def training(code: Code) -> str:
    """Stage 12: `train` on four devices gives the weights that one device would."""
    (model, x, y), devices, case = problem(102), cluster(4, "probe"), "For 3 steps on 4 devices"
    replicas, recording = recorded(case, code.train, model, devices, x, y, 3, 0.07)
    returned("train", replicas, list, "the replicas")
    require(len(replicas) == 4, "train should return one replica for each device.")
    optimizer = et.optim.SGD(model.parameters(), 0.07)
    for _ in range(3):
        optimizer.zero_grad()
        code.row_losses(model(x), y).mean().backward()
        optimizer.step()
    hint = "Every replica takes every step, and the model that is given stays as it is."
    for replica, device in zip(replicas, devices, strict=True):
        truths = [p.detach().to(device) for p in model.parameters()]
        what = f"{case}, among the parameters on {device}"
        require_tensors(what, list(replica.parameters()), truths, hint)
    shards = ours.shard(code, x, devices), ours.shard(code, y, devices)
    _, step = recorded("", code.gradients, replicas, *shards, code.ring_all_reduce)
    found, ring = traffic(copies_in(recording)), traffic(copies_in(step) * 3)
    case = f"{case}, the weights are right, but"
    hint = "In each step, call `gradients` with `ring_all_reduce`."
    for (origin, target), sent in found.items():
        require_budget(
            sent <= ring[origin, target],
            f"{case} {origin} sends {sent:,} bytes to {target}, and with your ring it sends "
            f"{ring[origin, target]:,}. {hint}",
        )
    require_budget(found, f"{case} the devices exchange nothing, so they share no work. {hint}")
    return "After three steps, all four replicas have the weights that one device would have."
