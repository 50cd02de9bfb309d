"""Stages 10 and 11: splitting an optimizer's state, and a layer, over the devices."""

import collectives
from collectives import bounds, flatten, send, unflatten

import edutensor as et

# Stage 10: a sharded optimizer


def clipped(parts, limit):
    """The parts of one vector, each on its device, scaled alike to a norm of `limit` at most.

    Only one number from each device may be sent, by `star_all_reduce`.
    """
    # -- solution
    squares = [(part * part).sum().reshape(1) for part in parts]
    scaled = []
    for part, total in zip(parts, collectives.star_all_reduce(squares), strict=True):
        factor = (limit / total.sqrt()).clamp(max=1)
        scaled.append(part * factor)
    return scaled
    # -- end


class ShardedMomentum:
    """SGD with momentum for replicas, where device i keeps only part i of the velocity.

    `bounds` cuts the vector of all the parameters into the parts. With g for the sum of the
    replicas' gradients: velocity = 0.9 * velocity + g, and then weights -= lr * velocity.
    """

    def __init__(self, replicas, lr):
        # -- solution
        self.tables, self.lr = [list(replica.parameters()) for replica in replicas], lr
        self.pairs = bounds(sum(p.numel() for p in self.tables[0]), len(replicas))
        self.velocities = [
            et.zeros(end - start, device=table[0].device)
            for (start, end), table in zip(self.pairs, self.tables, strict=True)
        ]
        # -- end

    def step(self):
        """Each replica has only its own rows' gradient in `.grad`. Afterwards all have the same
        new weights, in their old Parameter objects. Send no more than one all-reduce would."""
        # -- solution
        vectors = [flatten([p.grad for p in table]) for table in self.tables]
        sums, parts = collectives.reduce_scatter(vectors), []
        with et.no_grad():
            for i, (start, end) in enumerate(self.pairs):
                self.velocities[i].mul_(0.9).add_(sums[i])
                weights = flatten(self.tables[i])[start:end]
                parts.append(weights - self.lr * self.velocities[i])
            for table, whole in zip(self.tables, collectives.all_gather(parts), strict=True):
                for p, new in zip(table, unflatten(whole, table), strict=True):
                    p.copy_(new)
        # -- end


# Stage 11: one layer on several devices


def split_mlp(up, down, devices):
    """For tanh(x @ up) @ down: share out the hidden units by `bounds`.

    Return a pair for each device: its columns of `up` and its rows of `down`, as leaves that
    require gradients.
    """
    # -- solution
    pairs = []
    for (start, end), device in zip(bounds(len(down), len(devices)), devices, strict=True):
        own = up.detach()[:, start:end], down.detach()[start:end]
        pairs.append(tuple(send(x, device).requires_grad_() for x in own))
    return pairs
    # -- end


def mlp_gradients(pairs, xs, ys):
    """Each device has all of x and y, in xs[i] and ys[i]. Leave in each pair's `.grad` the gradient
    of the sum of the squares of tanh(x @ up) @ down - y. One all-reduce is all that may be sent.
    Clear the old gradients first."""
    # -- solution
    shares = []
    for (up, down), x in zip(pairs, xs, strict=True):
        up.grad = down.grad = None
        shares.append((x @ up).tanh() @ down)
    totals = collectives.ring_all_reduce([share.detach().flatten() for share in shares])
    for share, total, y in zip(shares, totals, ys, strict=True):
        predictions = total.view(share.shape).requires_grad_()
        ((predictions - y) ** 2).sum().backward()
        share.backward(predictions.grad)
    # -- end
