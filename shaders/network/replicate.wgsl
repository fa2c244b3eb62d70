// Gives each copy its own `count` vec4s of a stored array, for patch.wgsl to corrupt.

#include network/batch.wgsl

struct Params {
    batch: Batch,
    count: u32,
}

@group(0) @binding(2) var<storage, read> original: array<vec4u>;
@group(0) @binding(3) var<storage, read_write> copies: array<vec4u>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let mine = share(invocation(group, local), p.count, Batch(p.batch.copies, 1u, 1u, 0u));
    if !mine.present {
        return;
    }
    for (var e = mine.first; e < p.count; e += mine.step) {
        copies[mine.position.z * p.count + e] = original[e];
    }
}
