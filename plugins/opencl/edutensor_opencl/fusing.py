"""Launching a formula: as a kernel of its own, or as the end of a matmul kernel."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, cast

import numpy as np

from edutensor.plugin import Formula, Operand, Term, View
from edutensor_opencl import matmul
from edutensor_opencl.fused_text import FusedText
from edutensor_opencl.products import Epilogue
from edutensor_opencl.programs import Launcher
from edutensor_opencl.sources import ProgramSource
from edutensor_opencl.walks import PLANS_KEPT, contiguous_strides, work_items_for

_FLOAT = np.dtype(np.float32)


def fused(
    launcher: Launcher,
    formula: Formula,
    outs: Sequence[View],
    inputs: Sequence[Operand],
    method: str,
) -> None:
    """`method` is that of a product."""
    text, code = _written(formula, tuple(map(_layout, outs)), tuple(map(_layout, inputs)))
    shape, read = outs[0].shape, inputs[2:] if text.has_product else inputs
    views = [*outs, *(x for x in read if isinstance(x, View))]
    places = tuple(part for view in views for part in (view.buffer, view.offset))
    if not text.has_product:
        work_items = work_items_for(launcher.gpu, math.prod(shape))
        if text.reductions:
            rows = math.prod(shape[:-1])
            work_items = rows * text.team if launcher.gpu else min(rows, work_items)
        source = ProgramSource(("fused.cl",), generated=code)
        launcher.launch(source, "fused", _FLOAT, work_items, text.axes[-1].size, *places)
        return

    a, b, *others = cast(Sequence[View], inputs)
    if method == "tuned" and matmul.is_by_sums(launcher.gpu, a, b):  # which have no epilogue
        with launcher.scratch(_FLOAT, shape) as product:
            matmul.matmul(launcher, product, a, b)
            rest = formula._replace(terms=(Term("copy", ("x0",)), *formula.terms[1:]))
            fused(launcher, rest, outs, [product, np.float32(0), *others], method)
        return
    nowhere = View(None, _FLOAT, shape, contiguous_strides(shape), 0)
    matmul.matmul(launcher, nowhere, a, b, method, Epilogue(code, places))


def _layout(x: Operand) -> View | bytes:
    """All that a kernel's text depends on. As numbers, 0 and -0 would be taken for one another."""
    return View(None, x.dtype, x.shape, x.strides, 0) if isinstance(x, View) else x.tobytes()


@lru_cache(PLANS_KEPT)
def _written(formula: Formula, outs: Any, inputs: Any) -> tuple[FusedText, str]:
    """A replay binds a launch again whenever it gets another batch, but the text stays."""
    operands = [x if isinstance(x, View) else np.frombuffer(x, _FLOAT)[0] for x in inputs]
    text = FusedText(formula, outs, operands)
    return text, str(text)
