// An embedding lookup: each id picks a row of `width` elements, and one that names no row gives NaN.
//
// A large table is split among buffers. `table` holds `held` rows from `first_row` on, one word to an element. The
// dispatch for the first part writes every element, and each later one only those whose row it holds.

#include network/batch.wgsl

struct Params {
    batch: Batch,
    ids: Source,
    table_strides: vec4u,
    count: u32,
    width: u32,
    rows: u32,
    first_row: u32,
    held: u32,
}

@group(0) @binding(2) var<storage, read> ids: array<vec4f>;
@group(0) @binding(3) var<storage, read> table: array<u32>;
@group(0) @binding(4) var<storage, read_write> output: array<vec4u>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let mine = share(invocation(group, local), p.count, p.batch);
    let at = mine.position;
    if !mine.present {
        return;
    }
    for (var e = mine.first; e < p.count; e += mine.step) {
        let place = divide(e, p.width);
        let id = clip(ids[dot(p.ids.strides, at) + place.x], p.ids.low, p.ids.high);
        let row = select(id, id + f32(p.rows), id < vec4(0.0)) - f32(p.first_row);
        let here = is_finite(id) & (row >= vec4(0.0)) & (row < vec4(f32(p.held)));
        let word = 4u * dot(p.table_strides, at) + vec4u(select(vec4(0.0), row, here)) * p.width + place.y;
        let found = vec4(table[word.x], table[word.y], table[word.z], table[word.w]);
        let otherwise = select(output[at.x * p.count + e], vec4(NAN_BITS), p.first_row == 0u);
        output[at.x * p.count + e] = select(otherwise, found, here);
    }
}
