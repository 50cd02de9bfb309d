"""The transformer: blocks of attention and a small feed-forward network, each added to its input.

An encoder's positions look at each other. A decoder's also look at the encoder's result, `memory`.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

from edutensor.arrays.dtypes import DTypeLike
from edutensor.nn import init
from edutensor.nn.mistakes import takes_settings
from edutensor.nn.modules.activation import gelu, relu
from edutensor.nn.modules.attention import MultiheadAttention
from edutensor.nn.modules.container import ModuleList
from edutensor.nn.modules.dropout import Dropout
from edutensor.nn.modules.linear import Linear
from edutensor.nn.modules.module import Module
from edutensor.nn.modules.normalization import LayerNorm
from edutensor.registry import DeviceLike
from edutensor.tensors.core import Tensor
from edutensor.tensors.factories import full

_Part = Callable[[Tensor], Tensor]


class _TransformerLayer(Module):
    _attentions: tuple[str, ...]

    @takes_settings
    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Part = relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise RuntimeError(f"activation is 'relu', 'gelu' or a function, not {activation!r}.")
        shared: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._attentions:
            layer = MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **shared)
            self.add_module(name, layer)
        self.linear1 = Linear(d_model, dim_feedforward, **shared)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **shared)
        parts = range(1, len(self._attentions) + 2)
        for number in parts:
            self.add_module(f"norm{number}", LayerNorm(d_model, layer_norm_eps, **shared))
        for number in parts:
            self.add_module(f"dropout{number}", Dropout(dropout))
        self.norm_first = norm_first
        named: dict[object, _Part] = {"relu": relu, "gelu": gelu}
        self.activation: Any = named.get(activation, activation)

    def _attention(
        self, layer: Module, memory: Tensor | None, mask: Any, padding: Any, is_causal: bool
    ) -> _Part:
        def attend(x: Tensor) -> Any:
            source = x if memory is None else memory
            masks = {"attn_mask": mask, "key_padding_mask": padding, "is_causal": is_causal}
            return layer(x, source, source, need_weights=False, **masks)[0]

        return attend

    def _feed_forward(self, x: Tensor) -> Any:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))

    def _through(self, x: Tensor, *attentions: _Part) -> Tensor:
        for number, part in enumerate((*attentions, self._feed_forward), 1):
            norm, drop = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
            x = x + drop(part(norm(x))) if self.norm_first else norm(x + drop(part(x)))
        return x


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention, then a feed-forward network, on `(length, batch, d_model)`."""

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        masks = src_mask, src_key_padding_mask, is_causal
        return self._through(src, self._attention(self.self_attn, None, *masks))


class TransformerDecoderLayer(_TransformerLayer):
    """Self-attention, then attention to `memory`, then a feed-forward network."""

    _attentions = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        own = tgt_mask, tgt_key_padding_mask, tgt_is_causal
        across = memory_mask, memory_key_padding_mask, memory_is_causal
        return self._through(
            tgt,
            self._attention(self.self_attn, None, *own),
            self._attention(self.multihead_attn, memory, *across),
        )


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = ModuleList([copy.deepcopy(layer) for _ in range(num_layers)])
        self.num_layers, self.norm = num_layers, norm

    def _through(self, x: Tensor, *args: Any, **masks: Any) -> Any:
        for layer in self.layers:
            x = layer(x, *args, **masks)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of an encoder layer in a row, which start with the same weights."""

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Any:
        return self._through(
            src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal)
        )


class TransformerDecoder(_Stack):
    """Copies of a decoder layer in a row, which start with the same weights."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        return self._through(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    """An encoder of `src`, and a decoder of `tgt` that looks at the encoder's result."""

    @takes_settings
    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Part = relu,
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        sizes = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps

        def stacked(kind: Any, layer: type[_TransformerLayer], count: int) -> Any:
            norm = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
            return kind(layer(*sizes, batch_first, norm_first, bias, device, dtype), count, norm)

        if custom_encoder is None:
            custom_encoder = stacked(
                TransformerEncoder, TransformerEncoderLayer, num_encoder_layers
            )
        if custom_decoder is None:
            custom_decoder = stacked(
                TransformerDecoder, TransformerDecoderLayer, num_decoder_layers
            )
        self.encoder: Any = custom_encoder
        self.decoder: Any = custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: DeviceLike | None = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """The mask that hides later positions: minus infinity above the diagonal, and else 0."""
        return full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)
