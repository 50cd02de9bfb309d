// One work-item for each element. Neighbours take neighbouring elements, so their reads coalesce.
@compute @workgroup_size(GROUP)
fn elementwise(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) me: u32) {
    let i = group_number(id) * GROUP + me;
    if i < p.count { compute(i); }
}
