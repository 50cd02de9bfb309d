// out[i] = grad[i] where x[i] > 0, and 0 elsewhere, for i below n. There are fewer
// work-items than elements, and n need not be a multiple of their number.
// Budget: 2 × n global reads, coalesced.
__kernel void relu_grad(__global float *out, __global const float *grad,
                        __global const float *x, int n) {
    // -- solution
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) {
        float passing = grad[i];
        out[i] = x[i] > 0 ? passing : 0;
    }
    // -- end
}
