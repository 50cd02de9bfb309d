"""What is said when a name is not here. It is most likely a name of PyTorch's that we lack."""

from collections.abc import Iterable

_INSTEAD = {
    "cuda": "Devices go by name: use best_device() or device('gpu'), and .to(device).",
    "backends": "Devices go by name: use best_device(), and .to(device).",
    "FloatTensor": "Use tensor(data, dtype=float32).",
    "DoubleTensor": "Use tensor(data, dtype=float64).",
    "LongTensor": "Use tensor(data, dtype=int64).",
    "bfloat16": "The narrowest float is float16.",
    "clip": "Use clamp.",
    "concat": "Use cat.",
    "concatenate": "Use cat.",
    "copy": "Copy a tensor with .clone(), and a module with copy.deepcopy.",
    "astype": "That is numpy's name: use .to(dtype).",
    "strides": "A tensor has .stride(), which counts elements and not bytes. A layer has .stride.",
    "einsum": "Write the product with @, transpose and sum.",
    "index_select": "Index with the tensor: x[index], or x[:, index].",
    "inference_mode": "Use no_grad().",
    "linalg": "There are norm, matmul, dot and outer.",
    "hstack": "Use cat.",
    "vstack": "Use cat, or stack.",
    "is_cuda": "Look at .device.",
    "mm": "Write the product with @, also for a sparse matrix.",
    "spmm": "Write the product with @, also for a sparse matrix.",
    "nelement": "Use .numel().",
    "scatter_": "Write through an index: x[rows, columns] = values.",
}


def missing(owner: str, name: str, present: Iterable[str]) -> AttributeError:
    """The error for `owner.name`, where `owner` has the names in `present`."""
    if name.startswith("_"):  # a library that probes for a protocol, not a person
        return AttributeError(f"{owner} has no attribute {name!r}")
    from difflib import get_close_matches

    near = get_close_matches(name, [known for known in present if known[0] != "_"], 1, 0.8)
    hint = _INSTEAD.get(name) or (f"Did you mean {near[0]!r}?" if near else "")
    return AttributeError(
        f"{owner} has no {name!r}. If PyTorch has it, it is among the names that edutensor lacks; "
        f"docs/coming-from-pytorch.md lists what there is. {hint}".strip()
    )
