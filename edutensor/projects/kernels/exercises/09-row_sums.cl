// out[r] = the sum of row r of x. There is one group for each row.
// Budget: one global read for each element, coalesced and shared equally, and at most 8
// local reads by one work-item between two barriers.
#define GROUP 16
__kernel void row_sums(__global float *out, __global const float *x, int columns) {
    // -- solution
    __local float part[GROUP];
    int me = get_local_id(0), r = get_group_id(0);
    float sum = 0;
    for (int c = me; c < columns; c += GROUP) sum += x[r * columns + c];
    part[me] = sum;
    for (int gap = GROUP / 2; gap > 0; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < gap) part[me] += part[me + gap];
    }
    if (me == 0) out[r] = part[0];
    // -- end
}
