// The second half of a round of non-maximum suppression: among the boxes with the winning confidence, the first wins.

#include network/boxes.wgsl

@group(0) @binding(4) var<storage, read> candidates: array<u32>;
@group(0) @binding(5) var<storage, read_write> picks: array<Pick>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let index = invocation(group, local);
    let split = divide(index, p.boxes);
    let record = index * (RECORD_HEAD + p.classes);
    let pick = split.x * p.rounds + p.round;
    if split.x < 4u * p.batch.copies * p.batch.quads {
        let confidence = candidates[record];
        if confidence != 0u && confidence == atomicLoad(&picks[pick].confidence) {
            atomicMax(&picks[pick].candidate, ~(split.y * p.classes + candidates[record + 1u]));
        }
    }
}
