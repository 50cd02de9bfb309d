// Copy a strided matrix of rows × columns into a contiguous one. Its element [r, c] is
// x[offset + r * down + c * across]. The launch has one axis, of rows * columns, rounded
// up.
// Budget: one global read for each element.
__kernel void compact(__global float *out, __global const float *x, int rows, int columns,
                      int offset, int down, int across) {
    // -- solution
    int i = get_global_id(0);
    if (i >= rows * columns) return;
    int r = i / columns, c = i % columns;
    out[i] = x[offset + r * down + c * across];
    // -- end
}
