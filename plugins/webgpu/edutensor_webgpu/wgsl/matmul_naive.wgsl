// A work-item reads a whole row and a whole column: two reads for each multiplication.
@compute @workgroup_size(GROUP)
fn matmul_naive(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) me: u32) {
    if group_number(id) >= p.groups { return; }
    let tile = find_tile(id, SIDE);
    let row = tile.row + me / SIDE;
    let column = tile.column + me % SIDE;
    var sum = Number();
    for (var i = tile.start; i < tile.end; i++) {
        sum = multiply_add(a(tile, row, i), b(tile, i, column), sum);
    }
    put(tile, row, column, sum);
}
