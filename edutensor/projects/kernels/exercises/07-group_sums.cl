// out[g] = the sum of the GROUP elements of x that belong to group g. The last group may
// have fewer, as x has n.
// Budget: n global reads, and at most 8 local reads by one work-item between two barriers.
#define GROUP 16
__kernel void group_sums(__global float *out, __global const float *x, int n) {
    // -- solution
    __local float part[GROUP];
    int i = get_global_id(0), me = get_local_id(0);
    part[me] = i < n ? x[i] : 0;
    for (int gap = GROUP / 2; gap > 0; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < gap) part[me] += part[me + gap];
    }
    if (me == 0) out[get_group_id(0)] = part[0];
    // -- end
}
