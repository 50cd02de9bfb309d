// What a generated kernel stands on. It computes on `lanes` of floats, and a bool is 0 or 1.

#pragma OPENCL FP_CONTRACT OFF  // round after every op, as separate launches do

// Visit `rows` rows of `length` elements. In the body, `left` elements remain from column `i` on.
// `index` is int where that reaches far enough, since a GPU takes longer over a long.
#if GPU
#define FOR_EACH_ELEMENT(index, row, i, rows, length)                                            \
    for (index task = get_global_id(0); task < (index)((rows) * (length)); task += get_global_size(0)) \
    for (index row = (rows) == 1 ? 0 : task / (length), i = task - row * (length), left = 1;     \
         left; left = 0)
#else
#define PIECE 4096
#define PIECES(length) (((length) + PIECE - 1) / PIECE)
#define FOR_EACH_ELEMENT(index, row, i, rows, length)                                   \
    FOR_EACH_ITEM(task, (rows) * PIECES(length))                                        \
    for (long row = task / PIECES(length), i = task % PIECES(length) * PIECE,           \
              left = min((long)PIECE, (length) - i); left > 0; i += WIDTH, left -= WIDTH)
#endif

// Element `at` of a buffer and, on a CPU, those that follow it `step` apart.
#define READ(x, at, step) \
    ((step) ? load_lanes(x + x##_start, at, step, left, 1) : (lanes)((x + x##_start)[at]))
#define WRITE(y, at, step, values) store_lanes(y + y##_start, at, step, left, values)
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

// The rest is for a kernel that reduces along rows. It goes along a row once for each reduction
// that waits for another, and computes the terms again each time, which is cheaper than storing them.

// Each lane's share of a reduction. The subtotal starts afresh now and then, for accuracy.
typedef struct { lanes total, subtotal; int taken; } Reduction;

#define IDENTITY(op) ((lanes)(op == OP_SUM ? 0.0f : op == OP_MAX ? -INFINITY : INFINITY))
#define COMBINED(op, a, b) (op == OP_SUM ? (a) + (b) : op == OP_MAX ? MAXIMUM(a, b) : MINIMUM(a, b))
#define START(op) {IDENTITY(op), IDENTITY(op), 0}
#define TAKE(op, reduction, values) take(op, &reduction, values, left)
#define RESULT(op, r) across_lanes(op, COMBINED(op, r.total, r.subtotal), TEAM)

INLINE void take(int op, Reduction *r, lanes values, long left) {
#if !GPU
    lanes numbers = (lanes)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    if (left < WIDTH) values = numbers < (lanes)(left) ? values : IDENTITY(op);
#endif
    r->subtotal = COMBINED(op, r->subtotal, values);
    if (op == OP_SUM && ++r->taken % 64 == 0) r->total += r->subtotal, r->subtotal = ZERO;
}

#if GPU
// A team of work-items shares a row. All teams of a group must reach each barrier, so those beyond
// the last row repeat it, but only where they read what is the same along it.
#define FOR_EACH_ROW(row, rows, length, wanted)                                               \
    __local float shares[GROUP];                                                              \
    const int team = MINIMUM(wanted, GROUP), me = get_local_id(0), row_length = length, left = 1; \
    FOR_EACH_GROUP(task, ((rows) + GROUP / team - 1) / (GROUP / team))                        \
    for (long turn = task * (GROUP / team) + me / team, row = min(turn, (long)(rows) - 1),    \
              once = 1; once; once = 0)
#define ALONG_ROW(i) for (int i = turn == row ? me % team : row_length; i < row_length; i += team)
#define ONCE_A_ROW if (turn == row && me % team == 0)
#define TEAM shares, me, team

// In each round the lower half of a team takes in the shares of the upper half.
INLINE float across_lanes(int op, float share, __local float *shares, int me, int team) {
    shares[me] = share;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // all have read before one writes
    for (int reach = team / 2; reach > 0; reach /= 2) {
        if (me % team < reach) shares[me] = COMBINED(op, shares[me], shares[me + reach]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    float result = shares[me - me % team];
    barrier(CLK_LOCAL_MEM_FENCE);  // until nobody needs the shares any more
    return result;
}
#else
#define FOR_EACH_ROW(row, rows, length, wanted) \
    const long row_length = length, left = 1;   \
    FOR_EACH_ITEM(row, rows)
#define ALONG_ROW(i) for (long i = 0, left = row_length; left > 0; i += WIDTH, left -= WIDTH)
#define ONCE_A_ROW
#define TEAM 0

// The same tree as on a GPU, inside one vector. Every lane ends with the result.
INLINE lanes across_lanes(int op, lanes x, int no_team) {
    x = COMBINED(op, x, (lanes)(x.hi, x.lo));
    x = COMBINED(op, x, x.s4567456745674567);
    x = COMBINED(op, x, x.s2323232323232323);
    return (lanes)(COMBINED(op, x.s0, x.s1));
}
#endif
