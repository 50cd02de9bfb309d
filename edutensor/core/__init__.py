"""The engine that every edutensor program runs on. Read its files in this order:

1. `dtypes`: the element types, and which one wins when two meet.
2. `events`: the handler stack, through which recordings and debugging tools listen.
3. `storage`: a `Storage` is a block of memory on a device.
4. `array`: an `Array` reads a storage with a dtype, a shape, strides and an offset.
5. `launch`: runs a device's kernels on arrays, and moves arrays between devices.
6. `tensor`: a `Tensor` is an array with a `Node`, which says how it was computed.
7. `op`: an `Op` is a forward function on arrays, with a derivative rule for each input.
8. `backward`: applies those rules to the nodes, from the result back to the leaves.

`errors` has only the wording of messages. Programs import from `edutensor`, which adds the rest of
PyTorch's methods to this same `Tensor`.
"""

from edutensor.core.tensor import Node, Tensor

__all__ = ["Node", "Tensor"]
