// Sets the words of a buffer that has `per_quad` of them for each quad of the batch and `per_input_quad` for each quad
// of inputs. It may run up to three words over, which buffers have room for.

#include network/batch.wgsl

struct Params {
    batch: Batch,
    per_quad: u32,
    per_input_quad: u32,
    word: u32,
}

@group(0) @binding(2) var<storage, read_write> words: array<vec4u>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let index = invocation(group, local);
    if 4u * index < p.batch.quads * (p.batch.copies * p.per_quad + p.per_input_quad) {
        words[index] = vec4(p.word);
    }
}
