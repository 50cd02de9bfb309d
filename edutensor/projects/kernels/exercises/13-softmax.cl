// Each row of out is the softmax of that row of x. There is one group for each row, and
// columns is GROUP at most. A score may be as large as 1000, or as small as -1000.
// Budget: one global read for each element, and at most 8 local reads by one work-item
// between two barriers.
#define GROUP 16
__kernel void softmax(__global float *out, __global const float *x, int columns) {
    // -- solution
    __local float part[GROUP];
    int me = get_local_id(0), at = get_group_id(0) * columns + me;
    float score = me < columns ? x[at] : -INFINITY;
    part[me] = score;
    for (int gap = GROUP / 2; gap > 0; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < gap) part[me] = fmax(part[me], part[me + gap]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    float weight = exp(score - part[0]);
    barrier(CLK_LOCAL_MEM_FENCE);
    part[me] = weight;
    for (int gap = GROUP / 2; gap > 0; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < gap) part[me] += part[me + gap];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me < columns) out[at] = weight / part[0];
    // -- end
}
