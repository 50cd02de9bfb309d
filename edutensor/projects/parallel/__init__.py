"""The checks of the project "Train on several devices". Each takes the project's folder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import require, tried
from edutensor.course.comparing import returned, tensor_from
from edutensor.projects.parallel import stand_ins as ours
from edutensor.projects.parallel.cluster import Task, cluster, problem, rounds, seconds, tasks
from edutensor.projects.stages import Code, Stages, agrees

__all__ = [
    "STAGES",
    "bucketing",
    "cluster",
    "data_parallelism",
    "flattening",
    "load",
    "overlap",
    "pipeline",
    "problem",
    "ring",
    "ring_sums",
    "seconds",
    "sharded_optimizer",
    "sharing_out",
    "split_layer",
    "star",
    "training",
]

_stages = Stages("collectives", "data_parallel", "pipeline", "sharding")
STAGES, load = _stages.checks, _stages.load
_COPY = "peer copy"


def _watched(case: str, function: Callable[..., Any], *args: Any) -> tuple[Any, et.Recording]:
    with tried(case), et.record(values=False) as recording:
        result = function(*args)
    for wait in (event for event in recording.events if event.kind == "sync"):
        raise AssertionError(
            f"{case}, the host waits for {wait.device} at `{wait.source.text}`, and meanwhile "
            "queues nothing for the others. Move tensors with `send`, and keep backward on "
            "one device."
        )
    return result, recording


def _each_has(case: str, found: Any, expected: Sequence[Tensor], hint: str = "") -> None:
    require(
        isinstance(found, list | tuple) and len(found) == len(expected),
        f"{case}, it should return a list of {len(expected)} tensors.",
    )
    for number, (x, truth) in enumerate(zip(found, expected, strict=True)):
        agrees(f"{case}, result {number}", x, truth, hint)
        require(
            x.device is truth.device,
            f"{case}, result {number} should be on {truth.device}, not {x.device}.",
        )


def _collective(code: Code, name: str, count: int, length: int = 242, hint: str = "") -> list[Task]:
    """Call one on a vector for each device, compare it with the stand-in, and give its copies."""
    vectors = [et.randn(length, device=device) for device in cluster(count, "probe")]
    before, case = [x.clone() for x in vectors], f"For {name} on {count} device{'s' * (count > 1)}"
    found, recording = _watched(case, getattr(code, name), list(vectors))
    _each_has(case, found, getattr(ours, name)(code, before), hint)
    require(
        all(map(et.equal, vectors, before)),
        f"{case}, it changes its arguments. `+=` on a slice writes into the vector.",
    )
    return tasks(recording, _COPY)


def _around_the_ring(name: str, copies: Sequence[Task], count: int, part: int) -> None:
    case, sent = f"For {name} on {count} devices, the values are right, but", Counter[str | None]()
    for copy in copies:
        is_next = copy.device == f"probe:{(int(str(copy.origin)[-1]) + 1) % count}"
        require(
            is_next,
            f"{case} {copy.origin} sends to {copy.device}, which is not the next in the ring.",
        )
        sent[copy.origin] += copy.nbytes
    most, budget = max(sent.values(), default=0), (count - 1) * part * 4
    require(
        most <= budget,
        f"{case} one device sends {most:,} bytes, and the budget is {budget:,}: one part in "
        "each round.",
    )
    require(
        rounds(copies) <= count - 1,
        f"{case} it takes {rounds(copies)} rounds, where {count - 1} will do. A copy waits "
        "for all the work that is queued on its device, so start every send of a round "
        "before any other op.",
    )


@_stages.stage(ours.bounds, ours.shard, ours.replicate)
def sharing_out(code: Code) -> str:
    """Stage 1: `bounds`, `shard` and `replicate`."""
    for length, parts in ((8, 4), (10, 4), (5, 1), (7, 3)):
        agrees(
            f"bounds({length}, {parts})",
            code.bounds(length, parts),
            ours.bounds(code, length, parts),
            "Share out what is left over, one each.",
        )
    devices, (model, x, _) = cluster(3, "probe"), problem(10)
    _each_has(
        "For 10 rows and 3 devices",
        _watched("In shard", code.shard, x, devices)[0],
        ours.shard(code, x, devices),
    )
    replicas = returned("replicate", code.replicate(model, devices), list, "a list of models")
    require(
        len({*map(id, replicas), id(model)}) == 4,
        "Each replica should be a model of its own. `model.to` moves the model itself: use "
        "copy.deepcopy first.",
    )
    for replica, device in zip(replicas, devices, strict=True):
        _each_has(
            f"For the replica on {device}",
            list(replica.parameters()),
            [p.to(device) for p in model.parameters()],
        )
    return "Every device has the model, and its share of the rows."


@_stages.stage(ours.flatten, ours.unflatten)
def flattening(code: Code) -> str:
    """Stage 2: `flatten` and `unflatten`."""
    tensors = [et.randn(3, 2).T, et.randn(4), et.randn(1, 2, 2)]
    flat = tensor_from("flatten", code.flatten(tensors))
    agrees("For shapes (2, 3), (4,) and (1, 2, 2), the vector", flat, ours.flatten(code, tensors))
    views = code.unflatten(flat, tensors)
    _each_has("For unflatten", views, tensors, "Each part starts where the last one ended.")
    require(
        all(x.shares_storage(flat) for x in views),
        "unflatten has the right values, but it copies them.",
    )
    return "A message costs 20 µs however short it is, and now there is only one."


@_stages.stage(ours.broadcast, ours.star_all_reduce)
def star(code: Code) -> str:
    """Stage 3: `broadcast` and `star_all_reduce`."""
    for count, least in ((1, 0), (4, 2), (7, 3)):
        devices, case = (
            cluster(count, "probe"),
            f"For broadcast to {count} device{'s' * (count > 1)}",
        )
        x = et.randn(240, device=devices[0])
        found, recording = _watched(case, code.broadcast, x, devices)
        _each_has(case, found, ours.broadcast(code, x, devices))
        taken = rounds(tasks(recording, _COPY))
        require(
            taken <= least,
            f"{case}, it takes {taken} rounds, where {least} will do. A device sends one "
            "copy at a time, so let all that have x pass it on.",
        )
        copies = _collective(code, "star_all_reduce", count)
        require(
            len(copies) <= 2 * (count - 1),
            f"On {count} devices it makes {len(copies)} copies, where {2 * (count - 1)} will do.",
        )
    return "It works, but every vector must come in through the first device's one wire."


@_stages.stage(ours.reduce_scatter)
def ring_sums(code: Code) -> str:
    """Stage 4: `reduce_scatter`."""
    for count in (1, 2, 3, 4):
        copies = _collective(
            code,
            "reduce_scatter",
            count,
            hint=(
                "Part i must end on device i, so it starts on device i + 1, and each stop adds "
                "its own."
            ),
        )
        _around_the_ring("reduce_scatter", copies, count, -(-242 // count))
    return "Every wire is busy in every round."


@_stages.stage(ours.all_gather, ours.ring_all_reduce)
def ring(code: Code) -> str:
    """Stage 5: `all_gather` and `ring_all_reduce`."""
    for count in (1, 2, 3, 4):
        copies = _collective(
            code,
            "all_gather",
            count,
            60,
            "The parts go together in the order of their numbers, and not of their arrival.",
        )
        _around_the_ring("all_gather", copies, count, 60)
        _collective(code, "ring_all_reduce", count)
    return "No device sends more than twice its vector, however many devices there are."


def _has_the_gradients(
    code: Code, case: str, modules: Sequence[Any], model: Any, x: Tensor, y: Tensor
) -> None:
    truths = et.autograd.grad(code.row_losses(model(x), y).mean(), list(model.parameters()))
    for module in modules:
        for (name, p), truth in zip(module.named_parameters(), truths, strict=True):
            require(p.grad is not None, f"{case}, {name} on {p.device} has no .grad.")
            hint = (
                "Every row counts the same, so divide each part's sum by the rows of the whole "
                "batch. And clear the old gradients. `parameters()` can be looped over only once."
            )
            agrees(f"{case}, the gradient of {name} on {p.device}", p.grad, truth, hint, 2e-5)


def _two_steps(code: Code, function: Any, count: int, last: Any) -> tuple[list[Any], et.Recording]:
    devices, (model, x, y) = cluster(count, "probe"), problem(200 * count + 1)
    replicas = ours.replicate(code, model, devices)
    for turn in ("first", "second"):
        case = f"On {count} device{'s' * (count > 1)}, in the {turn} call"
        _, recording = _watched(
            case,
            function,
            replicas,
            ours.shard(code, x, devices),
            ours.shard(code, y, devices),
            last,
        )
        _has_the_gradients(code, case, replicas, model, x, y)
    return replicas, recording


@_stages.stage(ours.gradients)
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
    pairs, _ = _watched("In statistics", code.statistics, ours.shard(code, x, devices), all_reduce)
    for number, (name, truth) in enumerate(
        (("means", x.mean(0)), ("variances", x.var(0, correction=0)))
    ):
        found = [pair[number] for pair in returned("statistics", pairs, list, "a list of pairs")]
        _each_has(
            f"For 10 rows on 3 devices, of the {name}",
            found,
            [truth.to(each) for each in devices],
            "Deviations are from the whole batch's mean, and every row counts the same.",
        )
    return "Each replica has the gradient that one device would get from the whole batch."


@_stages.stage(ours.buckets)
def bucketing(code: Code) -> str:
    """Stage 7: `buckets`."""
    for sizes, limit in (([5, 1, 2, 2], 4), ([3, 3, 3], 100), ([1, 1, 9], 4), ([2, 2, 2, 2, 2], 4)):
        found, truth = code.buckets(sizes, limit), ours.buckets(code, sizes, limit)
        require(found == truth, f"buckets({sizes}, {limit}) should be {truth}, but it is {found}.")
    return "The first bucket is the one that backward fills first."


@_stages.stage(ours.overlapped_gradients)
def overlap(code: Code) -> str:
    """Stage 8: `overlapped_gradients`."""
    for count in (1, 2, 3):
        replicas, recording = _two_steps(code, code.overlapped_gradients, count, 1100)
    hooks = [p._leaf_slot.hooks for replica in replicas for p in replica.parameters()]
    require(
        not any(hooks),
        "The gradients are right, but hooks are left behind. Keep what `register_hook` "
        "returns, and call its `remove`.",
    )
    copies, products = tasks(recording, _COPY), tasks(recording, "matmul")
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
        own = [x for x in tasks(recording) if x.device == device and x.name != _COPY]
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


@_stages.stage(ours.pipelined_gradients)
def pipeline(code: Code) -> str:
    """Stage 9: `best_cut` and `pipelined_gradients`."""
    for costs, cut in (([1, 1, 1, 1], 2), ([5, 1, 1, 2], 1), ([1, 1, 1, 9], 3), ([2, 1, 2], 1)):
        agrees(f"best_cut({costs})", code.best_cut(costs), cut)
    (here, there), (model, x, y) = cluster(2, "probe"), problem(1022)
    (whole,) = ours.replicate(code, model, [here])
    first, second = whole[:4], whole[4:].to(there)
    for parts in (1, 4):
        case = f"With {parts} micro-batch{'es' * (parts > 1)}"
        _, recording = _watched(
            case, code.pipelined_gradients, first, second, x.to(here), y.to(there), parts
        )
        _has_the_gradients(code, case, [whole], model, x, y)
    copies, products = tasks(recording, _COPY), tasks(recording, "matmul")
    require(
        len(copies) == 8,
        f"With 4 micro-batches it makes {len(copies)} copies. Each goes over once, and its "
        "gradient comes back once.",
    )
    back = min(copy.start for copy in copies if copy.device == str(here))
    forwards = sorted(x.start for x in products if x.device == str(here))[:8]
    require(
        forwards[-1] < back,
        "The gradients are right, but the first device stands idle until a gradient comes "
        "back. A queue runs in order: give it all its forwards before its first backward.",
    )
    last = max(x.end for x in products if x.device == str(there))
    require(
        back < last,
        "The gradients are right, but none goes back until the second device has done all "
        "its work. Send each as soon as it is made.",
    )
    return "Both devices work at once, and the gradients are those of the whole batch."


@_stages.stage()
def sharded_optimizer(code: Code) -> str:
    """Stage 10: `clipped` and `ShardedMomentum`."""
    parts = [et.full((3,), 2.0, device=device) for device in cluster(3, "probe")]
    for limit in (3, 10):
        case = f"For a vector of norm 6 and a limit of {limit}"
        found, recording = _watched(case, code.clipped, list(parts), limit)
        _each_has(
            case,
            found,
            [part * min(1, limit / 6) for part in parts],
            "Squares add up, and norms do not. A short vector stays as it is.",
        )
        require(
            all(x.nbytes == 4 for x in tasks(recording, _COPY)),
            f"{case}, more than single numbers travel.",
        )
    devices, (model, _, _) = cluster(3, "probe"), problem()
    replicas, size = (
        ours.replicate(code, model, devices),
        sum(p.numel() for p in model.parameters()),
    )
    reference, parameters = (
        et.optim.SGD(model.parameters(), 0.1, 0.9),
        [list(x.parameters()) for x in replicas],
    )
    grads = {p: et.randn_like(p) for table in parameters for p in table}
    for p, *twins in zip(model.parameters(), *parameters, strict=True):
        p.grad = sum(grads[twin].cpu() for twin in twins)
    before = [et.memory_stats(device).allocated for device in devices]
    yours = code.ShardedMomentum(replicas, 0.1)
    for turn in (1, 2):
        for p, grad in grads.items():
            p.grad = grad
        _, recording = _watched(f"In step {turn}", yours.step)
        reference.step()
        for table, device in zip(parameters, devices, strict=True):
            _each_has(
                f"After step {turn}, of the parameters on {device}",
                table,
                [p.detach().to(device) for p in model.parameters()],
                "Keep the velocity from step to step, and write the new weights with copy_, "
                "under no_grad.",
            )
    held = max(et.memory_stats(d).allocated - n for d, n in zip(devices, before, strict=True))
    require(
        held <= size * 4 / 3 + 4,
        f"The weights are right, but a device keeps {held:,} bytes for the optimizer, and a "
        f"third of the velocity is {size * 4 // 3:,}.",
    )
    sent = sum(copy.nbytes for copy in tasks(recording, _COPY))
    vectors = [et.zeros(size, device=device) for device in devices]
    _, halves = _watched("", lambda: code.all_gather(code.reduce_scatter(vectors)))
    require(
        sent <= sum(copy.nbytes for copy in tasks(halves, _COPY)),
        "The weights are right, but a step sends more than one reduce_scatter and one "
        "all_gather. Update between those two.",
    )
    return "The same traffic as before, and a third of the optimizer's memory on each device."


@_stages.stage()
def split_layer(code: Code) -> str:
    """Stage 11: `split_mlp` and `mlp_gradients`."""
    devices, x, y = cluster(3, "probe"), et.randn(5, 4), et.randn(5, 2)
    up, down = et.randn(4, 31, requires_grad=True), et.randn(31, 2, requires_grad=True)
    pairs = returned("split_mlp", code.split_mlp(up, down, devices), list, "a list of pairs")
    truths: Any = et.autograd.grad((((x @ up).tanh() @ down - y) ** 2).sum(), [up, down])
    cuts = list(zip(ours.bounds(code, 31, 3), devices, strict=True))
    require(len(pairs) == 3, "split_mlp should return a pair for each device.")
    for pair, ((a, b), device) in zip(pairs, cuts, strict=True):
        _each_has(f"For the pair on {device}", pair, [up[:, a:b].to(device), down[a:b].to(device)])
        require(
            all(w.is_leaf and w.requires_grad for w in pair),
            "Each part should be a leaf that requires a gradient: detach it first.",
        )
    for turn in ("first", "second"):
        copies = [[each.to(device) for device in devices] for each in (x, y)]
        _, recording = _watched(f"In the {turn} call", code.mlp_gradients, pairs, *copies)
        for pair, ((a, b), device) in zip(pairs, cuts, strict=True):
            expected = [truths[0][:, a:b].to(device), truths[1][a:b].to(device)]
            _each_has(
                f"In the {turn} call, of the gradients on {device}",
                [w.grad for w in pair],
                expected,
                "The loss is of the sum of all the devices' shares. And clear the old gradients.",
            )
    sent = sum(copy.nbytes for copy in tasks(recording, _COPY))
    most = 6 * y.numel() * y.dtype.itemsize
    require(
        sent <= most,
        f"The gradients are right, but {sent:,} bytes travel, and an all-reduce of the "
        f"predictions takes {most:,} at most.",
    )
    return "No hidden unit and no weight left its device."


@_stages.stage(is_last=True)
def training(code: Code) -> str:
    """Stage 12: `train` on four devices gives the weights that one device would."""
    model, x, y = problem(102)
    replicas = returned(
        "train", code.train(model, cluster(4, "probe"), x, y, 5, 0.1), list, "the replicas"
    )
    require(len(replicas) == 4, "train should return one replica for each device.")
    optimizer = et.optim.SGD(model.parameters(), 0.1)
    for _ in range(5):
        optimizer.zero_grad()
        code.row_losses(model(x), y).mean().backward()
        optimizer.step()
    for replica in replicas:
        for (name, p), truth in zip(replica.named_parameters(), model.parameters(), strict=True):
            agrees(
                f"After 5 steps, {name} on {p.device}",
                p,
                truth,
                "Every replica takes every step, and the model that is given stays as it is.",
            )
    return "After five steps, all four replicas have the weights that one device would have."
