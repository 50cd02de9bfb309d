// Matrix multiplication for a GPU, twice over: the second kernel reads global memory less often.
// A work-group is a square of SIDE x SIDE work-items, and computes one tile. The kernel that runs
// by default goes a step further, in matmul_blocked.cl.

// Kernels put the local id into an int before dividing it: Intel's CPU driver otherwise goes wrong.

// An element of a or b. Beyond the edge of the matrix it is zero, which adds nothing to a sum.
#define A(i, j) ((i) < p.n && (j) < p.k ? LOAD(a, tile.a + (i) * p.a_down + (j) * p.a_right) : 0)
#define B(i, j) ((i) < p.k && (j) < p.m ? LOAD(b, tile.b + (i) * p.b_down + (j) * p.b_right) : 0)

// Naive: a work-item reads a whole row and a whole column. Two reads for each multiplication.
__kernel void matmul_naive(MATRICES) {
    int me = get_local_id(0), y = me / SIDE, x = me % SIDE;
    FOR_EACH_GROUP(task, TASKS) {
        Tile tile = FIND_TILE(task);
        long row = tile.row + y, column = tile.column + x;
        if (row < p.n && column < p.m) {
            number sum = 0;
            for (long i = 0; i < p.k; i++) sum += A(row, i) * B(i, column);
            FINISH(tile.out + row * p.m + column, 1, sum);
        }
    }
}

// Tiled: the group copies a square of a and of b into its fast local memory, one element for each
// work-item, and then everybody uses all of it. Two reads for every SIDE multiplications.
__kernel void matmul_tiled(MATRICES) {
    __local number a_square[SIDE][SIDE], b_square[SIDE][SIDE];
    int me = get_local_id(0), y = me / SIDE, x = me % SIDE;
    FOR_EACH_GROUP(task, TASKS) {
        Tile tile = FIND_TILE(task);
        long row = tile.row + y, column = tile.column + x;
        number total = 0;
        for (long start = 0; start < p.k; start += SIDE) {
            a_square[y][x] = A(row, start + x);
            b_square[y][x] = B(start + y, column);
            barrier(CLK_LOCAL_MEM_FENCE);  // until the squares are complete
            number sum = 0;
            for (int i = 0; i < SIDE; i++) sum += a_square[y][i] * b_square[i][x];
            total += sum;
            barrier(CLK_LOCAL_MEM_FENCE);  // until nobody needs them any more
        }
        if (row < p.n && column < p.m) FINISH(tile.out + row * p.m + column, 1, total);
    }
}
