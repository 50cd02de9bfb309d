"""Ordinary kernels, and ordinary mistakes that no driver compiles."""

import re
from pathlib import Path

import numpy as np

_HEADER = """__kernel void {name}(__global float *out, __global int *whole,
    __global const float *x, __global const int *k, int n) {{
    int i = get_global_id(0), me = get_local_id(0);""".replace("\n", "")


def expanded(text, name="f"):
    text = text.replace("KERNEL", _HEADER.format(name=name))
    return text.replace("SYNC", "barrier(CLK_LOCAL_MEM_FENCE);")


_, *_parts = re.split(r"//// (.*)\n", Path(__file__).with_name("ordinary.cl").read_text("utf-8"))
ORDINARY = dict(zip(_parts[::2], _parts[1::2], strict=True))

# One line each, with what the stepper says.
REFUSED = {
    "KERNEL out[i] = max(x[i], 0); }": "max(float, int) is ambiguous",
    "KERNEL out[i] = fmax(x[i], 0.0); }": "write 0.5f",
    "KERNEL out[i] = sqrt(i); }": "(float)i",
    "KERNEL out[i] = pow(2, i); }": "ambiguous",
    "KERNEL out[i] = min(i, get_local_size(0)); }": "(int)get_local_size(0)",
    "KERNEL out[i] = clamp(x[i], 0, 1); }": "ambiguous",
    "KERNEL out[i] = abs(x[i]); }": "use fabs",
    "KERNEL out[i] = select(x[i], 0, i > 3); }": "the same type",
    "KERNEL out[i] = x[i] % 2; }": "Use fmod",
    "KERNEL out[i] = x[i] ^ 2; }": "For a power",
    "KERNEL out[i] = x[i] ? 1 : 2; }": "Compare it with 0",
    "KERNEL out[i] = expf(x[i]); }": "OpenCL's is exp",
    "KERNEL out[i] = x(i); }": "An index goes in [ ]",
    "KERNEL float max = 0; max = max(max, x[i]); }": "hides a function",
    "KERNEL int half = n / 2; }": "`half` is a reserved word",
    "KERNEL int local = 0; }": "`local` is a reserved word",
    "KERNEL int a = 0, global; }": "`global` is a reserved word",
    "KERNEL float kernel[3]; }": "`kernel` is a reserved word",
    "KERNEL float M_PI = 3; }": "`M_PI` is a macro",
    "KERNEL int n = 3; }": "declared twice",
    "KERNEL for (int j = 0; j < n; j++) {} out[j] = 0; }": "`j` is not declared",
    "KERNEL float a[n]; }": "must be a constant",
    "KERNEL int size = 4; __local float a[size]; }": "must be a constant",
    "KERNEL if (i) { __local float t[8]; } }": "outside any loop, if or block",
    "KERNEL __local float t = 0; }": "Assign to it afterwards",
    "void g(void) { __local float t[8]; } KERNEL g(); }": "in the kernel",
    "KERNEL __global float v; }": "only a pointer can be __global",
    "KERNEL float *row = out + i; }": "this is a pointer to __global float",
    "KERNEL __local float t[8]; __global float *p = t; }": "a pointer to __global float is needed",
    "KERNEL const float a[2] = {1, 2}; a[0] = 3; }": "const",
    "KERNEL const int c = 1; c++; }": "const",
    "__constant int T[2] = {1, 2}; KERNEL T[0] = 1; }": "const",
    "KERNEL __constant int c = n; }": "cannot use variables",
    "KERNEL atomic_add(&out[i], 1.0f); }": "__global or __local int",
    "KERNEL int c = 0; atomic_inc(&c); }": "__global or __local int",
    "KERNEL barrier(); }": "write barrier(CLK_LOCAL_MEM_FENCE)",
    "KERNEL return 1; }": "into a buffer",
    "KERNEL break; }": "belongs in a loop",
    "KERNEL switch (i) { case 1: case 1: break; } }": "twice",
    "KERNEL switch (i) { case 1: int a = 0; } }": "declaration|is not C",
    "KERNEL float4 v = (float4)(1, 2, 3); }": "has 4 components",
    "KERNEL float4 v = 0; out[i] = v; }": "Pick components",
    "KERNEL float2 v = 0; out[i] = v.z; }": "float2 has no .z",
    "KERNEL float4 v = 0; v = v * 0.5; }": "Cast it to float",
    "KERNEL float4 v = vload4(i, k); }": "Use convert_float4",
    "KERNEL float4 v = 0; if (v > 0) return; }": "a single number",
    "KERNEL float4 v = 0; v.xx = 1; }": "cannot be written",
    "KERNEL out[i] = later(1); } float later(float v) { return v; }": "above their first use",
    "float h(int); float h(float v) { return v; } KERNEL }": "other types",
    "const int SIZE = 4; KERNEL }": "must be __constant",
    "KERNEL static int calls; }": "cannot be static",
    "__kernel void a(size_t n) {}": "size_t",
    "__kernel void b(float *out) {}": "needs __global",
    "__kernel int c(void) { return 0; }": "returns void",
}
# OpenCL C forbids these, though PoCL compiles them.
NOT_PORTABLE = {
    "int g(int v) { return v ? g(v - 1) : 0; } KERNEL }": "no recursion",
    "KERNEL long long v; }": "no `long long`",
    "float dot(float a) { return a; } KERNEL }": "keeps the name `dot`",
}


def sizes(name):
    return ((8, 8), (4, 4)) if name.endswith("2d") else ((32,), (8,))


def arguments():
    dice = np.random.default_rng(0)
    inputs = dice.standard_normal(128, np.float32), dice.integers(0, 100, 128, np.int32)
    return [np.zeros(128, np.float32), np.zeros(128, np.int32), *inputs, np.int32(30)]
