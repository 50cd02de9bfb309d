// out[i] = a[i] + alpha * b[i], for i below n. The number of work-items is n, rounded up.
// Budget: 2 × n global reads.
__kernel void add_scaled(__global float *out, __global const float *a,
                         __global const float *b, float alpha, int n) {
    // -- solution
    int i = get_global_id(0);
    if (i < n) out[i] = a[i] + alpha * b[i];
    // -- end
}
