// A segmentation's verdicts. An invocation compares one pixel of one quad with golden, class by class.
//
// `changed` starts at zero and counts, for each trial, the pixels whose class has changed.

#include network/batch.wgsl

struct Params {
    batch: Batch,
    scores: Source,
    pixels: u32,
    classes: u32,
    pixel_stride: u32,
    class_stride: u32,
    // The most pixels that may change in a Safe trial.
    tolerated: u32,
}

#include arrays/quads.wgsl binding=2 read=scores_at
#include arrays/quads.wgsl binding=3 read=golden_at
@group(0) @binding(4) var<storage, read_write> changed: array<atomic<u32>>;
@group(0) @binding(5) var<storage, read_write> verdicts: array<atomic<u32>>;

// NumPy's argmax so far: the first NaN wins, then the first among the largest.
struct Top {
    rank: vec4i,
    index: vec4u,
}

fn with_score(top: Top, score: vec4f, index: u32) -> Top {
    let better = (rank(score) > top.rank) | vec4(index == 0u);
    return Top(select(top.rank, rank(score), better), select(top.index, vec4(index), better));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let mine = share(invocation(group, local), p.pixels, p.batch);
    let at = mine.position;
    if !mine.present {
        return;
    }
    var flags = select(0u, JUDGED * EACH_TRIAL, mine.first == 0u);
    var now: Top;
    var before: Top;
    for (var index = 0u; index < p.classes; index++) {
        let e = mine.first * p.pixel_stride + index * p.class_stride;
        let score = clip(scores_at(dot(p.scores.strides, at) + e), p.scores.low, p.scores.high);
        let was = golden_at(at.y * p.pixels * p.classes + e);
        flags |= flag_where(DIFFERS, !same(score, was)) | flag_where(UNSAFE | NON_FINITE, !is_finite(score));
        now = with_score(now, score, index);
        before = with_score(before, was, index);
    }
    // A trial that is Unsafe and has changed a pixel has nothing more to count.
    let known = atomicLoad(&verdicts[at.x]);
    for (var trial = 0u; trial < 4u; trial++) {
        let settled = (UNSAFE | TOP1_CHANGED) << (8u * trial);
        if now.index[trial] != before.index[trial] && (known & settled) != settled {
            let too_many = atomicAdd(&changed[4u * at.x + trial], 1u) >= p.tolerated;
            flags |= select(TOP1_CHANGED << (8u * trial), settled, too_many);
        }
    }
    if (flags & ~known) != 0u {
        atomicOr(&verdicts[at.x], flags);
    }
}
