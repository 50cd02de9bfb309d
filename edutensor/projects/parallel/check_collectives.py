"""The checks of stages 1 to 5, on the collectives."""

from __future__ import annotations

from collections.abc import Sequence

import edutensor as et
from edutensor.course.checking import require, tried
from edutensor.course.comparing import returned, tensor_from
from edutensor.projects.parallel import stand_ins as ours
from edutensor.projects.parallel.cluster import Task, cluster, copies_in, problem, rounds, traffic
from edutensor.projects.parallel.harness import copies_of_ring, record_call, require_tensors, stages
from edutensor.projects.stages import Code, agrees, several
from edutensor.projects.trials import prefer_picture, require_budget

_LENGTH = 242
"""A vector's length, which neither three nor four devices can share equally."""


def _collective(
    code: Code, name: str, lengths: Sequence[int], hint: str = ""
) -> tuple[str, list[Task]]:
    """Call one on a vector for each device, and compare it with the stand-in."""
    devices = cluster(len(lengths), "probe")
    vectors = [et.randn(n, device=device) for n, device in zip(lengths, devices, strict=True)]
    before = [x.clone() for x in vectors]
    case = f"For {name} on {several(len(devices), 'device')}"
    found, recording = record_call(case, getattr(code, name), list(vectors))
    require_tensors(case, found, getattr(ours, name)(code, before), hint)
    require(
        all(map(et.equal, vectors, before)),
        f"{case}, it changes its arguments. `a += b` writes into `a`, also if `a` is a slice.",
    )
    return case, copies_in(recording)


def _require_ring(case: str, copies: Sequence[Task], count: int, laps: int, hint: str = "") -> None:
    """In a lap, each part visits every device."""
    case, turns = f"{case}, the values are right, but", laps * (count - 1)
    budget = turns * -(-_LENGTH // count) * 4
    for (origin, target), sent in traffic(copies).items():
        require_budget(
            target == f"probe:{(int(str(origin)[-1]) + 1) % count}",
            f"{case} {origin} sends to {target}, which is not the next in the ring.{hint}",
        )
        require_budget(
            sent <= budget,
            f"{case} {origin} sends {sent:,} bytes, and the budget is {budget:,}: one part in "
            f"each round.{hint}",
        )
    require_budget(
        rounds(copies) <= turns,
        f"{case} it takes {rounds(copies)} rounds, and the budget is {turns}. A copy waits "
        "for all the work that is queued on its device, so start every send of a round "
        "before any other op.",
    )


@stages.stage(1, ours.bounds, ours.shard, ours.replicate)
def sharing_out(code: Code) -> str:
    """Stage 1: `bounds`, `shard` and `replicate`."""
    hint = "The first `length % parts` parts each have one more element than the others."
    for length, parts in ((8, 4), (10, 4), (5, 1), (7, 3), (2, 3)):
        with tried(what := f"bounds({length}, {parts})"):
            agrees(what, code.bounds(length, parts), ours.bounds(code, length, parts), hint)
    devices, (model, x, _) = cluster(3, "probe"), problem(10)
    case = "For shard of 10 rows on 3 devices"
    shards, recording = record_call(case, code.shard, x, devices)
    require_tensors(case, shards, ours.shard(code, x, devices))
    for event in recording.events:
        require_budget(
            not any(work.kind == "wait" for work in event.activities),
            f"{case}, the values are right, but the host waits until the copy to {event.device} "
            "has arrived. A plain `.to` does that. Use `send`.",
        )
    sent = sum(event.nbytes for event in recording.events if event.kind == "copy")
    require_budget(
        sent <= x.numel() * 4,
        f"{case}, it copies {sent:,} bytes, and x has {x.numel() * 4:,}. Slice before you send.",
    )
    replicas = returned("replicate", code.replicate(model, devices), list, "a list of models")
    require(len(replicas) == 3, "replicate should return one model for each device.")
    parameters = [id(p) for each in (model, *replicas) for p in each.parameters()]
    require(
        len(set(parameters)) == len(parameters),
        "Each replica should have parameters of its own. `model.to` moves the model itself, so use "
        "copy.deepcopy first.",
    )
    for replica, device in zip(replicas, devices, strict=True):
        moved = [p.to(device) for p in model.parameters()]
        require_tensors(f"For the replica on {device}", list(replica.parameters()), moved)
    return "Every device has a copy of the model, and its share of the rows."


@stages.stage(2, ours.flatten, ours.unflatten)
def flattening(code: Code) -> str:
    """Stage 2: `flatten` and `unflatten`."""
    with cluster(1, "probe")[0]:
        tensors = [et.randn(3, 2).T, et.randn(4), et.randn(1, 2, 2), et.randn(())]
    case = "For flatten of shapes (2, 3), (4,), (1, 2, 2) and ()"
    flat = tensor_from("flatten", record_call(case, code.flatten, tensors)[0])
    agrees(f"{case}, the vector", flat, ours.flatten(code, tensors))
    require(flat.device is tensors[0].device, f"{case}, the vector should stay on their device.")
    views, _ = record_call("For unflatten", code.unflatten, flat, tensors)
    require_tensors("For unflatten", views, tensors, "Each part starts where the last one ended.")
    are_views = all(x.shares_storage(flat) for x in views)
    require(are_views, "unflatten has the right values, but it should return views of `flat`.")
    return "All of a model's gradients can now be sent in one copy."


@stages.stage(3, ours.broadcast, ours.star_all_reduce)
def star(code: Code) -> str:
    """Stage 3: `broadcast` and `star_all_reduce`."""
    for count, least in ((1, 0), (7, 3), (4, 2)):
        devices, case = cluster(count, "probe"), f"For broadcast to {several(count, 'device')}"
        x = et.randn(_LENGTH, device=devices[0])
        found, recording = record_call(case, code.broadcast, x, devices)
        require_tensors(case, found, ours.broadcast(code, x, devices))
        taken = rounds(copies_in(recording))
        require_budget(
            taken <= least,
            f"{case}, it takes {taken} rounds, and the budget is {least}. A device sends one "
            "copy at a time, so let every device that has x pass it on.",
        )
        case, copies = _collective(code, "star_all_reduce", [_LENGTH] * count)
        require_budget(
            len(copies) <= 2 * (count - 1),
            f"{case}, it makes {len(copies)} copies, and the budget is {2 * (count - 1)}: "
            f"{count - 1} to the first device, and {count - 1} to broadcast the sum.",
        )
    return "Every device has the sum. Note that the first device receives all the vectors in turn."


@stages.stage(4, ours.reduce_scatter)
def ring_sums(code: Code) -> str:
    """Stage 4: `reduce_scatter`."""
    hint = "Part i must end on device i. It starts on device i + 1, and each device adds its own."
    for count in (1, 2, 3, 4):
        _require_ring(*_collective(code, "reduce_scatter", [_LENGTH] * count, hint), count, 1)
    return "Every device sends one part and receives one in every round."


@stages.stage(5, ours.all_gather, ours.ring_all_reduce)
def ring(code: Code) -> str:
    """Stage 5: `all_gather` and `ring_all_reduce`."""
    hint = "The parts go together in the order of their numbers, and not of their arrival."
    for count in (1, 2, 3, 4):
        lengths = [end - start for start, end in ours.bounds(code, _LENGTH, count)]
        _require_ring(*_collective(code, "all_gather", lengths, hint), count, 1)
    for count in (1, 2, 3, 4):
        case, copies = _collective(code, "ring_all_reduce", [_LENGTH] * count)
        # The stand-in of reduce_scatter is no ring, so its traffic is accepted too.
        if traffic(copies) != traffic(copies_of_ring(code, _LENGTH, count)):
            _require_ring(case, copies, count, 2, " Use `reduce_scatter` and `all_gather`.")
    prefer_picture("For all_gather on 4 devices")
    return "No device sends more than twice its vector, however many devices there are."
