// What every matmul kernel is told. It multiplies (n, k) by (k, m), once for each matrix of a
// batch, and cuts each result into tiles. A task is one tile of one result.

#pragma OPENCL FP_CONTRACT ON  // a multiplication and an addition may be one instruction

// FINISH stores `count` finished sums at a place in out. A fused kernel brings its own, which takes
// them through further ops first.
#ifndef FINISH
#define FINISH(at, count, sums) store_lanes(out, at, 1, count, sums)
#define FUSED_VIEWS
#endif

typedef struct {
    long n, k, m;
    long a_down, a_right, b_down, b_right;  // strides; out is contiguous
    long tile_rows, tile_columns, tiles_down, tiles_across;
} Product;

#define MATRICES                                              \
    Walk batch, Product p, __global STORED *out, long out_offset, \
    __global const STORED *a, long a_offset, __global const STORED *b, long b_offset FUSED_VIEWS

typedef struct {
    long out, a, b;    // where the three matrices start
    long row, column;  // of the tile's top left corner
} Tile;

CALLED Tile find_tile(const Walk *batch, const Product *p, long task, long4 offsets) {
    long across = p->tiles_across, down = p->tiles_down;
    long4 at = find_run(batch, task / (down * across), offsets).at;
    Tile tile = {at.s0, at.s1, at.s2, task / across % down * p->tile_rows,
                 task % across * p->tile_columns};
    return tile;
}

// On a GPU a work-group is a square of SIDE x SIDE work-items.
#define SIDE (GROUP >= 256 ? 16 : GROUP >= 64 ? 8 : GROUP >= 16 ? 4 : GROUP >= 4 ? 2 : 1)

#define TASKS (batch.runs * p.tiles_down * p.tiles_across)
#define FIND_TILE(task) find_tile(&batch, &p, task, (long4)(out_offset, a_offset, b_offset, 0))
