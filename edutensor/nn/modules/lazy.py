"""A lazy layer learns the size of its input from its first call, and then becomes the usual layer.

Its parameters are there from the start, empty, so that an optimizer can be given them early.
"""

from __future__ import annotations

import inspect
from typing import Any, ClassVar

from edutensor.nn import errors
from edutensor.nn.mistakes import is_overridden, refuse_overrides
from edutensor.nn.modules.module import Module
from edutensor.nn.parameter import Parameter, UninitializedParameter
from edutensor.ops import Tensor
from edutensor.ops.sampling import fork_rng


class _Lazy(Module):
    """Stands before the usual layer among the bases, and takes its arguments but the first."""

    _takes_settings = False  # the usual layer checks them
    _input_axis: ClassVar[int]
    __signature__: ClassVar[inspect.Signature | None]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        arguments = list(inspect.signature(cls._usual()).parameters.values())
        cls.__signature__ = inspect.Signature(arguments[1:]) if _Lazy in cls.__bases__ else None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        usual = self._usual()
        self._arguments = inspect.signature(usual).bind(0, *args, **kwargs).arguments
        with fork_rng():  # as in PyTorch, the first call draws the weights
            usual.__init__(self, **self._arguments)
        for name, parameter in self.named_parameters():
            setattr(self, name, UninitializedParameter(parameter.new_zeros(0)))

    @classmethod
    def _usual(cls) -> type[Module]:
        return next(x for x in cls.__mro__ if issubclass(x, Module) and not issubclass(x, _Lazy))

    def has_uninitialized_params(self) -> bool:
        """Whether the layer still waits for its first input."""
        return "_arguments" in vars(self)

    def _materialize(self, size: int, draws: bool = True) -> None:
        refuse_overrides(self, "initialize_parameters _infer_parameters _get_in_channels")
        arguments, usual = dict(self._arguments), self._usual()
        size_name = next(iter(arguments))
        if like := [*self.parameters(), *self.buffers()]:  # where it has been moved to since
            arguments |= {"device": like[0].device, "dtype": like[0].dtype}
        has_own_rule = is_overridden(self, "reset_parameters")
        with fork_rng(enabled=has_own_rule or not draws):
            made = usual(**arguments | {size_name: size})
        for name, parameter in self.named_parameters():
            parameter.__class__ = Parameter
            parameter._replace(getattr(made, name)._array)
        self._buffers.update(made._buffers)
        setattr(self, size_name, size)
        del self._arguments
        if has_own_rule:
            self.reset_parameters()
        if becomes := getattr(type(self), "cls_to_become", usual):
            self.__class__ = becomes  # type: ignore[assignment]

    def forward(self, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        usual = self._usual()
        if self.has_uninitialized_params():
            errors.check_tensors(type(self).__name__, input=input)
            self._materialize(input.size(self._input_axis))
        return usual.forward(self, input, *args, **kwargs)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        usual = self._usual()
        saved = state.get(f"{prefix}weight", state.get(f"{prefix}running_mean"))
        if self.has_uninitialized_params() and isinstance(saved, Tensor) and saved.numel():
            if saved.ndim < 2 or getattr(self, "transposed", False):
                self._materialize(len(saved), draws=False)
            else:
                self._materialize(saved.shape[1] * getattr(self, "groups", 1), draws=False)
        usual._load_from_state_dict(self, state, prefix, *args)
