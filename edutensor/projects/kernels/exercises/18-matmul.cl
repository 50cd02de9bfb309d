// out = a @ b, for a of n × k and b of k × m. Groups are TILE × TILE. Axis 0 goes along
// out's columns and axis 1 along its rows, both rounded up. No size need be a multiple of
// TILE.
// Budget: 2 × TILE × k global reads by each group.
#define TILE 8
__kernel void matmul(__global float *out, __global const float *a, __global const float *b,
                     int n, int k, int m) {
    // -- solution
    __local float of_a[TILE][TILE], of_b[TILE][TILE];
    int across = get_local_id(0), down = get_local_id(1);
    int c = get_global_id(0), r = get_global_id(1);
    float sum = 0;
    for (int start = 0; start < k; start += TILE) {
        of_a[down][across] = r < n && start + across < k ? a[r * k + start + across] : 0;
        of_b[down][across] = c < m && start + down < k ? b[(start + down) * m + c] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < TILE; j++) sum += of_a[down][j] * of_b[j][across];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (r < n && c < m) out[r * m + c] = sum;
    // -- end
}
