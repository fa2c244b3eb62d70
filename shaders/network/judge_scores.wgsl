// A classifier's verdicts. One invocation reads scores `first..end` of a quad. If there are more scores than an
// invocation may loop over, it continues from `carried` (RESUME) or leaves `carried` for the next dispatch (not LAST).

#include network/batch.wgsl
#include network/softmax.wgsl

struct Params {
    batch: Batch,
    scores: Source,
    elements: u32,
    first: u32,
    end: u32,
    safe_within: f32,
}

// The golden result for a quad of inputs. `sum` is the reciprocal of the golden confidence.
struct Expected {
    top: vec4u,
    label: vec4u,
    sum: vec4f,
}

// What is known of the scores so far.
struct Progress {
    softmax: Softmax,
    flags: vec4u,
}

#include arrays/quads.wgsl binding=2 read=scores_at
#include arrays/quads.wgsl binding=3 read=golden_at
@group(0) @binding(4) var<storage, read> expected: array<Expected>;
@group(0) @binding(5) var<storage, read_write> carried: array<Progress>;
@group(0) @binding(6) var<storage, read_write> verdicts: array<u32>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let mine = share(invocation(group, local), 1u, p.batch);
    let at = mine.position;
    let first_score = dot(p.scores.strides, at);
    if !mine.present {
        return;
    }
    var verdict = verdicts[at.x];
    if verdict != 0u {
        var so_far: Progress;
        if RESUME == 1u {
            so_far = carried[at.x];
        }
        var e = p.first;
        loop {
            let score = clip(scores_at(first_score + e), p.scores.low, p.scores.high);
            so_far.flags |= select(vec4(DIFFERS), vec4(0u), same(score, golden_at(at.y * p.elements + e)));
            so_far.flags |= select(vec4(NON_FINITE), vec4(0u), is_finite(score));
            so_far.softmax = with_score(so_far.softmax, score, e);
            continuing {
                e++;
                break if e >= p.end;
            }
        }
        if LAST == 0u {
            carried[at.x] = so_far;
            return;
        }
        let wanted = expected[at.y];
        verdict |= classifier_flags(so_far.softmax, so_far.flags, wanted.top, wanted.sum, p.safe_within)
            | flag_where(CORRECT, so_far.softmax.top == wanted.label);
    }
    if LAST == 1u {
        verdicts[at.x] = verdict | (JUDGED * EACH_TRIAL);
    }
}
