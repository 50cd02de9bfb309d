"""Seeded random programs of views, broadcasts, writes, reductions and backward."""

import os
import random

import pytest

import edutensor as et
from tests.capturing.twins import compare

VALUES = """
A + B; A - B; A * B; A / (B.abs() + 1); A.tanh(); A.sin(); (A * 0.1).exp(); A.relu(); -A
A.maximum(B); et.where(A > B, A, 0.5); A * ((A < 0) & (B >= 0)); A.T; A.flip(0); A[1:2] * B
A[:, :1] + B; A.sum(0) * B; A.amax(1, True) - B; (A @ B) / 9; A.softmax(1)
A.reshape(-1).cos().view(A.shape); A.clone(); A.double().sqrt().nan_to_num().float().detach()
A.masked_fill(B > 0, -1); A.roll(1, 1); A[i]; A.erf(); et.cat([A[:2], B[2:]])
A + et.rand_like(B); A.cpu().mul(2).to(B.device); A.add(B, alpha=3); A.floor()
F.layer_norm(A, A.shape[1:], B[0]); A - B.amin(1); (A @ B.T / 9 + B[0]).relu(); A.log_softmax(-1)
A.mean(1, True).cos() * B.amax() + B; (A @ A.tanh() / 9).softmax(1); A[:1] @ B / 9 + B
"""
WRITES = """
A.add_(B); A.mul_(0.5); A.add_(B, alpha=-0.25); A[1:].add_(B[:-1]); A.T.sub_(B); A[0].fill_(2)
A[:, ::2].copy_(B[:, ::2]); A.clamp_(-1, 1); A.index_add_(0, i, B.clone()); A.copy_(B.T)
A.add_(A @ B.tanh(), alpha=0.1); A.sub_(A.mean(1, True)); A[:, 0].add_(B.amax(1))
A.copy_(B @ A / 9)
"""


def source(seed):
    dice, lines = random.Random(seed), []
    values, writes = (
        [x.strip() for x in text.strip().replace("\n", ";").split(";")] for text in (VALUES, WRITES)
    )
    names = ["a", "b"]
    for turn in range(30):
        if turn == 15:  # writes come before, as backward would refuse most later ones
            names.append("w")
        is_write = turn < 15 and dice.random() < 0.4
        line = dice.choice(writes if is_write else values)
        line = line.replace("A", dice.choice(names[-3:])).replace("B", dice.choice(names))
        lines.append(line if is_write else f"v{turn} = {line}")
        names += [f"v{turn}"] * (not is_write)
    lines += ["(w * v29 + v27).sum().backward()", f"return {', '.join(dice.sample(names, 3))}"]
    return "def f(a, b, i, w):\n    " + "\n    ".join(lines)


@pytest.mark.parametrize("seed", range(int(os.environ.get("EDUTENSOR_EXAMPLES", 12))))
def test_a_random_program_gives_eagers_results(device, seed):
    def scenario(capture):
        exec(source(seed), names := {"et": et, "F": et.nn.functional})
        f, n = capture(names["f"]), [5, 19][seed % 2]
        w = et.randn(n, n, device=device, requires_grad=True)
        for _ in range(6):
            a, b = et.randn(2, n, n, device=device)
            yield (
                f(a, b.T if seed % 3 else a, et.randint(-n, n, (n,), device=device) % n, w),
                a,
                b,
                w.grad,
            )

    assert compare(scenario, 1e-4) == 3, source(seed)
