"""Stages 6 to 8, and 12: each device has the whole model, and a part of the batch.

The loss is always that of the whole batch: the mean, over all its rows, of `row_losses`. Each
function leaves that loss's gradient in every replica's `.grad`, whatever was there before.
"""

import collectives
from collectives import flatten, send, unflatten

import edutensor as et


def row_losses(predictions, targets):
    """One squared error for each row."""
    return ((predictions - targets) ** 2).sum(1)


# Stage 6: data parallelism


def gradients(replicas, xs, ys, all_reduce):
    """Replica i has the rows xs[i] and ys[i], and shards may differ in size.

    Call `all_reduce` once, with one flat vector for each device.
    """
    # -- solution
    rows, vectors = sum(len(x) for x in xs), []
    for replica, x, y in zip(replicas, xs, ys, strict=True):
        replica.zero_grad()
        (row_losses(replica(x), y).sum() / rows).backward()
        vectors.append(flatten([p.grad for p in replica.parameters()]))
    for replica, total in zip(replicas, all_reduce(vectors), strict=True):
        parameters = list(replica.parameters())
        for p, grad in zip(parameters, unflatten(total, parameters), strict=True):
            p.grad = grad
    # -- end


def statistics(xs, all_reduce):
    """For batch norm: on each device the pair (mean, variance) of each column, over all the rows.

    The variance is the mean of the squared deviations. Call `all_reduce` twice.
    """
    # -- solution
    rows = sum(len(x) for x in xs)
    means = [total / rows for total in all_reduce([x.sum(0) for x in xs])]
    squares = []
    for x, mean in zip(xs, means, strict=True):
        squares.append(((x - mean) ** 2).sum(0))
    variances = [total / rows for total in all_reduce(squares)]
    return list(zip(means, variances, strict=True))
    # -- end


# Stage 7: buckets


def buckets(sizes, limit):
    """Group the numbers of some parameters, which have these sizes, from the last to the first.

    A bucket takes the next parameter unless that would bring it above `limit`. A parameter that is
    too large has a bucket to itself. buckets([5, 1, 2, 2], 4) is [[3, 2], [1], [0]].
    """
    # -- solution
    groups, used = [], 0
    for number in reversed(range(len(sizes))):
        if not groups or used + sizes[number] > limit:
            groups.append([])
            used = 0
        groups[-1].append(number)
        used += sizes[number]
    return groups
    # -- end


# Stage 8: send during backward


def overlapped_gradients(replicas, xs, ys, limit):
    """The same result as `gradients`, but buckets are sent while backward still runs.

    Make buckets by the parameters' `numel()`. Device b % n adds up bucket b. Each replica sends
    it there, as one vector, as soon as backward has made the last of its gradients. When all the
    backward passes are queued, each sum goes to every other device. Remove the hooks.
    """
    # -- solution
    tables = [list(replica.parameters()) for replica in replicas]
    groups = buckets([p.numel() for p in tables[0]], limit)
    devices, rows = [x.device for x in xs], sum(len(x) for x in xs)
    arrived = [[] for _ in groups]

    def hook(made, number, bucket):
        def note(grad):
            made[number] = grad
            if all(each in made for each in groups[bucket]):
                flat = flatten([made[each] for each in groups[bucket]])
                arrived[bucket].append(send(flat, devices[bucket % len(devices)]))

        return note

    for replica, parameters, x, y in zip(replicas, tables, xs, ys, strict=True):
        made, handles = {}, []
        for bucket, group in enumerate(groups):
            handles += [parameters[n].register_hook(hook(made, n, bucket)) for n in group]
        replica.zero_grad()
        (row_losses(replica(x), y).sum() / rows).backward()
        for handle in handles:
            handle.remove()
    for group, shares in zip(groups, arrived, strict=True):
        total = sum(shares[1:], shares[0])
        for parameters, device in zip(tables, devices, strict=True):
            members = [parameters[n] for n in group]
            for p, grad in zip(members, unflatten(send(total, device), members), strict=True):
                p.grad = grad
    # -- end


# Stage 12: training


def train(model, devices, x, y, steps, lr):
    """Train replicas of a model by plain SGD on the whole batch, with your ring. Return them."""
    # -- solution
    replicas = collectives.replicate(model, devices)
    optimizers = [et.optim.SGD(replica.parameters(), lr) for replica in replicas]
    xs, ys = collectives.shard(x, devices), collectives.shard(y, devices)
    for _ in range(steps):
        gradients(replicas, xs, ys, collectives.ring_all_reduce)
        for optimizer in optimizers:
            optimizer.step()
    return replicas
    # -- end
