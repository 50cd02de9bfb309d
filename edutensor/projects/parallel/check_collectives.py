"""The checks of stages 1 to 5, on the collectives."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import edutensor as et
from edutensor.course.checking import require
from edutensor.course.comparing import returned, tensor_from
from edutensor.projects.parallel import stand_ins as ours
from edutensor.projects.parallel.cluster import Task, cluster, copies_in, problem, rounds
from edutensor.projects.parallel.harness import record_call, require_tensors, stages
from edutensor.projects.stages import Code, agrees, several


def _collective(code: Code, name: str, count: int, length: int = 242, hint: str = "") -> list[Task]:
    """Call one on a vector for each device, compare it with the stand-in, and give its copies."""
    vectors = [et.randn(length, device=device) for device in cluster(count, "probe")]
    before = [x.clone() for x in vectors]
    case = f"For {name} on {several(count, 'device')}"
    found, recording = record_call(case, getattr(code, name), list(vectors))
    require_tensors(case, found, getattr(ours, name)(code, before), hint)
    require(
        all(map(et.equal, vectors, before)),
        f"{case}, it changes its arguments. `+=` on a slice writes into the vector.",
    )
    return copies_in(recording)


def _require_ring(name: str, copies: Sequence[Task], count: int, part: int) -> None:
    case, sent = f"For {name} on {count} devices, the values are right, but", Counter[str | None]()
    for copy in copies:
        is_next = copy.device == f"probe:{(int(str(copy.origin)[-1]) + 1) % count}"
        route = f"{copy.origin} sends to {copy.device}"
        require(is_next, f"{case} {route}, which is not the next in the ring.")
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


@stages.stage(1, ours.bounds, ours.shard, ours.replicate)
def sharing_out(code: Code) -> str:
    """Stage 1: `bounds`, `shard` and `replicate`."""
    for length, parts in ((8, 4), (10, 4), (5, 1), (7, 3)):
        found, truth = code.bounds(length, parts), ours.bounds(code, length, parts)
        agrees(f"bounds({length}, {parts})", found, truth, "Share out what is left over, one each.")
    devices, (model, x, _) = cluster(3, "probe"), problem(10)
    shards, _ = record_call("In shard", code.shard, x, devices)
    require_tensors("For 10 rows and 3 devices", shards, ours.shard(code, x, devices))
    replicas = returned("replicate", code.replicate(model, devices), list, "a list of models")
    require(
        len({*map(id, replicas), id(model)}) == 4,
        "Each replica should be a model of its own. `model.to` moves the model itself: use "
        "copy.deepcopy first.",
    )
    for replica, device in zip(replicas, devices, strict=True):
        moved = [p.to(device) for p in model.parameters()]
        require_tensors(f"For the replica on {device}", list(replica.parameters()), moved)
    return "Every device has the model, and its share of the rows."


@stages.stage(2, ours.flatten, ours.unflatten)
def flattening(code: Code) -> str:
    """Stage 2: `flatten` and `unflatten`."""
    tensors = [et.randn(3, 2).T, et.randn(4), et.randn(1, 2, 2)]
    flat = tensor_from("flatten", code.flatten(tensors))
    agrees("For shapes (2, 3), (4,) and (1, 2, 2), the vector", flat, ours.flatten(code, tensors))
    views = code.unflatten(flat, tensors)
    require_tensors("For unflatten", views, tensors, "Each part starts where the last one ended.")
    are_views = all(x.shares_storage(flat) for x in views)
    require(are_views, "unflatten has the right values, but it copies them.")
    return "A message costs 20 µs however short it is, and now there is only one."


@stages.stage(3, ours.broadcast, ours.star_all_reduce)
def star(code: Code) -> str:
    """Stage 3: `broadcast` and `star_all_reduce`."""
    for count, least in ((1, 0), (4, 2), (7, 3)):
        devices, case = cluster(count, "probe"), f"For broadcast to {several(count, 'device')}"
        x = et.randn(240, device=devices[0])
        found, recording = record_call(case, code.broadcast, x, devices)
        require_tensors(case, found, ours.broadcast(code, x, devices))
        taken = rounds(copies_in(recording))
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


@stages.stage(4, ours.reduce_scatter)
def ring_sums(code: Code) -> str:
    """Stage 4: `reduce_scatter`."""
    hint = "Part i must end on device i, so it starts on device i + 1, and each stop adds its own."
    for count in (1, 2, 3, 4):
        copies = _collective(code, "reduce_scatter", count, hint=hint)
        _require_ring("reduce_scatter", copies, count, -(-242 // count))
    return "Every wire is busy in every round."


@stages.stage(5, ours.all_gather, ours.ring_all_reduce)
def ring(code: Code) -> str:
    """Stage 5: `all_gather` and `ring_all_reduce`."""
    hint = "The parts go together in the order of their numbers, and not of their arrival."
    for count in (1, 2, 3, 4):
        copies = _collective(code, "all_gather", count, 60, hint)
        _require_ring("all_gather", copies, count, 60)
        _collective(code, "ring_all_reduce", count)
    return "No device sends more than twice its vector, however many devices there are."
