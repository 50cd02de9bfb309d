// out[0] = the sum of a[i] * b[i], for i below n. There is one group, and n may be far
// above GROUP.
// Budget: 2 × n global reads, coalesced and shared equally, and at most 8 local reads by one
// work-item between two barriers.
#define GROUP 16
__kernel void dot_product(__global float *out, __global const float *a,
                          __global const float *b, int n) {
    // -- solution
    __local float part[GROUP];
    int me = get_local_id(0);
    float sum = 0;
    for (int i = me; i < n; i += GROUP) sum += a[i] * b[i];
    part[me] = sum;
    for (int gap = GROUP / 2; gap > 0; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < gap) part[me] += part[me + gap];
    }
    if (me == 0) out[0] = part[0];
    // -- end
}
