// In `source` the walk stays at the start of a row, and the index says how far along it to go.
@compute @workgroup_size(GROUP)
fn gather(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) me: u32) {
    let i = group_number(id) * GROUP + me;
    if i >= p.count { return; }
    let at = places(p.walk, i);  // in out, index and source
    store_out(at.x, load_source(at.z + load_index(at.y) * p.source_step));
}
