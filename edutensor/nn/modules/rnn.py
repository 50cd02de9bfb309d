"""A recurrent cell turns an input and a state into the next state. A layer runs it along time.

All three cells start from two linear maps, one of the input and one of the state. The input's does
not depend on earlier steps, so a layer works it out for the whole sequence in one product.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

from edutensor.core import events
from edutensor.core.dtypes import DTypeLike
from edutensor.core.errors import describe
from edutensor.nn import errors, init
from edutensor.nn.mistakes import refuse_overrides
from edutensor.nn.modules.dropout import dropout
from edutensor.nn.modules.linear import linear
from edutensor.nn.modules.module import Module
from edutensor.nn.parameter import Parameter
from edutensor.nn.utils.rnn import PackedSequence
from edutensor.ops import Tensor, autocasting
from edutensor.ops.factories import empty
from edutensor.ops.joining import cat, stack
from edutensor.ops.picking import index_select
from edutensor.registry import DeviceLike

State: TypeAlias = tuple[Tensor, ...]
"""The hidden state, and for an LSTM also the cell state."""

_PYTORCHS_STEPS = (
    "check_input check_forward_args check_hidden_size get_expected_hidden_size "
    "get_expected_cell_size permute_hidden _init_flat_weights _update_flat_weights"
)


def _gru_step(of_input: Tensor, of_state: Tensor, state: State) -> State:
    """One gate says how much of the state the candidate sees, and one how much of it stays."""
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = of_input.chunk(3, 1), of_state.chunk(3, 1)
    candidate = (x_new + (x_reset + h_reset).sigmoid() * h_new).tanh()
    return (candidate + (x_keep + h_keep).sigmoid() * (state[0] - candidate),)


def _lstm_step(of_input: Tensor, of_state: Tensor, state: State) -> State:
    """The cell state is only scaled and added to, so gradients travel far along it."""
    write, keep, candidate, show = (of_input + of_state).chunk(4, 1)
    cell = keep.sigmoid() * state[1] + write.sigmoid() * candidate.tanh()
    return show.sigmoid() * cell.tanh(), cell


class _Recurrent(Module):
    """The weights, the step and the checks that cells and layers share."""

    _gates: ClassVar[int]
    nonlinearity = "tanh"
    proj_size = 0

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if hidden_size < 1:
            raise ValueError(f"hidden_size must be above 0, not {hidden_size}.")
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def _add_weights(self, suffix: str, inputs: int, **options: Any) -> None:
        rows = self._gates * self.hidden_size
        shapes: dict[str, tuple[int, ...]] = {"weight_ih": (rows, inputs)}
        shapes["weight_hh"] = rows, self.proj_size or self.hidden_size
        if self.bias:
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
        if self.proj_size:
            shapes |= {"weight_hr": (self.proj_size, self.hidden_size)}
        for name, shape in shapes.items():
            self.register_parameter(name + suffix, Parameter(empty(shape, **options)))

    def reset_parameters(self) -> None:
        """Draw new weights, uniformly from ±1/√hidden_size."""
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _linear(self, x: Tensor, name: str) -> Tensor:
        bias = getattr(self, f"bias_{name}") if self.bias else None
        return linear(x, getattr(self, f"weight_{name}"), bias)

    def _step(self, of_input: Tensor, state: State, suffix: str = "") -> State:
        of_state = self._linear(state[0], f"hh{suffix}")
        if self._gates == 1:
            return (getattr(of_input + of_state, self.nonlinearity)(),)
        hidden, *cell = (_gru_step if self._gates == 3 else _lstm_step)(of_input, of_state, state)
        if self.proj_size:
            hidden = linear(hidden, getattr(self, f"weight_hr{suffix}"))
        return hidden, *cell

    def _check_input(self, input: Tensor, axes: Sequence[str]) -> None:
        errors.check_tensors(type(self).__name__, input=input)
        if input.ndim not in (len(axes), len(axes) + 1) or input.shape[-1] != self.input_size:
            fix = "" if input.is_floating_point() else " Pass token ids through an Embedding first."
            raise errors.ShapeError(
                f"The input must have shape ({', '.join(axes)}, {self.input_size}), or that "
                f"without the batch, not {tuple(input.shape)}.{fix}"
            )

    def _first_state(self, given: Any, like: Tensor, *leading: int) -> State:
        """The given state, checked, or else zeros."""
        widths = [self.proj_size or self.hidden_size] + [self.hidden_size] * (self._gates == 4)
        shapes = [(*leading, width) for width in widths]
        setting = autocasting.setting_for(like) if events.state.handlers else None
        if given is None:
            state = tuple(like._zeros(shape) for shape in shapes)
            return self._autocast(state, setting) if setting else state
        state = tuple(given) if isinstance(given, tuple | list) else (given,)
        if len(state) != len(shapes):
            wanted = "a pair of tensors, (h, c)" if shapes[1:] else "one tensor"
            raise RuntimeError(f"The state is {wanted}, not {describe(given)}.")
        check = errors.check_tensors if setting else errors.check_alike
        for x, shape in zip(state, shapes, strict=True):
            check(type(self).__name__, input=like, state=x)
            if x.shape != shape:
                raise errors.ShapeError(
                    f"The state must have shape {shape}, not {tuple(x.shape)}. Make it for this "
                    "batch's size, which comes after the layers even with batch_first."
                )
        return self._autocast(state, setting) if setting else state

    def _autocast(self, state: State, setting: autocasting.Setting) -> State:
        """PyTorch narrows the state where it has one kernel for it: on the host, only in `LSTM`."""
        has_kernel = isinstance(self, LSTM) and not self.proj_size
        if setting.follows_host_lists and not has_kernel:
            return state
        return tuple(autocasting.cast(x, setting.dtype) for x in state)

    def _settings(self, **usual: object) -> str:
        changed = [f"{k}={getattr(self, k)}" for k in usual if getattr(self, k) != usual[k]]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


def _returned(state: Sequence[Tensor]) -> Any:
    return tuple(state) if state[1:] else state[0]


class RNNCellBase(_Recurrent):
    """The base of the cells: one step, from `(batch, input_size)` and a state to the next state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", input_size, device=device, dtype=dtype)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        self._check_input(input, ["batch"])
        state = self._first_state(hx, input, *input.shape[:-1])
        if input.ndim == 2:
            return _returned(self._step(self._linear(input, "ih"), state))
        batch = self._step(self._linear(input[None], "ih"), tuple(x[None] for x in state))
        return _returned([x[0] for x in batch])

    def extra_repr(self) -> str:
        return self._settings(bias=True, nonlinearity="tanh")


class RNNCell(RNNCellBase):
    """`tanh(linear(input) + linear(state))`, or the same with `relu`."""

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        errors.check_choice("nonlinearity", nonlinearity, ("tanh", "relu"))
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = nonlinearity


class GRUCell(RNNCellBase):
    """One step of a gated recurrent unit."""

    _gates = 3


class LSTMCell(RNNCellBase):
    """One step of a long short-term memory. Its state is a pair, `(h, c)`."""

    _gates = 4


class RNNBase(_Recurrent):
    """The base of the layers. They give the last layer's outputs, and every layer's last state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        errors.check_probability("dropout", dropout)
        if num_layers < 1:
            raise ValueError(f"num_layers must be above 0, not {num_layers}.")
        if proj_size and not (self._gates == 4 and 0 < proj_size < hidden_size):
            raise ValueError("proj_size is for an LSTM, and lies between 0 and hidden_size.")
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        for layer in range(num_layers):
            inputs = (proj_size or hidden_size) * (1 + bidirectional) if layer else input_size
            for suffix in self._directions(layer):
                self._add_weights(suffix, inputs, device=device, dtype=dtype)
        self.reset_parameters()

    def _directions(self, layer: int) -> list[str]:
        return [f"_l{layer}"] + [f"_l{layer}_reverse"] * self.bidirectional

    @property
    def _flat_weights_names(self) -> list[str]:
        """Private in PyTorch too, but textbooks initialize the weights through it."""
        return list(self._parameters)

    def flatten_parameters(self) -> None:
        """A hint for cuDNN. It does nothing here."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        refuse_overrides(self, _PYTORCHS_STEPS)
        runs = self.num_layers * (1 + self.bidirectional)
        if isinstance(input, PackedSequence):
            sizes = input.batch_sizes.tolist()
            state = _reordered(self._first_state(hx, input.data, runs, sizes[0]), input[2])
            rows, state = self._layers(input.data, sizes, state)
            return input._replace(data=rows), _returned(_reordered(state, input[3]))
        self._check_input(input, ["batch", "time"] if self.batch_first else ["time", "batch"])
        x = input.transpose(0, 1) if self.batch_first and input.ndim == 3 else input
        if not len(x):
            raise errors.ShapeError("The sequence is empty. It needs at least one step.")
        state, batch = self._first_state(hx, x, runs, *x.shape[1:-1]), math.prod(x.shape[1:-1])
        state = tuple(each if x.ndim == 3 else each.unsqueeze(1) for each in state)
        rows, state = self._layers(x.flatten(0, -2), [batch] * len(x), state)
        if x.ndim == 2:
            return rows, _returned([each.squeeze(1) for each in state])
        out = rows.view(len(x), batch, rows.shape[1])
        return out.transpose(0, 1) if self.batch_first else out, _returned(state)

    def _layers(self, rows: Tensor, sizes: list[int], state: State) -> tuple[Tensor, State]:
        """`rows` holds the batch of each step, one after the other, and `sizes` their sizes."""
        starts, ends = zip(*(x.unbind(0) for x in state), strict=True), []
        for layer in range(self.num_layers):
            rows = dropout(rows, self.dropout, self.training) if layer else rows
            runs = [self._run(rows, sizes, next(starts), name) for name in self._directions(layer)]
            rows = cat([outputs for outputs, _ in runs], 1) if runs[1:] else runs[0][0]
            ends += [end for _, end in runs]
        return rows, tuple(stack(parts) for parts in zip(*ends, strict=True))

    def _run(
        self, rows: Tensor, sizes: list[int], state: State, suffix: str
    ) -> tuple[Tensor, State]:
        way, outputs = -1 if suffix.endswith("reverse") else 1, []
        for of_input in self._linear(rows, f"ih{suffix}").split(sizes)[::way]:
            if (active := len(of_input)) == len(state[0]):
                state = new = self._step(of_input, state, suffix)
            else:  # the shorter sequences come last in the batch, and sit this step out
                new = self._step(of_input, tuple(x[:active] for x in state), suffix)
                state = tuple(cat([a, b[active:]]) for a, b in zip(new, state, strict=True))
            outputs.append(new[0])
        return cat(outputs[::way]), state

    def extra_repr(self) -> str:
        return self._settings(
            proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )


def _reordered(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple(index_select(x, 1, order) for x in state)


class RNN(RNNBase):
    """Layers of `RNNCell` along `(time, batch, input_size)`. It gives `(outputs, h)`."""

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        errors.check_choice("nonlinearity", nonlinearity, ("tanh", "relu"))
        settings = bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, num_layers, *settings, device=device, dtype=dtype)
        self.nonlinearity = nonlinearity


class GRU(RNNBase):
    """Layers of `GRUCell` along `(time, batch, input_size)`. It gives `(outputs, h)`."""

    _gates = 3


class LSTM(RNNBase):
    """Layers of `LSTMCell` along `(time, batch, input_size)`. It gives `(outputs, (h, c))`."""

    _gates = 4
