// The functions of one and of two elements, chosen by UNARY and BINARY. The numbers are those of lower/pointwise.rs.
// Whatever lies outside the range in which WGSL promises a result is decided by comparisons.

#include network/batch.wgsl

fn from_bits(bits: u32, batch: Batch) -> vec4f {
    return bitcast<vec4f>(vec4(bits | batch.zero));
}

// Below -87 the result is subnormal or nearly so, and above 88.72 it overflows.
fn exponential(x: vec4f, batch: Batch) -> vec4f {
    let within = select(exp(clamp(x, vec4(-87.0), vec4(88.72))), vec4(0.0), x < vec4(-87.0));
    return select(select(within, from_bits(INFINITY_BITS, batch), x > vec4(88.72)), x, is_nan(x));
}

fn sigmoid(x: vec4f) -> vec4f {
    let within = 1.0 / (1.0 + exp(-clamp(x, vec4(-87.0), vec4(87.0))));
    return select(select(within, vec4(0.0), x < vec4(-87.0)), x, is_nan(x));
}

// `inside` where `x` is positive and finite, `at_zero` at zero, NaN below zero, and else `x` itself.
fn of_positive(x: vec4f, inside: vec4f, at_zero: vec4f, batch: Batch) -> vec4f {
    let order = rank(x);
    let from_zero = select(select(x, inside, is_finite(x)), at_zero, order == vec4(0));
    return select(from_zero, from_bits(NAN_BITS, batch), order < vec4(0));
}

fn unary(x: vec4f, first: f32, second: f32, batch: Batch) -> vec4f {
    switch UNARY {
        case 1u: { return clip(x, first, second); }
        case 2u: { return select(x, x * first, x < vec4(0.0)); }
        case 3u: { return sigmoid(x); }
        case 4u: { return select(tanh(clamp(x, vec4(-10.0), vec4(10.0))), x, is_nan(x)); }
        case 5u: { return clip(fma(x, vec4(first), vec4(second)), 0.0, 1.0); }
        case 6u: { return x * clip(fma(x, vec4(1.0 / 6.0), vec4(0.5)), 0.0, 1.0); }
        case 7u: { return exponential(x, batch); }
        case 8u: { return of_positive(x, log(x), from_bits(SIGN_BIT | INFINITY_BITS, batch), batch); }
        case 9u: { return of_positive(x, sqrt(x), x, batch); }
        default: { return x; }
    }
}

// WGSL promises a quotient only for divisors up to 2^126, which faults exceed.
fn quotient(a: vec4f, b: vec4f, batch: Batch) -> vec4f {
    let scale = select(vec4(1.0), vec4(0.25), abs(b) > vec4(1e37));
    return opaque(a * scale, batch) / opaque(b * scale, batch);
}

fn binary(a: vec4f, b: vec4f, batch: Batch) -> vec4f {
    switch BINARY {
        case 1u: { return a + b; }
        case 2u: { return a - b; }
        case 3u: { return a * b; }
        case 4u: { return quotient(a, b, batch); }
        case 5u: { return select(a, a * b, a < vec4(0.0)); }
        default: { return a; }
    }
}
