// out[r] = the column of row r's largest element, or of the first of equal ones, as a float.
// There is one group for each row, and columns is GROUP at most.
// Budget: one global read for each element, and at most 8 local reads by one work-item
// between two barriers.
#define GROUP 16
__kernel void row_argmax(__global float *out, __global const float *x, int columns) {
    // -- solution
    __local float best[GROUP];
    __local int where[GROUP];
    int me = get_local_id(0), r = get_group_id(0), place = me;
    float value = me < columns ? x[r * columns + me] : -INFINITY;
    for (int gap = 1; gap < GROUP; gap *= 2) {
        best[me] = value;
        where[me] = place;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me % (2 * gap) == 0 && best[me + gap] > value) {
            value = best[me + gap];
            place = where[me + gap];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (me == 0) out[r] = place;
    // -- end
}
