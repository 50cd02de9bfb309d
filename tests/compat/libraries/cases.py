"""Runs a program's cases, under PyTorch or edutensor, and saves what each gave as plain data."""

import pickle
import sys
import traceback
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

FOLDER = Path(sys.argv[1]).parent  # both libraries' runs share it
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

try:
    import torchvision  # noqa: F401
except RuntimeError:  # PyTorch's build for CPUs cannot load its library, and then misses two ops
    for op in ("nms", "qnms"):
        torch.library.define(f"torchvision::{op}", "(Tensor a, Tensor b, float c) -> Tensor")


def plain(x):
    if isinstance(x, torch.Tensor):
        values = x.detach().cpu()
        values = values.float() if values.dtype == torch.bfloat16 else values
        return [type(x).__name__, str(x.dtype).split(".")[1], np.array(values.numpy())]
    if isinstance(x, Mapping):
        return {key: plain(value) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return [plain(value) for value in x]
    return np.array(x) if hasattr(x, "getpixel") else x


def filled(model):
    """The same weights in both libraries, whatever their initializers draw."""
    with torch.no_grad():
        for name, x in model.named_parameters():
            values = np.random.default_rng(zlib.crc32(name.encode())).random(x.shape, np.float32)
            spread = (9 * len(x) / x.numel()) ** 0.5 if x.ndim > 1 else 0.2
            is_scale = x.ndim == 1 and name.endswith("weight")
            x.copy_(torch.from_numpy((2 * values - 1) * spread * 0.6 + is_scale))
    return model


def main(cases):
    results = {}
    for name in sys.argv[2:] or cases:
        torch.manual_seed(0)
        try:
            results[name] = plain(cases[name]())
        except Exception:
            results[name] = RuntimeError(traceback.format_exc())
    Path(sys.argv[1]).write_bytes(pickle.dumps(results))
