// Matrix multiplication for a CPU. Its arithmetic is far faster than its memory, so the art is to
// use each number many times while it is near:
//
//   in registers         ROWS x ABREAST vectors of sums. The host chooses both, to fill 12 of them.
//   in the first cache   a band of a: BAND rows, DEPTH deep
//   in the second cache  a block of b, DEPTH deep and as wide as the tile; and the tile's totals

#define DEPTH 128  // Sums start afresh this often, which also keeps long sums accurate.
#define BAND 48    // whole vectors, and a multiple of ROWS
#define PANELS (MAX_TILE_BYTES / sizeof(lanes))  // a panel is 16 columns of a tile

// A panel is one vector longer than it need be: at a distance that is a power of two, all panels
// would compete for the same few lines of the cache.
#define PANEL (DEPTH + 1)

#if IS_WIDENED || !defined(__clang__)
#define LOAD4(x, at) LOAD(x, at), LOAD(x, at + 1), LOAD(x, at + 2), LOAD(x, at + 3)
#else
typedef JOIN(NUMBER, 4) quarter __attribute__((aligned(ITEMSIZE)));
#define LOAD4(x, at) *(__global const quarter *)(x + at)
#endif
#define EVENS(p, q) (lanes)(p.s02, q.s02, p.s46, q.s46, p.s8a, q.s8a, p.sce, q.sce)
#define ODDS(p, q) (lanes)(p.s13, q.s13, p.s57, q.s57, p.s9b, q.s9b, p.sdf, q.sdf)

// Copy part of a strided matrix into a block of vectors. However the matrix was laid out, the
// multiplication then reads memory in order.
CALLED void pack(lanes *block, long next_row, long next_vector, __global const STORED *x,
                 long down, long right, long rows, long columns) {
#define VECTOR(i, j) block[(i) * next_row + (j) / WIDTH * next_vector]
    // If it lies by columns, read four numbers from each of 16. Shuffles make four rows of them.
    long turned = down == 1 && right != 1 ? rows / 4 * 4 : 0;
    for (long j = 0; j < columns; j += WIDTH)
        for (long i = 0; i < turned; i += 4) {
#define COLUMN(c) LOAD4(x, MINIMUM(j + c, columns - 1) * right + i)
#define FOURTHS(c) (lanes)(COLUMN(c), COLUMN(c + 4), COLUMN(c + 8), COLUMN(c + 12))
            lanes p = FOURTHS(0), q = FOURTHS(1), r = FOURTHS(2), s = FOURTHS(3);
            lanes e = EVENS(p, q), f = EVENS(r, s), g = ODDS(p, q), h = ODDS(r, s);
            VECTOR(i, j) = EVENS(e, f), VECTOR(i + 1, j) = EVENS(g, h);
            VECTOR(i + 2, j) = ODDS(e, f), VECTOR(i + 3, j) = ODDS(g, h);
        }
    for (long i = turned; i < rows; i++)
        for (long j = 0; j < columns; j += WIDTH)
            VECTOR(i, j) = load_lanes(x, i * down + j * right, right, columns - j, 0);
}

// The inner loop, where nearly all the time goes. One load of b serves ROWS multiplications, and
// one load of a serves `abreast`. The last three arguments are constants, so the sums stay in
// registers and no address is computed.
INLINE void multiply(lanes *totals, const number *strip, const lanes *panels, long depth,
                     bool is_first, int abreast, int down, int right) {
#define FOR_EACH_SUM(v, r)                              \
    _Pragma("unroll") for (int v = 0; v < abreast; v++) \
    _Pragma("unroll") for (int r = 0; r < ROWS; r++)
    lanes sums[ABREAST][ROWS];
    FOR_EACH_SUM(v, r) sums[v][r] = ZERO;
#pragma unroll 4
    for (long i = 0; i < depth; i++)
        FOR_EACH_SUM(v, r) sums[v][r] += strip[r * down + i * right] * panels[v * PANEL + i];
    if (!is_first) FOR_EACH_SUM(v, r) sums[v][r] += totals[v * ROWS + r];
    FOR_EACH_SUM(v, r) totals[v * ROWS + r] = sums[v][r];
}

// Multiply the ROWS rows of the band that start at `row` by every panel. Without the attribute, a
// compiler for AVX-512 uses only half of each register.
__attribute__((min_vector_width(512)))
CALLED void multiply_strip(lanes *totals, const number *band, bool by_rows, long row,
                           const lanes *block, long panels, long depth, bool is_first) {
#define MULTIPLY(abreast, down, right) \
    multiply(totals + v * ROWS, band + row * down, block + v * PANEL, depth, is_first, abreast, down, right)
    for (long v = 0; v < panels; v += ABREAST)
        if (ABREAST == 1 || v + 1 == panels) by_rows ? MULTIPLY(1, DEPTH, 1) : MULTIPLY(1, 1, BAND);
        else by_rows ? MULTIPLY(ABREAST, DEPTH, 1) : MULTIPLY(ABREAST, 1, BAND);
}

__kernel void matmul_packed(MATRICES) {
    lanes band[DEPTH * BAND / WIDTH], block[PANELS * PANEL], tile_totals[PANELS * MAX_TILE_ROWS];
    // The last strip may reach beyond the rows that are packed. Its sums there are never used.
    for (long i = 0; i < DEPTH * BAND / WIDTH; i++) band[i] = ZERO;
    bool by_rows = p.a_down != 1 || p.a_right == 1;  // A band keeps the layout that a has.
    FOR_EACH_ITEM(task, TASKS) {
        Tile tile = FIND_TILE(task);
        long rows = MINIMUM(p.tile_rows, p.n - tile.row);
        long columns = MINIMUM(p.tile_columns, p.m - tile.column);
        long panels = (columns + WIDTH - 1) / WIDTH;
        for (long start = 0; start < p.k; start += DEPTH) {
            long depth = MINIMUM(DEPTH, p.k - start);
            __global const STORED *a_part = a + tile.a + tile.row * p.a_down + start * p.a_right;
            __global const STORED *b_part = b + tile.b + start * p.b_down + tile.column * p.b_right;
            pack(block, 1, PANEL, b_part, p.b_down, p.b_right, depth, columns);
            for (long i = 0; i < rows; i += ROWS) {
                long some = MINIMUM(BAND, rows - i);
                if (i % BAND == 0 && by_rows)
                    pack(band, DEPTH / WIDTH, 1, a_part + i * p.a_down, p.a_down, p.a_right, some, depth);
                if (i % BAND == 0 && !by_rows)
                    pack(band, BAND / WIDTH, 1, a_part + i, p.a_right, 1, depth, some);
                // If one round finishes a strip, the next strip can have its place in the cache.
                lanes *totals = tile_totals + (p.k > DEPTH ? i * panels : 0);
                multiply_strip(totals, (number *)band, by_rows, i % BAND, block, panels, depth, start == 0);
                if (start + depth < p.k) continue;
                for (long r = 0; r < MINIMUM(ROWS, some); r++) {
                    long at = tile.out + (tile.row + i + r) * p.m + tile.column;
                    for (long j = 0; j < columns; j += WIDTH)
                        FINISH(at + j, columns - j, totals[j / WIDTH * ROWS + r]);
                }
            }
        }
    }
}
