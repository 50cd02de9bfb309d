// Many values may be bound for one place, and WGSL has atomics only for 32-bit integers. So a first
// launch chooses one work-item for each place, its head, and in a second only the heads write.
// Work-item i is known as i + 1, and 0 means nobody.
@compute @workgroup_size(GROUP)
fn scatter(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) me: u32) {
    let i = group_number(id) * GROUP + me;
    if i >= p.count { return; }
    let at = places(p.walk, i);  // in values and index, and the row's start in out and heads
    let column = load_index(at.y);
    let head = at.w + column * p.heads_step;

    if p.is_choosing == 1u {
        if p.adds == 1u {
            // Become the head, and point to the one before. That links a place's values in a list.
            store_links(i, vec2u(atomicExchange(&heads_words[head], i + 1u), at.x));
        } else {
            atomicMax(&heads_words[head], i + 1u);  // the last value of a row wins
        }
    } else if atomicLoad(&heads_words[head]) == i + 1u {
        atomicStore(&heads_words[head], 0u);  // ready for the next launch
        let place = at.z + column * p.out_step;
        var value = load_values(at.x);
        if p.adds == 1u {
            var link = load_links(i);
            while link.x != 0u {
                link = load_links(link.x - 1u);
                value = op_add(value, load_values(link.y));
            }
            value = op_add(load_out(place), value);
        }
        store_out(place, value);
    }
}
