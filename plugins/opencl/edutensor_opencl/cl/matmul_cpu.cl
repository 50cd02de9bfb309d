// Matrix multiplication for a CPU. Its arithmetic is far faster than its memory, so the art is to
// use each number many times while it is near: in registers first, then in the caches.

#define ROWS (ITEMSIZE == 8 ? 3 : 6)     // ROWS x 16 sums fill 12 of AVX2's 16 registers
#define DEPTH (ITEMSIZE == 8 ? 32 : 64)  // how much of the shared axis is in the cache at a time
#define PANELS (MAX_TILE_BYTES / sizeof(lanes))  // a panel is 16 columns of a tile

// Rows of the blocks are one vector longer than they need be: at a distance that is a power of
// two, they would all compete for the same few lines of the cache.
#define A_ROW (DEPTH / WIDTH + 1)
#define B_PANEL (DEPTH + 1)

// Copy part of a strided matrix into a block of vectors. However the matrix was laid out, the
// multiplication then reads memory in order.
CALLED void pack(lanes *block, long next_row, long next_vector, __global const STORED *x, long at,
                 long down, long right, long rows, long columns) {
#define VECTOR(i, j) block[(i) * next_row + (j) / WIDTH * next_vector]
    if (right == 1) {
        for (long i = 0; i < rows; i++)
            for (long j = 0; j < columns; j += WIDTH)
                VECTOR(i, j) = load_lanes(x, at + i * down + j, 1, columns - j, 0);
        return;
    }
    // It is probably transposed, so go down its columns, four abreast.
    typedef JOIN(NUMBER, 4) quarter;
    if (columns % WIDTH)
        for (long i = 0; i < rows; i++) VECTOR(i, columns) = ZERO;
    for (long j = 0; j < columns; j += 4) {
#define COLUMN(c) LOAD(x, at + i * down + MINIMUM(j + c, columns - 1) * right)
        for (long i = 0; i < rows; i++)
            ((quarter *)&VECTOR(i, j))[j / 4 % 4] =
                (quarter)(COLUMN(0), COLUMN(1), COLUMN(2), COLUMN(3));
    }
}

// The inner loop, where nearly all the time goes: one load of b serves ROWS multiplications.
CALLED void multiply(lanes *totals, const number *a_rows, const lanes *b_panel, long depth,
                     bool first) {
    lanes sums[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) sums[r] = ZERO;
#pragma unroll 4
    for (long i = 0; i < depth; i++) {
#pragma unroll
        for (int r = 0; r < ROWS; r++) sums[r] += a_rows[r * A_ROW * WIDTH + i] * b_panel[i];
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) totals[r] = first ? sums[r] : totals[r] + sums[r];
}

CALLED void multiply_tile(Tile tile, const Product *p, __global STORED *out,
                          __global const STORED *a, __global const STORED *b) {
    lanes a_block[MAX_TILE_ROWS * A_ROW], b_block[PANELS * B_PANEL], totals[PANELS][MAX_TILE_ROWS];
    long rows = MINIMUM(p->tile_rows, p->n - tile.row);
    long columns = MINIMUM(p->tile_columns, p->m - tile.column);
    for (long i = rows * A_ROW; i % (ROWS * A_ROW); i++) a_block[i] = ZERO;  // up to whole ROWS

    for (long start = 0; start < p->k; start += DEPTH) {
        long depth = MINIMUM(DEPTH, p->k - start);
        long a_at = tile.a + tile.row * p->a_down + start * p->a_right;
        long b_at = tile.b + start * p->b_down + tile.column * p->b_right;
        pack(a_block, A_ROW, 1, a, a_at, p->a_down, p->a_right, rows, depth);
        pack(b_block, 1, B_PANEL, b, b_at, p->b_down, p->b_right, depth, columns);
        for (long panel = 0; panel * WIDTH < columns; panel++)
            for (long i = 0; i < rows; i += ROWS)
                multiply(&totals[panel][i], (const number *)&a_block[i * A_ROW],
                         &b_block[panel * B_PANEL], depth, start == 0);
    }
    for (long i = 0; i < rows; i++) {
        long at = tile.out + (tile.row + i) * p->m + tile.column;
        for (long j = 0; j < columns; j += WIDTH)
            store_lanes(out, at + j, 1, columns - j, totals[j / WIDTH][i]);
    }
}

__kernel void matmul_packed(MATRICES) {
    FOR_EACH_ITEM(task, TASKS) multiply_tile(FIND_TILE(task), &p, out, a, b);
}
