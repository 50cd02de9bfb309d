// Integers and bools of every width are computed as Longs, and wrap when they are stored.

alias Number = Long;

fn number(words: vec2u) -> Long { return words; }
fn truth(holds: bool) -> Long { return Long(u32(holds), 0u); }
fn is_true(a: Long) -> bool { return (a.x | a.y) != 0u; }
fn is_nan(a: Long) -> bool { return false; }
fn is_equal(a: Long, b: Long) -> bool { return all(a == b); }
fn is_below(a: Long, b: Long) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }
fn is_less(a: Long, b: Long) -> bool { return is_below(a ^ Long(0u, SIGN), b ^ Long(0u, SIGN)); }
fn multiply_add(a: Long, b: Long, c: Long) -> Long { return plus(op_multiply(a, b), c); }

fn op_negative(a: Long) -> Long { return negated(a); }
fn op_abs(a: Long) -> Long { return magnitude(a); }
fn op_add(a: Long, b: Long) -> Long { return plus(a, b); }
fn op_subtract(a: Long, b: Long) -> Long { return plus(a, negated(b)); }
fn op_bitwise_and(a: Long, b: Long) -> Long { return a & b; }
fn op_bitwise_or(a: Long, b: Long) -> Long { return a | b; }
fn op_bitwise_xor(a: Long, b: Long) -> Long { return a ^ b; }
fn op_floor_divide(a: Long, b: Long) -> Long { return floor_division(a, b).xy; }
fn op_remainder(a: Long, b: Long) -> Long { return floor_division(a, b).zw; }

fn op_multiply(a: Long, b: Long) -> Long {
    return wide_product(a.x, b.x) + Long(0u, a.x * b.y + a.y * b.x);
}

fn op_pow(base: Long, exponent: Long) -> Long {
    var power = long(1);
    var square = base;
    for (var n = exponent; is_true(n); n = Long((n.x >> 1u) | (n.y << 31u), n.y >> 1u)) {
        if (n.x & 1u) == 1u { power = op_multiply(power, square); }
        square = op_multiply(square, square);
    }
    return power;
}

// The quotient and the remainder of unsigned numbers: by long division, unless they are small.
fn division(a: Long, b: Long) -> vec4u {
    if (a.y | b.y) == 0u { return vec4u(a.x / b.x, 0u, a.x % b.x, 0u); }
    var digits = a;  // those of a leave at the top, as those of the quotient enter at the bottom
    var rest = Long();
    for (var i = 0; i < 64; i++) {
        rest = shifted_left(rest, 1u) | truth(is_negative(digits));
        let fits = !is_below(rest, b);
        digits = shifted_left(digits, 1u) | truth(fits);
        if fits { rest = op_subtract(rest, b); }
    }
    return vec4u(digits, rest);
}

// As in Python, the quotient is rounded down, and the remainder has the sign of b.
fn floor_division(a: Long, b: Long) -> vec4u {
    if !is_true(b) { return vec4u(); }
    let both = division(magnitude(a), magnitude(b));
    let rest = select(both.zw, negated(both.zw), is_negative(a));
    if is_negative(a) == is_negative(b) { return vec4u(both.xy, rest); }
    if !is_true(rest) { return vec4u(negated(both.xy), rest); }
    return vec4u(~both.xy, plus(rest, b));
}
