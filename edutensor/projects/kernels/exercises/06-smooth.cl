// out[i] = x[i - 1] + x[i] + x[i + 1], where a neighbour outside 0 to n - 1 counts as 0.
// There is one group, of GROUP work-items, and n is GROUP at most.
// Budget: n global reads.
#define GROUP 16
__kernel void smooth(__global float *out, __global const float *x, int n) {
    // -- solution
    __local float seen[GROUP];
    int i = get_local_id(0);
    if (i < n) seen[i] = x[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i >= n) return;
    float left = i > 0 ? seen[i - 1] : 0, right = i < n - 1 ? seen[i + 1] : 0;
    out[i] = left + seen[i] + right;
    // -- end
}
