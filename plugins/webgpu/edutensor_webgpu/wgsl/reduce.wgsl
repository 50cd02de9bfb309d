// A tree reduction. `p.lanes` work-items share one part of a row. Each combines a few elements by
// itself; then half of them take over the results of the other half, until one is left.
@compute @workgroup_size(GROUP)
fn reduce(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) me: u32) {
    // Neighbouring work-items must read neighbouring memory. Where that runs along a row, the gap
    // between lanes is 1. Where it runs across the rows, neighbours take different rows.
    let lane = me / p.gap % p.lanes;
    let row_in_group = me / (p.gap * p.lanes) * p.gap + me % p.gap;
    let row = group_number(id) / p.parts * (GROUP / p.lanes) + row_in_group;
    let part = group_number(id) % p.parts;
    let start = part * p.part_length;
    let count = select(0u, min(p.part_length, p.row_length - start), row < p.count);
    let at = places(p.rows, row);  // in x, out and candidates

    if lane < count {
        var mine = element(at, start + lane);
        for (var j = lane + p.lanes; j < count; j += p.lanes) {
            mine = combine(mine, element(at, start + j));
        }
        partials[me] = mine;
    }
    for (var remaining = p.lanes / 2u; remaining > 0u; remaining /= 2u) {
        workgroupBarrier();
        if lane < remaining && lane + remaining < count {
            partials[me] = combine(partials[me], partials[me + remaining * p.gap]);
        }
    }
    if lane == 0u && count > 0u { store_out(at.y + part, result(partials[me])); }
}

struct Partial { value: Number, position: u32 }

var<workgroup> partials: array<Partial, GROUP>;

fn element(at: vec4u, j: u32) -> Partial {
    let position = position_of(at.z, j);
    return Partial(load_x(at.x + places(p.along, position).x), position);
}

fn sum_of(a: Partial, b: Partial) -> Partial { return Partial(op_add(a.value, b.value), 0u); }
fn max_of(a: Partial, b: Partial) -> Partial { return best(a, b, is_less(b.value, a.value)); }
fn min_of(a: Partial, b: Partial) -> Partial { return best(a, b, is_less(a.value, b.value)); }

// NaN beats every number, and of two equals the earlier wins.
fn best(a: Partial, b: Partial, is_a_better: bool) -> Partial {
    var takes_a = is_a_better || is_nan(a.value);
    if is_equal(a.value, b.value) || (is_nan(a.value) && is_nan(b.value)) {
        takes_a = a.position < b.position;
    }
    return Partial(select(b.value, a.value, takes_a), select(b.position, a.position, takes_a));
}
