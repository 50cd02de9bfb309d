"""A tensor in a notebook: a card with its shape, dtype, device, strides and some of its values.

It names no colour but see-through grey, so it suits any theme, light or dark.
"""

from __future__ import annotations

import html
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.ops import Tensor
from edutensor.ops.printing import Excerpt, excerpt_of, history_notes, place_in

_CARD = (
    "display:inline-block;max-width:100%;box-sizing:border-box;overflow-x:auto;padding:6px 10px;"
    "border:1px solid #8886;border-radius:6px;font:13px/1.5 ui-monospace,Menlo,Consolas,monospace"
)
_TABLE = "margin:4px 0 0;font:inherit;text-align:right"
_CELL = "padding:0 .5em;white-space:nowrap"
_CHIP = "padding:1px 6px;border-radius:4px;background:#8883;white-space:nowrap"


def _faint(text: object) -> str:
    return f'<span style="opacity:.7">{html.escape(str(text))}</span>'


def _index(text: object) -> str:
    return f'<th style="{_CELL};font-weight:400;opacity:.7">{text}</th>'


def _matrix(excerpt: Excerpt, cells: NDArray[Any], label: str) -> str:
    """A table with a heading of column numbers, and each row behind its own number."""
    *others, columns = excerpt.positions
    numbers = "".join(_index("…" if n is None else n) for n in columns)
    rows, body = others[-1] if others else [0], ""
    for number, row in zip(rows, place_in(rows), strict=True):
        texts = [
            "⋮" if row is None else "…" if column is None else np.atleast_2d(cells)[row, column]
            for column in place_in(columns)
        ]
        start = _index(number if others and number is not None else "")
        values = "".join(f'<td style="{_CELL}">{text}</td>' for text in texts)
        body += f"<tr>{start}{values}</tr>"
    head = f"<thead><tr>{_index(label)}{numbers}</tr></thead>"
    return f'<table style="{_TABLE}">{head}<tbody>{body}</tbody></table>'


def _values_as_html(x: Tensor, label: str = "") -> str:
    if x.is_meta or not x.numel():
        lacking = "values" if x.is_meta else "elements"
        return f"<div>{_faint(f'{label} (no {lacking})'.strip())}</div>"
    # The last two axes make a table. Further axes make several, up to four.
    limits = [*[1] * x.ndim, 4 if math.prod(x.shape[-2:]) <= 40 else 1, 8, 8][3:]
    excerpt = excerpt_of(x, [min(pair) for pair in zip(x.shape, limits, strict=True)])
    if not x.ndim:
        return f"<div>{excerpt.cells}</div>"
    if x.ndim <= 2:
        return _matrix(excerpt, excerpt.cells, label)
    shown = [n for n in excerpt.positions[-3] if n is not None]
    matrices = excerpt.cells.reshape(-1, *excerpt.cells.shape[-2:])
    tables = "".join(
        _matrix(excerpt, cells, str([0] * (x.ndim - 3) + [n]))
        for n, cells in zip(shown, matrices, strict=True)
    )
    total = math.prod(x.shape[:-2])
    note = f"<div>{_faint(f'{len(shown)} of {total:,} matrices')}</div>" * (len(shown) < total)
    return f'<div style="display:flex;flex-wrap:wrap;gap:0 1.5em">{tables}</div>{note}'


def as_card(x: Tensor) -> str:
    """What the tensor is, where it is, how it lies in memory, and some of its values."""
    if parts := x._parts():
        title, facts = "Tensor", [x.layout.name, f"{len(parts['values']):,} entries"]
        values = "".join(_values_as_html(part, name) for name, part in parts.items())
    else:
        title, values = type(x).__name__, _values_as_html(x)
        facts = [f"strides {x.stride()}", f"offset {x.storage_offset():,}"]
        facts += ["not contiguous"] * (not x.is_contiguous())
    chips = [f"shape {tuple(x.shape)}", x.dtype.name, str(x.device)]
    heading = " ".join(f'<span style="{_CHIP}">{html.escape(chip)}</span>' for chip in chips)
    return (
        f'<div style="{_CARD}"><div><b>{html.escape(title)}</b> {heading}</div>'
        f"<div>{_faint(' · '.join(facts + history_notes(x)))}</div>{values}</div>"
    )
