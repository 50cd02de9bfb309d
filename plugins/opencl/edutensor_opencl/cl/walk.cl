// How work-items share out the elements of up to four strided views of one shape.
//
// The innermost axis is cut into runs, and the runs are numbered. On a CPU a run is long, so that
// the work of finding it is spread over many elements. On a GPU it has one element, or four.
// Shapes and strides are arguments, not constants, so a new shape compiles nothing.

// A GPU has no instruction that divides integers. So the host sends each divisor with its
// reciprocal, as a 65-bit fixed-point number. That is exact for every n from 0 to LONG_MAX.
typedef struct {
    long size, reciprocal, shift;
} Divisor;

INLINE long divide(long n, Divisor by) {
#if GPU
    return (mul_hi((ulong)n, (ulong)by.reciprocal) + n) >> (int)by.shift;
#else
    return n / by.size;
#endif
}

typedef struct {
    long runs;                  // how many there are in all
    long flat_runs;             // how many are full, if all views are contiguous; or else 0
    long run_length;            // elements in a run; the last run of a row may have fewer
    long row_length;            // elements along the innermost axis
    long steps[4];              // for each view, from one element of a run to the next
    Divisor shape[MAX_RANK];    // innermost first, and shape[0] counts the runs in a row
    long strides[MAX_RANK][4];  // for each axis, for each view
} Walk;

typedef struct {
    long4 at;    // where the run starts in each view: .s0 is the first view, .s1 the second...
    long4 step;
    long length;
} Run;

INLINE long4 four(const long *x) { return (long4)(x[0], x[1], x[2], x[3]); }

// Turn the number of a run into a coordinate along each axis, and those into addresses.
CALLED Run find_run(const Walk *walk, long index, long4 offsets) {
    Run run = {offsets, four(walk->steps), 0};
#if GPU
#pragma unroll
#else
#pragma nounroll
#endif
    for (int axis = 0; axis < MAX_RANK; axis++) {
        long size = walk->shape[axis].size;
        long rest = index < size ? 0 : divide(index, walk->shape[axis]);  // often not needed
        long coordinate = index - rest * size;
        run.at += coordinate * four(walk->strides[axis]);
        if (axis == 0) {
            long rest_of_row = walk->row_length - coordinate * walk->run_length;
            run.length = MINIMUM(walk->run_length, rest_of_row);
        }
        if (rest == 0) break;
        index = rest;
    }
    return run;
}

// FOR_EACH_ITEM shares tasks 0 to count - 1 among work-items, and FOR_EACH_GROUP among work-groups.
#if GPU
// Neighbours take neighbouring tasks, so that their reads coalesce into one memory transaction.
#define FOR_EACH_ITEM(task, count) \
    for (long task = get_global_id(0); task < (count); task += get_global_size(0))
#define FOR_EACH_GROUP(task, count) \
    for (long task = get_group_id(0); task < (count); task += get_num_groups(0))
#else
// Each core takes one unbroken stretch of tasks, which suits its cache. A group is one work-item.
#define SHARE(count, item) ((count) * (long)(item) / (long)get_global_size(0))
#define FOR_EACH_ITEM(task, count)                                                              \
    for (long task = SHARE(count, get_global_id(0)), stop = SHARE(count, get_global_id(0) + 1); \
         task < stop; task++)
#define FOR_EACH_GROUP FOR_EACH_ITEM
#endif

// Visit this work-item's share of a walk, `width` elements at a time. In the loop's body, `run.at`
// is where they are and `run.length` is how many elements the run has left.
#define FOR_EACH_PLACE(run, walk, offsets, width)                      \
    FOR_EACH_ITEM(task, (walk).runs)                                   \
    for (Run run = find_run(&(walk), task, offsets); run.length > 0;   \
         run.length -= (width), run.at += (long)(width) * run.step)

// The same, with the loop's body as an argument. On a GPU, where a run must take one round, the
// body is compiled twice. In the copy for flat runs the compiler knows their step and length, and
// leaves out all that deals with strides and with the end of a row.
#if GPU
#define AT_EACH_PLACE(run, walk, offsets, width, body)                                       \
    FOR_EACH_ITEM(task, (walk).flat_runs) {                                                  \
        Run run = {(offsets) + task * (width), (long4)(1), width};                           \
        body;                                                                                \
    }                                                                                        \
    FOR_EACH_ITEM(task, (walk).runs - (walk).flat_runs) {                                    \
        Run run = find_run(&(walk), (walk).flat_runs + task, offsets);                       \
        body;                                                                                \
    }
#else
#define AT_EACH_PLACE(run, walk, offsets, width, body) \
    FOR_EACH_PLACE(run, walk, offsets, width) body
#endif
