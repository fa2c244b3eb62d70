// Flips drawn afresh at every read. This is the twin of src/fault/per_read.rs, which explains the method.
// Pairs of words that stand for 64 bits have the high word first.

const THRESHOLD_FIELD = 0u;
const INDEX_FIELD = 1u;
const VALUE_FIELD = 2u;
const CHILD_FIELD = 3u;
const LEAF_FIELD = 4u;

const GOLDEN_RATIO = 0x9e3779b9u;

// The masks of one field, step after step, for one input in one tree.
struct Stream {
    seed: vec2u,
    rate: vec2u,
    // How many of the stream's leading bits do not flip, and whether the next bit is sure to flip.
    quiet: u32,
    then_flips: bool,
}

fn mix_round(x: vec2u, rotation: u32) -> vec2u {
    let sum = x.x + x.y;
    return vec2(sum, ((x.y << rotation) | (x.y >> (32u - rotation))) ^ sum);
}

fn mix_rounds(x: vec2u, rotations: vec4u) -> vec2u {
    return mix_round(mix_round(mix_round(mix_round(x, rotations.x), rotations.y), rotations.z), rotations.w);
}

fn threefry(key: vec2u, counter: vec2u) -> vec2u {
    let parity = key.x ^ key.y ^ 0x1bd11bdau;
    var x = counter + key;
    x = mix_rounds(x, vec4(13u, 15u, 26u, 6u)) + vec2(key.y, parity + 1u);
    x = mix_rounds(x, vec4(17u, 29u, 16u, 24u)) + vec2(parity, key.x + 2u);
    x = mix_rounds(x, vec4(13u, 15u, 26u, 6u)) + vec2(key.x, key.y + 3u);
    return mix_round(x, 17u);
}

// Shifts a 64-bit number left by 1 to 31 bits.
fn shift_up(x: vec2u, bits: u32) -> vec2u {
    return vec2((x.x << bits) | (x.y >> (32u - bits)), x.y << bits);
}

// Takes (flips, undecided) through the top four of the rate's `digits`, with the stream's words from `number` on.
fn compare_four(state: vec2u, seed: vec2u, number: u32, digits: u32) -> vec2u {
    var random = seed.x + number * GOLDEN_RATIO + vec4(0u, 0x9e3779b9u, 0x3c6ef372u, 0xdaa66d2bu);
    random = (random ^ (random >> vec4(16u))) * 0x21f0aaadu;
    random = ((random ^ (random >> vec4(15u))) + seed.y) * 0x735a2d97u;
    random ^= random >> vec4(15u);
    let digit = bitcast<vec4u>(bitcast<vec4i>(vec4(digits) << vec4(0u, 1u, 2u, 3u)) >> vec4(31u));
    let below = digit & ~random;
    let equal = ~(digit ^ random);
    let flips = below.x | (equal.x & (below.y | (equal.y & (below.z | (equal.z & below.w)))));
    return vec2(state.x | (state.y & flips), state.y & equal.x & equal.y & equal.z & equal.w);
}

// The mask of flips for one step. Twelve digits of the rate settle most words at once. That suits a software adapter,
// where each turn of a loop is expensive.
fn plain_mask(stream: Stream, step: u32, exposed: u32) -> u32 {
    var state = vec2(0u, exposed);
    if exposed != 0u {
        var digits = stream.rate;
        var number = step * 64u;
        loop {
            state = compare_four(state, stream.seed, number, digits.x);
            state = compare_four(state, stream.seed, number + 4u, digits.x << 4u);
            state = compare_four(state, stream.seed, number + 8u, digits.x << 8u);
            continuing {
                digits = shift_up(digits, 12u);
                number += 12u;
                break if (state.y == 0u) | (number % 64u == 60u);
            }
        }
    }
    return state.x;
}

// A mask of the lowest `count` bits.
fn lowest_bits(count: u32) -> u32 {
    return select((1u << (count % 32u)) - 1u, NONE, count >= 32u);
}

// Starts a stream of flips. `name` is the field, and for a leaf the value's position times 8. `steps` is how many the
// stream usually needs.
fn open_stream(key: vec2u, rate: vec2u, input: u32, name: u32, steps: u32) -> Stream {
    var stream = Stream(threefry(key, vec2(input, name * 2u)), rate, 0u, false);
    let span_bits = 37u - countLeadingZeros(max(steps, 1u) - 1u);
    let sparse = rate.x >> (32u - span_bits) == 0u;
    let draw = threefry(key, vec2(input, name * 2u + 1u));
    let bound = shift_up(rate, span_bits);
    let proposed = draw.y & ((1u << span_bits) - 1u);
    stream.then_flips = sparse & ((draw.x < bound.x) | ((draw.x == bound.x) & (draw.y < bound.y)));
    if stream.then_flips {
        var step = 0u;
        loop {
            stream.then_flips = plain_mask(stream, step, lowest_bits(proposed - step * 32u)) == 0u;
            continuing {
                step++;
                break if !stream.then_flips | (step * 32u >= proposed);
            }
        }
    }
    stream.quiet = select(select(0u, 1u << span_bits, sparse), proposed, stream.then_flips);
    return stream;
}

fn stream_mask(stream: Stream, step: u32, exposed: u32) -> u32 {
    let quiet = lowest_bits(stream.quiet - min(stream.quiet, step * 32u));
    let sure = select(0u, 1u << (stream.quiet % 32u), stream.then_flips & (stream.quiet / 32u == step));
    return plain_mask(stream, step, exposed & ~quiet) | (sure & exposed);
}
