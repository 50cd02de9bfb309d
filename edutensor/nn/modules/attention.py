"""Attention is a soft look-up: each query takes an average of the values, weighted by how well it
matches their keys. A mask hides keys from a query, by giving them a score of minus infinity.

Multi-head attention runs several small attentions side by side, each on its own projections.
"""

from __future__ import annotations

import math

from edutensor.core import dtypes, launch
from edutensor.core.array import stretches_to
from edutensor.core.dtypes import DTypeLike
from edutensor.core.events import state
from edutensor.nn import errors, init
from edutensor.nn.modules.dropout import dropout
from edutensor.nn.modules.linear import NonDynamicallyQuantizableLinear, linear
from edutensor.nn.modules.module import Module
from edutensor.nn.modules.padding import pad
from edutensor.nn.parameter import Parameter
from edutensor.ops import Tensor, autocasting, is_tensor
from edutensor.ops.elementwise import rounded_like, widened
from edutensor.ops.errors import check_floating
from edutensor.ops.exponentials import SOFTMAX_OR_ZEROS
from edutensor.ops.factories import zeros
from edutensor.ops.joining import cat
from edutensor.ops.selection import where
from edutensor.ops.subclasses import overridable
from edutensor.registry import Device, DeviceLike


@overridable
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT / √width) @ value`, for tensors of shape `(..., length, width)`.

    A bool mask is True where a query may look, and a float mask is added to the scores. With
    `is_causal`, query i sees the keys up to i. A query that sees no key gives zeros. With
    `enable_gqa`, each head of the keys and values serves a group of the queries' heads.
    """
    if enable_gqa:
        key, value = (_for_each_head(query, x) for x in (key, value))
    _check(query, key, value, attn_mask, is_causal)
    q, k, v = map(widened, (query, key, value))
    scores = (q * (1 / math.sqrt(q.shape[-1] or 1) if scale is None else scale)) @ k.mT
    if is_causal:
        scores = where(_causal_mask(q.shape[-2], k.shape[-2], q.device), scores, -math.inf)
    weights = scores.softmax(-1) if attn_mask is None else masked_softmax(scores, attn_mask)
    return rounded_like(dropout(weights, dropout_p) @ v, query)


def _causal_mask(queries: int, keys: int, device: Device) -> Tensor:
    """True on and below the diagonal. Each row is the row above it, moved right by one place."""
    line = launch.full((queries + keys,), False, dtypes.bool_, device)
    launch.elementwise("copy", True, out=line.narrow(0, 0, queries + 1 if keys else 0))
    return Tensor(launch.elementwise("copy", line.restride((queries, keys), (-1, 1), queries)))


def _for_each_head(query: Tensor, x: Tensor) -> Tensor:
    errors.check_tensors("scaled_dot_product_attention", query=query, key=x)
    if min(query.ndim, x.ndim) < 3 or not x.shape[-3] or query.shape[-3] % x.shape[-3]:
        raise errors.ShapeError(
            f"With enable_gqa, the heads of keys and values must divide those of the queries. The "
            f"shapes are {tuple(x.shape)} and {tuple(query.shape)}, as (..., heads, length, width)."
        )
    group = query.shape[-3] // x.shape[-3]
    return x.repeat_interleave(group, -3) if group > 1 else x


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    if not stretches_to(mask.shape, scores.shape):
        raise errors.ShapeError(
            f"attn_mask has shape {tuple(mask.shape)}, which does not broadcast to the scores' "
            f"{tuple(scores.shape)}. Its last two axes are the queries and the keys."
        )
    scores = where(mask, scores, -math.inf) if mask.dtype is dtypes.bool_ else scores + mask
    if (setting := autocasting.setting_for(scores)) and not setting.follows_host_lists:
        scores = autocasting.cast(scores, dtypes.float32)  # as for any softmax
    return SOFTMAX_OR_ZEROS(scores, (scores.ndim - 1,))


def _check(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool) -> None:
    name = "scaled_dot_product_attention"
    errors.check_tensors(name, query=query, attn_mask=mask)
    errors.check_alike(name, query=query, key=key, value=value)
    check_floating(name, query)
    shapes = [tuple(x.shape) for x in (query, key, value)]
    q, k, v = shapes
    if min(map(len, shapes)) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
        raise errors.ShapeError(
            f"Query, key and value have the shapes {shapes}. Each is (..., length, width): query "
            "and key must agree in width, and key and value in length."
        )
    if mask is not None and is_causal:
        raise RuntimeError(
            "Give attn_mask or is_causal=True, not both. To make a bool mask causal, pass "
            "attn_mask.tril(), where its last two axes are the queries and the keys."
        )
    if mask is not None and mask.dtype not in (dtypes.bool_, dtypes.float32, query.dtype):
        raise RuntimeError(
            f"attn_mask is bool or of the query's dtype, not {mask.dtype.name}. Convert a mask of "
            f"0 and 1 with .bool(), and one to add to the scores with .to('{query.dtype.name}')."
        )


class MultiheadAttention(Module):
    """Attention over `(length, batch, embed_dim)`. It gives the result and the attention weights.

    Here a bool mask is True where a query may *not* look: the reverse of the function's masks.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise errors.AssertedShapeError(
                f"embed_dim={embed_dim} must be divisible by num_heads={num_heads}: each head "
                "takes an equal part of it."
            )
        self.embed_dim, self.kdim, self.vdim = embed_dim, kdim or embed_dim, vdim or embed_dim
        self.num_heads, self.head_dim = num_heads, embed_dim // num_heads
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first

        def add(name: str, is_wanted: bool, *shape: int) -> None:
            parameter = Parameter(zeros(shape, device=device, dtype=dtype)) if is_wanted else None
            self.register_parameter(name, parameter)

        is_joint = self.kdim == self.vdim == embed_dim
        add("in_proj_weight", is_joint, 3 * embed_dim, embed_dim)
        for role, width in zip("qkv", (embed_dim, self.kdim, self.vdim), strict=True):
            add(f"{role}_proj_weight", not is_joint, embed_dim, width)
        add("in_proj_bias", bias, 3 * embed_dim)
        add("bias_k", add_bias_kv, 1, 1, embed_dim)
        add("bias_v", add_bias_kv, 1, 1, embed_dim)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)
            elif name.endswith("bias"):
                init.zeros_(parameter)
            elif name.startswith("bias"):
                init.xavier_normal_(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        self._check(query, key, value)
        if is_causal and attn_mask is None:
            raise RuntimeError(
                "is_causal only says that attn_mask is causal. Give that mask too, as from "
                "Transformer.generate_square_subsequent_mask(length)."
            )
        q, k, v = map(self._batch_first, self._projected(query, key, value))
        mask = self._mask(attn_mask, key_padding_mask, q, k.shape[1], query.ndim == 3)
        keys = k.shape[1]
        if self.bias_k is not None:  # one more key, which is learned
            k = cat([k, self.bias_k.expand(len(k), 1, -1)], 1)
            v = cat([v, self.bias_v.expand(len(v), 1, -1)], 1)
        if self.add_zero_attn:
            k, v = pad(k, (0, 0, 0, 1)), pad(v, (0, 0, 0, 1))
        if mask is not None and k.shape[1] > keys:
            mask = pad(mask, (0, k.shape[1] - keys))

        scores = self._heads(q / math.sqrt(self.head_dim)) @ self._heads(k).mT
        weights = scores.softmax(-1) if mask is None else masked_softmax(scores, mask)
        weights = dropout(weights, self.dropout, self.training)
        # In memory the time comes first, as in PyTorch, and a dropout mask follows that order.
        joined = (weights @ self._heads(v)).permute(2, 0, 1, 3).flatten(2)
        joined = joined[:, 0] if query.ndim == 2 else joined
        out = linear(joined, self.out_proj.weight, self.out_proj.bias)  # PyTorch never calls it
        out = out.transpose(0, 1) if self.batch_first and query.ndim == 3 else out
        if not need_weights:
            return out, None
        weights = weights.mean(1) if average_attn_weights else weights
        return out, weights[0] if query.ndim == 2 else weights

    def _batch_first(self, x: Tensor) -> Tensor:
        if x.ndim == 2:
            return x.unsqueeze(0)
        return x if self.batch_first else x.transpose(0, 1)

    def _heads(self, x: Tensor) -> Tensor:
        return x.reshape(*x.shape[:2], self.num_heads, self.head_dim).transpose(1, 2)

    def _projected(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        joint, bias = self.in_proj_weight, self.in_proj_bias
        if joint is not None and query is key is value:  # self-attention needs only one product
            return linear(query, joint, bias).chunk(3, -1)
        separate = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        weights = separate if joint is None else joint.chunk(3)
        biases = [None] * 3 if bias is None else bias.chunk(3)
        return tuple(map(linear, (query, key, value), weights, biases))

    def _check(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        is_cast = state.handlers and is_tensor(query) and autocasting.setting_for(query)
        check = errors.check_tensors if is_cast else errors.check_alike
        check("MultiheadAttention", query=query, key=key, value=value)
        shapes, batch = [tuple(x.shape) for x in (query, key, value)], int(not self.batch_first)
        if (
            {len(shape) for shape in shapes} not in ({2}, {3})
            or [shape[-1] for shape in shapes] != [self.embed_dim, self.kdim, self.vdim]
            or key.shape[:-1] != value.shape[:-1]
            or (query.ndim == 3 and query.shape[batch] != key.shape[batch])
        ):
            axes = "batch, length" if self.batch_first else "length, batch"
            raise errors.AssertedShapeError(
                f"Query, key and value have the shapes {shapes}. With batch_first="
                f"{self.batch_first}, each is ({axes}, width), with the widths {self.embed_dim}, "
                f"{self.kdim} and {self.vdim}. Key and value must agree in length."
            )

    def _mask(
        self, by_pair: Tensor | None, by_key: Tensor | None, q: Tensor, keys: int, is_batched: bool
    ) -> Tensor | None:
        """Both masks as one, to add to scores of shape `(batch, heads, queries, keys)`."""
        (batch, queries, _), heads, total = q.shape, self.num_heads, None
        if by_pair is not None:
            shapes = [(queries, keys), (batch * heads, queries, keys)]
            total = self._added("attn_mask", by_pair, shapes, q)
            total = total.reshape(batch, heads, queries, keys) if total.ndim == 3 else total
        if by_key is not None:
            shape = (batch, keys) if is_batched else (keys,)
            padding = self._added("key_padding_mask", by_key, [shape], q).reshape(batch, 1, 1, keys)
            total = padding if total is None else total + padding
        return total

    def _added(self, name: str, mask: Tensor, shapes: list[tuple[int, ...]], q: Tensor) -> Tensor:
        errors.check_tensors("MultiheadAttention", query=q, **{name: mask})
        if mask.shape not in shapes:
            raise errors.AssertedShapeError(
                f"{name} must have shape {' or '.join(map(str, shapes))}, not {tuple(mask.shape)}."
                + " If the batch is the first axis, pass batch_first=True." * (not self.batch_first)
            )
        if mask.dtype is dtypes.bool_:
            return q._zeros(mask.shape).masked_fill(mask, -math.inf)
        if not mask.dtype.is_floating_point:
            raise errors.AssertedShapeError(
                f"{name} is bool, with True for what is hidden, or floats to add to the scores, "
                f"not {mask.dtype.name}. If 0 marks what is hidden, pass {name} == 0."
            )
        return mask.to(q.dtype)
