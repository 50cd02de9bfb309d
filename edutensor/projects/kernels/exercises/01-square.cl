// out[i] = x[i]², with exactly one work-item for each element.
// Budget: one global read for each element.
__kernel void square(__global float *out, __global const float *x) {
    // -- solution
    int i = get_global_id(0);
    float value = x[i];
    out[i] = value * value;
    // -- end
}
