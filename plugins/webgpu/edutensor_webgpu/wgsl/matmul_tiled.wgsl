// The group copies a square of a and one of b into its fast shared memory, and then every work-item
// uses them: two reads of global memory for every SIDE multiplications.
@compute @workgroup_size(GROUP)
fn matmul_tiled(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) me: u32) {
    if group_number(id) >= p.groups { return; }
    let tile = find_tile(id, SIDE);
    let in_a = to_fetch(me, p.a_right);
    let in_b = to_fetch(me, p.b_right);
    let y = me / SIDE;
    let x = me % SIDE;
    var sum = Number();
    for (var start = tile.start; start < tile.end; start += SIDE) {
        a_square[in_a.y][in_a.x] = a(tile, tile.row + in_a.y, start + in_a.x);
        b_square[in_b.y][in_b.x] = b(tile, start + in_b.y, tile.column + in_b.x);
        workgroupBarrier();  // until the squares are complete
        for (var i = 0u; i < SIDE; i++) { sum = multiply_add(a_square[y][i], b_square[i][x], sum); }
        workgroupBarrier();  // until nobody needs them any more
    }
    put(tile, tile.row + y, tile.column + x, sum);
}

// The spare column spreads each column over the banks of shared memory.
var<workgroup> a_square: array<array<Number, SIDE + 1u>, SIDE>;
var<workgroup> b_square: array<array<Number, SIDE + 1u>, SIDE>;
