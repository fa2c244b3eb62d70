// Rounds a tensor to its storage format, on all channels or one.
//
// If STRIKE, it also injects an activation fault. The hit is then (channel, element, the bits to clear, the bits to
// invert after that).

#include network/batch.wgsl
#include network/formats.wgsl

struct Params {
    batch: Batch,
    input: Source,
    codec: Codec,
    count: u32,
}

@group(0) @binding(3) var<storage, read> input: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> output: array<vec4u>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let mine = share(invocation(group, local), p.count, p.batch);
    let at = mine.position;
    let first_input = dot(p.input.strides, at);
    var hit = vec4(NONE);
    if STRIKE == 1u {
        hit = hits[at.z];
    }
    if !mine.present {
        return;
    }
    var e = mine.first;
    loop {
        let element = at.w * p.count + e;
        let mask = select(vec3(NONE, 0u, 0u), vec3(~hit.z, 0u, hit.w), element == hit.y);
        let x = bitcast<vec4u>(clip(input[first_input + element], p.input.low, p.input.high));
        output[at.x * p.count + e] = vec4(
            through_storage(x.x, mask, p.codec),
            through_storage(x.y, mask, p.codec),
            through_storage(x.z, mask, p.codec),
            through_storage(x.w, mask, p.codec),
        );
        continuing {
            e += mine.step;
            break if e >= p.count;
        }
    }
}
