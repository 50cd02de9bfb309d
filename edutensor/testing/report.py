"""What the kit found, as plain data that prints as a table in a terminal and in a notebook."""

from dataclasses import dataclass
from html import escape
from itertools import groupby
from textwrap import indent

from edutensor.testing.table import table


@dataclass(frozen=True)
class Failure:
    """The smallest case that the kit found to go wrong."""

    problem: str
    case: tuple[str, ...] = ()
    """The call and its arguments, or the steps that lead to the fault: one a line."""
    rows: tuple[tuple[str, str, str], ...] = ()
    """Where, what was expected there, and what was found."""
    hint: str = ""

    def __str__(self) -> str:
        side_by_side = table([("at", "expected", "actual"), *self.rows]) if self.rows else ""
        details = "\n".join(filter(None, [*self.case, indent(side_by_side, "  "), self.hint]))
        return f"{self.problem}\n{indent(details, '  ')}".rstrip()


@dataclass(frozen=True)
class Check:
    """One row of a report. A check stops at its first failure."""

    name: str
    cases: int
    """How many were tried."""
    failure: Failure | None = None
    note: str = ""

    @property
    def result(self) -> str:
        """One of "passed", "FAILED" and "not run"."""
        return "FAILED" if self.failure else "passed" if self.cases else "not run"


@dataclass(frozen=True, repr=False)
class Report:
    """The checks of one device. It is true if the device passed, so it can be asserted."""

    device: str
    checks: tuple[Check, ...]

    @property
    def failures(self) -> dict[str, Failure]:
        """The smallest failing case of each check that failed, by the check's name."""
        return {check.name: check.failure for check in self.checks if check.failure}

    @property
    def passed(self) -> bool:
        """Whether some check ran, and none failed."""
        return not self.failures and any(check.cases for check in self.checks)

    def __bool__(self) -> bool:
        return self.passed

    def assert_passed(self) -> None:
        """Raise an `AssertionError` that shows every failure, unless the device passed."""
        __tracebackhide__ = True  # pytest and IPython then point at the caller
        if not self.passed:
            raise AssertionError("\n\n".join([self._verdict(), *self._details()]))

    def _verdict(self) -> str:
        ran = sum(check.cases > 0 for check in self.checks)
        if self.failures:
            return (
                f"{self.device} FAILED {len(self.failures)} of {ran}: {', '.join(self.failures)}."
            )
        if not ran:
            return f"{self.device} was not checked: none of the chosen checks could run."
        cases = sum(check.cases for check in self.checks)
        verdict = f"{self.device} passed {ran} of {ran} checks. Cases tried: {cases:,}."
        out_of_memory = any(check.cases and check.note for check in self.checks)
        return verdict + (" It had no room for the others." if out_of_memory else "")

    def _details(self) -> list[str]:
        return [f"FAILED {name}: {failure}" for name, failure in self.failures.items()]

    def __repr__(self) -> str:
        rows = [(c.name, f"{c.cases:>5}", c.result, c.note) for c in self.checks]
        overview = table([("check", "cases", "result", ""), *rows])
        return "\n\n".join([overview, *self._details(), self._verdict()])

    def _repr_html_(self) -> str:
        rows = [_row("th", "part", "cases", "checks")]
        for part, group in groupby(self.checks, lambda check: check.name.split()[0]):
            checks = list(group)
            cases = sum(check.cases for check in checks)
            badges = " ".join(map(_badge, checks))
            if not cases and len(notes := {check.note for check in checks}) == 1:
                badges = f"not run: {escape(notes.pop())}"
            rows.append(_row("td", f"<b>{escape(part)}</b>", f"{cases:,}", badges))
        details = [
            f"<details{' open' if i == 0 else ''}><summary><b>✗ {escape(name)}</b></summary>"
            '<pre style="white-space:pre-wrap;margin:4px 18px">'
            f"{escape(str(failure))}</pre></details>"
            for i, (name, failure) in enumerate(self.failures.items())
        ]
        return (
            f'<div style="max-width:60em"><p><b>{escape(self._verdict())}</b></p>'
            f'<table style="margin:0 0 1em;table-layout:auto">{"".join(rows)}</table>'
            f"{''.join(details)}</div>"
        )


def _row(tag: str, *cells: str) -> str:
    style = "vertical-align:baseline;padding:2px 8px;text-align:"
    aligned = zip(cells, ("left", "right", "left"), strict=True)
    return (
        "<tr>" + "".join(f'<{tag} style="{style}{to}">{x}</{tag}>' for x, to in aligned) + "</tr>"
    )


def _badge(check: Check) -> str:
    """A symbol repeats what the colour shows, and both are legible on light and dark pages."""
    sign, colours = {
        "passed": ("✓", "background:#0072b226"),
        "FAILED": ("✗", "background:#b84a00;color:white;font-weight:bold"),
        "not run": ("–", "opacity:.65"),
    }[check.result]
    text = f"{sign} {check.name.partition(' ')[2] or check.name}"
    if check.cases and check.note:
        text += f" ({check.note})"
    title = escape(f"{check.result}: {check.note or f'{check.cases} cases'}")
    style = f"display:inline-block;padding:1px 6px;margin:1px;border-radius:4px;{colours}"
    return f'<span title="{title}" style="{style}">{escape(text)}</span>'
