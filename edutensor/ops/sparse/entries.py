"""The arithmetic of lists of entries, in gathers and scatter-adds.

So it runs on the entries' own device, has gradients, and takes memory for the entries alone,
however large the shape is. Only sorting uses the host.
"""

import numpy as np

from edutensor.core import dtypes, launch
from edutensor.ops import Tensor
from edutensor.ops.gathering import GATHER, SCATTER_ADD
from edutensor.ops.operands import uploaded


def summed_at(values: Tensor, places: Tensor, length: int) -> Tensor:
    """A vector in which each place holds the sum of the values that name it."""
    if values.dtype is dtypes.bool_:
        return summed_at(values.long(), places, length).bool()
    return SCATTER_ADD(values, places, 0, (length,))


def merged(indices: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """The entries in order, with those for one place added up."""
    coordinates = launch.download(indices._array, "sorting")
    order = np.lexsort(coordinates[::-1])
    is_first = np.diff(coordinates[:, order], prepend=-1).any(0)
    places = np.empty(len(order), np.int64)
    places[order] = is_first.cumsum() - 1
    distinct = uploaded(coordinates[:, order[is_first]], indices, "sorting")
    return distinct, summed_at(values, uploaded(places, indices, "sorting"), distinct.shape[1])


def _counts_up_to(places: Tensor, length: int) -> Tensor:
    """For each position, how many of the places are at it or before it."""
    one = Tensor(launch.full((), 1, dtypes.int64, places.device))
    totals, reach = summed_at(one.expand(places.shape), places, length), 1
    while reach < length:  # a running sum, by doubling: each round adds what lies `reach` back
        totals[reach:].add_(totals[:-reach])
        reach *= 2
    return totals


def starts_from_rows(rows: Tensor, count: int) -> Tensor:
    """Where each row's entries start, and at the end their number: CSR's `crow_indices`."""
    return _counts_up_to(rows + 1, count + 1)


def rows_from_starts(starts: Tensor, count: int) -> Tensor:
    """Each entry's row: the number of rows that have ended before it."""
    return _counts_up_to(starts[1:], count + 1)[:count]


def product(rows: Tensor, columns: Tensor, values: Tensor, dense: Tensor, height: int) -> Tensor:
    """An entry at (i, j) adds its value times row j of `dense` to row i of the result."""
    shape = (len(values), dense.shape[1])
    terms = GATHER(dense, columns.unsqueeze(1).expand(shape), 0) * values.unsqueeze(1)
    return SCATTER_ADD(terms, rows.unsqueeze(1).expand(shape), 0, (height, shape[1]))
