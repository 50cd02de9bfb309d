"""The checks of stages 9 to 11, which split the model or its optimizer."""

from __future__ import annotations

from typing import Any

import edutensor as et
from edutensor import Tensor
from edutensor.course.checking import require
from edutensor.course.comparing import returned
from edutensor.projects.parallel import stand_ins as ours
from edutensor.projects.parallel.cluster import cluster, copies_in, problem, tasks
from edutensor.projects.parallel.harness import (
    DIVIDE,
    copies_of_ring,
    record_call,
    require_gradients,
    require_tensors,
    stages,
)
from edutensor.projects.stages import Code, agrees, several
from edutensor.projects.trials import require_budget


@stages.stage(9, ours.pipelined_gradients)
def pipeline(code: Code) -> str:
    """Stage 9: `best_cut` and `pipelined_gradients`."""
    cuts = [([1, 1, 1, 1], 2), ([5, 1, 1, 2], 1), ([1, 1, 1, 9], 3), ([2, 1, 2], 1), ([3, 0], 1)]
    for costs, cut in cuts:
        agrees(f"best_cut({costs})", code.best_cut(costs), cut)
    (here, there), (model, x, y) = cluster(2, "probe"), problem(1022)
    (whole,) = ours.replicate(code, model, [here])
    first, second = whole[:4], whole[4:].to(there)
    hint = f"{DIVIDE} Clear the old gradients once, before the first micro-batch."
    for parts in (1, 4):
        case, batch = f"With {several(parts, 'micro-batch', 'es')}", (x.to(here), y.to(there))
        _, recording = record_call(case, code.pipelined_gradients, first, second, *batch, parts)
        require_gradients(code, case, [whole], model, x, y, hint)
    copies, products = copies_in(recording), tasks(recording, "matmul")
    require_budget(
        len(copies) == 8,
        f"{case}, it makes {len(copies)} copies, and should make 8. Each micro-batch goes to the "
        "second device once, and its gradient comes back once.",
    )
    back = min((copy.start for copy in copies if copy.device == str(here)), default=0)
    forwards = sorted(x.start for x in products if x.device == str(here))[:8]
    require_budget(
        forwards[-1] < back,
        f"{case}, the gradients are right, but the first device is idle until a gradient comes "
        "back. A queue runs in order, so queue all its forward passes before any backward pass.",
    )
    last = max(x.end for x in products if x.device == str(there))
    require_budget(
        back < last,
        f"{case}, the gradients are right, but none goes back until the second device has done all "
        "its work. Send each as soon as it is computed.",
    )
    return "Both devices work at once, and the gradients are those of the whole batch."


@stages.stage(10)
def sharded_optimizer(code: Code) -> str:
    """Stage 10: `clipped` and `ShardedMomentum`."""
    numbers = [[1.0, -2.0], [0.0, 2.0], [-2.0, 6.0]]
    hint = "Add up the parts' sums of squares. A vector whose norm is within the limit stays as is."
    for limit in (3, 7.5):
        case = f"For clipped({numbers}, {limit})"
        places = zip(numbers, cluster(3, "probe"), strict=True)
        parts = [et.tensor(part, device=device) for part, device in places]
        truths = [part * min(1, limit / 7) for part in parts]
        found, recording = record_call(case, code.clipped, parts, limit)
        require_tensors(case, found, truths, hint)
        require_budget(
            all(x.nbytes <= 4 for x in copies_in(recording)),
            f"{case}, it sends whole parts. Send one number from each device.",
        )
    devices, (model, _, _) = cluster(3, "probe"), problem()
    replicas = ours.replicate(code, model, devices)
    size = sum(p.numel() for p in model.parameters())
    reference = et.optim.SGD(model.parameters(), 0.07, 0.9)
    parameters = [list(x.parameters()) for x in replicas]
    grads = {p: et.randn_like(p) for table in parameters for p in table}
    for p, *twins in zip(model.parameters(), *parameters, strict=True):
        p.grad = sum(grads[twin].cpu() for twin in twins)
    before = [et.memory_stats(device).allocated for device in devices]
    yours = code.ShardedMomentum(replicas, 0.07)
    hint = (
        "Keep the velocity from step to step, and write the new weights with copy_, under no_grad."
    )
    for turn in (1, 2):
        for p, grad in grads.items():
            p.grad = grad.clone()
        _, recording = record_call(step := f"In step {turn}", yours.step)
        reference.step()
        for table, device in zip(parameters, devices, strict=True):
            case = f"{step}, among the new parameters on {device}"
            require_tensors(case, table, [p.detach().to(device) for p in model.parameters()], hint)
    for p in grads:
        p.grad = None
    held = max(et.memory_stats(d).allocated - n for d, n in zip(devices, before, strict=True))
    require_budget(
        held <= size * 4 / 3 + 4,
        f"The weights are right, but a device keeps {held:,} bytes for the optimizer, and a "
        f"third of the velocity is {size * 4 // 3:,}. A slice keeps its whole vector alive.",
    )
    sent = sum(copy.nbytes for copy in copies_in(recording))
    require_budget(
        sent <= sum(copy.nbytes for copy in copies_of_ring(code, size, 3)),
        f"{step}, the weights are right, but it sends more than one reduce_scatter and one "
        "all_gather do. Update the weights between those two.",
    )
    return "A step sends as much as before, and each device keeps only a third of the velocity."


@stages.stage(11)
def split_layer(code: Code) -> str:
    """Stage 11: `split_mlp` and `mlp_gradients`."""
    devices, x, y = cluster(3, "probe"), et.randn(5, 4), et.randn(5, 2)
    up, down = et.randn(4, 31, requires_grad=True), et.randn(31, 2, requires_grad=True)
    pairs = returned("split_mlp", code.split_mlp(up, down, devices), list, "a list of pairs")
    truths: Any = et.autograd.grad((((x @ up).tanh() @ down - y) ** 2).sum(), [up, down])

    def shares(first: Tensor, second: Tensor) -> list[list[Tensor]]:
        cuts = zip(ours.bounds(code, 31, 3), devices, strict=True)
        return [[first[:, a:b].to(device), second[a:b].to(device)] for (a, b), device in cuts]

    require(len(pairs) == 3, "split_mlp should return a pair for each device.")
    for pair, truth, device in zip(pairs, shares(up, down), devices, strict=True):
        require_tensors(f"For the pair on {device}", pair, truth)
        are_leaves = all(w.is_leaf and w.requires_grad for w in pair)
        require(
            are_leaves,
            "Each part should be a leaf that requires grad. Detach it, send it, and only then call "
            "`requires_grad_()`.",
        )
    hint = (
        "The prediction is the sum of all the shares. Give each share the loss's gradient with "
        "respect to the prediction, once, and clear the old gradients first."
    )
    for turn in ("first", "second"):
        copies = [[each.to(device) for device in devices] for each in (x, y)]
        _, recording = record_call(f"In the {turn} call", code.mlp_gradients, pairs, *copies)
        for pair, truth, device in zip(pairs, shares(*truths), devices, strict=True):
            case = f"In the {turn} call, among the gradients on {device}"
            require_tensors(case, [w.grad for w in pair], truth, hint)
    sent = sum(copy.nbytes for copy in copies_in(recording))
    most = 6 * y.numel() * y.dtype.itemsize
    require_budget(
        sent <= most,
        f"In the second call, the gradients are right, but it sends {sent:,} bytes. One "
        f"all-reduce of the predictions sends {most:,} at most.",
    )
    return "Only the predictions were sent. The weights and hidden units stayed on their devices."
