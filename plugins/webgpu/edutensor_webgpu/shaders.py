"""Puts a shader's text together: a kernel from `wgsl/`, and the functions that reach its tensors.

WGSL has neither templates nor bytes. So every buffer is bound as an array of 32-bit words, and for
each view `x` this writes a `load_x` and a `store_x` that suit its dtype. A kernel calls those, and
reads its arguments from the struct `p`.
"""

from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

ARGUMENTS_SIZE = 16384
"""Bytes of the uniform buffer that a shader sees. Most of that is room for axes."""
_MOST_AXES = (ARGUMENTS_SIZE - 2048) // 32

_LOADS = {
    "float32": "bitcast<f32>({})",
    "float16": "from_float16({})",
    "bfloat16": "bitcast<f32>({} << 16u)",
    "int64": "{}",
    "int32": "long(bitcast<i32>({}))",
    "int16": "long(bitcast<i32>({} << 16u) >> 16u)",
    "int8": "long(bitcast<i32>({} << 24u) >> 24u)",
    "uint8": "Long({}, 0u)",
    "bool": "Long({}, 0u)",
    "uint32": "Long({}, 0u)",
}
_STORES = {
    "float32": "bitcast<u32>({})",
    "float16": "to_float16({})",
    "bfloat16": "to_bfloat16({})",
}


class Access(NamedTuple):
    """How a shader uses one view."""

    name: str
    dtype: str
    itemsize: int
    binding: int
    """Views of one buffer share a binding, since WebGPU forbids a second one beside a writer."""
    is_written: bool
    type: str
    """What the kernel sees an element as: "f32", "Long", or "u32" for an index."""


class Shader(NamedTuple):
    source: str
    entry_point: str
    writable: tuple[bool, ...]
    """For each buffer. They follow the arguments, which are binding 0."""


@cache
def read(name: str) -> str:
    return Path(__file__).with_name("wgsl").joinpath(f"{name}.wgsl").read_text("utf-8")


@lru_cache(4096)
def shader(
    files: tuple[str, ...], code: str, accesses: tuple[Access, ...], fields: tuple[str, ...]
) -> Shader:
    """The first file holds the kernel of its name. `code` has the functions that it leaves open."""
    lines = [
        f"struct Arguments {{ {', '.join(fields)}, axes: array<Axis, {_MOST_AXES}> }}",
        "@group(0) @binding(0) var<uniform> p: Arguments;",
    ]
    writable = []
    for binding in sorted({each.binding for each in accesses}):
        views = [each for each in accesses if each.binding == binding]
        written = [each for each in views if each.is_written]
        # Several work-items may write parts of one word. uint32 is for a kernel's own atomics.
        is_atomic = any(each.itemsize < 4 or each.dtype == "uint32" for each in written)
        words = f"{views[0].name}_words"
        lines.append(
            f"@group(0) @binding({binding + 1}) "
            f"var<storage, {'read_write' if written else 'read'}> "
            f"{words}: array<{'atomic<u32>' if is_atomic else 'u32'}>;"
        )
        lines += [_load(each, words, is_atomic) for each in views]
        lines += [_store(each, words, is_atomic) for each in written]
        writable.append(bool(written))
    kernel, *library = map(read, (*files, "walk", "ops", "dtypes", "longs"))
    source = "\n".join([code, kernel, *lines, "", *library]).lstrip()  # a timeline shows the start
    return Shader(source, files[0], tuple(writable))


def _load(x: Access, words: str, is_atomic: bool) -> str:
    def word(at: str) -> str:
        return f"atomicLoad(&{words}[{at}])" if is_atomic else f"{words}[{at}]"

    bits = f"Long({word('2u * at')}, {word('2u * at + 1u')})" if x.itemsize == 8 else word("at")
    if x.itemsize < 4:
        count, width = 4 // x.itemsize, 8 * x.itemsize
        bits = f"extractBits({word(f'at / {count}u')}, at % {count}u * {width}u, {width}u)"
    value = _LOADS[x.dtype].format(bits)
    if x.type == "u32":
        value = f"{value}.x"
    elif x.type == "f32" and "float" not in x.dtype:
        value = f"f32({bits})" if x.dtype in ("bool", "uint8") else f"float_of({value})"
    return f"fn load_{x.name}(at: u32) -> {x.type} {{ return {value}; }}"


def _store(x: Access, words: str, is_atomic: bool) -> str:
    def assign(at: str, bits: str) -> str:
        return f"atomicStore(&{words}[{at}], {bits});" if is_atomic else f"{words}[{at}] = {bits};"

    whole = "long_of(value)" if x.type == "f32" else "value"
    bits = "u32(is_true(value))" if x.dtype == "bool" else f"{whole}.x"
    bits = _STORES[x.dtype].format("value") if x.dtype in _STORES else bits
    if x.itemsize == 8:
        body = [
            f"let both = {whole};",
            assign("2u * at", "both.x"),
            assign("2u * at + 1u", "both.y"),
        ]
    elif x.itemsize == 4:
        body = [assign("at", bits)]
    else:  # flip just those bits of this element that differ, whatever the neighbours do meanwhile
        count, width = 4 // x.itemsize, 8 * x.itemsize
        body = [
            f"let old = atomicLoad(&{words}[at / {count}u]);",
            f"let changed = insertBits(old, {bits}, at % {count}u * {width}u, {width}u);",
            f"atomicXor(&{words}[at / {count}u], old ^ changed);",
        ]
    return "\n    ".join([f"fn store_{x.name}(at: u32, value: {x.type}) {{", *body]) + "\n}"
