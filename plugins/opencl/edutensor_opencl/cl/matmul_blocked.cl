// The tuned matmul for a GPU. In matmul_tiled, local memory is the bottleneck: two reads for each
// multiplication. Here a work-item keeps BLOCK x BLOCK sums in registers, so that 2 x BLOCK numbers
// from local memory serve BLOCK x BLOCK multiplications. The host chooses LARGEST_BLOCK.
//
// A tile needs SPAN rows of a and SPAN columns of b. Both are called lines here, since they are
// treated alike. They pass through local memory in slabs, DEPTH elements of each line at a time.

#define BLOCK (LARGEST_BLOCK < SIDE ? LARGEST_BLOCK : SIDE)
#define SPAN (SIDE * BLOCK)                // the side of a tile
#define SHARE_OF_SLAB (GROUP < 4 ? 1 : 4)  // the elements of a slab that one work-item fetches
#define DEPTH (SHARE_OF_SLAB * GROUP / SPAN)
#define PITCH (SPAN + 4)  // the padding spreads one line over the banks of local memory

// A work-item's lines come in bunches of neighbours, each of which it reads with one instruction.
#if BLOCK >= 4
typedef JOIN(NUMBER, 4) bunch;
#elif BLOCK == 2
typedef JOIN(NUMBER, 2) bunch;
#else
typedef number bunch;
#endif
#define BUNCH (BLOCK < 4 ? BLOCK : 4)
#define LINE(item, i) ((i) / BUNCH * BUNCH * SIDE + (item) * BUNCH + (i) % BUNCH)

// Loops over registers must be unrolled, because a register cannot be chosen by an index.
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

// If there are too few tiles to fill the GPU, the shared axis is cut into parts. Then each part's
// sums go to `partial`, and matmul_add_parts completes them.
typedef struct {
    long parts, length;  // the last part may be shorter
    long first, size;    // where the whole result starts in out, and how many elements it has
} Split;

#define PARTIAL(part, tile, row, column) \
    partial[(part) * split.size + (tile).out - split.first + (row) * p.m + (column)]

// One work-item's share in bringing the slabs of a matrix from global to local memory.
typedef struct {
    __global const STORED *from[SHARE_OF_SLAB];
    int to[SHARE_OF_SLAB];
    number held[SHARE_OF_SLAB];
} Courier;

// Work out all addresses, and fetch the first slab. Both edges are dealt with here, so that the
// main loop tests nothing. A line beyond the edge repeats the last one, and its sums are never
// stored. And the slab that is not full comes first: it begins with `blanks` zeros.
INLINE Courier fetch_first(__global const STORED *x, long next_line, long next_element, long lines,
                           int blanks, int me) {
    Courier courier;
    UNROLLED(f, SHARE_OF_SLAB) {
        // Neighbouring work-items read along whichever axis is closer together in memory.
        bool along = abs(next_element) < abs(next_line);
        int line = along ? me / DEPTH + f * (GROUP / DEPTH) : me % SPAN;
        int i = along ? me % DEPTH : me / SPAN + f * (GROUP / SPAN);
        courier.from[f] = x + min((long)line, lines - 1) * next_line + (i - blanks) * next_element;
        courier.to[f] = i * PITCH + line;
        courier.held[f] = i < blanks ? 0 : LOAD(courier.from[f], 0);
    }
    return courier;
}

INLINE void fetch_next(Courier *courier, long next_element) {
    UNROLLED(f, SHARE_OF_SLAB) {
        courier->from[f] += DEPTH * next_element;
        courier->held[f] = LOAD(courier->from[f], 0);
    }
}

INLINE void deliver(const Courier *courier, __local bunch *slab) {
    UNROLLED(f, SHARE_OF_SLAB) ((__local number *)slab)[courier->to[f]] = courier->held[f];
}

// Where nearly all the time goes. `y` and `x` are the work-item's place in its group.
INLINE void multiply_slabs(number sums[BLOCK][BLOCK], __local const bunch *a_slab,
                           __local const bunch *b_slab, int y, int x) {
    UNROLLED(i, DEPTH) {
        union { bunch bunches[BLOCK / BUNCH]; number each[BLOCK]; } a_column, b_row;
        UNROLLED(j, BLOCK / BUNCH) {
            a_column.bunches[j] = a_slab[i * PITCH / BUNCH + j * SIDE + y];
            b_row.bunches[j] = b_slab[i * PITCH / BUNCH + j * SIDE + x];
        }
        UNROLLED(r, BLOCK) UNROLLED(c, BLOCK) sums[r][c] += a_column.each[r] * b_row.each[c];
    }
}

__kernel void matmul_blocked(MATRICES, Split split, __global number *partial) {
    __local bunch a_slab[DEPTH * PITCH / BUNCH], b_slab[DEPTH * PITCH / BUNCH];
    int me = get_local_id(0), y = me / SIDE, x = me % SIDE;
    FOR_EACH_GROUP(task, TASKS * split.parts) {
        Tile tile = FIND_TILE(task % TASKS);
        long part = task / TASKS, start = part * split.length;
        long length = min(split.length, p.k - start);
        int blanks = -length & (DEPTH - 1);
        Courier of_a = fetch_first(a + tile.a + tile.row * p.a_down + start * p.a_right, p.a_down,
                                   p.a_right, p.n - tile.row, blanks, me);
        Courier of_b = fetch_first(b + tile.b + tile.column * p.b_right + start * p.b_down,
                                   p.b_right, p.b_down, p.m - tile.column, blanks, me);

        number totals[BLOCK][BLOCK];
        UNROLLED(r, BLOCK) UNROLLED(c, BLOCK) totals[r][c] = 0;
        for (long left = length + blanks; left > 0; left -= DEPTH) {
            deliver(&of_a, a_slab);
            deliver(&of_b, b_slab);
            barrier(CLK_LOCAL_MEM_FENCE);  // until the slabs are complete
            if (left > DEPTH) {            // the next ones travel while these are multiplied
                fetch_next(&of_a, p.a_right);
                fetch_next(&of_b, p.b_down);
            }
#if BLOCK < 8
            // A long sum keeps more digits if each slab has a subtotal. That takes spare registers.
            number sums[BLOCK][BLOCK];
            UNROLLED(r, BLOCK) UNROLLED(c, BLOCK) sums[r][c] = 0;
            multiply_slabs(sums, a_slab, b_slab, y, x);
            UNROLLED(r, BLOCK) UNROLLED(c, BLOCK) totals[r][c] += sums[r][c];
#else
            multiply_slabs(totals, a_slab, b_slab, y, x);
#endif
            barrier(CLK_LOCAL_MEM_FENCE);  // until nobody needs them any more
        }

        UNROLLED(r, BLOCK) UNROLLED(c, BLOCK) {
            long row = tile.row + LINE(y, r), column = tile.column + LINE(x, c);
            if (row >= p.n || column >= p.m) continue;
            if (partial)
                PARTIAL(part, tile, row, column) = totals[r][c];
            else
                FINISH(tile.out + row * p.m + column, 1, totals[r][c]);
        }
    }
}

// A work-item for each element adds its parts in order, so the result is the same in every run.
__kernel void matmul_add_parts(MATRICES, Split split, __global const number *partial) {
    int me = get_local_id(0);
    FOR_EACH_GROUP(task, TASKS) {
        Tile tile = FIND_TILE(task);
        long row = tile.row + me / SIDE, column = tile.column + me % SIDE;
        if (row >= p.n || column >= p.m) continue;
        number total = 0;
#pragma unroll 8
        for (long part = 0; part < split.parts; part++) total += PARTIAL(part, tile, row, column);
        FINISH(tile.out + row * p.m + column, 1, total);
    }
}
