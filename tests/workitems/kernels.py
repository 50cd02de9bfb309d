"""Seeded kernels for `(out, whole, x, k, n)`, some of them with a fault."""

import random

import numpy as np

N, GROUP = 32, 8
TEMPLATE = """#define GROUP 8
inline float bent(float v, int by) {{ return by % 2 ? v : -v / 2; }}
__kernel void seeded(__global float *out, __global long *whole, __global const float *x,
                     __global const int *k, int n) {{
    __local float shared[2][GROUP / 2];
    size_t g = get_global_id(0);
    int i = g, me = get_local_id(0), a = k[i], b = k[(i + 5) % n];
    uint u = a;
    float v = x[i], w = *(x + n - 1 - i), own[3] = {{v, w}};
    shared[me / 4][me % 4] = {floats[0]};
    {barrier}
    w = shared[(me + 1) % 2][3 - me % 4];
    for (int j = 0; j < me; j++) {{
        if (j == 2) continue;
        own[j % 3] += {floats[1]};
        a ^= {wholes[0]};
        if (a % 7 == 0) break;
    }}
    do {{ b = b / 2 + (u++ & 1); }} while (--me > 5);
    out[{place}] = own[0] - own[1] + own[2] * {floats[2]} + w;
    whole[i] = {wholes[1]};
}}"""
FLOATS = [
    "F + F",
    "F * F",
    "F - I % 9",
    "F / (fabs(F) + 1)",
    "fmax(F, F)",
    "tanh(F)",
    "floor(v * 3)",
]
FLOATS += ["I > I ? F : 0.5f", "bent(F, I)", "exp(-fabs(F))", "sqrt(v * v + 2)", "(float)(I & 255)"]
WHOLES = [
    "I % 99 + I % 99",
    "I % 99 * (I % 99)",
    "I / 3",
    "I % 5",
    "u * 2654435761u",
    "u >> 3",
    "~I",
]
WHOLES += [
    "a < u",
    "g - 3 < 4",
    "(int)(v * 9)",
    "I & I",
    "!I || I",
    "min(a, b)",
    "(uchar)I",
    "abs(b)",
]
FAULTS = {
    None: {},
    "race": {"place": "i / 2"},
    "stray access": {"place": "i + 1"},
    "barrier": {"barrier": "if (me < 4) barrier(CLK_LOCAL_MEM_FENCE);"},
    "no barrier": {"barrier": ""},
}


def source(seed, fault=None):
    dice = random.Random(seed)

    def grown(kind, depth=3):
        if not depth:
            return dice.choice(["v", "w", "1.5f"] if kind == "F" else ["a", "b", "i", "-7"])
        text = dice.choice(FLOATS if kind == "F" else WHOLES)
        return f"({''.join(grown(c, depth - 1) if c in 'FI' else c for c in text)})"

    parts = {"floats": [grown("F") for _ in range(3)], "wholes": [grown("I") for _ in range(2)]}
    usual = {"barrier": "barrier(CLK_LOCAL_MEM_FENCE);", "place": "i"}
    return TEMPLATE.format(**parts | usual | FAULTS[fault])


def arguments(seed):
    dice = np.random.default_rng(seed)
    inputs = dice.standard_normal(N, np.float32), dice.integers(-999, 999, N, np.int32)
    return [np.zeros(N, np.float32), np.zeros(N, np.int64), *inputs]


def on_a_driver(context, text, arrays):
    import pyopencl as cl

    from edutensor_opencl import build_program

    queue, flags = cl.CommandQueue(context), cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(context, flags, hostbuf=x) for x in arrays]
    (kernel,) = build_program(context, text).all_kernels()
    kernel(queue, (N,), (GROUP,), *buffers, np.int32(N))
    for x, buffer in zip(arrays, buffers, strict=True):
        cl.enqueue_copy(queue, x, buffer)
    return arrays
