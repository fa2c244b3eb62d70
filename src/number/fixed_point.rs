//! The fixed-point arithmetic of TFLite's integer kernels. `shaders/network/fixed_point.wgsl` is its twin.
//!
//! A number "with N whole bits" is an int32 with 31 - N bits after the point.

/// A real factor as TFLite holds it: `significand * 2^(shift - 31)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Multiplier {
    pub significand: i32,
    pub shift: i32,
}

impl Multiplier {
    /// The multiplier nearest to `factor`. It is zero for a factor below 2^-32, and for one that is not finite.
    pub fn new(factor: f64) -> Self {
        let (fraction, shift) = libm::frexp(if factor.is_finite() { factor } else { 0.0 });
        match (fraction * 2.0_f64.powi(31)).round() as i64 {
            0x8000_0000 if shift >= -32 => Self { significand: 1 << 30, shift: shift + 1 },
            significand if shift >= -31 => Self { significand: significand as i32, shift },
            _ => Self::default(),
        }
    }

    /// The factor that the multiplier stands for.
    pub fn real(self) -> f32 {
        libm::ldexpf(self.significand as f32, self.shift - 31)
    }

    /// The multiplier as two whole numbers that f32 holds exactly.
    pub fn to_floats(self) -> [f32; 2] {
        [self.significand >> 8, self.shift << 8 | self.significand & 0xff].map(|part| part as f32)
    }

    pub fn from_floats(floats: [f32; 2]) -> Self {
        let [high, low] = floats.map(|part| part as i32);
        Self { significand: high << 8 | low & 0xff, shift: low >> 8 }
    }

    /// The product with an int32, rounded twice: after the significand, and again after the shift. A shift to the left
    /// comes first, and wraps.
    #[inline(always)]
    pub fn times(self, x: i32) -> i32 {
        rounding_shift(high_product(x.wrapping_shl(self.shift.max(0) as u32), self.significand), -self.shift.min(0))
    }

    /// The significand rounded to an int16.
    pub fn significand_16(self) -> i32 {
        (self.significand.saturating_add(1 << 15)) >> 16
    }

    /// The product with an int64. It uses 16 bits of the significand, rounds once, and wraps.
    pub fn times_int64(self, x: i64) -> i32 {
        let shift = (15 - self.shift) as u32;
        let half = 1_i64.wrapping_shl(shift.wrapping_sub(1));
        x.wrapping_mul(self.significand_16().into()).wrapping_add(half).wrapping_shr(shift) as i32
    }
}

/// `a * b / 2^31`, with halves rounded up.
#[inline(always)]
pub fn high_product(a: i32, b: i32) -> i32 {
    // The low 32 bits are the same after an unsigned shift, for which processors have a vector instruction.
    ((i64::from(a) * i64::from(b) + (1 << 30)) as u64 >> 31) as i32
}

/// `x / 2^shift`, with halves rounded away from zero. A shift of more than 31 gives zero.
#[inline(always)]
pub fn rounding_shift(x: i32, shift: i32) -> i32 {
    let (x, shift) = if shift > 31 { (0, 0) } else { (x, shift) };
    let mask = ((1_u32 << shift) - 1) as i32;
    (x >> shift) + i32::from(x & mask > (mask >> 1) + i32::from(x < 0))
}

/// `x * 2^shift`, or the nearest int32.
pub fn saturating_shift(x: i32, shift: i32) -> i32 {
    (i64::from(x) << shift).clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

/// `2 / (1 + x)` with two whole bits, for an `x` from 0 to 1 with none, by three steps of Newton's method from the
/// estimate `(48 - 16 (1 + x)) / 17`.
pub fn reciprocal(x: i32) -> i32 {
    let half_divisor = (x >> 1) + (1 << 30);
    let estimate = 1_515_870_810 + high_product(half_divisor, -1_010_580_540);
    (0..3).fold(estimate, |y, _| {
        y.wrapping_add(saturating_shift(high_product(y, (1 << 29) - high_product(half_divisor, y)), 2))
    })
}

/// `1 / sqrt(x)` for a whole number, by five steps of Newton's method. It is 1 for an `x` below 2.
pub fn inverse_root(x: i32) -> Multiplier {
    if x <= 1 {
        return Multiplier { significand: i32::MAX, shift: 0 };
    }
    // Shifting by pairs of bits brings `x` to between 2^27 and 2^29.
    let pairs = (x.leading_zeros() as i32 - 1) / 2 - 1;
    let half = rounding_shift(if pairs < 0 { x >> 3 } else { x << (2 * pairs) >> 1 }, 1);
    let root = (0..5).fold(1 << 28, |y, _| {
        let cube = saturating_shift(high_product(high_product(y, y), y), 6);
        saturating_shift(high_product(3 << 27, y).wrapping_sub(high_product(half, cube)), 3)
    });
    // The constant is the root of a half.
    Multiplier { significand: high_product(root, 1_518_500_250) << (pairs - 11).max(0), shift: (pairs - 11).min(0) }
}

/// A whole number that an engine holds as an f32, as an int32.
#[inline(always)]
pub fn whole(x: f32) -> i32 {
    const LIMIT: f32 = (1 << 30) as f32;
    let x = if x > -LIMIT { x } else { -LIMIT };
    // SAFETY: the comparisons leave a finite number that an int32 holds. `as` would check that again, in a way that
    // does not become a vector instruction.
    unsafe { (if x < LIMIT { x } else { LIMIT }).to_int_unchecked() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_rounds_twice() {
        // 5 / 4 is first rounded from 2.5 to 3 halves, and then from 1.5 to 2.
        assert_eq!([5, -5, 6, -6].map(|x| Multiplier::new(0.25).times(x)), [2, -1, 2, -2]);
        assert_eq!([5, -5, 6, -6].map(|x| Multiplier::new(0.25).times_int64(x)), [1, -1, 2, -1]);
        assert_eq!(Multiplier::new(2.0).times(1 << 30), 0, "the shift to the left wraps");
    }

    #[test]
    fn every_multiplier_survives_its_two_floats() {
        for factor in [0.0, 1e-12, 3e-10, 0.003_921_568_6, 0.999_999_999_9, -0.3, 7.5, 1e38, f64::NAN] {
            let multiplier = Multiplier::new(factor);
            assert_eq!(Multiplier::from_floats(multiplier.to_floats()), multiplier);
            let held = f64::from(multiplier.significand) * 2.0_f64.powi(multiplier.shift - 31);
            assert!((held - factor).abs() <= 1e-9 * factor.abs() || held == 0.0 && factor != 3e-10, "{factor}");
        }
    }

    #[test]
    fn newtons_method_converges() {
        for x in [2, 3, 100, 65_025, 1 << 27, (1 << 29) - 1, 1 << 29, i32::MAX] {
            let Multiplier { significand, shift } = inverse_root(x);
            let root = f64::from(significand) * 2.0_f64.powi(shift - 31);
            assert!((root * f64::from(x).sqrt() - 1.0).abs() < 1e-5, "{x}");
            let expected = 2.0_f64.powi(30) / (1.0 + f64::from(x) / 2.0_f64.powi(31));
            assert!((f64::from(reciprocal(x)) - expected).abs() < 8.0, "{x}");
        }
    }
}
