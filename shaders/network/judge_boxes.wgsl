// A detector's verdicts. One invocation compares one golden detection, or the lack of one, with its trial's detections.
// `expected` has `rounds` detections for each input, and `found` for each trial. `objects` gets a word for each trial:
// 1 if it has missed an object, plus 2 if it has a ghost.

#include network/boxes.wgsl
#include network/raise.wgsl

@group(0) @binding(4) var<storage, read> found: array<Detection>;
@group(0) @binding(5) var<storage, read> expected: array<Detection>;
@group(0) @binding(6) var<storage, read> matches: array<u32>;
@group(0) @binding(7) var<storage, read_write> verdicts: array<atomic<u32>>;
@group(0) @binding(8) var<storage, read_write> objects: array<u32>;

fn place_of(detection: Detection) -> vec4f {
    return vec4(detection.centre, detection.size);
}

fn label_of(detection: Detection) -> u32 {
    return select(detection.label, NONE, detection.confidence == 0.0);
}

fn stays_within(before: Detection, after: Detection, allowed: f32) -> bool {
    let moved = abs(place_of(after) - place_of(before));
    return label_of(before) == label_of(after)
        && abs(after.confidence - before.confidence) <= allowed * before.confidence
        && all((moved <= allowed * abs(before.size.xyxy)) & !is_nan(moved));
}

// The verdict flags that the comparison with one golden detection sets for a trial.
fn judge(trial: u32, own_round: u32, p: Params) -> u32 {
    let is_top = own_round == 0u;
    let first_expected = divide(trial, 4u * p.batch.quads).y * p.rounds;
    let before = expected[first_expected + own_round];
    let after = found[trial * p.rounds + own_round];

    let record = trial * (UNMATCHED + p.classes);
    let changed_objects = u32(matches[record + MISSED] != 0u) + 2u * u32(matches[record + GHOSTS] != 0u);
    if is_top {
        objects[trial] = changed_objects;
    }
    var matched = false;
    for (var round = 0u; round < p.rounds; round++) {
        matched = matched || stays_within(before, found[trial * p.rounds + round], p.safe_within);
    }
    let equal = before.label == after.label && before.confidence == after.confidence
        && all(same(place_of(before), place_of(after)));
    let has_moved = (is_top && !stays_within(before, after, p.safe_within)) || (p.all_boxes == 1u && !matched);
    return select(0u, JUDGED, is_top)
        | select(DIFFERS, 0u, equal)
        | select(0u, UNSAFE, changed_objects != 0u || has_moved)
        | select(0u, TOP1_CHANGED, is_top && label_of(before) != label_of(after));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let split = divide(invocation(group, local), p.rounds);
    let trial = split.x;
    var flags = 0u;
    if trial < 4u * p.batch.copies * p.batch.quads {
        flags = judge(trial, split.y, p) << (8u * (trial % 4u));
    }
    raise(flags, trial / 4u, divide(invocation(group, 0u), p.rounds).x / 4u, local);
}
