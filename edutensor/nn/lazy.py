"""A lazy layer learns the size of its input from its first call, and then becomes the usual layer.

Its parameters are there from the start, empty, so that an optimizer can be given them early.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, NoReturn

from edutensor.nn import errors
from edutensor.nn.convolution import Conv2d
from edutensor.nn.dense import Linear
from edutensor.nn.module import Module
from edutensor.nn.normalization import BatchNorm1d, BatchNorm2d
from edutensor.nn.parameter import Parameter
from edutensor.nn.sequences import Conv1d
from edutensor.nn.transposed_convolution import ConvTranspose2d
from edutensor.tensors.core import Tensor


class UninitializedParameter(Parameter):
    """A parameter whose shape is not known yet."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises, until the layer has been called."""
        raise ValueError(
            "This parameter of a lazy layer has no shape yet. Call the model on a batch first."
        )

    numel = normal_ = uniform_ = fill_ = zero_ = _refuse

    def __repr__(self) -> str:
        return "<UninitializedParameter>"


class _Lazy(Module):
    """Stands before the usual layer among the bases, and takes its arguments but the first."""

    _input_axis: ClassVar[int]
    __signature__: ClassVar[inspect.Signature | None]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        arguments = list(inspect.signature(cls._usual()).parameters.values())
        cls.__signature__ = inspect.Signature(arguments[1:]) if _Lazy in cls.__bases__ else None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        usual = self._usual()
        self._arguments = inspect.signature(usual).bind(0, *args, **kwargs).arguments
        usual.__init__(self, **self._arguments)
        for name, parameter in self.named_parameters():
            setattr(self, name, UninitializedParameter(parameter.new_zeros(0)))

    @classmethod
    def _usual(cls) -> type[Module]:
        return next(x for x in cls.__mro__ if issubclass(x, Module) and not issubclass(x, _Lazy))

    def has_uninitialized_params(self) -> bool:
        """Whether the layer still waits for its first input."""
        return "_arguments" in vars(self)

    def _materialize(self, size: int) -> None:
        arguments, usual = dict(self._arguments), self._usual()
        size_name = next(iter(arguments))
        if like := [*self.parameters(), *self.buffers()]:  # where it has been moved to since
            arguments |= {"device": like[0].device, "dtype": like[0].dtype}
        made = usual(**arguments | {size_name: size})
        for name, parameter in self.named_parameters():
            parameter.__class__ = Parameter
            parameter._replace(getattr(made, name)._array)
        self._buffers.update(made._buffers)
        setattr(self, size_name, size)
        del self._arguments
        if _Lazy in type(self).__bases__:
            self.__class__ = usual  # type: ignore[assignment]

    def forward(self, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        usual = self._usual()
        if self.has_uninitialized_params():
            errors.check_tensors(type(self).__name__, input=input)
            self._materialize(input.size(self._input_axis))
        return usual.forward(self, input, *args, **kwargs)

    def _prepare_to_load(self, state: Mapping[str, Any], prefix: str) -> None:
        saved = state.get(f"{prefix}weight", state.get(f"{prefix}running_mean"))
        if self.has_uninitialized_params() and isinstance(saved, Tensor) and saved.numel():
            if saved.ndim < 2 or isinstance(self, ConvTranspose2d):
                self._materialize(len(saved))
            else:
                self._materialize(saved.shape[1] * getattr(self, "groups", 1))


class LazyLinear(_Lazy, Linear):
    """`Linear` without `in_features`."""

    _input_axis = -1


class LazyConv1d(_Lazy, Conv1d):
    """`Conv1d` without `in_channels`."""

    _input_axis = -2


class LazyConv2d(_Lazy, Conv2d):
    """`Conv2d` without `in_channels`."""

    _input_axis = -3


class LazyConvTranspose2d(_Lazy, ConvTranspose2d):
    """`ConvTranspose2d` without `in_channels`."""

    _input_axis = -3


class LazyBatchNorm1d(_Lazy, BatchNorm1d):
    """`BatchNorm1d` without `num_features`."""

    _input_axis = 1


class LazyBatchNorm2d(_Lazy, BatchNorm2d):
    """`BatchNorm2d` without `num_features`."""

    _input_axis = 1
