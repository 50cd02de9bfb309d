// Kernels compute with f32 or with Long. These convert from and to the bits that a tensor stores.

const SIGN = 0x80000000u;
const INFINITE = 0x7f800000u;

// Drop the lowest bits, rounding to the nearest and ties to even.
fn rounded_off(bits: u32, count: u32) -> u32 {
    return (bits + (1u << (count - 1u)) - 1u + ((bits >> count) & 1u)) >> count;
}

fn power_of_two(exponent: i32) -> f32 { return bitcast<f32>(u32(exponent + 127) << 23u); }

fn from_float16(bits: u32) -> f32 {
    let size = bits & 0x7fffu;
    var wide = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    if size < 0x400u { wide = bitcast<u32>(f32(size) * 0x1p-24f); }  // subnormal
    return bitcast<f32>(wide | ((bits & 0x8000u) << 16u));
}

fn to_float16(x: f32) -> u32 {
    let size = bitcast<u32>(x) & ~SIGN;
    var bits = min(rounded_off(size - 0x38000000u, 13u), 0x7c00u);
    if size < 0x38800000u { bits = u32(round(abs(x) * 0x1p24f)); }  // subnormal
    if size > INFINITE { bits = 0x7c00u | max((size >> 13u) & 0x3ffu, 1u); }
    return bits | ((bitcast<u32>(x) & SIGN) >> 16u);
}

fn to_bfloat16(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    return select(rounded_off(bits, 16u), (bits >> 16u) | 0x40u, (bits & ~SIGN) > INFINITE);
}

fn float_of(a: Long) -> f32 {
    let size = magnitude(a);
    var x = f32(size.x);
    if size.y != 0u || size.x > 0x1000000u {  // WGSL does not say which way its own cast rounds
        let zeros = countLeadingZeros(size.y) + select(0u, countLeadingZeros(size.x), size.y == 0u);
        let top = shifted_left(size, zeros);
        let has_more = ((top.y & 1u) | top.x) != 0u;
        x = f32(rounded_off((top.y >> 1u) | u32(has_more), 7u)) * power_of_two(40 - i32(zeros));
    }
    return select(x, -x, is_negative(a));
}

// Cuts off the fraction and saturates. NaN gives 0.
fn long_of(x: f32) -> Long {
    let bits = bitcast<u32>(x);
    if (bits & ~SIGN) > INFINITE { return Long(); }
    let lowest = Long(0u, SIGN);
    if (bits & ~SIGN) >= 0x5f000000u { return select(~lowest, lowest, bits >= SIGN); }  // 2^63
    let high = floor(abs(x) * 0x1p-32f);
    let size = Long(u32(abs(x) - high * 0x1p32f), u32(high));
    return select(size, negated(size), bits >= SIGN);
}
