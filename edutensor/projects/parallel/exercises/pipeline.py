"""Stage 9: each of two devices has half of the model, and sees the whole batch."""

from collectives import bounds, send
from data_parallel import row_losses


def best_cut(costs):
    """How many layers, with these costs, go to the first device, so that the slower of the two
    has the least to do. Each gets one at least. Of equal cuts, take the first."""

    # -- solution
    def slower(cut):
        return max(sum(costs[:cut]), sum(costs[cut:]))

    return min(range(1, len(costs)), key=slower)
    # -- end


def pipelined_gradients(first, second, x, y, parts):
    """Leave in both modules the gradient of the mean of row_losses(second(first(x)), y).

    `first` and x are on one device, and `second` and y on another. Cut the batch into `parts`
    micro-batches by `bounds`, so that both devices can work at once, forward and backward.
    Clear the old gradients first.
    """
    # -- solution
    first.zero_grad()
    second.zero_grad()
    pairs, middles, arrivals, returns = bounds(len(x), parts), [], [], []
    for start, end in pairs:
        middles.append(first(x[start:end]))
        arrivals.append(send(middles[-1].detach(), y.device).requires_grad_())
    for (start, end), arrived in zip(pairs, arrivals, strict=True):
        (row_losses(second(arrived), y[start:end]).sum() / len(x)).backward()
        returns.append(send(arrived.grad, x.device))
    for middle, grad in zip(middles, returns, strict=True):
        middle.backward(grad)
    # -- end
