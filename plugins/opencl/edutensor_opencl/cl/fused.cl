// What a generated kernel stands on. It computes on `lanes` of floats, and a bool is 0 or 1.

#pragma OPENCL FP_CONTRACT OFF  // round after every op, as separate launches do

// Visit `rows` rows of `length` elements. In the body, `left` elements remain from column `i` on.
#if GPU
#define FOR_EACH_ELEMENT(row, i, rows, length)                                                \
    FOR_EACH_ITEM(task, (rows) * (length))                                                    \
    for (long row = (rows) == 1 ? 0 : task / (length), i = task - row * (length), left = 1; \
         left; left = 0)
#else
#define PIECE 4096
#define PIECES(length) (((length) + PIECE - 1) / PIECE)
#define FOR_EACH_ELEMENT(row, i, rows, length)                                          \
    FOR_EACH_ITEM(task, (rows) * PIECES(length))                                        \
    for (long row = task / PIECES(length), i = task % PIECES(length) * PIECE,           \
              left = min((long)PIECE, (length) - i); left > 0; i += WIDTH, left -= WIDTH)
#endif

// Element `at` of a buffer and, on a CPU, those that follow it `step` apart.
#define READ(x, at, step) \
    ((step) ? load_lanes(x, x##_start + (at), step, left, 1) : (lanes)(x[x##_start + (at)]))
#define WRITE(y, at, step, values) store_lanes(y, y##_start + (at), step, left, values)
#define READ_BOOL(x, at, step) load_bools(x + x##_start + (at), step, left)
#define WRITE_BOOL(y, at, step, values) store_bools(y + y##_start + (at), step, left, values)

INLINE lanes load_bools(__global const uchar *first, long step, long count) {
    if (step == 0) return (lanes)(*first);
#if !GPU
    if (step == 1 && count >= WIDTH) return convert_float16(vload16(0, first));
#endif
    separate_lanes values = {ZERO};
    for (int i = 0; i < WIDTH && i < count; i++) values.each[i] = first[i * step];
    return values.all;
}

INLINE void store_bools(__global uchar *first, long step, long count, lanes values) {
#if !GPU
    if (step == 1 && count >= WIDTH) {
        vstore16(convert_uchar16(convert_int16(values)), 0, first);
        return;
    }
#endif
    separate_lanes separate = {values};
    for (int i = 0; i < WIDTH && i < count; i++) first[i * step] = separate.each[i];
}
