"""Sizes, times and counts in words, spelled the same way in every summary and view."""


def size_text(nbytes: float) -> str:
    """A number of bytes, to about three digits: `512 B`, `1.5 KiB`, `784 KiB`."""
    if abs(nbytes) < 1024:
        return f"{nbytes:.0f} B"
    for unit in ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB"):  # noqa: B007 - used after the loop
        nbytes /= 1024
        if abs(nbytes) < 1024:
            break
    return f"{_digits(nbytes)} {unit}"


def time_text(seconds: float) -> str:
    """A duration, to about three digits: `12.5 µs`, `3 ms`."""
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{_digits(seconds * scale)} {unit}"


def count(number: int, one: str, many: str = "") -> str:
    """A number with its noun: `1 kernel`, `2 kernels`, `3 copies`."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def table_text(rows: list[list[str]]) -> str:
    """Rows in columns: the first to the left, and the figures to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([label.ljust(first), *map(str.rjust, cells, widths)] for label, *cells in rows)
    return "\n".join(map("  ".join, lines))


def _digits(number: float) -> str:
    return f"{number:.0f}" if abs(number) >= 100 else f"{number:.3g}"
