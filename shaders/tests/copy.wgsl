// Copies an array, for the test of textures.

#include arrays/vectors.wgsl binding=1 read=input_at
@group(0) @binding(2) var<storage, read_write> output: array<vec4u>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
    output[id.x] = input_at(id.x);
}
