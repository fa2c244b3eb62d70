// Compares outputs with golden, element by element. `largest` has the largest magnitude among each input's golden
// outputs. With ALLOWANCES, `allowances` has the bound on each element's scale, or with the sign bit set its absolute
// tolerance.
//
// For a detector (FINITE_ONLY) it only looks for outputs that are not finite, and judge_boxes.wgsl does the rest.

#include network/batch.wgsl
#include network/raise.wgsl

struct Params {
    batch: Batch,
    outputs: Source,
    elements: u32,
    safe_within: f32,
}

@group(0) @binding(2) var<storage, read> outputs: array<vec4f>;
@group(0) @binding(3) var<storage, read> golden: array<vec4f>;
@group(0) @binding(4) var<storage, read> largest: array<vec4f>;
@group(0) @binding(5) var<storage, read> allowances: array<u32>;
@group(0) @binding(6) var<storage, read_write> verdicts: array<atomic<u32>>;

// How far element `e` may move from golden: the WGSL version of `Allowance::limit`.
fn limit(e: u32, was: vec4f, of_input: vec4f, safe_within: f32) -> vec4f {
    if ALLOWANCES == 0u {
        return safe_within * of_input;
    }
    let size = vec4(bitcast<f32>(allowances[e] & MAGNITUDE_BITS));
    return select(safe_within * max(min(size, of_input), abs(was)), size, allowances[e] >= SIGN_BIT);
}

// The verdict flags that one invocation's share of the outputs sets.
fn judge(mine: Share, p: Params) -> u32 {
    let at = mine.position;
    let first_output = dot(p.outputs.strides, at);
    let of_input = largest[at.y];
    var flags = select(0u, JUDGED * EACH_TRIAL, FINITE_ONLY == 0u && mine.first == 0u);
    for (var e = mine.first; e < p.elements; e += mine.step) {
        let x = clip(outputs[first_output + e], p.outputs.low, p.outputs.high);
        flags |= flag_where(DIFFERS | UNSAFE | NON_FINITE, !is_finite(x));
        if FINITE_ONLY == 0u {
            let was = golden[at.y * p.elements + e];
            let moved = abs(x - was) > limit(e, was, of_input, p.safe_within);
            flags |= flag_where(DIFFERS, !same(x, was)) | flag_where(UNSAFE, moved);
        }
    }
    // Most invocations have no new flag to set, and an atomic read is cheaper than a contended write.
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
