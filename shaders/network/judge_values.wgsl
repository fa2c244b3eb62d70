// Compares outputs with golden, element by element. `limits` has the most that each input's outputs may move.
//
// For a detector (FINITE_ONLY) it only looks for outputs that are not finite, and judge_boxes.wgsl does the rest.

#include network/batch.wgsl
#include network/raise.wgsl

struct Params {
    batch: Batch,
    outputs: Source,
    elements: u32,
}

@group(0) @binding(2) var<storage, read> outputs: array<vec4f>;
@group(0) @binding(3) var<storage, read> golden: array<vec4f>;
@group(0) @binding(4) var<storage, read> limits: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> verdicts: array<atomic<u32>>;

// The flags that one invocation's share of the outputs earns.
fn judge(mine: Share, p: Params) -> u32 {
    let at = mine.position;
    let first_output = dot(p.outputs.strides, at);
    let limit = limits[at.y];
    var flags = select(0u, JUDGED * EACH_TRIAL, FINITE_ONLY == 0u && mine.first == 0u);
    for (var e = mine.first; e < p.elements; e += mine.step) {
        let x = clip(outputs[first_output + e], p.outputs.low, p.outputs.high);
        flags |= flag_where(DIFFERS | UNSAFE | NON_FINITE, !is_finite(x));
        if FINITE_ONLY == 0u {
            let was = golden[at.y * p.elements + e];
            flags |= flag_where(DIFFERS, !same(x, was)) | flag_where(UNSAFE, abs(x - was) > limit);
        }
    }
    // Most invocations have no news, and reading is cheaper than contending.
    return flags & ~atomicLoad(&verdicts[at.x]);
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let mine = share(invocation(group, local), p.elements, p.batch);
    var flags = 0u;
    if mine.present {
        flags = judge(mine, p);
    }
    raise(flags, mine.position.x, share(invocation(group, 0u), p.elements, p.batch).position.x, local);
}
