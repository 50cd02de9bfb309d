// Add to counts[b] how many of the n labels are b, for b below BINS. counts starts as
// zeros. There is a work-item for each label, rounded up to groups of 32.
// Budget: n global reads, and BINS atomic updates of global memory by each group.
#define BINS 4
__kernel void histogram(__global int *counts, __global const int *labels, int n) {
    // -- solution
    __local int ours[BINS];
    int i = get_global_id(0), me = get_local_id(0);
    if (me < BINS) ours[me] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < n) atomic_inc(&ours[labels[i]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me < BINS) atomic_add(&counts[me], ours[me]);
    // -- end
}
