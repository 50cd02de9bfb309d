// With tiles, shared memory is the bottleneck. So a work-item keeps 4 x 4 sums in registers, SIDE
// rows and columns apart: two reads of four floats feed sixteen multiplications.
@compute @workgroup_size(GROUP)
fn matmul_blocked(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) me: u32) {
    if group_number(id) >= p.groups { return; }
    let tile = find_tile(id, 4u * SIDE);
    let in_a = to_fetch(me, p.a_right);
    let in_b = to_fetch(me, p.b_right);
    let y = me / SIDE;
    let x = me % SIDE;
    var sums = mat4x4f();
    for (var start = tile.start; start < tile.end; start += SIDE) {
        a_slab[in_a.y][in_a.x] = four_of_a(tile, tile.row + in_a.y, start + in_a.x);
        b_slab[in_b.y][in_b.x] = four_of_b(tile, start + in_b.y, tile.column + in_b.x);
        workgroupBarrier();
        for (var i = 0u; i < SIDE; i++) {
            let left = a_slab[y][i];
            let right = b_slab[i][x];
            sums += mat4x4f(left.x * right, left.y * right, left.z * right, left.w * right);
        }
        workgroupBarrier();
    }
    put_four(tile, tile.row + y, tile.column + x, sums[0]);
    put_four(tile, tile.row + y + SIDE, tile.column + x, sums[1]);
    put_four(tile, tile.row + y + 2u * SIDE, tile.column + x, sums[2]);
    put_four(tile, tile.row + y + 3u * SIDE, tile.column + x, sums[3]);
}

var<workgroup> a_slab: array<array<vec4f, SIDE + 1u>, SIDE>;
var<workgroup> b_slab: array<array<vec4f, SIDE + 1u>, SIDE>;

const APART = vec4u(0u, 1u, 2u, 3u) * SIDE;

fn four_of_a(tile: Tile, row: u32, i: u32) -> vec4f {
    let r = row + APART;
    return vec4f(a(tile, r.x, i), a(tile, r.y, i), a(tile, r.z, i), a(tile, r.w, i));
}

fn four_of_b(tile: Tile, i: u32, column: u32) -> vec4f {
    let c = column + APART;
    return vec4f(b(tile, i, c.x), b(tile, i, c.y), b(tile, i, c.z), b(tile, i, c.w));
}

fn put_four(tile: Tile, row: u32, column: u32, sums: vec4f) {
    for (var j = 0u; j < 4u; j++) { put(tile, row, column + j * SIDE, sums[j]); }
}
