// The end of a round of non-maximum suppression, for one trial: matches the round's pick with a golden detection of its
// class.
//
// `matches` starts at zero; boxes.wgsl has its layout. `expected` has `rounds` golden detections for each input.

#include network/boxes.wgsl

@group(0) @binding(4) var<storage, read> picks: array<vec2u>;
@group(0) @binding(5) var<storage, read> expected: array<Detection>;
@group(0) @binding(6) var<storage, read_write> matches: array<u32>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let trial = invocation(group, local);
    if trial >= 4u * p.batch.copies * p.batch.quads {
        return;
    }
    let record = trial * (UNMATCHED + p.classes);
    if p.round == 0u {
        let first_expected = divide(trial, 4u * p.batch.quads).y * p.rounds;
        for (var round = 0u; round < p.rounds; round++) {
            let golden = expected[first_expected + round];
            let is_present = u32(golden.confidence != 0.0);
            matches[record + UNMATCHED + golden.label] += is_present;
            matches[record + MISSED] += is_present;
        }
    }
    let pick = picks[trial * p.rounds + p.round];
    if pick.x != 0u {
        let unmatched = record + UNMATCHED + divide(~pick.y, p.classes).y;
        let is_ghost = matches[unmatched] == 0u;
        matches[record + GHOSTS] += u32(is_ghost);
        matches[record + MISSED] -= u32(!is_ghost);
        matches[unmatched] -= u32(!is_ghost);
    }
}
