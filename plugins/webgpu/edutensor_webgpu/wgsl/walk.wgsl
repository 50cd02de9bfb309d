// From the number of an element to its place in up to four views at once.
//
// Places count elements. They are unsigned and wrap around, so negative strides work too.

const GROUP = 256u;  // work-items in a work-group

struct Axis { strides: vec4u, size: u32 }

// `step` has the strides of the outermost axis. The others are p.axes[first_axis..end_axis].
struct Walk { start: vec4u, step: vec4u, first_axis: u32, end_axis: u32 }

// The host merges axes wherever it can. Contiguous views are left with one, and skip the loop.
fn places(walk: Walk, element: u32) -> vec4u {
    var at = walk.start;
    var rest = element;
    for (var n = walk.first_axis; n < walk.end_axis; n++) {
        let axis = p.axes[n];
        let above = rest / axis.size;
        at += (rest - above * axis.size) * axis.strides;
        rest = above;
    }
    return at + rest * walk.step;
}

// A launch may have only 65,535 work-groups along one dimension, so they come in rows.
fn group_number(id: vec3u) -> u32 { return id.y * p.groups_in_a_row + id.x; }
