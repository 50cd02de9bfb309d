// Elementwise kernels: out[i] = op(a[i], b[i]).
//
// The op is an argument. Every work-item takes the same branch of the switch, so the branch costs
// next to nothing, and one kernel is compiled in place of twenty.

#pragma OPENCL FP_CONTRACT OFF  // round a product before adding it, as a fused kernel does

#if IS_FLOAT
#if ITEMSIZE == 8 && !GPU
// With AVX-512, PoCL 3 gets fmod and pow wrong on more than four doubles, if one is extreme.
#define BY_FOURS(f, a, b) (double16)(f(a.lo.lo, b.lo.lo), f(a.lo.hi, b.lo.hi), \
                                     f(a.hi.lo, b.hi.lo), f(a.hi.hi, b.hi.hi))
#else
#define BY_FOURS(f, a, b) f(a, b)
#endif

// Python's a % b has the sign of b, and C's has the sign of a.
static lanes floor_remainder(lanes a, lanes b) {
    lanes rest = BY_FOURS(fmod, a, b);
    return rest == ZERO ? copysign(ZERO, b) : (rest < ZERO) != (b < ZERO) ? rest + b : rest;
}

// Not floor(a / b): 1 / 0.1 rounds up to 10, although 0.1 goes into 1 only 9 times.
static lanes floor_divide(lanes a, lanes b) {
    lanes rest = BY_FOURS(fmod, a, b);
    lanes quotient = (a - rest) / b;
    quotient = rest != ZERO && (rest < ZERO) != (b < ZERO) ? quotient - ONE : quotient;
    lanes whole = floor(quotient);
    whole = quotient - whole > (lanes)(0.5f) ? whole + ONE : whole;
    return b == ZERO ? a / b : quotient == ZERO ? copysign(ZERO, a / b) : whole;
}
#else
static lanes floor_divide(lanes a, lanes b) {
#if IS_SIGNED
    // Dividing by 0, or the most negative integer by -1, would stop a CPU.
    lanes divisor = b == ZERO || b == -ONE ? ONE : b;
    lanes quotient = a / divisor;
    quotient -= quotient * divisor != a && (a < ZERO) != (b < ZERO) ? ONE : ZERO;
    return b == ZERO ? ZERO : b == -ONE ? WRAPPING(ZERO, -, a) : quotient;
#else
    return b == ZERO ? ZERO : a / max(b, ONE);
#endif
}

static lanes floor_remainder(lanes a, lanes b) {
    lanes multiple = WRAPPING(floor_divide(a, b), *, b);
    return b == ZERO ? ZERO : WRAPPING(a, -, multiple);
}

// By repeated squaring: one round for each bit of the exponent.
static lanes integer_power(lanes base, lanes exponent) {
    lanes result = ONE;
    while (any(-WIDE(convert_int)(exponent > ZERO ? ONE : ZERO))) {  // any() tests sign bits
        result = (exponent & ONE) == ONE ? WRAPPING(result, *, base) : result;
        base = WRAPPING(base, *, base);
        exponent >>= 1;
    }
    return result;
}
#endif

// The ops that take an instruction or two, and so run at the speed of memory.
INLINE lanes apply_arithmetic(long op, lanes a, lanes b, number alpha) {
    switch (op) {
#if IS_BOOL
    case OP_ADD: return a | b;
#else
    case OP_ADD: return WRAPPING(a, +, b);
#endif
    case OP_SUBTRACT: return WRAPPING(a, -, b);
    case OP_MULTIPLY: return WRAPPING(a, *, b);
    case OP_MAXIMUM: return MAXIMUM(a, b);
    case OP_MINIMUM: return MINIMUM(a, b);
#if IS_FLOAT
    case OP_NEGATIVE: return -a;
    case OP_ABS: return fabs(a);
    case OP_FLOOR: return floor(a);
    case OP_SQRT: return sqrt(a);
    case OP_DIVIDE: return a / b;
    case OP_RELU_GRAD: return b <= ZERO ? ZERO : a;
    case OP_ADD_SCALED: return a + alpha * b;
#else
    case OP_NEGATIVE: return WRAPPING(ZERO, -, a);
    case OP_ABS: return AS(NUMBER, abs(a));  // abs gives an unsigned type
    case OP_BITWISE_AND: return a & b;
    case OP_BITWISE_OR: return a | b;
    case OP_BITWISE_XOR: return a ^ b;
#endif
    default: return a;  // OP_COPY
    }
}

// The ops that take a routine each. They have a kernel of their own, which is slow to compile.
CALLED lanes apply_function(long op, lanes a, lanes b) {
    switch (op) {
#if IS_FLOAT
    case OP_EXP: return exp(a);
    case OP_LOG: return log(a);
    case OP_LOG1P: return log1p(a);
    case OP_SIN: return SIN(a);
    case OP_COS: return COS(a);
    case OP_TANH: return TANH(a);
    case OP_ERF: return ERF(a);
    case OP_POW: return BY_FOURS(pow, a, b);
#else
    case OP_POW: return integer_power(a, b);
#endif
    case OP_FLOOR_DIVIDE: return floor_divide(a, b);
    default: return floor_remainder(a, b);  // OP_REMAINDER
    }
}

// An input is a view or, if its buffer is null, one number that stands for every element.
#define INPUT(x) __global const STORED *x, long x##_offset, number x##_number
#define READ(x, view) \
    (x ? load_lanes(x, run.at.view, run.step.view, run.length, 1) : (lanes)(x##_number))
#define WRITE(values) store_lanes(out, run.at.s0, run.step.s0, run.length, values)

__kernel void arithmetic(Walk walk, __global STORED *out, long out_offset, INPUT(a), INPUT(b),
                         long op, number alpha) {
    AT_EACH_PLACE(run, walk, (long4)(out_offset, a_offset, b_offset, 0), WIDTH,
                  WRITE(apply_arithmetic(op, READ(a, s1), READ(b, s2), alpha)));
}

__kernel void function(Walk walk, __global STORED *out, long out_offset, INPUT(a), INPUT(b),
                       long op) {
    AT_EACH_PLACE(run, walk, (long4)(out_offset, a_offset, b_offset, 0), WIDTH,
                  WRITE(apply_function(op, READ(a, s1), READ(b, s2))));
}

// The next kernels mix bools, which are bytes, with numbers. A CPU takes one element at a time.
#define READ_ONE(x, view) (x ? LOAD(x, run.at.view) : x##_number)
#define AT_A_TIME (GPU ? WIDTH : 1)
#define COMPARED(x, y) \
    (op == OP_EQUAL ? x == y : op == OP_NOT_EQUAL ? x != y : op == OP_LESS ? x < y : x <= y)
#define GIVEN(x) __global const STORED *x, number x##_number

INLINE void compare_at(Run run, __global uchar *out, GIVEN(a), GIVEN(b), long op) {
#if GPU
    lanes x = READ(a, s1), y = READ(b, s2);
    union { uchar4 all; uchar each[4]; } holds = {convert_uchar4(COMPARED(x, y)) & (uchar)1};
    if (ARE_PACKED(out + run.at.s0, 1, run.step.s0, run.length))
        *(__global uchar4 *)(out + run.at.s0) = holds.all;
    else
        FOR_EACH_LANE(i, run.length) out[run.at.s0 + i * run.step.s0] = holds.each[i];
#else
    number x = READ_ONE(a, s1), y = READ_ONE(b, s2);
    out[run.at.s0] = COMPARED(x, y);
#endif
}

__kernel void compare(Walk walk, __global uchar *out, long out_offset, INPUT(a), INPUT(b),
                      long op) {
    AT_EACH_PLACE(run, walk, (long4)(out_offset, a_offset, b_offset, 0), AT_A_TIME,
                  compare_at(run, out, a, a_number, b, b_number, op));
}

INLINE void choose_at(Run run, __global STORED *out, __global const uchar *condition, GIVEN(a),
                      GIVEN(b)) {
#if GPU
    separate_lanes holds = {ZERO};
    FOR_EACH_LANE(i, run.length) holds.each[i] = condition[run.at.s1 + i * run.step.s1];
    lanes x = READ(a, s2), y = READ(b, s3);
    WRITE(holds.all != ZERO ? x : y);
#else
    number x = READ_ONE(a, s2), y = READ_ONE(b, s3);
    STORE(out, run.at.s0, condition[run.at.s1] ? x : y);
#endif
}

__kernel void where(Walk walk, __global STORED *out, long out_offset,
                    __global const uchar *condition, long condition_offset, INPUT(a), INPUT(b)) {
    AT_EACH_PLACE(run, walk, (long4)(out_offset, condition_offset, a_offset, b_offset), AT_A_TIME,
                  choose_at(run, out, condition, a, a_number, b, b_number));
}

// A float becomes an integer by way of int64.
#if IS_BOOL
#define FROM_INTEGER(x) ((x) != 0)
#define FROM_FLOAT(x) ((x) != 0)
#elif IS_FLOAT
#define FROM_INTEGER(x) ((number)(x))
#define FROM_FLOAT(x) (x)
#else
#define FROM_INTEGER(x) ((number)(x))
#define FROM_FLOAT(x) ((number)((x) != (x) ? 0 : (x) >= 0x1p63f ? LONG_MAX \
                                : (x) <= -0x1p63f ? LONG_MIN : (long)(x)))
#endif
#define READ_AS(type) ((__global const type *)bytes)[from]

// Store `value`, an expression in the place `from`.
#if GPU
#define CAST(value)                                            \
    {                                                          \
        separate_lanes values = {ZERO};                        \
        FOR_EACH_LANE(i, run.length) {                         \
            values.each[i] = value;                            \
            from += run.step.s1;                               \
        }                                                      \
        WRITE(values.all);                                     \
    }
#else
#define CAST(value) STORE(out, run.at.s0, value)
#endif

INLINE void cast_at(Run run, __global STORED *out, __global const uchar *bytes, long dtype) {
    long from = run.at.s1;
    switch (dtype) {
    case DTYPE_INT8: CAST(FROM_INTEGER(READ_AS(char))); break;
    case DTYPE_INT16: CAST(FROM_INTEGER(READ_AS(short))); break;
    case DTYPE_INT32: CAST(FROM_INTEGER(READ_AS(int))); break;
    case DTYPE_INT64: CAST(FROM_INTEGER(READ_AS(long))); break;
    case DTYPE_FLOAT16: CAST(FROM_FLOAT(vload_half(from, (__global const half *)bytes))); break;
    case DTYPE_BFLOAT16: CAST(FROM_FLOAT(FROM_BFLOAT(READ_AS(ushort)))); break;
    case DTYPE_FLOAT32: CAST(FROM_FLOAT(READ_AS(float))); break;
#if HAS_FLOAT64 && GPU && IS_HALF
    case DTYPE_FLOAT64:  // by way of the lanes, which are floats, it would be rounded twice
        FOR_EACH_LANE(i, run.length) {
            STORE(out, run.at.s0 + i * run.step.s0, READ_AS(double));
            from += run.step.s1;
        }
        break;
#elif HAS_FLOAT64
    case DTYPE_FLOAT64: CAST(FROM_FLOAT(READ_AS(double))); break;
#endif
    default: CAST(FROM_INTEGER(READ_AS(uchar)));  // bool and uint8
    }
}

// A cast goes from any dtype to this program's.
__kernel void cast(Walk walk, __global STORED *out, long out_offset,
                   __global const uchar *bytes, long offset, long dtype) {
    AT_EACH_PLACE(run, walk, (long4)(out_offset, offset, 0, 0), AT_A_TIME,
                  cast_at(run, out, bytes, dtype));
}
