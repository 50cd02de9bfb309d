"""Numbers and small arrays as short text, spelled the same way in every picture."""

from collections.abc import Sequence


def number(value: float) -> str:
    """To four digits, which is enough to follow by hand and the same on every device."""
    return f"{value + 0.0:.4g}" if isinstance(value, float) else str(value)


def nested(values: Sequence[float], shape: Sequence[int]) -> str:
    """Elements, given row by row, as nested lists on one line."""
    if not shape:
        return number(values[0])
    if not values:
        return "[]"
    size = len(values) // shape[0]
    rows = (nested(values[at : at + size], shape[1:]) for at in range(0, len(values), size))
    return f"[{', '.join(rows)}]"


def aligned(values: Sequence[float], shape: Sequence[int]) -> list[str]:
    """The same as lines, one for each row of a matrix, with the columns lined up."""
    if len(shape) != 2 or not values:
        return [nested(values, shape)]
    cells = list(map(number, values))
    cells = [cell.rjust(max(map(len, cells))) for cell in cells]
    return [f"[{' '.join(cells[at : at + shape[1]])}]" for at in range(0, len(cells), shape[1])]


def listed(words: Sequence[str], most: int = 4) -> str:
    """`a`, `a and b`, `a, b and c`, and past `most` of them `a, b, c and 9 more`."""
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
