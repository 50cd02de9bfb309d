"""Every op, with its variants, as a line of code over a few named inputs.

The inputs are away from ties and kinks, where finite differences would say nothing.
"""

import numpy as np

import edutensor as et
from tests.ops import snippets

FLOATS = {
    "a": [[0.3, -1.2, 0.8], [1.7, -0.4, -2.1]],
    "b": [[-0.93, 0.67, 1.4], [0.22, -1.6, 1.13]],
    "p": [[0.7, 1.3, 2.2], [1.9, 0.45, 1.15]],  # positive
    "q": [[0.5, -0.8], [1.2, 0.1], [-1.5, 0.9]],
    "v": [0.65, -1.35, 1.85],
    "c": [[1.25], [-0.55]],
    "s": 0.75,
    "u": [[[0.1, -0.7], [1.6, 0.4]], [[-1.1, 2.3], [0.95, -0.2]]],
    "e": np.zeros((0, 3)),
}
CONSTANTS = {
    "mask": [[True, False, True], [False, False, True]],
    "index": [[2, 0, 2, 2], [1, 1, 0, 2]],
    "rows": [1, 0, -1],
}


def _lines(text):
    return [line for row in text.strip().splitlines() for line in row.split("  |  ")]


DIFFERENTIABLE = _lines("""
a + b  |  a + v  |  c + v  |  a + s  |  2 + a  |  e + v  |  a.add(v, alpha=3)
a - b  |  c - v  |  2 - a  |  a.sub(s, alpha=-2)  |  -a  |  +a
a * b  |  c * v  |  a * a  |  s * s  |  3 * a  |  e * v  |  a.T * q
a / b  |  c / v  |  2 / a  |  a / 4  |  a.div(b, rounding_mode="trunc")
a // b  |  a % b  |  a % 0.73  |  2.5 % p
p ** b  |  a ** 2  |  a ** 3  |  a ** 1  |  a ** 0  |  p ** 0.5  |  p ** -0.5  |  a ** -1  |  2 ** a
abs(a)  |  a.sign()  |  a.floor()  |  a.exp()  |  p.log()  |  p.log1p()  |  p.sqrt()  |  p.rsqrt()
a.sin()  |  a.cos()  |  a.tanh()  |  a.sigmoid()  |  a.erf()  |  a.relu()
p.log2()  |  p.log10()  |  a.expm1()  |  a.atan()  |  (a / 3).asin()  |  (a / 3).acos()
et.nn.functional.scaled_dot_product_attention(a, q.T, b, mask[:, :2])
u.det()  |  u.inverse()  |  a.as_subclass(et.Tensor)
a.maximum(v)  |  a.minimum(b)  |  et.max(a, c)  |  et.min(a, s)
a.clamp(-1, 1)  |  a.clamp(min=0)  |  a.clamp(max=v)  |  a.clamp(b, p)  |  a.clamp(p, b)
et.where(mask, a, v)  |  et.where(mask, 1.0, s)  |  a.where(mask, 0)
a.masked_fill(mask, 2.0)  |  a.masked_fill(mask[0], s)  |  a.tril()  |  u.triu(1)
a.sum()  |  a.sum(0)  |  u.sum((0, -1), keepdim=True)  |  s.sum(0)  |  e.sum(0)
u.sum_to_size(2, 1)  |  a.mean()  |  a.mean(-1, True)  |  u.mean((0, 2))  |  e.mean(1)
a.max()  |  a.min()  |  a.max(1).values  |  a.min(0, True).values  |  s.max(0).values
u.amax((0, 2))  |  a.amin(1, True)  |  a.topk(2).values  |  a.topk(1, 0, largest=False).values
a.cumsum(1)  |  s.cumsum(0)  |  a.sort().values  |  a.sort(0, descending=True).values
a.square()  |  a.ceil()  |  a.round()  |  a.unbind(1)  |  a.view_as(q)  |  v.expand_as(a)
a.var()  |  a.var(1, correction=0)  |  a.std(0, keepdim=True)  |  u.std((0, 1))
a.norm()  |  a.norm(1, 0)  |  a.norm(3, 1, True)  |  a.norm(float("inf"))  |  a.norm(-1.5)
a.logsumexp(1)  |  u.logsumexp((0, 2), True)  |  a.softmax(0)  |  a.log_softmax(-1)  |  s.softmax(0)
a.view(3, 2)  |  a.T.reshape(-1)  |  u.flatten(1)  |  c.squeeze()  |  a.unsqueeze(1)
u.transpose(0, 2)  |  u.permute(1, 2, 0)  |  a.t()  |  u.T  |  u.mT
c.expand(2, -1, 3)  |  s.expand(0, 2)  |  a.flip(0, 1)  |  a.unfold(1, 2, 1)  |  v.unfold(0, 1, 2)
a.flatten().unfold(0, 4, 1)  |  a.T.contiguous()  |  a.clone()  |  a.repeat(2, 1, 2)
et.cat([a, c, a], 1)  |  et.cat([e, a])  |  et.stack([a, b], -1)  |  et.stack([s, s])
a.split(2, 1)  |  a.split([1, 0, 1])  |  v.chunk(2)
a.gather(1, index)  |  a.gather(1, index[:1])  |  q.gather(0, index[:, :2])
a @ q  |  a @ v  |  v @ q  |  v @ v  |  u @ a  |  q @ u  |  u @ u[:1]  |  e @ q  |  e.T @ e
a.mm(a.T)  |  u.bmm(u)  |  v.dot(v)  |  v.outer(c[:, 0])
a.to("cpu").to(a.device)  |  a.to("cpu", non_blocking=True).to(a.device, non_blocking=True)
a.to(copy=True)
a[1]  |  a[1, -1]  |  a[:, 1:]  |  a[::-1, ::-2]  |  a[None, ..., 0]  |  a[:0]  |  s[None]
a[True]
a[rows]  |  a[[1, 1, 0]]  |  a[:, index]  |  a[rows, [2, 0, 2]]  |  u[rows, :, rows]  |  a[1, rows]
a[mask]  |  a[:, mask[0]]  |  a[mask[:, 0], 1:]  |  a[[]]
y = a * b; y[0] = v; y  |  y = a * b; y[:, 1] = 0; y  |  y = a * b; y[::-1, 1:] = c; y
y = a * b; y[rows] = v; y  |  y = a * b; y[rows] = q[:, :1]; y  |  y = v * v; y[[0, 2, 0]] = v; y
y = a * b; y[mask] = v; y  |  y = a * b; y[mask] = s; y  |  y = a * b; y[mask] = 1.0; y
y = u * u; y[rows, :, rows] = q; y  |  y = a * b; y[[1, 0]] += v; y  |  y = a + b; y[1] *= v; y
y = et.zeros_like(a); y[0] = v; y[1] = v * v; y  |  y = v * v; y[1:] = y[:-1]; y
y = a * b; y += v; y  |  y = a * b; y -= c; y  |  y = a + b; y *= v; y  |  y = a + b; y /= p; y
y = a + s; y %= p; y  |  y = a + s; y //= p; y  |  y = p * s; y **= b; y  |  y = a * b; y += y; y
(a * b).add_(v, alpha=2)  |  (a * b).sub_(2)  |  (a * b).clamp_(-0.5, 0.5)  |  (a * b).relu_()
(a * b).masked_fill_(mask, s)  |  (a * b).zero_()  |  (a * b).fill_(s)  |  (a * b).copy_(v)
y = v * v; z = y.expand(2, 3); y += v; z  |  y = v * v; y[1:].expand(2, 2).zero_(); y
y = a + b; y.T.mul_(q); y  |  y = a + b; z = y[0]; y.mul_(p); z  |  (a * b).copy_(v.cpu())
""")

# A step of finite differences is lost in a narrower dtype, so these are not for gradcheck.
CASTS = _lines("""
a.half()  |  a.half().to(a.dtype) * b  |  a.to("cpu", et.float16)  |  a.half().softmax(1)
""")

WITHOUT_GRADIENT = _lines("""
a == b  |  a != v  |  a < 0  |  a <= b  |  0 > a  |  a > s  |  a >= c  |  a.isnan()  |  a.isfinite()
mask & mask[0]  |  mask | True  |  index ^ 1  |  ~mask  |  a.logical_and(b)  |  a.logical_not()
a.isinf()  |  a.isclose(b)  |  a.argsort()  |  mask.nonzero()  |  et.where(mask)  |  a.new_ones(2)
a.argmax()  |  a.argmin(1)  |  a.any()  |  mask.all(0)  |  a.detach()  |  a.long()
index ** index
""")


def inputs(source, device, dtype):
    """The float inputs that a line uses, by name, as new leaves."""
    used = sorted(snippets.names_in(source) & FLOATS.keys())
    return {name: et.Tensor(FLOATS[name], dtype, device, requires_grad=True) for name in used}


def function(source, device):
    """A line as a function of its float inputs, which returns a tuple of tensors."""
    used = sorted(snippets.names_in(source) & FLOATS.keys())
    known = {name: et.tensor(data, device=device) for name, data in CONSTANTS.items()}

    def call(*tensors):
        result = snippets.run(source, {"et": et, **known, **dict(zip(used, tensors, strict=True))})
        return result if isinstance(result, tuple) else (result,)

    return call


def gradient_of(call):
    """A function that returns the gradients of `call`, which can be differentiated in turn.

    The outputs go through a sine first. So the gradient that reaches the op has a history too,
    and even the rule of a linear op is differentiated.
    """

    def gradients(*tensors):
        loss = sum(y.sin().sum() for y in call(*tensors))
        found = et.autograd.grad(loss, tensors, create_graph=True, allow_unused=True)
        return tuple(grad for grad in found if grad is not None)

    return gradients
