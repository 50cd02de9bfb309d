// out[c, r] = x[r, c], for x of rows × columns. Groups are TILE × TILE. Axis 0 goes along
// x's columns and axis 1 along its rows, both rounded up.
// Budget: one global read for each element, with both the reads and the writes coalesced.
#define TILE 8
__kernel void transpose(__global float *out, __global const float *x, int rows,
                        int columns) {
    // -- solution
    __local float tile[TILE][TILE];
    int across = get_local_id(0), down = get_local_id(1);
    int left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    if (top + down < rows && left + across < columns)
        tile[down][across] = x[(top + down) * columns + left + across];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (left + down < columns && top + across < rows)
        out[(left + down) * rows + top + across] = tile[across][down];
    // -- end
}
