// out[i] = the sum of x[i + j] * w[j] for j below TAPS, for i below n - TAPS + 1. x has n
// elements. There is a work-item for each result, rounded up.
// Budget: GROUP + 2 × TAPS - 1 global reads by each group.
#define GROUP 16
#define TAPS 5
__kernel void conv1d(__global float *out, __global const float *x, __global const float *w,
                     int n) {
    // -- solution
    __local float stretch[GROUP + TAPS - 1], taps[TAPS];
    int me = get_local_id(0), first = get_group_id(0) * GROUP;
    for (int j = me; j < GROUP + TAPS - 1; j += GROUP)
        if (first + j < n) stretch[j] = x[first + j];
    if (me < TAPS) taps[me] = w[me];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (first + me > n - TAPS) return;
    float sum = 0;
    for (int j = 0; j < TAPS; j++) sum += stretch[me + j] * taps[j];
    out[first + me] = sum;
    // -- end
}
