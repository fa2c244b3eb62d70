// Multiply-adds with no loads, to measure the most that an adapter's arithmetic can do. The sums are independent, so
// that each unit stays busy, and few enough for a CPU's registers.

struct Params {
    turns: u32,
    factor: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> sink: array<vec4f>;

// Four multiply-adds on each of twelve sums.
fn four_steps(sums: mat3x4f, factor: vec4f) -> mat3x4f {
    return mat3x4f(
        fma(fma(fma(fma(sums[0], factor, factor), factor, factor), factor, factor), factor, factor),
        fma(fma(fma(fma(sums[1], factor, factor), factor, factor), factor, factor), factor, factor),
        fma(fma(fma(fma(sums[2], factor, factor), factor, factor), factor, factor), factor, factor),
    );
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(local_invocation_index) local: u32) {
    let turns = params.turns;
    let factor = vec4(params.factor);
    let start = vec4(0.0, 1.0, 2.0, 3.0) + f32(local);
    var sums = mat3x4f(start, start + 4.0, start + 8.0);
    for (var turn = 0u; turn < turns; turn++) {
        sums = four_steps(four_steps(four_steps(four_steps(sums, factor), factor), factor), factor);
    }
    // The sums are never negative, but the compiler must work them out to know.
    let total = sums[0] + sums[1] + sums[2];
    if any(total < vec4(0.0)) {
        sink[0] = total;
    }
}
