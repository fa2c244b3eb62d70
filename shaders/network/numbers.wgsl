// Division, clipping and ordering, as every network kernel does them.

#include prelude.wgsl

// The quotient and the remainder, for operands below 2^30. CPUs have no vector instruction for integer division, so
// this estimates in floating point, twice, and corrects by one.
fn divide(n: u32, d: u32) -> vec2u {
    let divisor = i32(d);
    let inverse = 1.0 / f32(divisor);
    var quotient = i32(f32(i32(n)) * inverse);
    quotient += i32(floor(f32(i32(n) - quotient * divisor) * inverse));
    let rest = i32(n) - quotient * divisor;
    quotient += i32(rest >= divisor) - i32(rest < 0);
    return vec2(u32(quotient), n - u32(quotient) * d);
}

fn clip(x: vec4f, low: f32, high: f32) -> vec4f {
    return select(min(max(x, vec4(low)), vec4(high)), x, is_nan(x));
}

// Integers in the order of the floats, with both zeros equal and NaN above everything.
fn rank(x: vec4f) -> vec4i {
    let size = vec4i(magnitude(x));
    return select(select(size, -size, bitcast<vec4i>(x) < vec4(0)), vec4(i32(NAN_BITS)), is_nan(x));
}
