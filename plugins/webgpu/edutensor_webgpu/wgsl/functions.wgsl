// exp, log, sin and their relatives, to within a few units in the last place.
//
// WGSL's own may be wrong in the fourth digit, and promise nothing for large or special arguments.
// Each of these reduces its argument to a small range, where a short Taylor series is enough.

// ln 2 in two parts. The first is so short that its product with an exponent is exact.
const LN2_HIGH = 0.693145751953125;
const LN2_LOW = 1.428606820309417e-6;

// A finite |x| is digits * 2^exponent, and the highest of the 24 digits is set unless x is zero.
struct Parts { digits: u32, exponent: i32 }

fn parts_of(x: f32) -> Parts {
    let size = bits_of(x) & ~SIGN;
    if size >= 0x800000u { return Parts((size & 0x7fffffu) | 0x800000u, i32(size >> 23u) - 150); }
    let shift = countLeadingZeros(size) - 8u;
    return Parts(size << shift, -149 - i32(shift));
}

// x * 2^n, in two steps, since 2^n itself may be out of range.
fn scaled(x: f32, n: i32) -> f32 {
    return hidden(x * power_of_two(n / 2)) * power_of_two(n - n / 2);
}

fn first_twelve_bits(x: f32) -> f32 { return bitcast<f32>(bits_of(x) & 0xfffff000u); }

// e^r - 1, for |r| up to ln 2 / 2.
fn small_expm1(r: f32) -> f32 {
    let tail = 1.0 / 24 + r * (1.0 / 120 + r * (1.0 / 720 + r * (1.0 / 5040)));
    return hidden(r + r * r * (1.0 / 2 + r * (1.0 / 6 + r * tail)));
}

// e^(high + low) is 2^n * e^r, where n ln 2 is as close to the argument as it can be.
fn exp_of_sum(high: f32, low: f32) -> f32 {
    let n = round((high + low) * 1.4426950408889634);
    let r = hidden(high - n * LN2_HIGH) + hidden(low - n * LN2_LOW);
    return scaled(1.0 + small_expm1(r), i32(n));
}

fn op_exp(x: f32) -> f32 {
    if is_nan(x) { return x; }
    if is_less(89.0, x) { return infinity(); }
    return select(exp_of_sum(x, 0.0), 0.0, is_less(x, -104.0));
}

fn op_tanh(x: f32) -> f32 {
    if !is_less(op_abs(x), 10.0) { return select(with_sign(1.0, x), x, is_nan(x)); }
    var grown = small_expm1(2.0 * abs(x));
    if abs(x) > 0.17 { grown = exp_of_sum(2.0 * abs(x), 0.0) - 1.0; }
    return with_sign(grown / (grown + 2.0), x);
}

// ln |x| as the sum of two floats, the first of twelve bits: pow needs more digits than one holds.
// With |x| = m 2^e and m near 1, it is e ln 2 + 2 atanh(s), where s = (m - 1) / (m + 1).
fn precise_log(x: f32) -> vec2f {
    let parts = parts_of(x);
    let shift = select(23, 24, parts.digits > 0xb504f3u);  // that is the square root of 2
    let e = f32(parts.exponent + shift);
    let f = hidden(f32(parts.digits) * power_of_two(-shift) - 1.0);
    let s = f / (2.0 + f);
    let s_high = first_twelve_bits(s);
    let f_high = first_twelve_bits(f);
    let missed = hidden(hidden(f - 2.0 * s_high) - s_high * f_high) - s_high * hidden(f - f_high);
    let z = s * s;
    let series = z * (1.0 / 3 + z * (1.0 / 5 + z * (1.0 / 7 + z * (1.0 / 9 + z * (1.0 / 11)))));
    let rest = hidden(2.0 * (missed / (2.0 + f) + s * series) + e * LN2_LOW);
    let high = first_twelve_bits(e * LN2_HIGH + 2.0 * s_high + rest);
    return vec2f(high, hidden(hidden(hidden(e * LN2_HIGH - high) + 2.0 * s_high) + rest));
}

fn op_log(x: f32) -> f32 {
    if !is_true(x) { return op_negative(infinity()); }
    if is_less(x, 0.0) { return nan(); }
    let both = precise_log(x);
    return select(x, both.x + both.y, is_finite(x));
}

fn op_log1p(x: f32) -> f32 {
    if !is_true(x) { return x; }
    let sum = op_add(1.0, x);
    if !is_finite(x) || !is_less(0.0, sum) { return op_log(sum); }
    return op_log(sum) + op_subtract(x, op_subtract(sum, 1.0)) / sum;  // what the sum rounded away
}

fn op_pow(x: f32, y: f32) -> f32 {
    if is_equal(y, 0.5) && is_less(0.0, x) { return op_sqrt(x); }
    let is_whole = is_equal(op_floor(y), y);
    if is_whole && y >= 0.0 && y <= 8.0 {  // by multiplying, so that 3 ** 2 is exactly 9
        var power = 1.0;
        for (var n = i32(y); n > 0; n--) { power = op_multiply(power, x); }
        return power;
    }
    if is_equal(x, 1.0) { return 1.0; }
    if is_nan(x) || is_nan(y) || (is_less(x, 0.0) && is_finite(x) && !is_whole) { return nan(); }
    let is_odd = is_whole && !is_equal(op_floor(y * 0.5), y * 0.5);
    return with_sign(power_of_size(op_abs(x), y), select(1.0, x, is_odd));
}

fn power_of_size(x: f32, y: f32) -> f32 {
    if is_equal(x, 1.0) { return 1.0; }
    let ln = precise_log(x);
    if !is_true(x) || !is_finite(x) || !is_less(op_abs(y * (ln.x + ln.y)), 104.0) {
        return select(0.0, infinity(), is_less(1.0, x) == is_less(0.0, y));
    }
    let y_high = first_twelve_bits(y);
    return exp_of_sum(hidden(y_high * ln.x), hidden(hidden(y - y_high) * ln.x + y * ln.y));
}

// The binary digits of 2 / pi, after a word of zeros.
var<private> two_over_pi = array(
    0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu,
);

fn word_of_two_over_pi(bit: u32) -> u32 {
    return shifted_left(Long(two_over_pi[bit / 32u + 1u], two_over_pi[bit / 32u]), bit % 32u).y;
}

// sin(|x| + turns * pi / 2). Of |x| * 2 / pi, only two whole bits and the fraction matter.
// So 96 digits of 2 / pi, picked by the exponent, serve for any x (Payne and Hanek's method).
fn sine(x: f32, turns: u32) -> f32 {
    if !is_finite(x) { return nan(); }
    var r = abs(x);
    var quarter = turns;
    if r > 0.785 {
        let parts = parts_of(x);
        let bit = u32(parts.exponent + 30);
        let top = parts.digits * word_of_two_over_pi(bit);
        let middle = wide_product(parts.digits, word_of_two_over_pi(bit + 32u));
        let bottom = wide_product(parts.digits, word_of_two_over_pi(bit + 64u)).y;
        let product = plus(middle, Long(bottom, top));
        quarter += (product.y + 0x20000000u) >> 30u;
        r = float_of(shifted_left(product, 2u)) * (1.5707963267948966 * 0x1p-64);
    }
    let z = r * r;
    let odd = r - r * z * (1.0 / 6 - z * (1.0 / 120 - z * (1.0 / 5040 - z * (1.0 / 362880))));
    let even = 1.0 - z * (1.0 / 2 - z * (1.0 / 24 - z * (1.0 / 720 - z * (1.0 / 40320))));
    let size = select(odd, even, (quarter & 1u) == 1u);
    return select(size, -size, (quarter & 2u) == 2u);
}

fn op_sin(x: f32) -> f32 { return bitcast<f32>(bits_of(sine(x, 0u)) ^ (bits_of(x) & SIGN)); }
fn op_cos(x: f32) -> f32 { return sine(x, 1u); }

// The Taylor series near zero, and beyond it formula 7.1.26 of Abramowitz and Stegun.
fn op_erf(x: f32) -> f32 {
    if !is_less(op_abs(x), 4.0) { return select(with_sign(1.0, x), x, is_nan(x)); }
    let z = x * x;
    if z < 0.36 {
        let tail = 1.0 / 42 - z * (1.0 / 216 - z * (1.0 / 1320 - z * (1.0 / 9360)));
        return 1.1283791670955126 * x * (1.0 - z * (1.0 / 3 - z * (1.0 / 10 - z * tail)));
    }
    let t = 1.0 / (1.0 + 0.3275911 * abs(x));
    let tail = 1.421413741 + t * (-1.453152027 + t * 1.061405429);
    let factor = t * (0.254829592 + t * (-0.284496736 + t * tail));
    return with_sign(1.0 - factor * exp_of_sum(-z, 0.0), x);
}

// The exact remainder with the sign of a, by long division of the digits, eight at a time.
fn truncated_remainder(a: f32, b: f32) -> f32 {
    if !is_finite(a) || is_nan(b) || !is_true(b) { return nan(); }
    if is_less(op_abs(a), op_abs(b)) { return a; }
    let divisor = parts_of(b);
    var rest = parts_of(a).digits % divisor.digits;
    for (var n = parts_of(a).exponent - divisor.exponent; n > 0; n -= 8) {
        rest = (rest << u32(min(n, 8))) % divisor.digits;
    }
    return with_sign(scaled(f32(rest), divisor.exponent), a);
}

fn has_other_sign(rest: f32, b: f32) -> bool {
    return is_true(rest) && (bits_of(rest) ^ bits_of(b)) >= SIGN;
}

fn op_remainder(a: f32, b: f32) -> f32 {
    let rest = truncated_remainder(a, b);
    return select(with_sign(rest, b), rest + b, has_other_sign(rest, b));
}

fn op_floor_divide(a: f32, b: f32) -> f32 {
    if !is_true(b) { return op_divide(a, b); }
    let rest = truncated_remainder(a, b);
    let quotient = op_divide(op_subtract(a, rest), b);
    let whole = round(quotient) - truth(has_other_sign(rest, b));
    let sign = bitcast<f32>(bits_of(a) ^ bits_of(b));  // which a zero has too
    return select(quotient, with_sign(whole, sign), is_finite(quotient));
}
