"""Attention is a soft look-up: each query takes an average of the values, weighted by how well it
matches their keys. A mask hides keys from a query, by giving them a score of minus infinity.
"""

from __future__ import annotations

import math

from edutensor.arrays import dtypes, strides
from edutensor.nn import errors
from edutensor.nn.regularization import dropout
from edutensor.nn.shapes import device_arange
from edutensor.ops.errors import check_floating
from edutensor.ops.selection import where
from edutensor.tensors.core import Tensor


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Tensor:
    """`softmax(query @ key.mT / √width) @ value`, for tensors of shape `(..., length, width)`.

    A bool mask is True where a query may look, and a float mask is added to the scores. With
    `is_causal`, query i sees the keys up to i. A query that sees no key gives zeros.
    """
    _check(query, key, value, attn_mask, is_causal)
    device, wide = query.device, dtypes.working(query.dtype)
    q, k, v = (x._convert(device, wide, "precision") for x in (query, key, value))
    scores = (q * (1 / math.sqrt(q.shape[-1] or 1) if scale is None else scale)) @ k.mT
    if is_causal:
        steps = Tensor._wrap(device_arange(max(scores.shape[-2:]), device))
        scores = where(steps[: q.shape[-2], None] >= steps[: k.shape[-2]], scores, -math.inf)
    weights = scores.softmax(-1) if attn_mask is None else masked_softmax(scores, attn_mask)
    return (dropout(weights, dropout_p) @ v)._convert(device, query.dtype, "precision")


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    if not strides.stretches_to(mask.shape, scores.shape):
        raise errors.ShapeError(
            f"attn_mask has shape {tuple(mask.shape)}, which does not broadcast to the scores' "
            f"{tuple(scores.shape)}. Its last two axes are the queries and the keys."
        )
    scores = where(mask, scores, -math.inf) if mask.dtype is dtypes.bool_ else scores + mask
    all_masked = (scores == -math.inf).all(
        -1, keepdim=True
    )  # softmax would make 0 / 0 of such a row
    return where(all_masked, 0, where(all_masked, 0, scores).softmax(-1))


def _check(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, is_causal: bool) -> None:
    name = "scaled_dot_product_attention"
    errors.check_tensors(name, query=query, attn_mask=mask)
    errors.check_alike(name, query=query, key=key, value=value)
    check_floating(name, query)
    shapes = [tuple(x.shape) for x in (query, key, value)]
    if (
        min(map(len, shapes)) < 2
        or shapes[0][-1] != shapes[1][-1]
        or shapes[1][-2] != shapes[2][-2]
    ):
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
