// Reductions. `kept` walks over the results, in x (.s0) and in out (.s1). For each result,
// `reduced` walks over the elements of x that go into it. If y (.s2) is not null, each of them is
// first multiplied by one of y: a sum of products is all that a matrix times a vector needs.
//
// A long reduction is cut into parts, each with a result of its own, and the host then reduces
// those. That keeps every core busy, and float sums accurate: no total grows far beyond its terms.

INLINE lanes combine(long op, lanes a, lanes b) {
    return op == OP_SUM ? WRAPPING(a, +, b) : op == OP_MAX ? MAXIMUM(a, b) : MINIMUM(a, b);
}

typedef struct {
    Divisor parts, results;  // `results` counts the runs of `kept`
    long part_length;        // in runs of `reduced`, or for find_extreme in elements
    long team_bits;          // 2 to this power is how many work-items share a part of a result
    long abreast_bits;       // and this is for how many of them share one run
} Sharing;

// On a GPU a work-group is divided into teams, so that short rows keep all of its work-items busy.
// On a CPU a group, and so a team, is one work-item.
#define TEAM_BITS (GPU ? (int)sharing.team_bits : 0)
#define ABREAST_BITS (GPU ? (int)sharing.abreast_bits : 0)
#define TEAM (1 << TEAM_BITS)
#define ABREAST (1 << ABREAST_BITS)

// A whole group must reach each barrier, so teams beyond the last task repeat it and store nothing.
#define TASKS (kept.runs * sharing.parts.size)
#define FOR_EACH_ROUND(round) FOR_EACH_GROUP(round, ((TASKS << TEAM_BITS) + GROUP - 1) / GROUP)
#define TEAM_NUMBER(round) (((round) * GROUP + me) >> TEAM_BITS)

#define VIEWS                                \
    __global STORED *out, long out_offset,   \
    __global const STORED *x, long x_offset, \
    __global const STORED *y, long y_offset

INLINE lanes load_terms(__global const STORED *x, __global const STORED *y, long4 at, long4 step,
                        long count, number identity) {
    lanes terms = load_lanes(x, at.s0, step.s0, count, identity);
    if (!y) return terms;
    return WRAPPING(terms, *, load_lanes(y, at.s2, step.s2, count, identity));
}

// Neighbouring lanes work on neighbouring results. This suits the sum of each column of a matrix,
// and any short reduction.
__kernel void reduce_across(Walk kept, Walk reduced, Sharing sharing, long part_stride, VIEWS,
                            long op, number identity) {
    FOR_EACH_ITEM(task, TASKS) {
        long part = divide(task, sharing.results);
        long4 offsets = (long4)(x_offset, out_offset + part * part_stride, y_offset, 0);
        Run results = find_run(&kept, task - part * kept.runs, offsets);  // at most WIDTH of them
        long first = part * sharing.part_length;
        long last = MINIMUM(first + sharing.part_length, reduced.runs);

        lanes total = (lanes)(identity);
        for (long index = first; index < last; index++) {
            Run run = find_run(&reduced, index, results.at);
            lanes subtotal = (lanes)(identity);
            for (long i = 0; i < run.length; i++) {
                long4 at = run.at + i * run.step;
                lanes next = load_terms(x, y, at, results.step, results.length, identity);
                subtotal = combine(op, subtotal, next);
            }
            total = combine(op, total, subtotal);
        }
        store_lanes(out, results.at.s1, results.step.s1, results.length, total);
    }
}

// Neighbouring lanes work on neighbouring elements of one result, and then combine their totals in
// a tree. This suits the sum of each row of a matrix.
__kernel void reduce_along(Walk kept, Walk reduced, Sharing sharing, long part_stride, VIEWS,
                           long op, number identity) {
#if GPU
    __local number totals[GROUP];
#endif
    int me = get_local_id(0), member = me & (TEAM - 1);
    FOR_EACH_ROUND(round) {
        long task = MINIMUM(TEAM_NUMBER(round), TASKS - 1);
        long which = divide(task, sharing.parts), part = task - which * sharing.parts.size;
        long4 offsets = (long4)(x_offset, out_offset + part * part_stride, y_offset, 0);
        Run result = find_run(&kept, which, offsets);
        long first = part * sharing.part_length;
        long last = MINIMUM(first + sharing.part_length, reduced.runs);

        lanes total = (lanes)(identity);
        for (long index = first + (member >> ABREAST_BITS); index < last;
             index += TEAM >> ABREAST_BITS) {
            Run run = find_run(&reduced, index, result.at);
            lanes subtotal = (lanes)(identity);
            for (long i = (member & (ABREAST - 1)) * WIDTH; i < run.length; i += ABREAST * WIDTH) {
                long4 at = run.at + i * run.step;
                lanes next = load_terms(x, y, at, run.step, run.length - i, identity);
                subtotal = combine(op, subtotal, next);
            }
            total = combine(op, total, subtotal);
        }
#if GPU
        // First the four lanes. Then, again and again, the lower half of the team takes in the
        // totals of the upper half.
        total = combine(op, total, total.s2323);
        totals[me] = combine(op, total, total.s1111).s0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int reach = TEAM / 2; reach > 0; reach /= 2) {
            if (member < reach)
                totals[me] = combine(op, (lanes)(totals[me]), (lanes)(totals[me + reach])).s0;
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        if (member == 0 && task == TEAM_NUMBER(round)) STORE(out, result.at.s1, totals[me]);
#else
        // The same tree, inside one vector.
        total = combine(op, total, (lanes)(total.hi, total.lo));
        total = combine(op, total, total.s4567456745674567);
        total = combine(op, total, total.s2323232323232323);
        total = combine(op, total, (lanes)(total.s1));
        STORE(out, result.at.s1, total.s0);
#endif
    }
}

// Whether a is strictly better than b. A NaN beats any number.
INLINE bool beats(long op, number a, number b) {
#if IS_FLOAT
    if (b != b) return false;
#endif
    return !(op == OP_ARGMAX ? a <= b : a >= b);
}

// Whether a, at place i, wins over b, at place j. A tie goes to the first.
INLINE bool wins(long op, number a, long i, number b, long j) {
    return i < j ? !beats(op, b, a) : beats(op, a, b);
}

// argmax and argmin, along one axis. On a GPU a long axis is cut into parts. The winners of those
// are the `candidates` of a second launch, which has `length` of them for each result.
__kernel void find_extreme(Walk kept, Sharing sharing, long length, long step, __global long *out,
                           long out_offset, __global const STORED *x, long x_offset,
                           __global const long *candidates, long op) {
#if GPU
    __local number values[GROUP];
    __local long places[GROUP];
#endif
    int me = get_local_id(0), member = me & (TEAM - 1);
    FOR_EACH_ROUND(round) {
        long task = MINIMUM(TEAM_NUMBER(round), TASKS - 1);
        long part = GPU ? divide(task, sharing.results) : 0;
        Run result = find_run(&kept, task - part * kept.runs, (long4)(x_offset, 0, 0, 0));
        long first = part * sharing.part_length;
        long last = MINIMUM(first + sharing.part_length, length);

#define CANDIDATE(j) (GPU && candidates ? candidates[result.at.s1 * length + (j)] : (j))
        long place = CANDIDATE(first);
        number best = LOAD(x, result.at.s0 + place * step);
#if !GPU
        for (long i = first; i < last; i++) {
            number value = LOAD(x, result.at.s0 + i * step);
            if (beats(op, value, best)) best = value, place = i;
        }
#else
        // Four loads are under way before the first comparison has to wait for one.
        for (long j = first + member; j < last; j += WIDTH * TEAM) {
            long i[WIDTH];
            number value[WIDTH];
            FOR_EACH_LANE(f, WIDTH) i[f] = CANDIDATE(min(j + f * TEAM, last - 1));
            FOR_EACH_LANE(f, WIDTH) value[f] = LOAD(x, result.at.s0 + i[f] * step);
            FOR_EACH_LANE(f, WIDTH) if (beats(op, value[f], best)) best = value[f], place = i[f];
        }
        values[me] = best, places[me] = place;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int reach = TEAM / 2; reach > 0; reach /= 2) {
            int rival = me + reach;
            if (member < reach && wins(op, values[rival], places[rival], values[me], places[me]))
                values[me] = values[rival], places[me] = places[rival];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        place = places[me];
#endif
        if (member == 0 && task == TEAM_NUMBER(round))
            out[out_offset + result.at.s1 * sharing.parts.size + part] = place;
    }
}
