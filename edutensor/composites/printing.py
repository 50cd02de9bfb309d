"""Changes how tensors are printed."""

from edutensor.tensors.display import PrintOptions, options

_PROFILES = {
    "default": PrintOptions(),
    "short": PrintOptions(precision=2, edgeitems=2),
    "full": PrintOptions(threshold=float("inf")),
}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set the digits, the size above which only the edges show, and so on, or pick a profile."""
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"profile is 'default', 'short' or 'full', not {profile!r}.")
    for name, count, least in (("precision", precision, 0), ("edgeitems", edgeitems, 1)):
        if count is not None and (not isinstance(count, int) or count < least):
            raise ValueError(f"{name} is a whole number from {least} on, not {count!r}.")
    given = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "linewidth": linewidth,
    }
    vars(options).update(vars(_PROFILES[profile]) if profile else {})
    vars(options).update({k: v for k, v in given.items() if v is not None}, sci_mode=sci_mode)
