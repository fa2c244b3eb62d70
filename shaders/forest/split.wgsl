// Which way a value goes at a split: the twin of src/model/forest/split.rs, on the bits of f32s.

// A node is (threshold or set or leaf, feature and flags, left child, right child).
const FEATURE_BITS = 0x1fffffu;
// Flags that send the value left if it is less than, equal to or greater than the threshold, or if the threshold is
// NaN. A member of a set counts as equal, and any other value as less.
const LEFT_IF_LESS = 1u << 21u;
const LEFT_IF_EQUAL = 1u << 22u;
const LEFT_IF_GREATER = 1u << 23u;
const LEFT_IF_UNORDERED = 1u << 24u;
const LEFT_IF_MISSING = 1u << 25u;
const NAN_IS_ZERO = 1u << 26u;
const ZERO_IS_MISSING = 1u << 27u;
const IS_SET = 1u << 28u;
// The flag that makes a value between -1 and 0 count as category 0.
const TRUNCATES = 1u << 29u;
const IS_END = 1u << 30u;

const NEARLY_ZERO_BITS = 0x0554ad2eu;
const ONE_BITS = 0x3f800000u;
const TWO_TO_THE_31_BITS = 0x4f000000u;

// The bits of the f32 that a stored word stands for. The kinds are those of `codec_constants` in kernels.rs.
fn decode(word: u32, kind: u32, width: u32, unit_bits: u32) -> u32 {
    let spare = 32u - width;
    if kind == 0u {
        return word << spare;
    }
    if kind == 1u {
        let size = word & 0x7fffu;
        let normal = (size << 13u) + select(112u << 23u, 224u << 23u, size >= 0x7c00u);
        return ((word >> 15u) << 31u) | select(normal, bitcast<u32>(f32(size) * 0x1p-24f), size < 0x400u);
    }
    if kind == 2u {
        return bitcast<u32>(f32(bitcast<i32>(word << spare) >> spare) * bitcast<f32>(unit_bits));
    }
    return bitcast<u32>(f32(word));
}

// Whether `value` is in a set of categories. A set is stored as its number of words, then the words.
fn is_member(value: u32, flags: u32, set_at: u32) -> bool {
    let size = min(value & MAGNITUDE_BITS, TWO_TO_THE_31_BITS);
    let negative = (value >= SIGN_BIT) & (size >= select(1u, ONE_BITS, (flags & TRUNCATES) != 0u));
    let category = u32(bitcast<f32>(size));
    if negative | (category / 32u >= words_at(set_at)) {
        return false;
    }
    return ((words_at(set_at + 1u + category / 32u) >> (category % 32u)) & 1u) != 0u;
}

fn goes_left(flags: u32, stored_value: u32, stored_threshold: u32) -> bool {
    let decoded = decode(stored_value, VALUE_KIND, VALUE_WIDTH, VALUE_UNIT);
    let value = select(decoded, 0u, bits_are_nan(decoded) & ((flags & NAN_IS_ZERO) != 0u));
    let threshold = decode(stored_threshold, THRESHOLD_KIND, THRESHOLD_WIDTH, THRESHOLD_UNIT);
    var relation = select(LEFT_IF_EQUAL, LEFT_IF_LESS, rank(value) < rank(threshold));
    relation = select(relation, LEFT_IF_GREATER, rank(value) > rank(threshold));
    relation = select(relation, LEFT_IF_UNORDERED, bits_are_nan(threshold));
    if HAS_SETS != 0u {
        if (flags & IS_SET) != 0u {
            relation = select(LEFT_IF_LESS, LEFT_IF_EQUAL, is_member(value, flags, stored_threshold));
        }
    }
    let missing_zero = ((flags & ZERO_IS_MISSING) != 0u) & ((value & MAGNITUDE_BITS) <= NEARLY_ZERO_BITS);
    return (flags & select(relation, LEFT_IF_MISSING, bits_are_nan(value) | missing_zero)) != 0u;
}
