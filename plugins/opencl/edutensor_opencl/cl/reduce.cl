// Reductions. `kept` walks over the results, in x (.s0) and in out (.s1). For each result,
// `reduced` walks over the elements of x that go into it. If y (.s2) is not null, each of them is
// first multiplied by one of y: a sum of products is all that a matrix times a vector needs.
//
// A long reduction is cut into parts, each with a result of its own, and the host then reduces
// those. That keeps every core busy, and float sums accurate: no total grows far beyond its terms.

INLINE lanes combine(long op, lanes a, lanes b) {
    return op == OP_SUM ? WRAPPING(a, +, b) : op == OP_MAX ? MAXIMUM(a, b) : MINIMUM(a, b);
}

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
__kernel void reduce_across(Walk kept, Walk reduced, long parts, long part_stride, VIEWS,
                            long op, number identity) {
    FOR_EACH_ITEM(task, parts * kept.runs) {
        long part = task / kept.runs;
        long4 offsets = (long4)(x_offset, out_offset + part * part_stride, y_offset, 0);
        Run results = find_run(&kept, task % kept.runs, offsets);  // at most WIDTH of them
        long first = reduced.runs * part / parts, last = reduced.runs * (part + 1) / parts;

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
__kernel void reduce_along(Walk kept, Walk reduced, long parts, long part_stride, VIEWS,
                           long op, number identity) {
#if GPU
    __local number totals[GROUP];
#endif
    int me = get_local_id(0);
    FOR_EACH_GROUP(task, kept.runs * parts) {
        long part = task % parts;
        long4 offsets = (long4)(x_offset, out_offset + part * part_stride, y_offset, 0);
        Run result = find_run(&kept, task / parts, offsets);
        long first = reduced.runs * part / parts, last = reduced.runs * (part + 1) / parts;

        lanes total = (lanes)(identity);
        for (long index = first + me; index < last; index += GROUP) {
            Run run = find_run(&reduced, index, result.at);
            lanes subtotal = (lanes)(identity);
            for (long i = 0; i < run.length; i += WIDTH) {
                long4 at = run.at + i * run.step;
                lanes next = load_terms(x, y, at, run.step, run.length - i, identity);
                subtotal = combine(op, subtotal, next);
            }
            total = combine(op, total, subtotal);
        }
#if GPU
        // In each round the lower half of the work-items take in the totals of the upper half.
        totals[me] = total;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int reach = GROUP / 2; reach > 0; reach /= 2) {
            if (me < reach) totals[me] = combine(op, totals[me], totals[me + reach]);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        if (me == 0) STORE(out, result.at.s1, totals[0]);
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

// Whether a, at place i, wins over b, at place j. A NaN beats any number; a tie goes to the first.
INLINE bool wins(long op, number a, long i, number b, long j) {
#if IS_FLOAT
    if (a != a || b != b) return a != a && (b == b || i < j);
#endif
    if (a == b) return i < j;
    return op == OP_ARGMAX ? a > b : a < b;
}

// argmax and argmin, along one axis: a work-group for each result.
__kernel void find_extreme(Walk kept, long length, long step, __global long *out, long out_offset,
                           __global const STORED *x, long x_offset, long op) {
#if GPU
    __local number values[GROUP];
    __local long places[GROUP];
#endif
    int me = get_local_id(0);
    FOR_EACH_GROUP(task, kept.runs) {
        Run result = find_run(&kept, task, (long4)(x_offset, out_offset, 0, 0));
        number best = LOAD(x, result.at.s0);
        long place = 0;
        for (long i = me; i < length; i += GROUP) {
            number value = LOAD(x, result.at.s0 + i * step);
            if (wins(op, value, i, best, place)) best = value, place = i;
        }
#if GPU
        values[me] = best, places[me] = place;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int reach = GROUP / 2; reach > 0; reach /= 2) {
            int rival = me + reach;
            if (me < reach && wins(op, values[rival], places[rival], values[me], places[me]))
                values[me] = values[rival], places[me] = places[rival];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        place = places[me];
#endif
        if (me == 0) out[result.at.s1] = place;
    }
}
