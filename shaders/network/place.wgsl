// Copies a tensor into its place in a larger one: runs of `run` elements, `stride` apart, from `offset` on.

#include network/batch.wgsl

struct Params {
    batch: Batch,
    input: Source,
    count: u32,
    elements: u32,
    run: u32,
    stride: u32,
    offset: u32,
}

@group(0) @binding(2) var<storage, read> input: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let mine = share(invocation(group, local), p.count, p.batch);
    let first_input = dot(p.input.strides, mine.position);
    let first_output = mine.position.x * p.elements + p.offset;
    if !mine.present {
        return;
    }
    var e = mine.first;
    loop {
        let run = divide(e, p.run);
        output[first_output + run.x * p.stride + run.y] = clip(input[first_input + e], p.input.low, p.input.high);
        continuing {
            e += mine.step;
            break if e >= p.count;
        }
    }
}
