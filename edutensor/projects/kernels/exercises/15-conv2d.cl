// out[r, c] = the sum of x[r + i, c + j] * w[i, j] for i and j below 3. x is height ×
// width, so out is (height - 2) × (width - 2). Groups are TILE × TILE. Axis 0 goes along
// out's columns and axis 1 along its rows, both rounded up.
// Budget: (TILE + 2)² + 9 global reads by each group.
#define TILE 8
__kernel void conv2d(__global float *out, __global const float *x, __global const float *w,
                     int height, int width) {
    // -- solution
    __local float patch[TILE + 2][TILE + 2], taps[9];
    int across = get_local_id(0), down = get_local_id(1);
    int left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    for (int i = down; i < TILE + 2; i += TILE)
        for (int j = across; j < TILE + 2; j += TILE)
            if (top + i < height && left + j < width)
                patch[i][j] = x[(top + i) * width + left + j];
    if (down < 3 && across < 3) taps[down * 3 + across] = w[down * 3 + across];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (top + down >= height - 2 || left + across >= width - 2) return;
    float sum = 0;
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++) sum += patch[down + i][across + j] * taps[i * 3 + j];
    out[(top + down) * (width - 2) + left + across] = sum;
    // -- end
}
