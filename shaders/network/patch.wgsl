// Applies the host's masks to the copies of an array, in place.
//
// A patch is (word, and, or, xor), and no two patches have the same word. `batch.copies` is the number of patches.

#include network/batch.wgsl
#include network/formats.wgsl

struct Params {
    batch: Batch,
    codec: Codec,
}

@group(0) @binding(3) var<storage, read> patches: array<vec4u>;
@group(0) @binding(4) var<storage, read_write> words: array<u32>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let index = invocation(group, local);
    if index < p.batch.copies {
        let change = patches[index];
        words[change.x] = through_storage(words[change.x], change.yzw, p.codec);
    }
}
