// out = softmax(q @ k.T / sqrt(DIM)) @ v, with the softmax along each row. q and out are
// n × DIM, and k and v are m × DIM. There is a work-item for each row of q, rounded up.
// Budget: one global read for each element of q, and one by each group for each element of k
// and v. A group's arrays, both local and its work-items' own, hold at most 320 numbers.
#define GROUP 8
#define DIM 4
__kernel void attention(__global float *out, __global const float *q, __global const float *k,
                        __global const float *v, int n, int m) {
    // -- solution
    __local float keys[GROUP][DIM], values[GROUP][DIM];
    int i = get_global_id(0), me = get_local_id(0);
    float query[DIM], mixed[DIM], top = -INFINITY, total = 0;
    for (int d = 0; d < DIM; d++) {
        query[d] = i < n ? q[i * DIM + d] : 0;
        mixed[d] = 0;
    }
    for (int start = 0; start < m; start += GROUP) {
        if (start + me < m)
            for (int d = 0; d < DIM; d++) {
                keys[me][d] = k[(start + me) * DIM + d];
                values[me][d] = v[(start + me) * DIM + d];
            }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < GROUP && start + j < m; j++) {
            float score = 0;
            for (int d = 0; d < DIM; d++) score += query[d] * keys[j][d];
            score /= sqrt((float)DIM);
            float next = fmax(top, score);
            float shrink = exp(top - next), weight = exp(score - next);
            total = total * shrink + weight;
            for (int d = 0; d < DIM; d++) mixed[d] = mixed[d] * shrink + weight * values[j][d];
            top = next;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i < n)
        for (int d = 0; d < DIM; d++) out[i * DIM + d] = mixed[d] / total;
    // -- end
}
