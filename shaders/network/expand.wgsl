// Expands a one-channel tensor to all channels: the faulty channel is its own, and the others are golden.

#include network/batch.wgsl

struct Params {
    batch: Batch,
    channel_elements: u32,
    elements: u32,
    // The bounds that `one_channel` is clipped to.
    low: f32,
    high: f32,
}

@group(0) @binding(2) var<storage, read> one_channel: array<vec4f>;
@group(0) @binding(3) var<storage, read> golden: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> output: array<vec4f>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let mine = share(invocation(group, local), p.elements, p.batch);
    let at = mine.position;
    if !mine.present {
        return;
    }
    var e = mine.first;
    loop {
        let in_channel = e - at.w * p.channel_elements;
        var x: vec4f;
        if in_channel < p.channel_elements {
            x = clip(one_channel[at.x * p.channel_elements + in_channel], p.low, p.high);
        } else {
            x = golden[at.y * p.elements + e];
        }
        output[at.x * p.elements + e] = x;
        continuing {
            e += mine.step;
            break if e >= p.elements;
        }
    }
}
