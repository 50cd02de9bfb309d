// WGSL has no 64-bit integers. A Long is two words in two's complement: x is the low one.

alias Long = vec2u;

fn long(n: i32) -> Long { return bitcast<vec2u>(vec2i(n, n >> 31u)); }
fn is_negative(a: Long) -> bool { return a.y >= 0x80000000u; }
fn negated(a: Long) -> Long { return plus(~a, long(1)); }
fn magnitude(a: Long) -> Long { return select(a, negated(a), is_negative(a)); }

fn plus(a: Long, b: Long) -> Long {
    let low = a.x + b.x;
    return Long(low, a.y + b.y + u32(low < a.x));
}

fn shifted_left(a: Long, n: u32) -> Long {
    if n >= 32u { return Long(0u, a.x << (n - 32u)); }
    return Long(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n)));  // a shift by 32 is one by 0
}

// All 64 bits of the product of two words, from the products of their halves.
fn wide_product(a: u32, b: u32) -> Long {
    let lower = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let upper = (a & 0xffffu) * (b >> 16u) + (lower & 0xffffu);
    return Long(a * b, (a >> 16u) * (b >> 16u) + (lower >> 16u) + (upper >> 16u));
}
