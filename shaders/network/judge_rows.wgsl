// The classifier's rule on each row of scores: the twin of src/outcome/rows.rs. One invocation reads classes
// `first..end` of one row of a quad, faulty and golden. If there are more classes than an invocation may loop over, it
// continues from `carried` (RESUME) or leaves `carried` for the next dispatch (not LAST).
//
// With MASKED, `counts` is not zero for each row of each input that counts.

#include network/batch.wgsl
#include network/softmax.wgsl

struct Params {
    batch: Batch,
    scores: Source,
    rows: u32,
    classes: u32,
    row_stride: u32,
    class_stride: u32,
    first: u32,
    end: u32,
    safe_within: f32,
}

// What is known of a row's scores so far.
struct Progress {
    faulty: Softmax,
    golden: Softmax,
    flags: vec4u,
}

#include arrays/quads.wgsl binding=2 read=scores_at
#include arrays/quads.wgsl binding=3 read=golden_at
@group(0) @binding(4) var<storage, read> counts: array<vec4u>;
@group(0) @binding(5) var<storage, read_write> carried: array<Progress>;
@group(0) @binding(6) var<storage, read_write> verdicts: array<atomic<u32>>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let mine = share(invocation(group, local), p.rows, p.batch);
    let at = mine.position;
    let row = mine.first;
    if !mine.present {
        return;
    }
    var so_far: Progress;
    if RESUME == 1u {
        so_far = carried[at.x * p.rows + row];
    }
    for (var index = p.first; index < p.end; index++) {
        let e = row * p.row_stride + index * p.class_stride;
        let score = clip(scores_at(dot(p.scores.strides, at) + e), p.scores.low, p.scores.high);
        let was = golden_at(at.y * p.rows * p.classes + e);
        so_far.flags |= select(vec4(DIFFERS), vec4(0u), same(score, was));
        so_far.flags |= select(vec4(NON_FINITE), vec4(0u), is_finite(score));
        so_far.faulty = with_score(so_far.faulty, score, index);
        so_far.golden = with_score(so_far.golden, was, index);
    }
    if LAST == 0u {
        carried[at.x * p.rows + row] = so_far;
        return;
    }
    var flags = classifier_flags(so_far.faulty, so_far.flags, so_far.golden.top, so_far.golden.sum, p.safe_within);
    if MASKED == 1u {
        flags &= flag_where(0xffu, counts[at.y * p.rows + row] != vec4(0u));
    }
    flags |= select(0u, JUDGED * EACH_TRIAL, row == 0u);
    // Most invocations have no new flag to set, and an atomic read is cheaper than a contended write.
    if (flags & ~atomicLoad(&verdicts[at.x])) != 0u {
        atomicOr(&verdicts[at.x], flags);
    }
}
