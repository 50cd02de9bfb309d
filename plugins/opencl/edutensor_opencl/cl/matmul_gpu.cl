// Matrix multiplication for a GPU, three times over: each kernel reads global memory less often
// than the one before. A work-group is a square of SIDE x SIDE work-items, and computes one tile.

#define SIDE (GROUP >= 256 ? 16 : GROUP >= 64 ? 8 : GROUP >= 16 ? 4 : GROUP >= 4 ? 2 : 1)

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
            STORE(out, tile.out + row * p.m + column, sum);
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
        if (row < p.n && column < p.m) STORE(out, tile.out + row * p.m + column, total);
    }
}

#define SPAN (SIDE * BLOCK)  // the side of a blocked tile
#define DEPTH 8              // how much of the shared axis is in local memory at a time

// Blocked: local memory is now the bottleneck, so each work-item keeps BLOCK x BLOCK sums in
// registers. Two reads, even of local memory, for every BLOCK multiplications.
__kernel void matmul_blocked(MATRICES) {
    // The padding spreads a column over the banks of local memory.
    __local number a_slab[DEPTH][SPAN + 4], b_slab[DEPTH][SPAN + 4];
    int me = get_local_id(0), y = me / SIDE, x = me % SIDE;
    FOR_EACH_GROUP(task, TASKS) {
        Tile tile = FIND_TILE(task);
        number sums[BLOCK][BLOCK] = {{0}};
        for (long start = 0; start < p.k; start += DEPTH) {
            // Neighbouring work-items read along whichever axis is contiguous.
            for (int e = me; e < DEPTH * SPAN; e += GROUP) {
                int i = p.a_right == 1 ? e % DEPTH : e / SPAN;
                int row = p.a_right == 1 ? e / DEPTH : e % SPAN;
                a_slab[i][row] = A(tile.row + row, start + i);
                int j = p.b_down == 1 ? e % DEPTH : e / SPAN;
                int column = p.b_down == 1 ? e / DEPTH : e % SPAN;
                b_slab[j][column] = B(start + j, tile.column + column);
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int i = 0; i < DEPTH; i++) {
                number b_row[BLOCK];
#pragma unroll
                for (int c = 0; c < BLOCK; c++) b_row[c] = b_slab[i][x + c * SIDE];
#pragma unroll
                for (int r = 0; r < BLOCK; r++) {
                    number a_element = a_slab[i][y + r * SIDE];
#pragma unroll
                    for (int c = 0; c < BLOCK; c++) sums[r][c] += a_element * b_row[c];
                }
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
#pragma unroll
        for (int r = 0; r < BLOCK; r++)
#pragma unroll
            for (int c = 0; c < BLOCK; c++) {
                long row = tile.row + y + r * SIDE, column = tile.column + x + c * SIDE;
                if (row < p.n && column < p.m)
                    STORE(out, tile.out + row * p.m + column, sums[r][c]);
            }
    }
}
