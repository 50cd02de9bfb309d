"""Reduces what a log says of the user's files to what its views show, since logs are shared.

It keeps the statements that caused an event, without comments, and names files without their
folders. Lines and columns stay where they were. The text is scanned and not parsed, because a
stored recording holds only fragments of a file.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from edutensor.recording.keepers import LEAK_TURNS, surviving_results
from edutensor.recording.log import Listing, Log, Source

_GAP = 2
"""The graph view fills a gap of up to this many lines between two recorded ones."""

_TABLES = ("events", "calls", "passes", "moves", "refusals", "accesses")  # these have a source
_TOKEN = re.compile(
    r"#[^\n]*|\w*(?:(\"{3}|'{3})(?:\\.|[^\\])*?(?:\1|\Z)|([\"'])(?:\\.|[^\\\n])*?\2)|:=|\w+|\S",
    re.DOTALL,
)
_COMPOUND = r"\s*(?:if|elif|else|for|while|with|try|except|finally|def|class|async|match|case)\b"
_HEADER = re.compile(rf"({_COMPOUND}[^\"'#;]*:)\s*(#.*)?")  # one that holds no string
_CELL = re.compile(r"\d+\.py|<?ipython-input-.*")  # named after a hash of the whole cell
_FOLDERS = re.compile(
    r"""(?<=['"])(?:~|\.{0,2}|[A-Za-z]:)[/\\](?:[^'"\n]*[/\\])?(?=[^'"\n/\\]+[/\\]*['"])  # quoted
    | (?<=['"])(?=\w)[^'"\n]*[/\\](?=[^'"\n/\\]+\.[A-Za-z]\w*['"])  # quoted and relative
    | (?<![\w.)\]/\\<])(?:~|\.{0,2}|\w+:)[/\\]+(?:[^\s'"/\\]+(?:\ [\w-]+){0,3}[/\\]+)*(?=[\w.])
    """,
    re.VERBOSE,
)
_QUOTED_CODE = re.compile(r"(line \d+[^`\n]* \(`|File \".*\", line \d+.*\n +)(.*?)(`\)|$)", re.M)

Places = Iterator[tuple[int, int, str]]
"""Characters, each with its line and column."""


def trimmed(log: Log) -> Log:
    """The log with no more of the user's files than the views show. Trimming twice is harmless."""
    found = {id(x.source): x.source for table in _TABLES for x in getattr(log, table) if x.source}
    by_file = defaultdict(list)
    for source in found.values():
        by_file[source.file].append(source)
    stores = [source for source, kept in surviving_results(log).items() if len(kept) >= LEAK_TURNS]
    texts = {listing.file: listing.lines for listing in log.listings}
    listings: dict[str, tuple[str, ...]] = {}
    for file, sources in by_file.items():
        base, copies = re.split(r"[/\\]", sources[0].script or file)[-1], 1
        name = base = "cell" if not sources[0].script and _CELL.fullmatch(base) else base
        while name in listings:
            name = f"{base} ({(copies := copies + 1)})"
        shown = sources + [store for store in stores if store.file == file]
        lines = listings[name] = _excerpt(texts.get(file, ()), shown)
        for old in sources:
            text = "".join(lines[old.line - 1 : old.line]).strip()
            new = replace(old, file=name, text=text, script=old.script and name)
            found[id(old)] = old if new == old else new

    def entry(old: Any) -> Any:
        changes: dict[str, Any] = {}
        if old.source and found[id(old.source)] is not old.source:
            changes["source"] = found[id(old.source)]
        if getattr(old, "error", ""):
            changes["error"] = _message(old.error)
        arguments = getattr(old, "arguments", ())
        shortened = tuple(without_folders(x) if isinstance(x, str) else x for x in arguments)
        if shortened != arguments:
            changes["arguments"] = shortened
        return replace(old, **changes) if changes else old

    tables: dict[str, Any] = {name: tuple(map(entry, getattr(log, name))) for name in _TABLES}
    kept = tuple(Listing(name, lines) for name, lines in listings.items() if lines)
    return replace(log, **tables, listings=kept, error=_message(log.error))


def without_folders(text: str) -> str:
    """The text, with each path in it shortened to its last name."""
    return _FOLDERS.sub("", text) if "/" in text or "\\" in text else text


def sole_statement(line: str) -> str:
    """A line without its comment. If it has several statements, we cannot tell which one ran."""
    code = "".join(character for _, _, character in _statement([line], 1, 1, 0)).strip()
    return code if line.strip().removeprefix(code).lstrip()[:1] in ("", "#") else "…"


def _message(error: str) -> str:
    """An error's message may name files, and quote their lines as a traceback does."""
    parts = _QUOTED_CODE.split(error)
    return "".join(
        sole_statement(part) if at % 4 == 2 else without_folders(part)
        for at, part in enumerate(parts)
    )


def _excerpt(lines: Sequence[str], sources: list[Source]) -> tuple[str, ...]:
    """The lines, with all but the statements of the sources left blank."""
    rows: dict[int, dict[int, str]] = defaultdict(dict)
    # An instruction that belongs to no code, such as the start of a file, has an empty span.
    spans = {(x.line, x.end_line, x.column) for x in sources if x.end_column or x.end_line > x.line}
    for span in spans:
        for number, column, character in _statement(lines, *span):
            rows[number][column] = character
    kept = {
        number: "".join(row.get(column, " ") for column in range(max(row) + 1)).rstrip("; \t")
        for number, row in rows.items()
    }
    numbers = sorted(number for number in kept if kept[number])
    # A gap keeps the headers of the blocks around the next statement, such as `with no_grad():`.
    for above, below in pairwise(numbers):
        indent = _indent(lines[below - 1])
        for number in range(below - 1, above, -1) if below - above <= _GAP + 1 else ():
            if (line := lines[number - 1]).strip() and _indent(line) < indent:
                indent, header = _indent(line), _HEADER.fullmatch(line.rstrip())
                kept[number] = header[1] if header else ""
    return tuple(kept.get(number, "") for number in range(1, max(numbers, default=0) + 1))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _statement(lines: Sequence[str], first: int, last: int, column: int) -> Places:
    """What some lines hold of the statement at a column of the first. A block ends at its colon."""
    text = "\n".join(line.rstrip() for line in lines[max(first - 1, 0) : last])
    tokens = list(_TOKEN.finditer(text))
    start, stop, depth, comments = 0, len(text), 0, set[int]()
    if any(x.start() < column < x.end() and "f" not in x[0][:2].lower() for x in tokens):
        start, tokens = column, list(_TOKEN.finditer(text, column))  # the line began in a string
    for token in tokens:
        depth = max(0, depth + (token[0] in "([{") - (token[0] in ")]}"))
        if token[0].startswith("#"):
            comments.update(range(*token.span()))
        elif token[0] == ";" or (
            token[0] == ":" and not depth and re.match(_COMPOUND, text[start:])
        ):
            if token.end() > column:
                stop = token.end()
                break
            start = token.end()
    at = 0
    for number, line in enumerate(text[:stop].split("\n"), first):
        for offset, character in enumerate(line):
            if at + offset >= start and at + offset not in comments:
                yield number, offset, character
        at += len(line) + 1
