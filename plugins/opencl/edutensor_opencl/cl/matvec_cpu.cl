// A row times a matrix, on a CPU, as when a language model makes one token. Each number of the
// matrix is used once, so packing it would gain nothing: all that counts is to read it in order.
// A task is a tile of one row. Both kernels add up subtotals, which keeps long sums accurate.

// A core fetches faster from several places at once than from one.
#define FOR_EACH_STREAM(s) _Pragma("unroll") for (int s = 0; s < 4; s++)

// Four dot products of `x`, with the columns that start at `at`.
CALLED JOIN(NUMBER, 4) dot_products(__global const STORED *x, __global const STORED *b, long4 at,
                                    long k) {
    __global const STORED *columns[4] = {b + at.s0, b + at.s1, b + at.s2, b + at.s3};
    long whole = k / WIDTH * WIDTH;
    lanes totals[4] = {ZERO, ZERO, ZERO, ZERO};
    if (whole < k)
        FOR_EACH_STREAM(s) totals[s] = load_lanes(x, whole, 1, k - whole, 0)
                                       * load_lanes(columns[s], whole, 1, k - whole, 0);
    for (long start = 0; start < whole; start += 1024) {
        lanes sums[4] = {ZERO, ZERO, ZERO, ZERO};
        for (long i = start; i < MINIMUM(start + 1024, whole); i += WIDTH)
            FOR_EACH_STREAM(s) sums[s] += LOAD16(x, i) * LOAD16(columns[s], i);
        FOR_EACH_STREAM(s) totals[s] += sums[s];
    }
    // Each round adds neighbouring lanes, until one is left of each total.
#define PAIRS(p, q) ((lanes)(p.even, q.even) + (lanes)(p.odd, q.odd))
    lanes first = PAIRS(totals[0], totals[1]), second = PAIRS(totals[2], totals[3]);
    lanes all = PAIRS(first, second);
    return (all.s048c + all.s159d) + (all.s26ae + all.s37bf);
}

// The matrix lies by columns, so each result is a dot product of two runs of memory.
__kernel void matvec_by_columns(MATRICES) {
    FOR_EACH_ITEM(task, TASKS) {
        Tile tile = FIND_TILE(task);
        long end = MINIMUM(tile.column + p.tile_columns, p.m);
        for (long j = tile.column; j < end; j += WIDTH) {
#define FOUR_FROM(first) min(first + (long4)(0, 1, 2, 3), (long4)(end - 1))
#define DOTS(first) dot_products(a + tile.a, b + tile.b, FOUR_FROM(first) * p.b_right, p.k)
            lanes results = (lanes)(DOTS(j), DOTS(j + 4), DOTS(j + 8), DOTS(j + 12));
            FINISH(tile.out + j, end - j, results);
        }
    }
}

// Add `rows` rows of b to the sums, each times its number of `x`.
CALLED void add_rows(lanes *sums, __global const STORED *x, __global const STORED *b, long down,
                     long rows, long columns) {
    long whole = columns / WIDTH, i = 0;
    for (; i + 4 <= rows; i += 4) {
        number factors[4];
        FOR_EACH_STREAM(s) factors[s] = LOAD(x, i + s);
        for (long v = 0; v < whole; v++) {
            lanes sum = sums[v];
            FOR_EACH_STREAM(s) sum += factors[s] * LOAD16(b, (i + s) * down + v * WIDTH);
            sums[v] = sum;
        }
    }
    // That leaves the last rows, and the last columns of the others.
    for (long r = 0; r < rows; r++)
        for (long j = r < i ? whole * WIDTH : 0; j < columns; j += WIDTH)
            sums[j / WIDTH] += (number)LOAD(x, r) * load_lanes(b, r * down + j, 1, columns - j, 0);
}

// The matrix lies by rows, so each row is scaled and added to all the results.
__kernel void matvec_by_rows(MATRICES) {
    lanes sums[TILE_COLUMNS / WIDTH], totals[TILE_COLUMNS / WIDTH];
    FOR_EACH_ITEM(task, TASKS) {
        Tile tile = FIND_TILE(task);
        long columns = MINIMUM(p.tile_columns, p.m - tile.column);
#define FOR_EACH_VECTOR(v) for (long v = 0; v * WIDTH < columns; v++)
        FOR_EACH_VECTOR(v) totals[v] = ZERO;
        for (long start = 0; start < p.k; start += 128) {
            FOR_EACH_VECTOR(v) sums[v] = ZERO;
            add_rows(sums, a + tile.a + start, b + tile.b + start * p.b_down + tile.column, p.b_down,
                     MINIMUM(128, p.k - start), columns);
            FOR_EACH_VECTOR(v) totals[v] += sums[v];
        }
        FOR_EACH_VECTOR(v)
            FINISH(tile.out + tile.column + v * WIDTH, columns - v * WIDTH, totals[v]);
    }
}
