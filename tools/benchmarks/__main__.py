"""Runs edutensor and its peers in turn, and prints Markdown tables of medians and ratios."""

import argparse
import operator
import os
import platform
import shutil
from functools import partial
from importlib.metadata import version

import numpy as np
import torch

import edutensor as et
from tools.benchmarks import calls, growth, inputs, language_model, peers, programs, starts
from tools.benchmarks.race import Contender, race

OURS = "edutensor"


def table(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def milliseconds(seconds):
    return f"{seconds * 1e3:.3g} ms"


def versus(work, times, peer, show=milliseconds):
    others = ", ".join(f"{name} {show(time)}" for name, time in times.items() if name != OURS)
    row(work, show(times[OURS]), others, f"{times[OURS] / times[peer]:.2f} × {peer}")


def cpu(device):
    table("Steps on cpu", "Work", OURS, "Peers", "Time")
    both = {"PyTorch": torch, OURS: et}
    chains = {name: programs.chain(lib, "cpu") for name, lib in both.items()}
    times = race(chains | {"HIPS autograd": peers.hips_chain(), "MyGrad": peers.mygrad_chain()})
    versus("chain, per op", times, "MyGrad", lambda t: f"{t / inputs.CHAIN_OPS * 1e6:.3g} µs")
    for work, more in {"mlp": {"HIPS autograd": peers.hips_mlp()}, "cnn": {}}.items():
        steps = {name: getattr(programs, work)(lib, "cpu") for name, lib in both.items()}
        versus(work, race(steps | more | {"MyGrad": peers.mygrad_training(work)}), "PyTorch")
    steps = {name: programs.transformer(lib, "cpu") for name, lib in both.items()}
    versus("transformer", race(steps), "PyTorch")


def path(device):
    table("The path of `(a * b).backward()`", "`.grad`", "Python calls", "Functions", "Files")
    for name, accumulating in (("is None", False), ("is added to", True)):
        row(name, *map(str, calls.path(accumulating)))


def kernels(device):
    """On a GPU that PyTorch can use too, the peer is cuBLAS without TF32. Otherwise it is numpy."""
    on_cuda = et.device(device).kind == "gpu" and torch.cuda.is_available()
    torch.backends.cuda.matmul.allow_tf32 = False
    peer, n, many = ("PyTorch on CUDA", 4096, 2**28) if on_cuda else ("numpy", 1024, 2**24)
    a, b = inputs.normal(n, n), inputs.normal(n, n, seed=1)
    x, y = inputs.normal(many) + 1, inputs.normal(many, seed=1)
    odd = inputs.normal(1000, 999), inputs.normal(999, 1001)
    batch = inputs.normal(16, 400, 400), inputs.normal(16, 400, 400, seed=1)
    cases = {
        f"matmul {n}³": (operator.matmul, (a, b), 2 * n**3, "GFLOP/s"),
        "left transposed": (lambda a, b: a.T @ b, (a, b), 2 * n**3, "GFLOP/s"),
        "right transposed": (lambda a, b: a @ b.T, (a, b), 2 * n**3, "GFLOP/s"),
        "1000×999×1001": (operator.matmul, odd, 2 * 1000 * 999 * 1001, "GFLOP/s"),
        "16 of 400³": (operator.matmul, batch, 16 * 2 * 400**3, "GFLOP/s"),
        f"add, {many:,} elements": (operator.add, (x, y), 12 * many, "GB/s"),
        f"sum, {many:,} elements": (lambda x: x.sum(), (x,), 4 * many, "GB/s"),
    }
    table(f"Kernels on {device}", "Work", OURS, peer, "Rate")
    for work, (function, arrays, amount, unit) in cases.items():
        theirs = Contender(partial(function, *arrays))
        if function is operator.add:  # we reuse a pooled block, so numpy is spared a fresh one too
            theirs = Contender(partial(np.add, *arrays, out=np.empty_like(x)))
        if on_cuda:
            theirs = programs.kernel(torch, "cuda", function, *arrays)
        times = race({peer: theirs, OURS: programs.kernel(et, device, function, *arrays)})
        rates = [f"{amount / times[name] / 1e9:.0f} {unit}" for name in (OURS, peer)]
        row(work, *rates, f"{times[peer] / times[OURS]:.2f} × {peer}")


def steps(device):
    table(f"Steps on {device}", "Work", OURS, "Peers, on OpenCL", "Time")
    for work in ("mlp", "cnn"):
        contenders = {
            "tinygrad": peers.tinygrad_training(work, jit=False),
            "tinygrad's JIT": peers.tinygrad_training(work, jit=True),
            OURS: getattr(programs, work)(et, device),
        }
        versus(work, race(contenders), "tinygrad's JIT")


def captured(device):
    table("Captured steps", "Work", "Captured", "Peers", "Time")
    places = {"chain": ["cpu"], "mlp": ["cpu", device], "cnn": [device], "gelu": [device]}
    for work, devices in (places | {"transformer": ["cpu", device]}).items():
        program = getattr(programs, work)
        for place in devices:
            contenders = {"PyTorch": program(torch, "cpu"), "eager": program(et, place)}
            if shutil.which("c++"):
                contenders["torch.compile"] = program(torch, "cpu", compiler=torch.compile)
            if place == device and work in ("mlp", "cnn"):
                contenders["tinygrad's JIT"] = peers.tinygrad_training(work, jit=True)
            contenders[OURS] = program(et, place, compiler=et.capture)
            versus(f"{work} on {place}", race(contenders), "PyTorch")


def tokens(device):
    table("One token", "Work", OURS, "Peer", "Time")
    for layout in ("(3072, 768)", "(768, 3072)"):
        places = {"PyTorch": (torch, "cpu"), OURS: (et, device)}
        steps = {name: programs.token(*at, layout == "(768, 3072)") for name, at in places.items()}
        versus(f"`Linear(768, 3072)` on {device}, stored as {layout}", race(steps), "PyTorch")
    with language_model.generating("torch", "cpu") as theirs:
        for place in ("cpu", device):
            with language_model.generating("edutensor", place) as ours:
                times = race({"PyTorch": theirs, OURS: ours})
            each = {name: seconds / language_model.TOKENS for name, seconds in times.items()}
            versus(f"distilgpt2 on {place}", each, "PyTorch")


def overheads(device):
    table("Overheads", "Work", OURS, "Against", "Time")
    for place in ("cpu", device):
        recorded = programs.mlp(et, place, around=et.record)
        times = race({"unrecorded": programs.mlp(et, place), OURS: recorded})
        versus(f"mlp on {place}, recorded", times, "unrecorded")
    versus("import", starts.imports(), "numpy")
    cold, warm = starts.first_steps(device)
    print(
        f"\nThe first mlp step on {device}, with the import, takes {cold['seconds']:.1f} s with "
        f"empty caches and {warm['seconds']:.1f} s after. Steps at four other batch sizes then "
        f"compile {cold['compiled']} programs."
    )


def scaling(device):
    table("Ten times the size", "Work", "Time", "Device memory", "Python's heap")
    for place in ("cpu", device):
        for work, program, size in [
            ("chain, depth", programs.chain, 300),
            ("cnn, batch", programs.cnn, 32),
        ]:
            ratios = [f"{ratio:.1f} ×" for ratio in growth.tenfold(program, place, size)]
            row(f"{work} {size} to {10 * size}, on {place}", *ratios)
    table("Bytes gained in 1,000 mlp steps", "Device", "Allocated", "Reserved", "Python's heap")
    for place in ("cpu", device):
        row(place, *[f"{gain:,}" for gain in growth.drift(place)])


def webgpu(device):
    """The kernels and training steps on WebGPU, with the other accelerator as the peer."""
    if "webgpu:0" not in map(str, et.devices()):
        print("\nThere is no WebGPU adapter.")
        return
    about = et.device("webgpu:0").backend.description
    print(f"\nwebgpu:0 is {about.name}.")
    if not about.is_fallback:  # in software, the large work would take many minutes
        kernels("webgpu:0")
    table("Steps on webgpu:0", "Work", "Captured", "Peers", "Time")
    for work in ["mlp"] if about.is_fallback else ["mlp", "cnn"]:
        program, peer = getattr(programs, work), f"captured on {device}"
        contenders = {
            peer: program(et, device, compiler=et.capture),
            "eager": program(et, "webgpu:0"),
            OURS: program(et, "webgpu:0", compiler=et.capture),
        }
        versus(work, race(contenders), peer)


PARTS = {
    part.__name__: part
    for part in (path, cpu, kernels, steps, captured, tokens, overheads, scaling, webgpu)
}


def main():
    parser = argparse.ArgumentParser("python -m tools.benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="may be repeated")
    parser.add_argument("--device", default="opencl:0", help="the accelerator (%(default)s)")
    args = parser.parse_args()
    names = ("numpy", "torch", "autograd", "mygrad", "tinygrad", "pyopencl")
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {args.device} is "
        f"{et.device(args.device).backend.description.name}. Python {platform.python_version()}, "
        f"{', '.join(f'{name} {version(name)}' for name in names)}."
    )
    for name in args.only or PARTS:
        PARTS[name](args.device)


if __name__ == "__main__":
    main()
