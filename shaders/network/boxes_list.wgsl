// Writes out the detection that each round of non-maximum suppression in each trial picked.

#include network/boxes.wgsl

@group(0) @binding(4) var<storage, read> picks: array<vec2u>;
@group(0) @binding(5) var<storage, read_write> found: array<Detection>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let index = invocation(group, local);
    let trial = divide(index, p.rounds).x;
    if trial < 4u * p.batch.copies * p.batch.quads {
        let pick = picks[index];
        var detection: Detection;
        if pick.x != 0u {
            let candidate = divide(~pick.y, p.classes);
            let place = decode_box(first_output(trial, p), anchors[candidate.x], p);
            detection = Detection(place.xy, place.zw, bitcast<f32>(pick.x), candidate.y);
        }
        found[index] = detection;
    }
}
