// out[i] = x[0] + ... + x[i], for i below n. There is one group, and n is GROUP at most.
// Budget: n global reads, and at most 8 local reads by one work-item between two barriers.
#define GROUP 16
__kernel void prefix_sum(__global float *out, __global const float *x, int n) {
    // -- solution
    __local float sums[GROUP];
    int me = get_local_id(0);
    float mine = me < n ? x[me] : 0;
    for (int gap = 1; gap < GROUP; gap *= 2) {
        sums[me] = mine;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me >= gap) mine += sums[me - gap];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (me < n) out[me] = mine;
    // -- end
}
