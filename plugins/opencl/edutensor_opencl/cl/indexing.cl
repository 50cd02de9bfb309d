// Gather and scatter. A walk covers the view that is indexed (.s2), the index (.s1) and the view
// that has the index's shape (.s0). In the indexed view it stays at the start of each row, and the
// index, times `indexed_step`, says how far along the row to go.

#define VIEWS                                                             \
    __global STORED *values, long values_offset,                          \
    __global const long *index, long index_offset,                        \
    __global STORED *indexed, long indexed_offset, long indexed_step
#define OFFSETS (long4)(values_offset, index_offset, indexed_offset, 0)
#define PLACE(at) ((at).s2 + index[(at).s1] * indexed_step)

__kernel void gather(Walk walk, VIEWS) {
    FOR_EACH_PLACE(run, walk, OFFSETS, 1)
        STORE(values, run.at.s0, LOAD(indexed, PLACE(run.at)));
}

// Scatter is harder, because two values may be bound for one place. In the CPU form a row belongs
// to one work-item, which takes its values in order. `rows` walks over the starts of the rows.
__kernel void scatter_rows(Walk rows, VIEWS, long length, long values_step, long index_step,
                           long add) {
    FOR_EACH_ITEM(task, rows.runs) {
        Run run = find_run(&rows, task, OFFSETS);
        for (long j = 0; j < length; j++) {
            long4 at = run.at + j * (long4)(values_step, index_step, 0, 0);
            for (long row = 0; row < run.length; row++, at += run.step) {
                long place = PLACE(at);
                number value = LOAD(values, at.s0);
                if (add) value += LOAD(indexed, place);
                STORE(indexed, place, IS_BOOL ? (number)(value != 0) : value);
            }
        }
    }
}

#if GPU
// In the GPU form each value has a work-item of its own, and atomic operations settle collisions.
#if ITEMSIZE == 4
#define BITS uint
#define SWAP atomic_xchg
#elif ITEMSIZE == 8 && HAS_ATOMICS64
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define BITS ulong
#define SWAP atom_xchg
#endif

#ifdef BITS
// OpenCL has no atomic addition of floats, but it can swap. So take what the place holds, leaving
// zero, and put the sum back. If that displaces another work-item's sum, add that one next.
// (Compare-and-swap would do, but when thousands aim at one place nearly all its attempts fail.)
__kernel void scatter_add(Walk walk, VIEWS) {
    FOR_EACH_PLACE(run, walk, OFFSETS, 1) {
        volatile __global BITS *place = (volatile __global BITS *)(indexed + PLACE(run.at));
        BITS carried = AS(BITS, values[run.at.s0]);
        do {
            number sum = AS(NUMBER, SWAP(place, (BITS)0)) + AS(NUMBER, carried);
            carried = SWAP(place, AS(BITS, sum));
        } while (carried != 0);
    }
}
#endif

// Setting takes two launches. First each value enters a contest for its place, which the last of
// a row wins; then only the winners write. `winners` has a zero for each place to begin with, and
// the walk's fourth view (.s3) numbers the values, row by row.
__kernel void scatter_set(Walk walk, VIEWS, __global uint *winners, long length, long places,
                          long contest) {
    FOR_EACH_PLACE(run, walk, OFFSETS, 1) {
        uint j = run.at.s3 % length;
        __global uint *winner = winners + run.at.s3 / length * places + index[run.at.s1];
        if (contest)
            atomic_max(winner, j);
        else if (*winner == j)
            STORE(indexed, PLACE(run.at), LOAD(values, run.at.s0));
    }
}
#endif
