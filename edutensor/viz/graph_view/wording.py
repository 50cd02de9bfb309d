"""What boxes and tensors are called, on the picture and in its sentences."""

from collections import Counter
from math import prod
from typing import NamedTuple

from edutensor.recording.log import Call, Log, Source, TensorInfo
from edutensor.recording.units import count
from edutensor.viz.captions.numerals import aligned, listed, nested
from edutensor.viz.captions.tensor_facts import norm, not_finite
from edutensor.viz.graph_view.boxes import Box, Diagram

_LONGEST_VALUE = 26
_LONGEST_CODE = 28


class BoxText(NamedTuple):
    """The words on a box: `name = op` and a small `aside` above, and `content` below. That is the
    values if they are known, and else the shape and dtype."""

    name: str
    op: str
    aside: str
    content: str


def box_text(diagram: Diagram, box: Box) -> BoxText:
    log, tensor = diagram.log, diagram.tensor(box)
    op = op_name(box)
    if arguments := scalar_call(log, box):
        op += f"({', '.join(a if isinstance(a, str) else '·' for a in arguments)})"
    if tensor is None:
        return BoxText("", op, "", "failed" if box.error else "")
    if box.is_bundle:
        return BoxText(count(len(box.others) + 1, "tensor"), "", "", f"{kind(tensor)}, …")
    name = tensor.name or ("" if op else nameless(tensor, box))
    if box.has_many:
        name = (
            f"{name} and {len(box.others):,} more" if name else f"{len(box.others) + 1:,} tensors"
        )
    elif name and box.others:
        name = ", ".join([name, *(log.tensors[other].name or "_" for other in box.others[:2])])
    if value := short_value(tensor):
        return BoxText(name, op, kind(tensor), value)
    content = " with ".join(filter(None, [kind(tensor), not_finite(tensor)]))
    return BoxText(name, op, parameter_count(log, box), content)


def scalar_call(log: Log, box: Box) -> tuple[int | str, ...]:
    """The arguments of an op like `pow(x, 2)`. A list of dims and flags would say too little."""
    if not (box.op and box.events):
        return ()
    *casts, last = (log.events[event] for event in box.events)
    if box.call and (last.name != box.op or any(cast.name != "to" for cast in casts)):
        return ()
    # An operand may have been promoted first, and is then named for what it was.
    before = {cast.outputs[0]: cast.inputs[0] for cast in casts if cast.outputs and cast.inputs}
    arguments = tuple(a if isinstance(a, str) else before.get(a, a) for a in last.arguments)
    scalars = [a for a in arguments if isinstance(a, str) and a[:1] != "(" and len(a) < 10]
    return arguments if len(arguments) == 2 and scalars else ()


def nameless(tensor: TensorInfo, home: Box | None) -> str:
    if tensor.maker is not None and not tensor.role and home and not home.events:
        return "input"  # made outside the module that is open
    return tensor.role or ("leaf" if tensor.requires_grad else "constant")


def parameter_count(log: Log, box: Box) -> str:
    held = (log.tensors[tensor] for tensor in box.held)
    size = sum(prod(tensor.shape) for tensor in held if tensor.role == "parameter")
    return count(size, "parameter") if size else ""


def kind(tensor: TensorInfo) -> str:
    layout = "" if tensor.layout == "strided" else f" {tensor.layout}"
    return f"{tensor.shape} {tensor.dtype}{layout}"


def short_value(tensor: TensorInfo) -> str:
    """The elements, or as many as fit in a box. Empty if there are many, or none is known."""
    if tensor.values is None:
        return ""
    text = nested(tensor.values, tensor.shape)
    if len(text) <= _LONGEST_VALUE:
        return text
    return text[:_LONGEST_VALUE].rpartition(" ")[0] + " …" if len(tensor.values) <= 6 else ""


def whole_value(tensor: TensorInfo) -> str:
    """The elements, if all of them fit in a sentence."""
    text = short_value(tensor)
    return "" if text.endswith("…") else text


def amount(tensor: TensorInfo) -> str:
    """A gradient on its box: its numbers, or their norm, or else a sign that it is there."""
    size = norm(tensor)
    brief = "✓" if size is None else f"norm {size:.2g}"
    return short_value(tensor) or not_finite(tensor) or brief


def written_out(title: str, tensor: TensorInfo) -> list[str]:
    """All recorded elements of a tensor, under a title."""
    if tensor.values is None:
        return [f"{title}: {kind(tensor)}"]
    rows = aligned(tensor.values, tensor.shape)
    return [f"{title} = {rows[0]}"] if len(rows) == 1 else [f"{title} =", *(f" {r}" for r in rows)]


def code(source: Source, log: Log) -> str:
    """The sub-expression itself, if it is short."""
    for listing in log.listings:
        if listing.file == source.file and 0 < source.line == source.end_line <= len(listing.lines):
            text = listing.lines[source.line - 1][source.column : source.end_column]
            return text if len(text) <= _LONGEST_CODE else ""
    return ""


def tensor_name(diagram: Diagram, tensor: int) -> str:
    """A tensor in a sentence: its variable, or else the code or the op that made it."""
    tensor = diagram.outline.originals.get(tensor, tensor)
    info, home = diagram.log.tensors[tensor], diagram.tensor_boxes.get(tensor)
    if home and home.is_bundle:
        return count(len(home.others) + 1, "tensor")
    if home and home.has_many and not (info.name and tensor == home.result):
        return f"the results of {op_name(home)}"
    if info.name:
        return info.name
    if home is None or not home.op:
        word = nameless(info, home)
        return f"{'an' if word[0] in 'io' else 'a'} {word}"
    alone = sum(box.source == home.source for box in diagram.boxes) == 1
    text = code(home.source, diagram.log) if home.source and alone else ""
    return f"“{text}”" if text else f"the result of {op_name(home)}"


def op_name(box: Box) -> str:
    return call_name(box.call) if box.call else box.op


def call_name(call: Call) -> str:
    is_plain = call.path.lower() in ("", call.name.lower())
    return call.name if is_plain else f"{call.name} ({call.path})"


def names(diagram: Diagram, tensors: list[int]) -> str:
    words = Counter(tensor_name(diagram, tensor) for tensor in dict.fromkeys(tensors))
    return listed([_several(word, times) for word, times in words.items()])


def _several(word: str, times: int) -> str:
    """`2 constants`, and not `a constant and a constant`."""
    plurals = {"a constant": "constants", "a leaf": "leaves", "an input": "inputs"}
    if times == 1:
        return word
    return f"{times} {plurals[word]}" if word in plurals else f"{word} ({times} of them)"


def inside(log: Log, box: Box) -> list[str]:
    """What a folded box hides."""
    if not box.call:
        return []
    ops = Counter(log.events[event].name for event in box.events)
    lines = ["ops: " + ", ".join(op + (f" ×{n}" if n > 1 else "") for op, n in ops.items())]
    held = [log.tensors[tensor] for tensor in box.held]
    return lines + [f"{t.name or t.role}: {kind(t)}" for t in held[:24] if t.role]


def hover(diagram: Diagram, box: Box) -> str:
    log, tensor = diagram.log, diagram.tensor(box)
    lines = []
    if tensor:
        lines = [f"{tensor.name or 'unnamed'}: {kind(tensor)} on {tensor.device}"]
        lines += aligned(tensor.values, tensor.shape) if tensor.values is not None else []
        lines += [
            f"requires_grad={tensor.requires_grad}" + (f", cut by {box.cut}" if box.cut else "")
        ]
    if box.op and box.events and not box.call:
        arguments = log.events[box.events[0]].arguments
        words = [a if isinstance(a, str) else log.tensors[a].name or "·" for a in arguments]
        lines.append(f"{box.op}({', '.join(words)})")
    if box.source:
        lines.append(f"{box.source}: {box.source.text}")
    return "\n".join([*lines, *inside(log, box), box.error]).strip()
