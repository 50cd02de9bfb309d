"""Where things are now that stored pickles know by an earlier name.

A pickle names each class and function by its module. When that module no longer exists, the finder
here supplies a stand-in that looks the name up in the tables. Names leave out "edutensor.".
"""

import importlib
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import ModuleType
from typing import Any

MODULES = {
    "arrays.dtypes": "core.dtypes",
    "arrays.memory": "ops.memory",
    "arrays.storage": "core.storage",
    "autograd.modes autograd.requests": "autograd",
    "autograd.variable": "autograd.hooks .",
    "compat.methods": "autograd ops.attributes ops.conversion ops.factories",
    "compat.modes": "autograd .",
    "compat.tensor_types": "ops.tensor_types .",
    "composites.counting": "ops.counting",
    "composites.elementwise composites.limits composites.picking composites.printing "
    "composites.products interop.blobs interop.checkpoints "
    "interop.host_memory sparse.construction tensors.attributes tensors.core tensors.factories "
    "tensors.size": ".",
    "composites.reductions": "ops.statistics",
    "composites.in_place": "ops.inplace",
    "composites.randomness": "ops.sampling ops.factories",
    "composites.rearranging": "ops.rearranging",
    "ops.exports": "ops.interop.exports",
    "sparse.core": "ops.sparse.core",
    "tensors.copying": "ops.interop.copying",
    "tensors.options": "ops.options",
    "tensors.placement": "ops.placement",
    "nn.activations nn.rectifiers": "nn.modules.activation",
    "nn.attention nn.multihead": "nn.modules.attention",
    "nn.containers": "nn.modules.container",
    "nn.convolution nn.transposed_convolution": "nn.modules.conv",
    "nn.dense": "nn.modules.linear",
    "nn.distances nn.losses nn.probability_losses nn.robust_losses": "nn nn.functional",
    "nn.embeddings": "nn.modules.sparse",
    "nn.example_norms nn.normalization": "nn.modules.normalization nn.modules.batchnorm nn",
    "nn.lazy": "nn.modules.lazy nn",
    "nn.module nn.resizing nn.sequences": "nn nn.functional",
    "nn.pooling": "nn.modules.pooling",
    "nn.recurrent": "nn.modules.rnn",
    "nn.regularization": "nn.modules.dropout",
    "nn.shapes": "nn.modules.padding nn",
    "nn.transformer": "nn.modules.transformer",
    "optim.adaptive": "optim",
    "viz.engine.view": "viz",
}
"""Earlier modules, and the present ones in which their names are looked up. "." is `edutensor`."""

BELOW_NO_PACKAGE = {
    "diagnosis.findings diagnosis.plugin_check": "diagnosis",
    "optim.lr_scheduler.base optim.lr_scheduler.combined optim.lr_scheduler.factors "
    "optim.lr_scheduler.plateau optim.lr_scheduler.waves": "optim.lr_scheduler",
    "trace.log trace.recording": "recording.log recording.core",
    "viz.broadcast_view.view viz.compare_view.view viz.device_table.view viz.gradients_view.view "
    "viz.strides_view.view viz.tabs_view.view viz.what_if_view.view": "viz",
}
"""The same, where the package's name is now a file's or a function's. No finder is asked there."""

NAMES = {
    "nn.containers:_Holder": "nn.modules.container:_Container",
    "nn.convolution:Convolution": "nn.modules.conv:_ConvNd",
    "nn.normalization:_Norm": "nn.modules.normalization:Norm",
    "tensors.attributes:Attributes": ".:Tensor",
    "autograd.variable:Variable": ".:Tensor",
    "compat.methods:byte": ".:Tensor.byte",
    "composites.randomness:generator_state": ".:Generator.get_state",
    "composites.randomness:set_generator_state": ".:Generator.set_state",
    "ops.exports:item": ".:Tensor.item",
    "tensors.copying:unpickle": ".:_unpickle_tensor",
    "viz.player.view:SteppedView": "viz:View",
}
"""What has been renamed. This table is read first."""

_HOMES = {
    old: now.split() for olds, now in (MODULES | BELOW_NO_PACKAGE).items() for old in olds.split()
}
_EARLIER = {*_HOMES, *(key.partition(":")[0] for key in NAMES)}


def earlier_names(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`. One that still exists, but has lost a name, sets it itself."""
    old = module.removeprefix("edutensor.")

    def look_up(name: str) -> Any:
        renamed = NAMES.get(f"{old}:{name}")
        places = [renamed.split(":")] if renamed else [[x, name] for x in _HOMES.get(old, ())]
        for home, now in () if name.startswith("__") else places:
            found = importlib.import_module(f"edutensor.{home}".rstrip("."))
            with suppress(AttributeError):
                return attrgetter(now)(found)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return look_up


def find_spec(name: str) -> ModuleSpec | None:
    """`edutensor` asks this about each of its modules that Python has found nowhere else."""
    if any(f"edutensor.{old}.".startswith(f"{name}.") for old in _EARLIER):
        return ModuleSpec(name, _Loader(), is_package=True)  # type: ignore[arg-type]
    return None


class _Loader:
    def create_module(self, spec: ModuleSpec) -> None:
        """An empty module will do."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = earlier_names(module.__name__)


for _name in (f"edutensor.{old}" for olds in BELOW_NO_PACKAGE for old in olds.split()):
    _Loader().exec_module(sys.modules.setdefault(_name, ModuleType(_name)))
