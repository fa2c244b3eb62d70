// Does what the other kernels rely on and WGSL does not promise: IEEE results for NaN and infinity, long loops, and
// exact small products. The operands come from a buffer so that the compiler cannot work the answers out.
//
// Reads `operands`: zero, infinity, NaN, a huge number; two vectors; the first four again. Writes the words that self_test.rs lists.

#include prelude.wgsl

struct Params {
    iterations: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> operands: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> results: array<vec4u>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(local_invocation_index) local: u32) {
    if local > 0u {
        return;
    }
    let special = operands[0];
    let zero = special.x;
    let infinity = special.y;
    let nan = special.z;
    let huge = special.w;
    let a = operands[1];
    let b = operands[2];
    results[0] = vec4u(is_nan(vec4(zero * infinity, fma(zero, nan, a.x), infinity - operands[3].y, nan + a.x)));
    results[1] = bitcast<vec4u>(vec4(huge * huge, infinity + a.x, fma(-huge, huge, a.x), a.x / infinity));
    results[2] = bitcast<vec4u>(fma(a, b, a));

    var state = bitcast<u32>(zero);
    for (var i = 0u; i < params.iterations; i++) {
        state = state * 1664525u + 1013904223u;
    }
    results[3] = vec4(state, 0u, 0u, 0u);
    let lows = vec4(zero, -infinity, zero, -infinity);
    results[4] = bitcast<vec4u>(min(max(vec4(infinity, -operands[3].y, -infinity, huge), lows), vec4(operands[3].y)));
}
