// Encodes and decodes the number format FORMAT exactly as src/number does. It works on integers, since adapters differ
// in how they round and whether they keep subnormals.
//
// For TABLE, the host has tabulated the format. `table` holds the value of each word, then as many pairs of the least
// key that is stored as some word and that word, in rising order, and last the word for NaN. A key is a float's bits,
// changed so that keys rise as the floats do.

#include network/numbers.wgsl

const F32 = 0u;
const F16 = 1u;
const BF16 = 2u;
const FIXED = 3u;
const TABLE = 4u;
const UINT = 5u;

struct Codec {
    width: u32,
    // In a uniform, a struct takes at least 16 bytes.
    @size(12) fraction: u32,
}

@group(0) @binding(2) var<storage, read> table: array<u32>;

// `n / 2^shift`, with halves rounded to even, for a shift from 1 to 31.
fn shift_to_even(n: u32, shift: u32) -> u32 {
    return (n + (1u << (shift - 1u)) - 1u + ((n >> shift) & 1u)) >> shift;
}

fn encode_f16(size: u32) -> u32 {
    let exponent = size >> 23u;
    let normal = min(shift_to_even(size - (112u << 23u), 13u), 0x7c00u);
    let subnormal = shift_to_even((size & 0x7fffffu) | 0x800000u, min(126u - min(exponent, 112u), 26u));
    return select(select(subnormal, normal, exponent > 112u), 0x7e00u | ((size >> 13u) & 0x3ffu), size > INFINITY_BITS);
}

// The magnitude x 2^fraction as an integer, saturated at 32 bits. Halves go up if `nearest`; else it rounds down.
fn units(size: u32, fraction: u32, nearest: bool) -> u32 {
    let mantissa = (size & 0x7fffffu) | 0x800000u;
    let shift = i32(size >> 23u) + i32(fraction) - 150;
    let down = u32(clamp(-shift, 1, 26));
    let small = (mantissa + (u32(nearest) << (down - 1u))) >> down;
    let large = select(mantissa << u32(clamp(shift, 0, 8)), NONE, shift > 8);
    return select(select(small, large, shift >= 0), 0u, size > INFINITY_BITS);
}

fn look_up_word(bits: u32, width: u32) -> u32 {
    let words = 1u << width;
    let key = select(bits | SIGN_BIT, ~bits, bits >= SIGN_BIT);
    var pair = 0u;
    for (var stride = words >> 1u; stride > 0u; stride >>= 1u) {
        pair += select(0u, stride, key >= table[words + 2u * (pair + stride)]);
    }
    return table[select(words + 2u * pair + 1u, 3u * words, (bits & MAGNITUDE_BITS) > INFINITY_BITS)];
}

fn twos_complement(count: u32, negative: bool, width: u32) -> u32 {
    let limit = 1u << (width - 1u);
    return select(min(count, limit - 1u), 0u - min(count, limit), negative) & (NONE >> (32u - width));
}

fn encode(bits: u32, codec: Codec) -> u32 {
    let size = bits & MAGNITUDE_BITS;
    let negative = bits >= SIGN_BIT;
    switch FORMAT {
        case F16: { return (u32(negative) << 15u) | encode_f16(size); }
        case BF16: { return select(shift_to_even(bits, 16u), (bits >> 16u) | 0x40u, size > INFINITY_BITS); }
        case FIXED: { return twos_complement(units(size, codec.fraction, true), negative, codec.width); }
        case TABLE: { return look_up_word(bits, codec.width); }
        case UINT: { return select(min(units(size, 0u, false), NONE >> (32u - codec.width)), 0u, negative); }
        default: { return bits; }
    }
}

// The bits of the float nearest to `count / 2^fraction`.
fn from_units(count: u32, fraction: u32) -> u32 {
    let top = firstLeadingBit(count | 1u);
    let aligned = count << (31u - top);
    // The halving makes room for the rounding's carry; the bit that it drops still breaks ties.
    let mantissa = shift_to_even((aligned >> 1u) | (aligned & 1u), 7u);
    return select(((top + 126u - fraction) << 23u) + mantissa, 0u, count == 0u);
}

fn decode_f16(size: u32) -> u32 {
    let special = (size << 13u) | select(INFINITY_BITS, NAN_BITS, size > 0x7c00u);
    return select(select((size << 13u) + (112u << 23u), special, size >= 0x7c00u), from_units(size, 24u), size < 0x400u);
}

fn decode(word: u32, codec: Codec) -> u32 {
    let signed = extractBits(i32(word), 0u, codec.width);
    switch FORMAT {
        case F16: { return ((word & 0x8000u) << 16u) | decode_f16(word & 0x7fffu); }
        case BF16: { return word << 16u; }
        case FIXED: { return (u32(signed) & SIGN_BIT) | from_units(u32(abs(signed)), codec.fraction); }
        case TABLE: { return table[word]; }
        case UINT: { return from_units(word, 0u); }
        default: { return word; }
    }
}

// Stores a value, corrupts the word with a mask of (and, or, xor), and reads it again.
fn through_storage(bits: u32, mask: vec3u, codec: Codec) -> u32 {
    return decode(((encode(bits, codec) & mask.x) | mask.y) ^ mask.z, codec);
}
