"""Right answers in other styles than the solutions': the stage, its file, and code to append."""

_PARALLEL = [
    ("sharing_out", "collectives", """
def bounds(length, parts):
    size, extra = divmod(length, parts)
    edges = [i * size + min(i, extra) for i in range(parts + 1)]
    return [edges[i : i + 2] for i in range(parts)]
def shard(x, devices):
    parts = x.split([b - a for a, b in bounds(len(x), len(devices))])
    return tuple(p.clone().to(d, non_blocking=True) for p, d in zip(parts, devices))
"""),
    ("flattening", "collectives", """
def flatten(tensors):
    flat = et.zeros(sum(x.numel() for x in tensors), device=tensors[0].device)
    for view, x in zip(unflatten(flat, tensors), tensors):
        view.copy_(x)
    return flat
"""),
    ("star", "collectives", """
def broadcast(x, devices):
    copies = [x]
    for i in range(1, len(devices)):
        copies.append(send(copies[i - 2 ** (i.bit_length() - 1)], devices[i]))
    return copies
def star_all_reduce(vectors):
    devices = [x.device for x in vectors]
    return broadcast(sum(send(x, devices[0]) for x in vectors), devices)
"""),
    ("ring_sums", "collectives", """
def reduce_scatter(vectors):
    n, sums = len(vectors), [x.clone() for x in vectors]
    cuts = [slice(*pair) for pair in bounds(len(sums[0]), n)]
    for t in range(n - 1):
        sent = [send(sums[i][cuts[(i - 1 - t) % n]], sums[(i + 1) % n].device) for i in range(n)]
        for i in range(n):
            sums[(i + 1) % n][cuts[(i - 1 - t) % n]] += sent[i]
    return [x[cut] for x, cut in zip(sums, cuts)]
"""),
    ("ring", "collectives", """
def all_gather(parts):
    n, moving = len(parts), list(parts)
    seen = [[part] for part in parts]
    for _ in range(n - 1):
        moving = [send(moving[i - 1], parts[i].device) for i in range(n)]
        for own, arrived in zip(seen, moving):
            own.append(arrived)
    return [et.cat([seen[i][(i - k) % n] for k in range(n)]) for i in range(n)]
def ring_all_reduce(vectors, halves=(reduce_scatter, all_gather)):  # bound before the stand-ins
    return halves[1](halves[0](vectors))
"""),
    ("data_parallelism", "data_parallel", """
def gradients(replicas, xs, ys, all_reduce):
    tables = [list(replica.parameters()) for replica in replicas]
    sums = all_reduce(
        flatten(et.autograd.grad(row_losses(replica(x), y).sum(), table))
        for replica, table, x, y in zip(replicas, tables, xs, ys)
    )
    for table, total in zip(tables, sums):
        for p, grad in zip(table, unflatten(total / sum(map(len, xs)), table)):
            p.grad = grad.clone()
"""),
    ("overlap", "data_parallel", """
import functools
def overlapped_gradients(replicas, xs, ys, limit):
    tables = [list(replica.parameters()) for replica in replicas]
    groups = buckets([p.numel() for p in tables[0]], limit)
    sent = [[] for _ in groups]
    def hook(number, b, grad):
        made[number] = grad
        if set(groups[b]) <= set(made):
            sent[b].append(send(flatten([made[n] for n in groups[b]]), xs[b % len(xs)].device))
    for replica, table, x, y in zip(replicas, tables, xs, ys):
        made = {}
        replica.zero_grad()
        hooks = [(n, functools.partial(hook, n, b)) for b, g in enumerate(groups) for n in g]
        handles = [table[n].register_hook(f) for n, f in hooks]
        (row_losses(replica(x), y).sum() / sum(map(len, xs))).backward()
        for handle in handles:
            handle.remove()
    totals = [et.stack(each).sum(0) for each in sent]
    for table, x in zip(tables, xs):
        for group, total in zip(groups, totals):
            members = [table[n] for n in group]
            for p, grad in zip(members, unflatten(send(total, x.device), members)):
                p.grad = grad
"""),
    ("pipeline", "pipeline", """
def pipelined_gradients(first, second, x, y, parts):
    first.zero_grad(), second.zero_grad()
    pending = []
    for a, b in bounds(len(x), parts):
        middle = first(x[a:b])
        arrived = send(middle.detach(), y.device).requires_grad_()
        (row_losses(second(arrived), y[a:b]).mean() * ((b - a) / len(x))).backward()
        pending.append((middle, send(arrived.grad, x.device)))
    for middle, grad in pending:
        (middle * grad).sum().backward()
"""),
    ("sharded_optimizer", "sharding", """
def clipped(parts, limit):
    totals = collectives.star_all_reduce([part.norm() ** 2 for part in parts])
    return [part * limit / total.sqrt().clamp(min=limit) for part, total in zip(parts, totals)]
class ShardedMomentum:
    def __init__(self, replicas, lr):
        self.replicas, self.lr, self.v = replicas, lr, [0] * len(replicas)
    @et.no_grad()
    def step(self):
        tables = [list(replica.parameters()) for replica in self.replicas]
        sums = collectives.reduce_scatter([flatten([p.grad for p in t]) for t in tables])
        self.v = [0.9 * v + g for v, g in zip(self.v, sums)]
        for table, whole in zip(tables, collectives.all_gather(self.v)):
            for p, v in zip(table, unflatten(whole, table)):
                p -= self.lr * v
                p.grad.zero_()
"""),
    ("split_layer", "sharding", """
def mlp_gradients(pairs, xs, ys):
    shares = [(x @ up).tanh() @ down for (up, down), x in zip(pairs, xs)]
    totals = collectives.star_all_reduce([share.detach() for share in shares])
    for (up, down), share, total, y in zip(pairs, shares, totals, ys):
        up.grad, down.grad = et.autograd.grad(share, [up, down], 2 * (total - y))
"""),
    ("training", "data_parallel", """
def train(model, devices, x, y, steps, lr):
    replicas = collectives.replicate(model, devices)
    for _ in range(steps):
        shards = collectives.shard(x, devices), collectives.shard(y, devices)
        gradients(replicas, *shards, collectives.ring_all_reduce)
        with et.no_grad():
            for p in (p for replica in replicas for p in replica.parameters()):
                p -= lr * p.grad
    return replicas
"""),
]  # fmt: skip

_SERVING = [
    ("attention", "transformer", """
def attention(query, key, value, allowed):
    scores = et.where(allowed, (query * query.shape[-1] ** -0.5) @ key.transpose(2, 3), -1e9)
    terms = (scores - scores.amax(-1, keepdim=True)).exp()
    return terms @ value / terms.sum(-1, keepdim=True)
def causal(new, known, device):
    return et.ones(known, known, device=device).tril().bool()[-new:]
"""),
    ("heads", "transformer", """
def self_attention(model, layer, x, allowed, cache=None):
    parts = linear(x, *model.part(f"h.{layer}.attn.c_attn")).chunk(3, -1)
    q, k, v = (p.reshape(*x.shape[:2], model.heads, -1).transpose(1, 2) for p in parts)
    if cache:
        k, v = cache.append(layer, k, v)
    heads = [attention(q[:, [h]], k[:, [h]], v[:, [h]], allowed)[:, 0] for h in range(model.heads)]
    return linear(et.cat(heads, -1), *model.part(f"h.{layer}.attn.c_proj"))
"""),
    ("whole_model", "transformer", """
def layer_norm(x, weight, bias):
    scale = (x.var(-1, keepdim=True, correction=0) + 1e-5) ** -0.5
    return (x - x.mean(-1, keepdim=True)) * scale * weight + bias
def gelu(x):
    return x * (2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).sigmoid()
"""),
    ("sampling", "decoding", """
def chances(scores, temperature=1.0, top_k=None, top_p=None):
    ranked, order = (scores / temperature).sort(-1, descending=True)
    if top_k:
        ranked[:, top_k:] = -float("inf")
    if top_p:
        p = ranked.softmax(-1)
        ranked = ranked.masked_fill(p.cumsum(-1) - p >= top_p, -float("inf"))
    return ranked.softmax(-1).gather(-1, order.argsort(-1))
def pick(p, draws):
    return (p.cumsum(-1) > draws[:, None]).int().argmax(-1)
"""),
    ("cache", "decoding", """
class Cache:
    def __init__(self, model, batch, capacity):
        shape = 2, batch, model.heads, capacity, model.width // model.heads
        self.rooms = [et.empty(shape, device=model.device) for _ in range(model.layers)]
        self.used = dict.fromkeys(range(model.layers), 0)
    def append(self, layer, key, value):
        room, start = self.rooms[layer], self.used[layer]
        if start + key.size(2) > room.size(3):
            raise ValueError("full")
        self.used[layer] = end = start + key.size(2)
        for half, new in zip(room, (key, value)):
            half[:, :, start:end].copy_(new)
        return [half[:, :, :end] for half in room]
    def truncate(self, length):
        self.used = {layer: min(n, length) for layer, n in self.used.items()}
"""),
    ("generating", "decoding", """
@et.no_grad()
def generate(model, prompt, count, choose, stop=None):
    cache, text, seen, d = Cache(model, 1, model.context), list(prompt), 0, model.device
    while len(text) < len(prompt) + count and stop not in text[len(prompt) :]:
        n, fresh = len(text), et.tensor([text[seen:]], device=d)
        where = et.tensor([list(range(seen, n))], device=d)
        scores = forward(model, fresh, where, causal(n - seen, n, d), cache=cache, last_only=True)
        text, seen = [*text, int(choose(scores[:, -1]))], n
    return text[len(prompt) :]
"""),
    ("eight_bits", "quantizing", """
class Quantized:
    @et.no_grad()
    def __init__(self, weight):
        self.low = weight.min(0).values
        spread = weight.max(0).values - self.low
        self.step = et.where(spread > 0, spread / 255, 1.0)
        self.levels = ((weight - self.low) / self.step + 0.5).to(et.uint8)
    def times(self, x):
        cuts = [slice(a, a + 8) for a in range(0, len(self.low), 8)]
        return et.cat([x @ (self.levels[:, c] * self.step[c] + self.low[c]) for c in cuts], -1)
"""),
    ("batching", "decoding", """
@et.no_grad()
def generate_batch(model, prompts, count, choose, stop=None):
    n, d = max(map(len, prompts)), model.device
    rows = [[-1] * (n - len(prompt)) + prompt for prompt in prompts]
    cache, seen = Cache(model, len(rows), n + count - 1), 0
    while len(rows[0]) < n + count and not all(stop in row[n:] for row in rows):
        tokens, known = et.tensor(rows, device=d), len(rows[0])
        real = tokens >= 0
        where = (real.long().cumsum(1) - 1).clamp(min=0)[:, seen:]
        mask = causal(known - seen, known, d) & (real[:, None] | ~real[:, seen:, None])
        scores = forward(model, tokens[:, seen:].abs(), where, mask[:, None], cache)
        rows, seen = [row + [x] for row, x in zip(rows, choose(scores[:, -1]).tolist())], known
    return [row[n : row.index(stop, n) + 1] if stop in row[n:] else row[n:] for row in rows]
"""),
    ("beams", "searching", """
def beam_search(model, prompt, count, width):
    beams, d = [(0.0, [])], model.device
    for n in range(len(prompt), len(prompt) + count):
        tokens = et.tensor([prompt + text for _, text in beams], device=d)
        scores = forward(model, tokens, et.arange(n, device=d), causal(n, n, d))[:, -1]
        rows = zip(beams, scores.softmax(-1).log().tolist())
        options = [(s + x, text + [w]) for (s, text), row in rows for w, x in enumerate(row)]
        beams = sorted(options, reverse=True)[:width]
    return [text for _, text in beams]
"""),
    ("speculation", "searching", """
def speculate(model, prompt, count, guess, ahead):
    new, d = [], model.device
    while len(new) < count:
        guesses = guess(prompt + new, min(ahead, count - len(new) - 1))
        tokens = et.tensor([prompt + new + guesses], device=d)
        n = tokens.shape[1]
        best = forward(model, tokens, et.arange(n, device=d), causal(n, n, d))[0].argmax(-1)
        for choice, guessed in zip(best.tolist()[-len(guesses) - 1 :], [*guesses, None]):
            new.append(choice)
            if choice != guessed:
                break
    return new
"""),
]  # fmt: skip

_FRAMEWORK = [
    ("layout", "arrays", """
import itertools
def contiguous_strides(shape):
    return [math.prod(shape[i + 1 :]) for i in range(len(shape))]
def positions(a):
    indexes = itertools.product(*map(range, a.shape))
    return np.array([a.offset + sum(i * s for i, s in zip(x, a.strides)) for x in indexes])
def is_contiguous(a):
    return np.all(np.diff(positions(a)) == 1)
"""),
    ("broadcasting", "arrays", """
def expand(a, shape):
    old = list(zip(a.shape, a.strides))
    old = [(None, 0)] * (len(shape) - len(old)) + old
    return Array(a.buffer, shape, [s * (n == m) for (n, s), m in zip(old, shape)], a.offset)
"""),
    ("reductions", "arrays", """
def sum_to(a, shape):
    while len(a.shape) > len(shape):
        a = reshape(reduce(np.add, a, (0,)), a.shape[1:])
    return reduce(np.add, a, tuple(i for i, n in enumerate(shape) if n == 1))
def matmul(a, b):
    products = elementwise(np.multiply, reshape(a, (*a.shape, 1)), b)
    return reshape(reduce(np.add, products, (1,)), (a.shape[0], b.shape[1]))
"""),
    ("ops", "autograd", """
def relu(a):
    return mul(a, Tensor(elementwise(lambda x: x > 0, a.value)))
def transpose(a, order):
    rule = lambda grad: arrays.permute(grad, np.argsort(order))
    return Tensor(arrays.permute(a.value, order), parents=[(a, rule)])
"""),
    ("walk", "autograd", """
import graphlib
def backward(root):
    graph, stack = {}, [root]
    while stack:
        if (node := stack.pop()) not in graph:
            graph[node] = [parent for parent, _ in node.parents]
            stack += graph[node]
    def give(node, share):
        node.grad = share if node.grad is None else elementwise(np.add, node.grad, share)
    give(root, elementwise(np.ones_like, root.value))
    for node in reversed(list(graphlib.TopologicalSorter(graph).static_order())):
        for parent, rule in node.parents:
            give(parent, rule(node.grad))
        node.grad = None if node.parents else node.grad
"""),
    ("convolution", "layers", """
def conv2d(images, weight):
    patches = windows(images, weight.shape[2])
    n, rows, columns = patches.shape[:3]
    patches = autograd.view(patches, (n, 1, rows, columns, *weight.shape[1:]))
    filters = autograd.view(weight, (weight.shape[0], 1, 1, *weight.shape[1:]))
    sums = autograd.total(autograd.mul(patches, filters), (4, 5, 6))
    return autograd.view(sums, sums.shape[:4])
"""),
    ("layers", "layers", """
def cross_entropy(scores, labels):
    x, n = scores.value.flat().reshape(scores.shape), len(labels)
    x = x - x.max(1, keepdims=True)
    logs = x - np.log(np.exp(x).sum(1, keepdims=True))
    slope = arrays.array((np.exp(logs) - np.eye(x.shape[1])[labels]) / n)
    rule = lambda grad: elementwise(np.multiply, grad, slope)
    return Tensor(arrays.array(-logs[range(n), labels].mean()), "loss", [(scores, rule)])
"""),
    ("adam", "layers", """
class Adam:
    def __init__(self, parameters, lr):
        self.lr, self.rows = lr, [[p, 0, 0, 0] for p in parameters]
    def step(self):
        for row in (row for row in self.rows if row[0].grad is not None):
            p, t, m, v = row
            g, p.grad = p.grad.flat(), None
            _, t, m, v = row[:] = p, t + 1, m + 0.1 * (g - m), v + 0.001 * (g**2 - v)
            change = m / (1 - 0.9**t) / ((v / (1 - 0.999**t)) ** 0.5 + 1e-8)
            p.value.buffer[arrays.positions(p.value)] -= self.lr * change
"""),
]  # fmt: skip

RIGHT_ANSWERS = {"parallel": _PARALLEL, "serving": _SERVING, "framework": _FRAMEWORK}
