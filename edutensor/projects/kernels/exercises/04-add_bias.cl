// out[r, c] = x[r, c] + bias[c], for a matrix of rows × columns. The launch has two axes,
// both rounded up: axis 0 is the column, and axis 1 the row.
// Budget: two global reads for each element.
__kernel void add_bias(__global float *out, __global const float *x,
                       __global const float *bias, int rows, int columns) {
    // -- solution
    int c = get_global_id(0), r = get_global_id(1);
    if (r >= rows || c >= columns) return;
    out[r * columns + c] = x[r * columns + c] + bias[c];
    // -- end
}
