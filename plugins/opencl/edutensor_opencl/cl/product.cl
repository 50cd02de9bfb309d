// What every matmul kernel is told. It multiplies (n, k) by (k, m), once for each matrix of a
// batch, and cuts each result into tiles. A task is one tile of one result.

typedef struct {
    long n, k, m;
    long a_down, a_right, b_down, b_right;  // strides; out is contiguous
    long tile_rows, tile_columns;
} Product;

#define MATRICES                                              \
    Walk batch, Product p, __global STORED *out, long out_offset, \
    __global const STORED *a, long a_offset, __global const STORED *b, long b_offset

typedef struct {
    long out, a, b;    // where the three matrices start
    long row, column;  // of the tile's top left corner
} Tile;

long tiles_down(const Product *p) { return (p->n + p->tile_rows - 1) / p->tile_rows; }
long tiles_across(const Product *p) { return (p->m + p->tile_columns - 1) / p->tile_columns; }

Tile find_tile(const Walk *batch, const Product *p, long task, long4 offsets) {
    long across = tiles_across(p), down = tiles_down(p);
    long4 at = find_run(batch, task / (down * across), offsets).at;
    Tile tile = {at.s0, at.s1, at.s2, task / across % down * p->tile_rows,
                 task % across * p->tile_columns};
    return tile;
}

#define TASKS (batch.runs ? batch.runs * tiles_down(&p) * tiles_across(&p) : 0)
#define FIND_TILE(task) find_tile(&batch, &p, task, (long4)(out_offset, a_offset, b_offset, 0))
