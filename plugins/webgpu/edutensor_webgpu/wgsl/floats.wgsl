// Floats of every width are computed as f32.
//
// A WGSL compiler may assume that NaN and infinity never occur, and may regroup arithmetic. It
// would turn x - x into 0, x / x into 1, and a product with a comparison into a choice. So these
// functions test bits, and hide values from it by adding `p.zero`, which only the host knows to be
// zero. With | or ^ in place of +, it would see through a value that is hidden twice.

alias Number = f32;

fn bits_of(x: f32) -> u32 { return bitcast<u32>(x) + p.zero; }
fn hidden(x: f32) -> f32 { return bitcast<f32>(bits_of(x)); }
fn nan() -> f32 { return bitcast<f32>(0x7fc00000u + p.zero); }
fn infinity() -> f32 { return bitcast<f32>(INFINITE + p.zero); }
fn with_sign(x: f32, like: f32) -> f32 {
    return bitcast<f32>((bits_of(x) & ~SIGN) | (bits_of(like) & SIGN));
}

fn number(words: vec2u) -> f32 { return bitcast<f32>(words.x); }
fn truth(holds: bool) -> f32 { return f32(holds); }
fn is_true(x: f32) -> bool { return (bits_of(x) & ~SIGN) != 0u; }
fn is_nan(x: f32) -> bool { return (bits_of(x) & ~SIGN) > INFINITE; }
fn is_finite(x: f32) -> bool { return (bits_of(x) & ~SIGN) < INFINITE; }
fn is_equal(a: f32, b: f32) -> bool { return !is_nan(a) && rank(a) == rank(b); }
fn is_less(a: f32, b: f32) -> bool { return !is_nan(a) && !is_nan(b) && rank(a) < rank(b); }
fn multiply_add(a: f32, b: f32, c: f32) -> f32 { return a * b + c; }

// An integer that sorts as the float does. Both zeros give 0.
fn rank(x: f32) -> i32 {
    let size = i32(bits_of(x) & ~SIGN);
    return select(size, -size, bits_of(x) >= SIGN);
}

fn op_negative(x: f32) -> f32 { return bitcast<f32>(bits_of(x) ^ SIGN); }
fn op_abs(x: f32) -> f32 { return bitcast<f32>(bits_of(x) & ~SIGN); }
fn op_floor(x: f32) -> f32 { return select(x, floor(x), is_finite(x)); }
fn op_add(a: f32, b: f32) -> f32 { return hidden(a + b); }
fn op_subtract(a: f32, b: f32) -> f32 { return hidden(a - hidden(b)); }
fn op_multiply(a: f32, b: f32) -> f32 { return hidden(hidden(a) * hidden(b)); }
fn op_bitwise_and(a: f32, b: f32) -> f32 { return truth(is_true(a) && is_true(b)); }
fn op_bitwise_or(a: f32, b: f32) -> f32 { return truth(is_true(a) || is_true(b)); }
fn op_bitwise_xor(a: f32, b: f32) -> f32 { return truth(is_true(a) != is_true(b)); }

// A GPU multiplies by 1 / b. For a huge b that is subnormal, and flushed to zero. The product may
// also miss a whole quotient, as in 49 / 49, so the nearest whole number is tried as well.
fn op_divide(a: f32, b: f32) -> f32 {
    let scale = select(1.0, 0.25, abs(b) > 0x1p126f);
    let quotient = hidden(op_multiply(a, scale) / op_multiply(hidden(b), scale));
    let whole = round(quotient);
    let is_exact = is_true(whole) && is_finite(a) && fits_twelve_bits(whole) && fits_twelve_bits(b);
    return select(quotient, whole, is_exact && is_equal(whole * b, a));
}

// The product of two such numbers needs no rounding.
fn fits_twelve_bits(x: f32) -> bool { return (bits_of(x) & 0xfffu) == 0u; }

fn op_sqrt(x: f32) -> f32 {
    if is_less(x, 0.0) { return nan(); }
    return select(x, sqrt(x), is_finite(x) && is_true(x));
}
