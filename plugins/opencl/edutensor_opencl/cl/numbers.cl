// How elements get from a buffer into registers and back. Every program starts with this file.
//
// A program is built for one dtype and one form, which the host states as macros:
//   STORED, NUMBER  an element's type in memory, and in arithmetic. They differ where IS_WIDENED.
//   GPU             1 for the GPU form, 0 for the CPU form.
//   GROUP           the number of work-items in a work-group: 1, 4, 16, 64 or 256.
//   FOUR_LANES      1 if, in the GPU form, this program's work-items take four elements at a time.

#if HAS_FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)

// A GPU runs many work-items in lockstep, so each computes on one element, or on four where finding
// them would take longer than the arithmetic. A CPU core runs one work-item at a time, which must
// fill the core's vector registers by itself. Note that OpenCL's float16 is a vector of 16 floats;
// the dtype of that name is called half here.
#if GPU && FOUR_LANES
#define WIDTH 4
#define WIDE(name) JOIN(name, 4)
#elif GPU
#define WIDTH 1
#define WIDE(name) name
#else
#define WIDTH 16
#define WIDE(name) JOIN(name, 16)
#endif

typedef NUMBER number;
typedef WIDE(NUMBER) lanes;  // WIDTH numbers, side by side
typedef union { lanes all; number each[WIDTH]; } separate_lanes;

#define ZERO ((lanes)(0))
#define ONE ((lanes)(1))

// A function that is CALLED is compiled once, not once for each use. On a CPU that saves much
// compiling time; on a GPU a call is too dear.
#define INLINE static inline __attribute__((always_inline))
#if GPU
#define CALLED INLINE
#else
#define CALLED static __attribute__((noinline))
#endif

// A bfloat16 is the upper half of a float.
#define FROM_BFLOAT(bits) as_float((uint)(bits) << 16)

// Few devices can compute in half, but all can convert it on the way in and out.
#if IS_HALF
#define LOAD(buffer, at) vload_half(0, (buffer) + (at))
#define STORE(buffer, at, value) vstore_half_rte(value, 0, (buffer) + (at))
#define LOAD16(buffer, at) vload_half16(0, (buffer) + (at))
#define STORE16(buffer, at, value) vstore_half16_rte(value, 0, (buffer) + (at))
#elif IS_BFLOAT
// To round to the nearest, add just under half a step, and 1 more if that breaks a tie towards even.
#define ROUNDED(bits) (((bits) + 0x7FFFu + ((bits) >> 16 & 1u)) >> 16)
INLINE ushort to_bfloat(float x) { return x != x ? 0x7FC0u : ROUNDED(as_uint(x)); }
INLINE ushort16 to_bfloats(float16 x) {
    return convert_ushort16(x != x ? (uint16)(0x7FC0u) : ROUNDED(as_uint16(x)));
}
#define LOAD(buffer, at) FROM_BFLOAT((buffer)[at])
#define STORE(buffer, at, value) (buffer)[at] = to_bfloat(value)
#define LOAD16(buffer, at) as_float16(convert_uint16(vload16(0, (buffer) + (at))) << 16)
#define STORE16(buffer, at, value) vstore16(to_bfloats(value), 0, (buffer) + (at))
#elif IS_WIDENED
// C would turn a single char or short into an int anyway. Storing cuts the high bits off.
#define LOAD(buffer, at) ((number)(buffer)[at])
#define STORE(buffer, at, value) (buffer)[at] = (STORED)(value)
#define LOAD16(buffer, at) JOIN(convert_, WIDE(NUMBER))(vload16(0, (buffer) + (at)))
#define STORE16(buffer, at, value) vstore16(JOIN(convert_, WIDE(STORED))(value), 0, (buffer) + (at))
#else
#define LOAD(buffer, at) (buffer)[at]
#define STORE(buffer, at, value) (buffer)[at] = (value)
#ifdef __clang__
// The same as vload16 and vstore16, which PoCL would call as functions instead of inlining.
typedef lanes unaligned_lanes __attribute__((aligned(ITEMSIZE)));
#define LOAD16(buffer, at) (*(__global const unaligned_lanes *)((buffer) + (at)))
#define STORE16(buffer, at, value) *(__global unaligned_lanes *)((buffer) + (at)) = (value)
#else
#define LOAD16(buffer, at) vload16(0, (buffer) + (at))
#define STORE16(buffer, at, value) vstore16(value, 0, (buffer) + (at))
#endif
#endif

// Signed overflow is undefined in C. Unsigned arithmetic wraps, and gives the bits that we want.
#define AS(type, x) JOIN(as_, WIDE(type))(x)
#if IS_SIGNED
#define WRAPPING(a, operator, b) AS(NUMBER, AS(JOIN(u, NUMBER), a) operator AS(JOIN(u, NUMBER), b))
#else
#define WRAPPING(a, operator, b) ((a) operator (b))
#endif

// Unlike fmax and fmin, these let a NaN through. On vectors, ?: chooses lane by lane.
#define MAXIMUM(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define MINIMUM(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))

// Beyond this tanh rounds to 1. A driver may stop just short, and leave a gradient where none is.
#define TANH(a) (fabs(a) > (lanes)(ITEMSIZE == 8 ? 19.1f : 9.1f) ? copysign(ONE, a) : tanh(a))

#if GPU || !IS_FLOAT || ITEMSIZE == 8
#define ERF erf
#else
// GELU needs erf, and PoCL's takes longer than the product before it. These two polynomials are
// minimax fits: to erf(x) / x - 1 up to 1, and to the fourth root of 1 - erf(x) from there to 4.
INLINE lanes ERF(lanes x) {
    lanes s = x * x, size = x < ZERO ? -x : x, t = (size < 4.0f ? size : (lanes)(4)) - 1;
    lanes near = ((7.8537734e-5f * s - 8.010171e-4f) * s + 5.1883254e-3f) * s - 2.6853811e-2f;
    near = ((near * s + 0.112835854f) * s - 0.37612626f) * s + 0.12837917f;
    lanes far = ((-2.2079508e-5f * t - 1.4999572e-6f) * t + 1.4014225e-3f) * t - 5.6087747e-3f;
    far = ((far * t - 3.6285068e-3f) * t + 5.0764024e-2f) * t + 4.334544e-3f;
    far = (far * t - 0.41548634f) * t + 0.6297695f;
    far = 1 - (far * far) * (far * far);
    return size >= ONE ? (x < ZERO ? -far : far) : x * near + x;
}
#endif

// If one angle in a vector is huge, PoCL gets the small ones wrong. So the two kinds go separately.
#define IS_SMALL(a) (fabs(a) < (lanes)(0x1p23f))
#if WIDTH == 1
#define BY_SIZE(f, a) f(a)
#else
#define BY_SIZE(f, a) (all(IS_SMALL(a)) ? f(a) : IS_SMALL(a) ? f(IS_SMALL(a) ? (a) : ZERO) : f(a))
#endif
#define SIN(a) BY_SIZE(sin, a)
#define COS(a) BY_SIZE(cos, a)

#if WIDTH == 4
// A GPU moves four neighbours with one instruction, if their address is a multiple of their size.
#define ARE_PACKED(first, itemsize, step, count) \
    ((count) >= 4 && (step) == 1 && (size_t)(first) % (4 * (itemsize)) == 0)
#define FOUR_STORED(first) (*(__global WIDE(STORED) *)(first))
#if IS_HALF
#define LOAD4(first) vloada_half4(0, first)
#define STORE4(first, v) vstorea_half4_rte(v, 0, first)
#elif IS_BFLOAT
#define LOAD4(first) as_float4(convert_uint4(FOUR_STORED(first)) << 16)
#define STORE4(first, v) \
    FOUR_STORED(first) = (ushort4)(to_bfloat(v.x), to_bfloat(v.y), to_bfloat(v.z), to_bfloat(v.w))
#else
#define LOAD4(first) JOIN(convert_, WIDE(NUMBER))(FOUR_STORED(first))
#define STORE4(first, v) FOUR_STORED(first) = JOIN(convert_, WIDE(STORED))(v)
#endif

// Unrolled, so that the lanes stay in registers.
#define FOR_EACH_LANE(i, count) _Pragma("unroll") for (int i = 0; i < WIDTH; i++) if (i < (count))
#endif

#if !GPU
// The slower ways to fill and empty a vector, for the two functions below.
CALLED lanes load_scattered(__global const STORED *buffer, long at, long step, long count,
                            number padding) {
    if (count >= WIDTH && step == 0) return (lanes)(LOAD(buffer, at));
    if (count >= WIDTH) {
#define FOUR(i) LOAD(buffer, at + (i) * step), LOAD(buffer, at + (i + 1) * step), \
                LOAD(buffer, at + (i + 2) * step), LOAD(buffer, at + (i + 3) * step)
        return (lanes)(FOUR(0), FOUR(4), FOUR(8), FOUR(12));
    }
    separate_lanes values = {(lanes)(padding)};
#pragma nounroll
    for (int i = 0; i < count; i++) values.each[i] = LOAD(buffer, at + i * step);
    return values.all;
}

CALLED void store_scattered(__global STORED *buffer, long at, long step, long count, lanes values) {
    separate_lanes separate = {values};
#pragma nounroll
    for (int i = 0; i < WIDTH && i < count; i++) STORE(buffer, at + i * step, separate.each[i]);
}
#endif

// Read WIDTH elements that lie `step` apart. If only `count` are left, pad with `padding`.
INLINE lanes load_lanes(__global const STORED *buffer, long at, long step, long count,
                        number padding) {
#if WIDTH == 1
    return LOAD(buffer, at);
#elif WIDTH == 4
    if (ARE_PACKED(buffer + at, ITEMSIZE, step, count)) return LOAD4(buffer + at);
    separate_lanes values = {(lanes)(padding)};
    FOR_EACH_LANE(i, count) values.each[i] = LOAD(buffer, at + i * step);
    return values.all;
#else
    if (count >= WIDTH && step == 1) return LOAD16(buffer, at);
    return load_scattered(buffer, at, step, count, padding);
#endif
}

// Write WIDTH elements `step` apart, or the first `count` of them.
INLINE void store_lanes(__global STORED *buffer, long at, long step, long count, lanes values) {
#if WIDTH == 1
    STORE(buffer, at, values);
#elif WIDTH == 4
    separate_lanes separate = {values};
    if (ARE_PACKED(buffer + at, ITEMSIZE, step, count))
        STORE4(buffer + at, values);
    else
        FOR_EACH_LANE(i, count) STORE(buffer, at + i * step, separate.each[i]);
#else
    if (count >= WIDTH && step == 1)
        STORE16(buffer, at, values);
    else
        store_scattered(buffer, at, step, count, values);
#endif
}
