// Kernels as students and textbooks write them. Each starts at a line with four slashes.
// KERNEL stands for a header with (float *out, int *whole, const float *x, const int *k, int n),
// and for `int i = get_global_id(0), me = get_local_id(0);`. The buffers have 128 elements, k is
// from 0 to 99, and n is 30. There are 32 work-items in groups of 8, or 8 × 8 in groups of 4 × 4
// if the name ends in 2d. SYNC stands for a barrier on local memory.

//// saxpy
KERNEL if (i < n) out[i] = 2.5f * x[i] + out[i]; }
//// size_t index
KERNEL size_t g = get_global_id(0); if (g < n) out[g] = x[g] * x[g]; }
//// unsigned index
KERNEL const unsigned int g = get_global_id(0); unsigned long wide = g; out[wide] = x[g]; }
//// grid stride
KERNEL for (size_t j = i; j < 100; j += get_global_size(0)) out[j] = -x[j]; }
//// relu by fmax
KERNEL out[i] = fmax(x[i], 0); }
//// relu by max
KERNEL out[i] = max(x[i], 0.0f); }
//// relu by a product
KERNEL out[i] = (x[i] > 0) * x[i]; }
//// relu by select
KERNEL out[i] = select(0.0f, x[i], isgreater(x[i], 0.f)); }
//// sigmoid with doubles
KERNEL out[i] = 1.0 / (1.0 + exp(-x[i])); }
//// gelu
KERNEL out[i] = .5f * x[i] * (1.f + erf(x[i] * M_SQRT1_2_F)); }
//// gelu by tanh
KERNEL float v = x[i]; out[i] = 0.5f * v * (1 + tanh(sqrt(2 / M_PI) * (v + 0.044715f * pow(v, 3)))); }
//// softplus
KERNEL out[i] = log1p(exp(-fabs(x[i]))) + fmax(x[i], 0.0f); }
//// elu
KERNEL out[i] = x[i] > 0 ? x[i] : expm1(x[i]); }
//// hyperbolic
KERNEL out[i] = sinh(x[i]) / cosh(x[i]) + asinh(x[i]); }
//// polar
KERNEL out[2 * i] = hypot(x[i], x[i + 1]); out[2 * i + 1] = degrees(atan2(x[i + 1], x[i])); }
//// hann window
KERNEL out[i] = 0.5f - 0.5f * cospi(2.0f * i / n) + sin(M_PI_2_F * i); }
//// rotary positions
KERNEL float c, s = sincos(i * pow(10000.0f, -me / 8.0f), &c); out[i] = x[i] * c - x[i + 1] * s; }
//// fractions
KERNEL float low; out[i] = fract(x[i], &low); whole[i] = low; }
//// exponent
KERNEL int e; out[i] = ldexp(frexp(x[i], &e), 2); whole[i] = e; }
//// lerp
KERNEL out[i] = mix(x[i], x[i + 1], 0.25f) + step(0.0f, x[i]) + smoothstep(-1.0f, 1.0f, x[i]); }
//// sign
KERNEL out[i] = sign(x[i]) * cbrt(fabs(x[i])) + copysign(1.0f, x[i]); }
//// native functions
KERNEL out[i] = native_divide(native_exp(x[i]), 2.0f) + native_sqrt(i) + native_recip(4.0f); }
//// epsilon
KERNEL out[i] = x[i] / (fabs(x[i]) + FLT_EPSILON) + (FLT_MIN > 0); whole[i] = UINT_MAX >> me; }
//// finite
KERNEL float v = x[i] / me; out[i] = isfinite(v) && !isnan(v) ? v : 0; }
//// quantize
KERNEL whole[i] = convert_char_sat_rte(x[i] * 100); out[i] = convert_float(whole[i]) / 100; }
//// rounding
KERNEL whole[i] = (int)rint(x[i] * 4) + convert_int_rtn(x[i]) + convert_int(round(x[i])); }
//// bits of a float
KERNEL out[i] = as_float(as_uint(x[i]) & 0xffff0000); whole[i] = as_int(x[i]) >> 23; }
//// hash
KERNEL uint h = k[i]; h ^= h << 13; h ^= h >> 17; h *= 0x9E3779B9u; whole[i] = rotate(h, 5u); }
//// random numbers
KERNEL ulong s = i * 6364136223846793005UL + 1; out[i] = (s >> 40) / (float)(1 << 24); }
//// bit counts
KERNEL whole[i] = popcount(k[i]) + 100 * (31 - clz(k[i] | 1)); }
//// mad24
KERNEL out[mad24((int)get_group_id(0), 8, me)] = mad(x[i], 2.0f, fma(x[i], x[i], 1.0f)); }
//// abs of a short
KERNEL short s = -k[i]; whole[i] = abs(s) - 200 < 0; out[i] = abs(k[i] - 50) - 60 < 0; }
//// narrow types
KERNEL uchar c = k[i] * 7; signed char d = c; short int s = d * 300; whole[i] = c + d + s; }
//// saturating pixels
KERNEL uchar p = k[i]; whole[i] = add_sat(p, (uchar)200) + abs_diff(k[i], 50); }
//// clamped stencil
KERNEL out[i] = x[max(i - 1, 0)] + x[min(i + 1, n - 1)] + x[clamp(i - 2, 0, n)]; }
//// periodic stencil
KERNEL out[i] = x[(i - 1 + n) % n] - 2 * x[i] + x[(i + 1) % n]; whole[i] = (i - 9) % 4 + (i - 9) / 4; }
//// characters
KERNEL char c = 'a' + k[i] % 26; whole[i] = c - 'a' + 'A' + '\n'; }
//// booleans
KERNEL bool inside = i < n, found = false; if (inside && k[i] > 50) found = true; whole[i] = found;
  int2 mask = found; out[i] = (mask + 2 * mask + inside).y; }
//// a macro over several lines
#define SWAP(a, b) do { \
        float t = a; a = b; b = t; \
    } while (0)
KERNEL float p = x[i], q = x[i + 1]; if (p > q) SWAP(p, q); out[i] = q - p; }
//// a macro called over several lines
#define AT(r, c) ((r) * 4 + (c))
KERNEL out[AT(i / 4,
              i % 4)] = x[i]; }
//// a default size
#ifndef BLOCK
#define BLOCK 8
#endif
KERNEL whole[i] = i / BLOCK; }
//// conditional code
#define MODE 2
#if MODE == 1
#error no such mode
#elif defined(MODE) && MODE > 1
#define SCALE 3
#else
#include <missing.h>
#endif
KERNEL out[i] = SCALE * x[i]; }
//// macros in any order
#define AREA (SIDE * SIDE)
#define SIDE 3
KERNEL whole[i] = AREA; }
//// pasted names
#define MAKE(name, op) float do_##name(float a, float b) { return a op b; }
MAKE(add, +) MAKE(mul, *)
KERNEL out[i] = do_add(x[i], do_mul(x[i], 2)); }
//// a macro's parameter named f
#define HALVE(f) (0.5f * (f) + 1e-3f)
#define BACK -1
#define FLOAT(v) v##f
#define MASK 0xE
KERNEL out[i] = HALVE(x[i])-BACK + FLOAT(1.5) * MASK+1; }
//// a guarded pi
#ifndef M_PI
#define M_PI 3
#endif
KERNEL out[i] = M_PI * i; }
//// undef and pragmas
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define N 2
#undef N
#define N 4 // four
KERNEL double s = 0; /* a sum
  of four */
#pragma unroll
  for (int j = 0; j < N; ++j) s += x[i + j]; out[i] = s; }
//// a variadic macro
#define CALL(f, ...) f(__VA_ARGS__)
KERNEL out[i] = CALL(fmin, x[i], 0.5f); }
//// typedef
typedef float real;
KERNEL real v = x[i]; out[i] = (real)2 * v; }
//// typedef of a pointer and a row
typedef __global const float *input; typedef float triple[3];
KERNEL input p = x + i; triple t = {p[0], p[1], p[2]}; out[i] = t[0] + t[2]; }
//// enum
enum { WIDTH = 4, HEIGHT }; typedef enum { LEFT, RIGHT } side;
KERNEL side s = i % 2 ? LEFT : RIGHT; int a[HEIGHT] = {WIDTH}; whole[i] = a[s]; }
//// a prototype
float cube(float);
KERNEL out[i] = cube(x[i]); }
float cube(float v) { return v * v * v; }
//// static inline
static inline int ceil_div(const int a, const int b) { return (a + b - 1) / b; }
KERNEL whole[i] = ceil_div(k[i], 8); }
//// a function of nothing
int lane(void) { return get_local_id(0); }
KERNEL whole[i] = lane() + get_work_dim() + get_global_offset(0) + get_num_groups(0); }
//// results through pointers
void order(float *a, float *b) { if (*a > *b) { float t = *a; *a = *b; *b = t; } }
KERNEL float p = x[i], q = x[i + 1]; order(&p, &q); out[i] = p - 2 * q; }
//// an array as a parameter
float total(const float v[], int count) { float s = 0; while (count--) s += *v++; return s; }
KERNEL float v[3] = {x[i], 1, 2}; out[i] = total(v, sizeof(v) / sizeof(v[0])); }
//// restrict
float first(__global const float *restrict p) { return p[0]; }
KERNEL out[i] = first(&x[i]); }
//// constant weights
__constant float WEIGHTS[3] = {0.25f, 0.5f, 0.25f};
KERNEL for (int j = 0; j < 3; j++) out[i] += WEIGHTS[j] * x[i + j]; }
//// constant numbers
constant float GAIN = 1.0f / 3; __constant int COUNT = 4;
KERNEL float a[COUNT]; a[3] = GAIN; out[i] = a[3] * x[i]; }
//// a constant table in the kernel
float look(__constant int *table, int at) { return table[at]; }
KERNEL static __constant int primes[] = {2, 3, 5, 7}; out[i] = look(primes, i % 4); }
//// sobel 2d
__constant int SOBEL[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};
KERNEL int r = get_global_id(1); float s = 0;
  for (int a = 0; a < 3; a++) for (int b = 0; b < 3; b++) s += SOBEL[a][b] * x[(r + a) * 10 + i + b];
  out[r * 8 + i] = s; }
//// horner
KERNEL const float c[] = {1, -2, 0.5f, 3}; float y = 0; for (int j = 3; j >= 0; --j) y = y * x[i] + c[j]; out[i] = y; }
//// zeroed accumulators
KERNEL float acc[2][2] = {{0}}, flat[2][2] = {1, 2, 3}; acc[1][1] += x[i]; out[i] = acc[1][1] + acc[0][1] + flat[1][0]; }
//// a size from a const int
KERNEL const int size = 8; __local float t[size + 1]; t[me] = x[i]; SYNC out[i] = t[size - 1 - me]; }
//// insertion sort
KERNEL int a[4]; for (int j = 0; j < 4; j++) { int v = k[i + j], p = j;
  while (p > 0 && a[p - 1] > v) { a[p] = a[p - 1]; p--; } a[p] = v; } whole[i] = a[1]; }
//// binary search
KERNEL int lo = 0, hi = 100; while (lo < hi) { int mid = (lo + hi) >> 1; if (mid * mid < k[i]) lo = mid + 1; else hi = mid; } whole[i] = lo; }
//// collatz
KERNEL long v = k[i] + 1; int steps = 0; for (;;) { if (v == 1) break; v = v & 1 ? 3 * v + 1 : v / 2; steps++; } whole[i] = steps; }
//// mandelbrot
KERNEL float2 z = 0, c = (float2)(i / 16.0f - 1.5f, 0.5f); int t = 0;
  do { z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c; } while (++t < 8 && dot(z, z) < 4); whole[i] = t; }
//// switch
KERNEL switch (k[i] % 5) { case 0: out[i] = 1; break; case 1: case 2: out[i] = 2; default: out[i] += 3; } }
//// switch in a loop
KERNEL for (int j = 0; j < 4; j++) { switch (j) { default: continue; case 1: { int t = i; whole[i] += t; } case 3: break; } whole[i]++; } }
//// two counters
KERNEL for (int a = 0, b = 7; a < b; a++, b--) out[i] += x[i + a] * x[i + b]; }
//// kahan sum
KERNEL float s = 0, c = 0; for (int j = 0; j < n; j++) { float y = x[j] - c, t = s + y; c = (t - s) - y; s = t; } out[i] = s; }
//// a walk by pointer
KERNEL __global const float *p = x + i, *end = p + 4; for (; p < end; p++) out[i] += *p; whole[i] = end - x; }
//// a row without its const
KERNEL __global float *row = x + 4 * i; out[i] = row[0] + *(1 + row); }
//// shadowed names
KERNEL float max = x[i], length = 2; { int i = 3; length += i; } out[i] = max * length; }
//// unused results
KERNEL (void)n; i < n ? (out[i] = 1) : (out[i] = 2); ; }
//// tree reduction
KERNEL local float t[8]; t[me] = x[i]; SYNC
  for (uint s = get_local_size(0) / 2; s > 0; s >>= 1) { if (me < s) t[me] += t[me + s]; SYNC }
  if (!me) out[get_group_id(0)] = t[0]; }
//// interleaved reduction
KERNEL __local volatile float t[8]; t[me] = x[i];
  for (int s = 1; s < 8; s <<= 1) { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); if (me % (2 * s) == 0) t[me] = max(t[me], t[me + s]); }
  if (me == 0) out[i / 8] = t[0]; }
//// a reduction declared first
float group_sum(__local float *t, float v);
KERNEL __local float t[8]; out[i] = x[i] - group_sum(t, x[i]) / 8; }
float group_sum(__local float *t, float v) { int me = get_local_id(0); t[me] = v;
  for (int s = 4; s; s /= 2) { SYNC if (me < s) t[me] += t[me + s]; } SYNC return t[0]; }
//// a broadcast
KERNEL __local float top; if (me == 0) top = x[i]; SYNC out[i] = top; }
//// scan with two buffers
KERNEL __local int a[8], b[8]; __local int *from = a, *to = b; from[me] = k[i]; SYNC
  for (int s = 1; s < 8; s *= 2) { to[me] = from[me] + (me >= s ? from[me - s] : 0); SYNC __local int *t = from; from = to; to = t; }
  whole[i] = from[me]; }
//// bitonic sort
KERNEL __local int t[8]; t[me] = k[i]; SYNC
  for (int size = 2; size <= 8; size <<= 1) for (int s = size >> 1; s > 0; s >>= 1) {
    int mine = t[me], other = t[me ^ s]; SYNC t[me] = ((me & size) == 0) == ((me & s) == 0) ? min(mine, other) : max(mine, other); SYNC }
  whole[i] = t[me]; }
//// histogram
KERNEL atomic_inc(whole + k[i] % 4); atomic_dec(&whole[4]); atom_add(&whole[5], k[i]); }
//// flags
KERNEL volatile __global int *p = whole; atomic_or(p, 1 << me); atomic_max(p + 1, k[i]); atomic_xor(p + 2, k[i]); }
//// a local counter
KERNEL __local int count; if (me == 0) count = 0; SYNC if (x[i] > 0) atomic_add(&count, 1); SYNC whole[i] = count; }
//// compare and swap
KERNEL atomic_cmpxchg(&whole[i], 0, k[i]); atomic_xchg(&out[i], x[i]); mem_fence(CLK_GLOBAL_MEM_FENCE); }
//// naive matmul 2d
KERNEL int r = get_global_id(1); float s = 0.0; for (int j = 0; j < 8; j++) s += x[r * 8 + j] * x[64 + j * 8 + i]; out[r * 8 + i] = s; }
//// tiled matmul 2d
#define TS 4
KERNEL __local float A[TS][TS], B[TS][TS]; const int ty = get_local_id(1), r = TS * get_group_id(1) + ty; float s = 0;
  for (int t = 0; t < 8 / TS; t++) { A[ty][me] = x[r * 8 + t * TS + me]; B[ty][me] = x[64 + (t * TS + ty) * 8 + i]; SYNC
    for (int j = 0; j < TS; j++) s += A[ty][j] * B[j][me]; SYNC }
  out[r * 8 + i] = s; }
//// a padded tile as a parameter 2d
float turned(__local float tile[][5], int r, int c) { return tile[c][r]; }
KERNEL __local float tile[4][4 + 1]; int r = get_local_id(1), at = get_global_id(1) * 8 + i; tile[r][me] = x[at]; SYNC out[at] = turned(tile, r, me); }
//// coordinates in a vector 2d
KERNEL int2 p = (int2)(get_global_id(0), get_global_id(1)); p = clamp(p + (int2)(1, -1), 0, 7); whole[get_global_id(1) * 8 + i] = p.y * 8 + p.x; }
//// vload4
KERNEL float4 v = vload4(i, x); vstore4(2 * v + 1.0f, i, out); }
//// a cast to float4
KERNEL ((__global float4 *)out)[i] = fmax(((__global const float4 *)x)[i], 0.0f); }
//// dot of float4
KERNEL float4 s = (float4)(0.0f); for (int j = 0; j < 3; j++) s += vload4(j, x + i); out[i] = dot(s, (float4)(1, 2, 3, 4)) + s.w; }
//// swizzles
KERNEL float4 v = vload4(i, x), w; v.x = v.w = 1; w.xy = v.wz; w.hi = v.even; w.s0 += 1; vstore4((float4)(w.lo, w.z, w.s3), i, out); }
//// gravity
KERNEL float3 p = vload3(i, x), d = vload3(40, x) - p; vstore3(cross(normalize(d), p) * rsqrt(length(d) + distance(p, d)), i, out); }
//// vector comparisons
KERNEL float4 v = vload4(i, x); int4 is = v > 0; vstore4(is ? v : 0.1f * v, i, out); whole[i] = any(is) + 2 * all(is) + 4 * is.x; }
//// pixels
KERNEL uchar4 p = convert_uchar4_sat(vload4(i, x) * 200); vstore4(convert_int4(p >> 1), i, whole); }
//// local vectors
KERNEL __local float4 t[8]; t[me] = vload4(i, x); t[me].y = 0; SYNC vstore4(t[7 - me].wzyx, i, out); }
//// float8
KERNEL float8 v = vload8(i / 4, x); float4 h = v.lo + v.hi; float2 pair[2] = {h.xy, {1, 2}}; out[i] = pair[0].x + pair[1].y + v.s7; }
//// a function of vectors
float2 times(float2 a, float2 b) { return (float2)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
KERNEL vstore2(times(vload2(i, x), (float2)(cos(0.5f), -sin(0.5f))), i, out); }
//// printf
KERNEL if (i == 99) printf("%d: %f\n", i, x[i]); out[i] = 1; }
//// an attribute
__attribute__((reqd_work_group_size(8, 1, 1)))
KERNEL __private float v __attribute__((aligned(16))) = x[i]; out[i] = v; }
//// online softmax
KERNEL float top = -INFINITY, sum = 0; for (int j = 0; j < n; j++) { float next = fmax(top, x[j]); sum = sum * exp(top - next) + exp(x[j] - next); top = next; }
  out[i] = exp(x[i] - top) / sum; }
//// argmin
KERNEL float best = HUGE_VALF; int at = INT_MIN; for (int j = 0; j < 8; j++) if (x[i + j] < best) best = x[i + j], at = j; whole[i] = at; }
//// literals
KERNEL out[i] = 1e2f + 0x1.8p1f + 010 + 1.E-1; whole[i] = (-1 < 0u) + 2 * (-1 < 0L) + 4 * (0xffffffff > 0); }
