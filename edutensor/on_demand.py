"""The names that are imported when first used, so that they cost `import edutensor` nothing.

This is where breadth goes. Each table maps a module to the names that it defines.
"""

import functools
import importlib
from typing import Any

FUNCTIONS_AND_METHODS = {
    "composites.elementwise": "log2 log10 exp2 expm1 reciprocal tan sinh cosh asin acos atan trunc "
    "fmod lerp addcmul addcdiv clamp_min clamp_max nan_to_num logit xlogy logaddexp logical_xor "
    "bitwise_left_shift bitwise_right_shift",
    "composites.reductions": "prod cumprod count_nonzero median diff",
    "composites.picking": "narrow select masked_select take_along_dim index_select index_fill "
    "index_copy index_add scatter scatter_add",
    "composites.rearranging": "ravel unflatten swapaxes movedim broadcast_to roll tile "
    "repeat_interleave diagonal diag",
    "composites.products": "mv addmm baddbmm",
    "composites.counting": "unique bincount histogram histc",
    "composites.randomness": "bernoulli",
    "linalg": "det inverse=inv",
    "ops.selection": "clip=clamp",
    "ops.arithmetic": "multiply=mul divide=div subtract=sub negative=neg",
}
FUNCTIONS = {
    "composites.reductions": "cdist",
    "composites.rearranging": "broadcast_shapes broadcast_tensors meshgrid hstack vstack "
    "column_stack",
    "composites.products": "einsum tensordot",
    "composites.counting": "isin",
    "composites.limits": "finfo iinfo",
    "composites.randomness": "randint_like get_rng_state set_rng_state seed initial_seed",
    "composites.printing": "set_printoptions",
    "ops.joining": "concat=cat concatenate=cat",
    "compat.modes": "inference_mode",
    "compat.methods": "numel is_floating_point",
    "compat.amp": "autocast GradScaler",
    "compat.hints": "set_float32_matmul_precision get_float32_matmul_precision set_num_threads "
    "get_num_threads use_deterministic_algorithms are_deterministic_algorithms_enabled version",
    "compat.tensor_types": "BoolTensor ByteTensor IntTensor LongTensor HalfTensor FloatTensor "
    "DoubleTensor",
    "capturing.captured": "capture",
    "capturing.errors": "CaptureError CaptureWarning",
    "interop.checkpoints": "save load",
    "sparse.construction": "sparse_coo_tensor sparse_csr_tensor",
}
METHODS = {
    "composites.reductions": "trace",  # as a function's, the name is taken by a package
    "composites.rearranging": "reshape_as __reversed__=reversed_rows",
    "composites.elementwise": "__lshift__=bitwise_left_shift __rshift__=bitwise_right_shift",
    "composites.randomness": "bernoulli_ exponential_ random_",
    "composites.in_place": "detach_",
    "compat.methods": "cuda is_cuda is_cpu get_device pin_memory data_ptr nbytes byte new "
    "new_tensor new_empty nelement=numel ndimension",
    "compat.tensor_types": "type=converted",
}
IN_PLACE = (
    "abs neg sign floor ceil round trunc exp log log1p log2 log10 sqrt rsqrt reciprocal square pow "
    "sin cos tanh sigmoid erf remainder floor_divide fmod clip clamp_min clamp_max lerp addcmul "
    "addcdiv addmm nan_to_num tril triu cumsum cumprod eq ne lt le gt ge logical_not logical_and "
    "logical_or scatter scatter_add index_fill index_copy index_add squeeze unsqueeze t transpose"
)
"""Methods that also have a form which ends in an underscore, and changes the tensor itself."""

MODULES = {
    **{name: name for name in ("course", "datasets", "nn", "optim", "testing", "utils", "viz")},
    **{name: name for name in ("compat", "distributions", "linalg", "workitems")},
    **{name: f"compat.{name}" for name in ("accelerator", "amp", "backends", "cuda", "random")},
}


def _homes(*tables: dict[str, str]) -> dict[str, tuple[str, str]]:
    """For each name, its module and what it is called there. `a=b` makes `a` an alias of `b`."""
    return {
        entry.partition("=")[0]: (module, entry.rpartition("=")[2])
        for table in tables
        for module, entries in table.items()
        for entry in entries.split()
    }


TOP_LEVEL = _homes(FUNCTIONS_AND_METHODS, FUNCTIONS) | {k: (v, "") for k, v in MODULES.items()}


@functools.cache
def load(module: str, name: str, *arguments: str) -> Any:
    """A module, a name in it, or with arguments what calling that gives."""
    found = importlib.import_module(f"edutensor.{module}")
    value: Any = getattr(found, name) if name else found
    return value(*arguments) if arguments else value


class Method:
    """Stands in a class body for a function or a property of another module."""

    def __init__(self, *home: str) -> None:
        self._home = home

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return load(*self._home).__get__(instance, owner)


def tensor_methods() -> dict[str, Method]:
    listed = {name: Method(*home) for name, home in _homes(FUNCTIONS_AND_METHODS, METHODS).items()}
    derived = {f"{n}_": Method("composites.in_place", "in_place_form", n) for n in IN_PLACE.split()}
    return listed | derived
