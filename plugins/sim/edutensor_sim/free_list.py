"""The free list: an arena's holes, in a search tree that is ordered by address.

Each node knows the largest hole at or below it. So the lowest hole that fits is found on one way
down from the root, and not by trying every hole. The tree is a treap: nodes with a higher priority
lie nearer to the root, and as priorities are as good as random, its depth is about log n.
"""

from __future__ import annotations


class _Hole:
    def __init__(self, start: int, end: int) -> None:
        self.start, self.end = start, end
        self.priority = hash((start, end))
        self.left: _Hole | None = None
        self.right: _Hole | None = None
        self.largest = end - start

    def updated(self) -> _Hole:
        """This node, with `largest` made right again after a change to it or to its children."""
        self.largest = self.end - self.start
        for child in (self.left, self.right):
            if child and child.largest > self.largest:
                self.largest = child.largest
        return self


class FreeList:
    """Ranges of free addresses, of which no two touch."""

    def __init__(self) -> None:
        self._root: _Hole | None = None
        self.nbytes = 0

    def first_fit(self, size: int) -> int | None:
        """The start of the lowest hole of at least `size` bytes, if there is one."""
        hole = self._root
        while hole and hole.largest >= size:
            if hole.left and hole.left.largest >= size:
                hole = hole.left
            elif hole.end - hole.start >= size:
                return hole.start
            else:
                hole = hole.right
        return None

    def take(self, start: int, size: int) -> None:
        """Cut `size` bytes off the front of the hole at `start`."""
        self._root = _shrunk(self._root, start, size)
        self.nbytes -= size

    def add(self, start: int, size: int) -> None:
        """Add a hole, merged with the holes that it touches."""
        end = start + size
        low, high = _split(self._root, start)
        before, after = low, high
        while before and before.right:
            before = before.right
        while after and after.left:
            after = after.left
        if before and before.end == start:
            start = before.start
            low = _shrunk(low, before.start, before.end - before.start)
        if after and after.start == end:
            end = after.end
            high = _shrunk(high, after.start, after.end - after.start)
        self._root = _join(_join(low, _Hole(start, end)), high)
        self.nbytes += size


def _shrunk(tree: _Hole | None, start: int, size: int) -> _Hole | None:
    """The tree without the first `size` bytes of its hole at `start`."""
    assert tree is not None
    if start < tree.start:
        tree.left = _shrunk(tree.left, start, size)
    elif start > tree.start:
        tree.right = _shrunk(tree.right, start, size)
    elif start + size < tree.end:
        tree.start += size
    else:
        return _join(tree.left, tree.right)
    return tree.updated()


def _split(tree: _Hole | None, address: int) -> tuple[_Hole | None, _Hole | None]:
    """Two trees: of the holes below an address, and of the others."""
    if tree is None:
        return None, None
    if tree.start < address:
        tree.right, high = _split(tree.right, address)
        return tree.updated(), high
    low, tree.left = _split(tree.left, address)
    return low, tree.updated()


def _join(low: _Hole | None, high: _Hole | None) -> _Hole | None:
    """One tree from two, where all the holes of `low` lie below those of `high`."""
    if low is None or high is None:
        return low or high
    if low.priority > high.priority:
        low.right = _join(low.right, high)
        return low.updated()
    high.left = _join(low, high.left)
    return high.updated()
