// Each row of out is (x - mean) / sqrt(variance + 1e-5f), where the variance is the mean of the
// squared deviations in that row. There is one group for each row, and columns is GROUP at most.
// Budget: one global read for each element, and at most 8 local reads by one work-item
// between two barriers.
#define GROUP 16
__kernel void layer_norm(__global float *out, __global const float *x, int columns) {
    // -- solution
    __local float part[GROUP];
    int me = get_local_id(0), at = get_group_id(0) * columns + me;
    float value = me < columns ? x[at] : 0, mean = 0;
    for (int pass = 0; pass < 2; pass++) {
        part[me] = me >= columns ? 0 : pass ? value * value : value;
        for (int gap = GROUP / 2; gap > 0; gap /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (me < gap) part[me] += part[me + gap];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        mean = part[0] / columns;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (!pass) value -= mean;
    }
    if (me < columns) out[at] = value / sqrt(mean + 1e-5f);
    // -- end
}
