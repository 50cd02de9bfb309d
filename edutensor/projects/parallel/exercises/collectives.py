"""Stages 1 to 5: moving numbers between devices.

The host must never wait, so move tensors with `send`. No function changes its arguments.
"""

import copy

import edutensor as et


def send(x, device):
    """Start a copy without waiting. It leaves when its device has done the work queued so far."""
    if x is None:
        raise TypeError("send was given None. Only a leaf has a .grad, and only after backward.")
    return x.to(device, non_blocking=True)


# Stage 1: share out the model and the data


def bounds(length, parts):
    """Cut range(length) into (start, end) pairs whose lengths differ by 1 at most, longer first."""
    # -- solution
    size, extra = divmod(length, parts)
    pairs, start = [], 0
    for number in range(parts):
        end = start + size + (number < extra)
        pairs.append((start, end))
        start = end
    return pairs
    # -- end


def shard(x, devices):
    """The rows of x, cut by `bounds`, with one part on each device. Use `send`."""
    # -- solution
    pairs = bounds(len(x), len(devices))
    return [send(x[start:end], device) for (start, end), device in zip(pairs, devices, strict=True)]
    # -- end


def replicate(model, devices):
    """An independent copy of a model on each device. This happens once, so the host may wait."""
    # -- solution
    return [copy.deepcopy(model).to(device) for device in devices]
    # -- end


# Stage 2: one message instead of many


def flatten(tensors):
    """All the elements of some tensors in one vector."""
    # -- solution
    return et.cat([x.reshape(-1) for x in tensors])
    # -- end


def unflatten(flat, like):
    """Views of `flat` with the shapes of the tensors in `like`."""
    # -- solution
    views, start = [], 0
    for x in like:
        views.append(flat[start : start + x.numel()].view(x.shape))
        start += x.numel()
    return views
    # -- end


# Stage 3: an all-reduce through one device


def broadcast(x, devices):
    """x, which is on devices[0], on each of the devices, in log2(n) rounds, rounded up."""
    # -- solution
    copies = [x]
    while len(copies) < len(devices):
        waiting = devices[len(copies) :]
        copies += [send(source, device) for source, device in zip(copies, waiting, strict=False)]
    return copies
    # -- end


def star_all_reduce(vectors):
    """Given a vector on each device, give each device their sum. The first device adds."""
    # -- solution
    total = vectors[0]
    for arrived in [send(x, total.device) for x in vectors[1:]]:
        total = total + arrived
    return broadcast(total, [x.device for x in vectors])
    # -- end


# Stage 4: the first half of a ring


def reduce_scatter(vectors):
    """Cut each vector by `bounds`, and give device i the sum of everyone's part i.

    A device sends only to the next, and the last to the first. It takes n - 1 rounds, in each of
    which every device sends one part.
    """
    # -- solution
    n = len(vectors)
    parts = [[x[start:end] for start, end in bounds(len(x), n)] for x in vectors]
    for turn in range(n - 1):
        arrivals = []
        for i in range(n):
            number = (i - 2 - turn) % n
            arrivals.append((number, send(parts[i - 1][number], vectors[i].device)))
        for i, (number, arrived) in enumerate(arrivals):
            parts[i][number] = parts[i][number] + arrived
    return [parts[i][i] for i in range(n)]
    # -- end


# Stage 5: the second half of a ring


def all_gather(parts):
    """Given part i on device i, give each device all the parts as one vector, around the ring."""
    # -- solution
    n = len(parts)
    held = [{i: part} for i, part in enumerate(parts)]
    for turn in range(n - 1):
        for i in range(n):
            number = (i - 1 - turn) % n
            held[i][number] = send(held[i - 1][number], parts[i].device)
    return [et.cat([own[number] for number in range(n)]) for own in held]
    # -- end


def ring_all_reduce(vectors):
    """The same result as `star_all_reduce`, from the two halves of the ring."""
    # -- solution
    return all_gather(reduce_scatter(vectors))
    # -- end
