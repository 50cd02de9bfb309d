"""The transformer: blocks of attention and a small feed-forward network, each added to its input.

An encoder's positions look at each other. A decoder's also look at the encoder's result, `memory`.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

from edutensor.autograd.modes import is_grad_enabled
from edutensor.core.dtypes import DTypeLike, bool_
from edutensor.nn import init
from edutensor.nn.mistakes import is_overridden
from edutensor.nn.modules.activation import GELU, ReLU, gelu, relu
from edutensor.nn.modules.attention import MultiheadAttention
from edutensor.nn.modules.container import ModuleList
from edutensor.nn.modules.dropout import Dropout
from edutensor.nn.modules.linear import Linear
from edutensor.nn.modules.module import Module
from edutensor.nn.modules.normalization import LayerNorm
from edutensor.ops import Tensor
from edutensor.ops.factories import full
from edutensor.registry import DeviceLike

_Part = Callable[[Tensor], Tensor]
Mask = Tensor | None


class _TransformerLayer(Module):
    _attentions: tuple[str, ...]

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

    def _sa_block(
        self, x: Tensor, attn_mask: Mask, key_padding_mask: Mask, is_causal: bool = False
    ) -> Any:
        return self.dropout1(_attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))

    def _ff_block(self, x: Tensor) -> Any:
        drop = getattr(self, f"dropout{len(self._attentions) + 1}")
        return drop(self.linear2(self.dropout(self.activation(self.linear1(x)))))

    def _through(self, x: Tensor, *attentions: _Part) -> Tensor:
        for number, block in enumerate((*attentions, self._ff_block), 1):
            norm = getattr(self, f"norm{number}")
            x = x + block(norm(x)) if self.norm_first else norm(x + block(x))
        return x


def _attend(
    layer: Module, x: Tensor, source: Tensor, mask: Mask, padding: Mask, is_causal: bool
) -> Any:
    masks = {"attn_mask": mask, "key_padding_mask": padding, "is_causal": is_causal}
    return layer(x, source, source, need_weights=False, **masks)[0]


def _additive(mask: Mask, like: Tensor) -> Mask:
    """An encoder hands its layers and blocks masks of floats, which they add to the scores."""
    if not isinstance(mask, Tensor) or mask.dtype is not bool_:
        return mask
    return mask.new_zeros(mask.shape, dtype=like.dtype).masked_fill(mask, -math.inf)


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
        masks = _additive(src_mask, src), _additive(src_key_padding_mask, src)
        return self._through(src, lambda x: self._sa_block(x, *masks, is_causal=is_causal))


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
            tgt, lambda x: self._sa_block(x, *own), lambda x: self._mha_block(x, memory, *across)
        )

    def _mha_block(
        self,
        x: Tensor,
        mem: Tensor,
        attn_mask: Mask,
        key_padding_mask: Mask,
        is_causal: bool = False,
    ) -> Any:
        masks = attn_mask, key_padding_mask, is_causal
        return self.dropout2(_attend(self.multihead_attn, x, mem, *masks))


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = ModuleList([copy.deepcopy(layer) for _ in range(num_layers)])
        self.num_layers, self.norm = num_layers, norm

    def _is_causal(self, mask: Mask, told: bool | None) -> bool:
        """Reading the mask makes the host wait, so that is done only for a program's own layers."""
        parts = (part for layer in self.layers for _, part in layer._tree())
        steps = ((x, name) for x in parts for name in ("forward", "_sa_block") if hasattr(x, name))
        if told is not None or mask is None or not any(is_overridden(*step) for step in steps):
            return bool(told)
        hidden = mask.new_ones(mask.shape, dtype=bool_).triu(1)
        causal = hidden if mask.dtype is bool_ else _additive(hidden, mask)
        return mask.ndim == 2 and mask.shape[0] == mask.shape[1] and bool((mask == causal).all())


class TransformerEncoder(_Stack):
    """Copies of an encoder layer in a row, which start with the same weights."""

    use_nested_tensor = True  # an older pickle has none

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)
        self.use_nested_tensor = enable_nested_tensor

    def _skips_padding(self, src: Tensor) -> bool:
        """In inference, PyTorch leaves out the padding of most stacks, and gives zeros there."""
        layer = next(iter(self.layers), None)
        if not isinstance(layer, TransformerEncoderLayer) or layer.training or layer.norm_first:
            return False
        attention, activation = layer.self_attn, layer.activation
        is_tracked = any(x.requires_grad for x in (src, *layer.parameters()))
        return bool(
            self.use_nested_tensor
            and not (is_tracked and is_grad_enabled())
            and src.ndim == 3
            and attention.batch_first
            and attention.num_heads % 2 == 0
            and attention.in_proj_bias is not None
            and (activation in (relu, gelu) or isinstance(activation, ReLU | GELU))
        )

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Any:
        mask, padding = _additive(mask, src), _additive(src_key_padding_mask, src)
        is_causal = self._is_causal(mask, is_causal)
        out = src
        for layer in self.layers:
            out = layer(out, src_mask=mask, src_key_padding_mask=padding, is_causal=is_causal)
        if mask is None and padding is not None and self._skips_padding(src):
            is_padding = padding != 0
            is_at_the_ends = (is_padding[:, 1:] | ~is_padding[:, :-1]).all()
            out = out.masked_fill((is_padding & is_at_the_ends).unsqueeze(-1), 0)
        return out if self.norm is None else self.norm(out)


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
        out, tgt_is_causal = tgt, self._is_causal(tgt_mask, tgt_is_causal)
        for layer in self.layers:
            out = layer(
                out,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=tgt_is_causal,
                memory_is_causal=memory_is_causal,
            )
        return out if self.norm is None else self.norm(out)


class Transformer(Module):
    """An encoder of `src`, and a decoder of `tgt` that looks at the encoder's result."""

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

        def stack(custom: Any, kind: Any, layer: type[_TransformerLayer], count: int) -> Any:
            if custom is not None:
                return custom
            norm = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
            return kind(layer(*sizes, batch_first, norm_first, bias, device, dtype), count, norm)

        encoder = TransformerEncoder, TransformerEncoderLayer, num_encoder_layers
        decoder = TransformerDecoder, TransformerDecoderLayer, num_decoder_layers
        self.encoder = stack(custom_encoder, *encoder)
        self.decoder = stack(custom_decoder, *decoder)
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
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
