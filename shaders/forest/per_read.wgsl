// Flips drawn afresh at every read. This is the twin of src/fault/per_read.rs, which explains the method.
// Pairs of words that stand for 64 bits have the high word first.

const THRESHOLD_FIELD = 0u;
const INDEX_FIELD = 1u;
const VALUE_FIELD = 2u;
const CHILD_FIELD = 3u;
const LEAF_FIELD = 4u;

// The masks that one input meets in one tree.
struct Reads {
    key: vec2u,
    rate: vec2u,
    input: u32,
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

fn shift_up(x: vec2u, bits: u32) -> vec2u {
    return vec2((x.x << bits) | (x.y >> (32u - bits)), x.y << bits);
}

// The proposal and the digits share one loop, because a software adapter runs every loop's body at least once.
fn read_mask(reads: Reads, field: u32, step: u32, exposed: u32) -> u32 {
    let proposal_bound = shift_up(reads.rate, 5u);
    var number = select(0u, 1u, reads.rate.x >> 27u != 0u);
    var digits = reads.rate;
    var undecided = exposed;
    var lowest = 0u;
    var flips = 0u;
    loop {
        let random = threefry(reads.key, vec2(reads.input, (step << 16u) | (field << 8u) | number));
        if number == 0u {
            let proposes = (random.x < proposal_bound.x) | ((random.x == proposal_bound.x) & (random.y < proposal_bound.y));
            lowest = select(0u, exposed & (1u << (random.y % 32u)), proposes);
            undecided = select(0u, exposed & ~lowest, lowest != 0u);
        } else {
            let digit = bitcast<vec2u>(bitcast<vec2i>(vec2(digits.x, digits.x << 1u)) >> vec2(31u));
            let below = digit & ~random;
            let equal = ~(digit ^ random);
            flips |= undecided & (below.x | (equal.x & below.y));
            undecided &= equal.x & equal.y;
            digits = shift_up(digits, 2u);
        }
        continuing {
            number++;
            break if (undecided == 0u) | (number > 32u);
        }
    }
    return select(flips | lowest, 0u, (flips & (max(lowest, 1u) - 1u)) != 0u);
}
