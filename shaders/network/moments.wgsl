// Sums one tensor for the observers: golden, faulty and their difference, over SPAN elements of a quad. The host adds
// up the records in f64.
//
// Faults make values whose squares overflow, so the sums are kept in units of the power of two at the largest magnitude
// so far. The difference is taken of halves for the same reason.

#include network/batch.wgsl

struct Params {
    batch: Batch,
    faulty: Source,
    elements: u32,
}

struct Sums {
    finite: u32,
    non_finite: u32,
    min: f32,
    max: f32,
    // The biased exponent of the unit.
    exponent: u32,
    abs: f32,
    squares: f32,
}

struct Record {
    golden: Sums,
    faulty: Sums,
    half_error: Sums,
    equal: u32,
}

@group(0) @binding(2) var<storage, read> faulty: array<vec4f>;
@group(0) @binding(3) var<storage, read> golden: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> records: array<Record>;

const LARGEST = 0x1.fffffep127f;

fn count(condition: vec4<bool>) -> u32 {
    return dot(vec4u(condition), vec4(1u));
}

// 2^power, or 0 below the normal range.
fn power_of_two(power: i32) -> f32 {
    return bitcast<f32>(u32(max(power + 127, 0)) << 23u);
}

fn add(before: Sums, x: vec4f, finite: vec4<bool>, real: vec4<bool>) -> Sums {
    let taken = finite & real;
    let sizes = select(vec4(0u), magnitude(x), taken);
    let exponent = clamp(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)) >> 23u, before.exponent, 253u);
    let shrink = power_of_two(i32(before.exponent) - i32(exponent));
    let scaled = bitcast<vec4f>(sizes) * power_of_two(127 - i32(exponent));
    let low = select(vec4(LARGEST), x, taken);
    let high = select(vec4(-LARGEST), x, taken);
    return Sums(
        before.finite + count(taken),
        before.non_finite + count(real & !finite),
        min(before.min, min(min(low.x, low.y), min(low.z, low.w))),
        max(before.max, max(max(high.x, high.y), max(high.z, high.w))),
        exponent,
        before.abs * shrink + dot(scaled, vec4(1.0)),
        before.squares * shrink * shrink + dot(scaled, scaled),
    );
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let index = invocation(group, local);
    let mine = share(index, p.elements, p.batch);
    let at = mine.position;
    let first_faulty = dot(p.faulty.strides, at);
    let real = 4u * at.y + vec4(0u, 1u, 2u, 3u) < vec4(p.batch.inputs);
    if !mine.present {
        return;
    }
    let empty = Sums(0u, 0u, LARGEST, -LARGEST, 1u, 0.0, 0.0);
    var record = Record(empty, empty, empty, 0u);
    for (var e = mine.first; e < p.elements; e += mine.step) {
        let x = faulty[first_faulty + e];
        let was = golden[at.y * p.elements + e];
        let half_error = opaque(0.5 * x, p.batch) - opaque(0.5 * was, p.batch);
        record.golden = add(record.golden, was, is_finite(was), real);
        record.faulty = add(record.faulty, x, is_finite(x), real);
        record.half_error = add(record.half_error, half_error, is_finite(x) & is_finite(was), real);
        record.equal += count(same(x, was) & !is_nan(x) & real);
    }
    records[index] = record;
}
