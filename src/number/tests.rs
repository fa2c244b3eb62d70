use half::{bf16, f16};

use super::*;

/// Checks a 16-bit float format on every word, and on both sides of every point halfway between two.
fn check_sixteen_bits(format: Format, by_half: fn(u16) -> f32, by_formula: fn(u32) -> f64) {
    let codec = Codec::plain(format);
    for word in 0..=0xffff {
        let value = codec.decode(0, word);
        assert_eq!(value.to_bits(), by_half(word as u16).to_bits(), "{word:#x}");
        if value.is_nan() {
            assert!(codec.decode(0, codec.encode(0, value)).is_nan());
            continue;
        }
        assert_eq!(codec.encode(0, value), word);
        if value.is_finite() {
            // Past the largest finite word, the formula gives the power of two that infinity stands in for.
            let sign = if word & 0x8000 == 0 { 1.0 } else { -1.0 };
            let [this, next] = [word, word + 1].map(|word| sign * by_formula(word & 0x7fff));
            assert_eq!(f64::from(value), this);
            let halfway = (((this + next) / 2.0) as f32).to_bits();
            let rounded = [halfway - 1, halfway, halfway + 1].map(|bits| codec.encode(0, f32::from_bits(bits)));
            assert_eq!(rounded, [word, word + word % 2, word + 1], "{word:#x}");
        }
    }
}

fn magnitude(word: u32, fraction_bits: i32, bias: i32) -> f64 {
    let (exponent, fraction) = ((word >> fraction_bits) as i32, word % (1 << fraction_bits));
    let leading = if exponent == 0 { 0 } else { 1 << fraction_bits };
    f64::from(leading + fraction) * 2_f64.powi(exponent.max(1) - bias - fraction_bits)
}

#[test]
fn every_f16_word_decodes_exactly_and_halves_round_to_even() {
    check_sixteen_bits(Format::F16, |word| f16::from_bits(word).to_f32(), |word| magnitude(word, 10, 15));
}

#[test]
fn every_bf16_word_decodes_exactly_and_halves_round_to_even() {
    check_sixteen_bits(Format::Bf16, |word| bf16::from_bits(word).to_f32(), |word| magnitude(word, 7, 127));
}

#[test]
fn every_fixed_format_rounds_away_from_zero_saturates_and_keeps_its_sign() {
    for (width, fraction) in (2..=32).flat_map(|width| (0..width).map(move |fraction| (width, fraction))) {
        let codec = Codec::plain(Format::Fixed { width, fraction });
        let step = 0.5_f32.powi(fraction.into());
        let (minus_one, lowest) = (u32::MAX >> (32 - width), 1_u32 << (width - 1));
        let (highest, range) = (lowest - 1, lowest as f32 * step);
        let words = [
            (0.0, 0),
            ((step / 2.0).next_down(), 0),
            (step / 2.0, 1),
            ((-step / 2.0).next_up(), 0),
            (-step / 2.0, minus_one),
            (2.5 * step, highest.min(3)),
            (-1.5 * step, minus_one - 1),
            (-range, lowest),
            (range, highest),
            (f32::INFINITY, highest),
            (f32::MIN, lowest),
            (f32::NAN, 0),
        ];
        for (value, word) in words {
            assert_eq!(codec.encode(0, value), word, "{value} in {}", codec.format);
        }
        assert_eq!([1, minus_one, lowest].map(|word| codec.decode(0, word)), [step, -step, -range]);
        assert_eq!(
            [step, -range, range, -2.0 * range].map(|value| codec.saturates(0, value)),
            [false, false, true, true]
        );
    }
}

#[test]
fn int8_spans_the_largest_magnitude_and_rounds_halves_to_even() {
    let codec = Codec::spanning("int8".parse().unwrap(), 254.0);
    assert_eq!(
        [1.0, 3.0, -5.0, 254.0, -254.0, 999.0].map(|value| codec.encode(0, value)),
        [0, 2, 0xfe, 127, 0x81, 127]
    );
    assert_eq!(codec.decode(0, 0x80), -256.0);
    assert!(codec.saturates(0, 256.0) && !codec.saturates(0, 254.0));
}

#[test]
fn a_format_reads_back_from_its_name() {
    for name in [
        "f32",
        "f16",
        "bf16",
        "int8",
        "int8-channel",
        "int2",
        "int16-channel",
        "fp8-e4m3",
        "fp8-e5m2",
        "fixed2.0",
        "fixed32.31",
        "uint8",
    ] {
        assert_eq!(name.to_uppercase().parse::<Format>().unwrap().to_string(), name);
    }
}

#[test]
fn an_unknown_format_is_refused_with_the_choices() {
    for name in [
        "",
        "f8",
        "fixed",
        "fixed16",
        "fixed1.0",
        "fixed33.8",
        "fixed8.8",
        "fixed8.-1",
        "int1",
        "int17",
        "fp8",
        "uint0",
        "uint33",
    ] {
        let message = name.parse::<Format>().unwrap_err().to_string();
        assert!(message.contains("f32, f16, bf16, int8, int8-channel, fixedW.F"), "{message}");
    }
}

#[test]
fn every_fp8_word_decodes_exactly_and_halves_round_to_even() {
    for (float, fraction_bits, bias, finite) in [(Fp8::E4M3, 3, 7, 0x7e), (Fp8::E5M2, 2, 15, 0x7b)] {
        for word in 0..=finite {
            let size = magnitude(word, fraction_bits, bias) as f32;
            assert_eq!([float.decode(word), float.decode(word | 0x80)], [size, -size]);
            let halfway = (size + magnitude(word + 1, fraction_bits, bias) as f32) / 2.0;
            let rounded = [halfway.next_down(), halfway, halfway.next_up()].map(|value| float.encode(value));
            assert_eq!(rounded, [word, word + word % 2, word + 1].map(|word| word.min(finite)));
        }
        assert_eq!([float.decode(finite), float.decode(float.encode(f32::INFINITY))], [float.largest(); 2]);
        assert!(float.decode(float.encode(f32::NAN)).is_nan());
    }
    assert_eq!(Fp8::E5M2.decode(0xfc), f32::NEG_INFINITY);
}

#[test]
fn an_integer_of_any_width_spans_the_largest_magnitude() {
    for width in 2..=16 {
        let (codec, top) = (Codec::spanning(format!("int{width}").parse().unwrap(), 6.0), (1 << (width - 1)) - 1);
        assert_eq!([6.0, -6.0, -1e9].map(|value| codec.encode(0, value)), [top, top + 2, top + 1]);
    }
}

#[test]
fn aliases_name_the_same_formats() {
    let names = ["fp32", "float32", "FP16", "float16", "bfloat16"].map(|name| name.parse::<Format>().unwrap());
    assert_eq!(names, [Format::F32, Format::F32, Format::F16, Format::F16, Format::Bf16]);
}

#[test]
fn each_group_along_the_summed_axis_has_its_own_scale() {
    let format: Format = "int4-group2".parse().unwrap();
    assert_eq!((format.to_string().as_str(), format.bits()), ("int4-group2", 4));
    assert!(["int4-group0", "int1-group32", "int4-group"].iter().all(|name| name.parse::<Format>().is_err()));
    // Two channels of three weights each, stored channel by channel and then transposed. The second groups are short.
    let by_channel = ([7.0, -14.0, 0.7, 70.0, 35.0, -21.0], 1, [2.0, 2.0, 0.1, 10.0, 10.0, 3.0]);
    let transposed = ([7.0, 70.0, -14.0, 35.0, 0.7, -21.0], 2, [2.0, 10.0, 2.0, 10.0, 0.1, 3.0]);
    for (values, stride, steps) in [by_channel, transposed] {
        let codec = Codec::in_groups(format, &values, super::Groups { length: 3, stride, size: 2 });
        assert!((0..6).all(|index| (codec.step(index) - steps[index]).abs() < 1e-6), "{codec:?}");
    }
}

#[test]
fn a_double_beyond_the_range_of_f32_stays_huge_and_finite() {
    let decode = |value: f64| Codec::plain(Format::F64High).decode(0, (value.to_bits() >> 32) as u32);
    let doubles = [0.75, 2_f64.powi(127), 1.5 * 2_f64.powi(1020), -(2_f64.powi(200)), f64::NEG_INFINITY];
    let floats = [0.75, 2_f32.powi(127), 1.5 * 2_f32.powi(124), -(2_f32.powi(96)), f32::NEG_INFINITY];
    assert_eq!(doubles.map(decode), floats);
    assert!(decode(f64::MAX).is_finite() && decode(f64::NAN).is_nan());
}
