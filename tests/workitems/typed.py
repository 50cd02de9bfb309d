"""Seeded expressions that mix every type, operator and function. Many of them are not legal."""

import random

import numpy as np

from edutensor.workitems.library import FUNCTIONS

WHOLE = ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong"]
TYPES = [*WHOLE, "float", "double"]
_VARIABLES = "bool flag = k[0]; " + " ".join(
    f"{kind} {kind}_a = {source}[{n}], {kind}_b = {source}[{n + 10}]; "
    f"{kind}4 {kind}_v = convert_{kind}4(vload4({n}, {source}));"
    for n, kind in enumerate(TYPES)
    for source in ["k" if kind in WHOLE else "x"]
)
_OPERATORS = ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "<", ">=", "==", "&&", "||"]
# The standard leaves the results of these open for some arguments, or leaves their precision open.
_OPEN = ("clamp", "smoothstep", "mul24", "mad24", "mix", "native_", "half_", "fast_")


def expression(seed):
    """An expression, whether it is meant to be a vector, and whether its value is specified."""
    dice = random.Random(seed)
    is_vector, usual = dice.random() < 0.4, dice.choice([*TYPES, "float", "float", "int"])
    called = []

    def leaf():
        kind = usual if dice.random() < 0.7 else dice.choice(TYPES)
        if dice.random() < 0.15:
            return dice.choice(["2", "3u", "5L", "1.5f", "0.75", "'a'", "flag"])
        return f"{kind}_{'v' if is_vector and dice.random() < 0.75 else dice.choice('ab')}"

    def grown(depth):
        if not depth:
            return leaf()
        a, b, c = (grown(dice.randrange(depth)) for _ in range(3))
        width, kind = "4" if is_vector else "", dice.choice(TYPES)
        match dice.randrange(10):
            case 0 | 1 | 2:
                return f"({a} {dice.choice(_OPERATORS)} {b})"
            case 3:
                return f"({dice.choice('-~!')}{a})"
            case 4:
                return f"({a} ? {b} : {c})"
            case 5:  # a float out of an integer's range converts only with _sat
                suffix = ("_sat" if kind in WHOLE else "") + dice.choice(
                    ["", "_rte", "_rtp", "_rtn"]
                )
                cast, same = (
                    f"(({kind}{width}){leaf()})",
                    f"as_{dice.choice(WHOLE)}{width}({leaf()})",
                )
                return dice.choice([f"convert_{kind}{width}{suffix}({a})", cast, same][: 1 + depth])
        suited = [x for x, f in FUNCTIONS.items() if usual in f.scalars or dice.random() < 0.1]
        called.append(name := dice.choice(suited))
        count = len(FUNCTIONS[name].forms.split()[0]) - 1
        return f"{name}({', '.join([a, b, c][:count])})"

    return grown(2), is_vector, not any(name.startswith(_OPEN) for name in called)


def statements(seed, at=0):
    """One line that stores the expression's size, and two of its components or its value twice."""
    text, is_vector, _ = expression(seed)
    parts = [f"sizeof({text})", *(f"({text}){x if is_vector else ''}" for x in (".x", ".w"))]
    return " ".join(f"out[{3 * at + n}] = {part};" for n, part in enumerate(parts))


def kernel(lines):
    """The lines are numbered from 2."""
    head = "__kernel void f(__global double *out, __global const float *x, __global const int *k)"
    used = "\n".join(lines)
    needed = [x for x in _VARIABLES.split(";") if x and x.split()[1].removesuffix("_a") in used]
    return f"{head} {{ {';'.join(needed)};\n{used}\n}}"


def arguments(count):
    dice = np.random.default_rng(0)
    x, k = dice.uniform(0.1, 3, 40), dice.integers(1, 20, 40) * dice.choice([1, 1, -1], 40)
    return [np.zeros(3 * count), x.astype(np.float32), k.astype(np.int32)]
