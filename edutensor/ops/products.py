"""Sums of products over named axes. Each comes down to one batched matrix product for each pair."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from string import ascii_letters
from typing import Any

from edutensor.core import dtypes
from edutensor.core.array import axis_of
from edutensor.core.dtypes import Number
from edutensor.ops import Tensor, errors
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.rearranging import broadcast_tensors, diagonal
from edutensor.ops.subclasses import overridable

_Label = str | int  # a letter, or the place of an axis under "...", counted back from its end
_Term = tuple[Tensor, list[_Label]]


@overridable
def einsum(equation: str, *operands: Any) -> Tensor:
    """Multiply along axes of one letter, and sum over letters that the result lacks.

    `"ik,kj->ij"` is a matrix product, `"ii->"` a trace, and `...` stands for any other axes.
    """
    together = len(operands) == 1 and isinstance(operands[0], list | tuple)
    errors.check_tensor_list("einsum", tensors := operands[0] if together else operands)
    inputs, result = _parsed(equation, tensors)
    _check_sizes(equation, list(zip(tensors, inputs, strict=True)))
    term, *others = map(_without_repeats, tensors, inputs)
    for number, other in enumerate(others, 2):
        term = _contracted(term, other, {*result, *(x for later in inputs[number:] for x in later)})
    x, labels = _summed(term, set(result))
    return x.permute([labels.index(label) for label in result])


def _parsed(equation: str, tensors: Sequence[Tensor]) -> tuple[list[list[_Label]], list[_Label]]:
    """The labels of each operand's axes, and of the result's."""
    if not isinstance(equation, str):
        raise TypeError("einsum takes its equation first, as in einsum('ik,kj->ij', a, b).")
    left, arrow, right = equation.replace(" ", "").partition("->")
    if len(terms := left.split(",")) != len(tensors):
        raise RuntimeError(f"{equation!r} names {len(terms)} operands, but got {len(tensors)}.")
    for term in (*terms, right):
        if not re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term):
            raise RuntimeError(f"{term!r} in {equation!r} may hold only letters, and '...' once.")
    inputs = []
    for term, x in zip(terms, tensors, strict=True):
        inputs.append(_labels(term, x.ndim - len(term.replace(".", ""))))
        if len(inputs[-1]) != x.ndim:
            raise RuntimeError(
                f"{term!r} in {equation!r} needs a letter for each axis of shape {tuple(x.shape)}."
            )
    if not arrow:
        right = "..." + "".join(sorted(x for x in ascii_letters if left.count(x) == 1))
    named = right.replace(".", "")
    if len(set(named)) < len(named) or not set(named) <= set(left):
        raise RuntimeError(
            f"The result in {equation!r} may use each of the operands' letters once."
        )
    unnamed = {label for labels in inputs for label in labels if isinstance(label, int)}
    return inputs, _labels(right, len(unnamed))


def _labels(term: str, unnamed: int) -> list[_Label]:
    before, dots, after = term.partition("...")
    return [*before, *range(-unnamed if dots else 0, 0), *after]


def _check_sizes(equation: str, terms: list[_Term]) -> None:
    sizes: dict[_Label, int] = {}
    for x, labels in terms:
        own = dict(zip(labels, x.shape, strict=True))
        for label, size in zip(labels, x.shape, strict=True):
            other = own[label] if size == 1 or own[label] != size else sizes.setdefault(label, size)
            if other != size:
                raise RuntimeError(
                    f"In {equation!r}, {label if isinstance(label, str) else '...'!r} stands for "
                    f"axes of {other} and of {size}, which must agree. The shapes are "
                    f"{[tuple(x.shape) for x, _ in terms]}."
                )


def _without_repeats(x: Tensor, labels: list[_Label]) -> _Term:
    """Two axes of one label are read along their diagonal."""
    for first, label in enumerate(labels):
        if label in labels[first + 1 :]:
            second = labels.index(label, first + 1)
            rest = [each for axis, each in enumerate(labels) if axis not in (first, second)]
            return _without_repeats(diagonal(x, 0, first, second), [*rest, label])
    return x, labels


def _summed(term: _Term, kept: set[_Label]) -> _Term:
    x, labels = term
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    return x.sum(axes) if axes else x, [label for label in labels if label in kept]


def _contracted(left: _Term, right: _Term, needed: set[_Label]) -> _Term:
    """The product of two terms, summed over the labels that nothing after them needs."""
    (a, of_a), (b, of_b) = _summed(left, needed | {*right[1]}), _summed(right, needed | {*left[1]})
    pairs = [*zip(of_a, a.shape, strict=True), *zip(of_b, b.shape, strict=True)]
    sizes = dict(pairs) | {label: size for label, size in pairs if size != 1}
    batch = [label for label in of_a if label in of_b and label in needed]
    inner = [label for label in of_a if label in of_b and label not in needed]
    rows, columns = [x for x in of_a if x not in of_b], [x for x in of_b if x not in of_a]

    def matrices(x: Tensor, labels: list[_Label], *groups: list[_Label]) -> Tensor:
        order = [label for group in groups for label in group]
        x = x.permute([labels.index(label) for label in order]).expand([sizes[n] for n in order])
        return x.reshape([math.prod(sizes[label] for label in group) for group in groups])

    a, b = matrices(a, of_a, batch, rows, inner), matrices(b, of_b, batch, inner, columns)
    labels = batch + rows + columns
    return (a @ b if inner else a * b).reshape([sizes[label] for label in labels]), labels


@checks_arguments
def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Sequence[int]] = 2) -> Tensor:
    """Multiply and sum over the last `dims` axes of `a` and the first of `b`, or listed pairs."""
    if isinstance(dims, int) and not 0 <= dims <= min(a.ndim, b.ndim):
        raise RuntimeError(f"Tensors of {a.ndim} and {b.ndim} axes cannot share {dims} of them.")
    pairs = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    if len(pairs) != 2 or len(pairs[0]) != len(pairs[1]):
        raise RuntimeError(f"dims lists as many axes of a as of b, as in ([1], [0]), not {dims}.")
    left, right = ascii_letters[: a.ndim], list(ascii_letters[a.ndim : a.ndim + b.ndim])
    for of_a, of_b in zip(*pairs, strict=True):
        right[axis_of(of_b, b.ndim)] = left[axis_of(of_a, a.ndim)]
    return einsum(f"{left},{''.join(right)}", a, b)


@checks_arguments
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    if (input.ndim, vec.ndim) != (2, 1):
        raise RuntimeError(
            f"mv takes a matrix and a vector, not shapes {tuple(input.shape)} and "
            f"{tuple(vec.shape)}. matmul is the general form."
        )
    return input @ vec


def _plus(input: Tensor, product: Tensor, beta: Number, alpha: Number) -> Tensor:
    if input.dtype is not product.dtype:
        raise RuntimeError(
            f"The input is {input.dtype.name} and the matrices are {product.dtype.name}, but all "
            f"must have one dtype. Convert it: input.to('{product.dtype.name}')."
        )
    if not product.dtype.is_floating_point:  # the factors take the tensors' dtype
        beta, alpha = int(beta), int(alpha)
    start = input.expand(product.shape)
    if beta == 0:  # then not even a NaN in it counts
        start = start.masked_fill(start.new_ones((), dtype=dtypes.bool_), 0)
    return (start if beta == 1 else start * beta).add(product, alpha=alpha)


@checks_arguments
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`."""
    return _plus(input, mat1.mm(mat2), beta, alpha)


@checks_arguments
def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2)`."""
    return _plus(input, batch1.bmm(batch2), beta, alpha)


@checks_arguments
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross products of vectors of three elements, by default along the first such axis."""
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else -1
    if input.ndim != other.ndim or not input.size(dim) == other.size(dim) == 3:
        raise RuntimeError(
            f"cross needs equally many axes, and 3 elements along axis {dim}, but the shapes are "
            f"{tuple(input.shape)} and {tuple(other.shape)}."
        )
    a, b = broadcast_tensors(input, other)
    return (a * b.roll(-1, dim) - a.roll(-1, dim) * b).roll(-1, dim)


@checks_arguments
def cross_of_rows(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """`cross`, by default along the last axis."""
    return cross(input, other, dim)
