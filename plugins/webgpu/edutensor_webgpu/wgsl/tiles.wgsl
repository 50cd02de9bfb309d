// What the three matrix products share. A work-group is a square of work-items, and computes one
// tile of (n, k) @ (k, m) over one part of k.

const SIDE = 16u;

struct Tile {
    at: vec4u,  // where the matrices start in a, b and out
    row: u32,
    column: u32,
    start: u32,  // the part of k
    end: u32,
}

fn find_tile(id: vec3u, span: u32) -> Tile {
    let group = p.first_group + group_number(id);
    let across = (p.m + span - 1u) / span;
    let down = (p.n + span - 1u) / span;
    let layer = group / (across * down);
    let part = layer % p.parts;
    var at = places(p.matrices, layer / p.parts);
    at.z += part * p.part_step;
    let start = part * p.depth;
    let end = min(start + p.depth, p.k);
    return Tile(at, group / across % down * span, group % across * span, start, end);
}

// An element of a or b. Beyond the edge it is zero, which adds nothing to a sum.
fn a(tile: Tile, row: u32, i: u32) -> Number {
    if row >= p.n || i >= tile.end { return Number(); }
    return load_a(tile.at.x + row * p.a_down + i * p.a_right);
}

fn b(tile: Tile, i: u32, column: u32) -> Number {
    if column >= p.m || i >= tile.end { return Number(); }
    return load_b(tile.at.y + i * p.b_down + column * p.b_right);
}

fn put(tile: Tile, row: u32, column: u32, sum: Number) {
    if row < p.n && column < p.m { store_out(tile.at.z + row * p.m + column, sum); }
}

// Which element of a square a work-item fetches: x is the column and y the row. Neighbours go along
// whichever axis is contiguous, so that a transposed matrix is read as fast as a plain one.
fn to_fetch(me: u32, right: u32) -> vec2u {
    let place = vec2u(me % SIDE, me / SIDE);
    return select(place.yx, place, right == 1u);
}
