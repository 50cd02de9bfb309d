// Matrix multiplication for a CPU. Its arithmetic is far faster than its memory, so the art is to
// use each number many times while it is near: in registers first, then in the caches.

#define ROWS (ITEMSIZE == 8 ? 3 : 6)  // ROWS x 16 sums fill twelve of AVX2's sixteen registers
#define DEPTH (1024 / (int)sizeof(number))  // of a panel of b, which then fills 16 KB of L1 cache

// Copy part of a strided matrix into a block whose rows lie `width` apart. However the matrix was
// laid out, the multiplication then reads memory in order. Rows are padded to whole vectors.
void pack(number *block, int width, __global const STORED *x, long at, long down, long right,
          int rows, int columns) {
    if (right == 1 || down != 1) {
        for (int i = 0; i < rows; i++)
            for (int j = 0; j < columns; j += WIDTH)
                vstore16(load_lanes(x, at + i * down + j * right, right, columns - j, 0), 0,
                         block + i * width + j);
    } else {  // transposed: read down the columns
        if (columns % WIDTH)
            for (int i = 0; i < rows; i++) vstore16(ZERO, columns / WIDTH, block + i * width);
        for (int j = 0; j < columns; j++)
#pragma unroll 4
            for (int i = 0; i < rows; i++) block[i * width + j] = LOAD(x, at + i + j * right);
    }
}

// The inner loop, where nearly all the time goes: one load of b serves ROWS multiplications.
void multiply(lanes *totals, const number *a_rows, const number *b_panel, int depth, bool first) {
    lanes sums[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) sums[r] = ZERO;
#pragma unroll 2
    for (int i = 0; i < depth; i++) {
        lanes b = vload16(i, b_panel);
#pragma unroll
        for (int r = 0; r < ROWS; r++) sums[r] += a_rows[r * DEPTH + i] * b;
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) totals[r] = first ? sums[r] : totals[r] + sums[r];
}

__kernel void matmul_packed(MATRICES) {
    number a_block[MAX_TILE_ROWS * DEPTH] __attribute__((aligned(64)));
    number b_panel[DEPTH * WIDTH] __attribute__((aligned(64)));
    lanes totals[MAX_TILE_BYTES / sizeof(lanes)][MAX_TILE_ROWS];

    FOR_EACH_ITEM(task, TASKS) {
        Tile tile = FIND_TILE(task);
        int rows = min(p.tile_rows, p.n - tile.row);
        int columns = min(p.tile_columns, p.m - tile.column);

        for (long start = 0; start < p.k; start += DEPTH) {
            int depth = min((long)DEPTH, p.k - start);
            long a_at = tile.a + tile.row * p.a_down + start * p.a_right;
            pack(a_block, DEPTH, a, a_at, p.a_down, p.a_right, rows, depth);
            for (int i = rows; i % ROWS; i++)
                for (int j = 0; j < depth; j += WIDTH) vstore16(ZERO, 0, a_block + i * DEPTH + j);

            for (int j = 0; j < columns; j += WIDTH) {
                long b_at = tile.b + start * p.b_down + (tile.column + j) * p.b_right;
                pack(b_panel, WIDTH, b, b_at, p.b_down, p.b_right, depth, min(WIDTH, columns - j));
                for (int i = 0; i < rows; i += ROWS)
                    multiply(&totals[j / WIDTH][i], a_block + i * DEPTH, b_panel, depth, !start);
            }
        }
        for (int i = 0; i < rows; i++)
            for (int j = 0; j < columns; j += WIDTH)
                store_lanes(out, tile.out + (tile.row + i) * p.m + tile.column + j, 1, columns - j,
                            totals[j / WIDTH][i]);
    }
}
