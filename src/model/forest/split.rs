//! Which way a feature's value goes at a split.

/// LightGBM treats any value of at most this magnitude as zero.
const NEARLY_ZERO: f32 = 1e-35;

/// The condition that sends a value to the left child. As in IEEE 754, every comparison with NaN but `NotEqual` is
/// false.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    AtMost,
    Below,
    AtLeast,
    Above,
    Equal,
    NotEqual,
    /// The value's whole part is in this bit set (LightGBM).
    InSet(Vec<u32>),
    /// The value is negative, or its whole part is not in this bit set (XGBoost).
    NotInSet(Vec<u32>),
}

/// What a split does with a missing value, which is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    /// A missing value goes to a fixed side.
    Goes { left: bool },
    /// A missing value goes to a fixed side, and so does zero.
    GoesWithZero { left: bool },
    /// A missing value is tested as zero.
    IsZero,
}

impl Test {
    /// The bit set of a categorical test.
    pub fn set(&self) -> Option<&[u32]> {
        match self {
            Self::InSet(set) | Self::NotInSet(set) => Some(set),
            _ => None,
        }
    }

    /// Whether `value` goes left. A categorical test ignores `threshold`.
    pub fn goes_left(&self, missing: Missing, value: f32, threshold: f32) -> bool {
        let value = match missing {
            Missing::Goes { left } | Missing::GoesWithZero { left } if value.is_nan() => return left,
            Missing::GoesWithZero { left } if value.abs() <= NEARLY_ZERO => return left,
            Missing::IsZero if value.is_nan() => 0.0,
            _ => value,
        };
        let holds = |set: &[u32]| set.get(value as usize / 32).is_some_and(|word| word >> (value as u32 % 32) & 1 == 1);
        match self {
            Self::AtMost => value <= threshold,
            Self::Below => value < threshold,
            Self::AtLeast => value >= threshold,
            Self::Above => value > threshold,
            Self::Equal => value == threshold,
            Self::NotEqual => value != threshold,
            Self::InSet(set) => value > -1.0 && holds(set),
            Self::NotInSet(set) => value < 0.0 || !holds(set),
        }
    }

    /// The f32 threshold that sends every f32 value to the same side as the f64 `threshold` does, or else the nearest
    /// f32.
    pub fn narrow(&self, threshold: f64) -> f32 {
        let nearest = threshold as f32;
        match self {
            Self::AtMost | Self::Above if f64::from(nearest) > threshold => nearest.next_down(),
            Self::Below | Self::AtLeast if f64::from(nearest) < threshold => nearest.next_up(),
            _ => nearest,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RIGHT: Missing = Missing::Goes { left: false };

    #[test]
    fn a_nan_threshold_sends_values_right_whatever_happens_to_missing_ones() {
        for test in [Test::AtMost, Test::Below, Test::AtLeast, Test::Above, Test::Equal] {
            assert!(!test.goes_left(Missing::Goes { left: true }, 1.0, f32::NAN));
            assert!(test.goes_left(Missing::Goes { left: true }, f32::NAN, 1.0));
        }
    }

    #[test]
    fn zero_and_nan_stand_in_for_each_other_as_in_lightgbm() {
        assert!(Test::AtMost.goes_left(Missing::IsZero, f32::NAN, 0.5));
        assert!(!Test::AtMost.goes_left(Missing::IsZero, f32::NAN, -0.5));
        assert!(!Test::AtMost.goes_left(Missing::GoesWithZero { left: false }, -1e-36, 0.5));
        assert!(Test::AtMost.goes_left(Missing::GoesWithZero { left: false }, 0.25, 0.5));
    }

    #[test]
    fn the_libraries_differ_on_sides_and_on_negative_fractions() {
        let set = vec![0b101, 0b10];
        for (value, member) in [(0.0, true), (1.0, false), (2.9, true), (33.0, true), (64.0, false), (1e30, false)] {
            assert_eq!(Test::InSet(set.clone()).goes_left(RIGHT, value, 0.0), member);
            assert_eq!(Test::NotInSet(set.clone()).goes_left(RIGHT, value, 0.0), !member);
        }
        assert!(Test::InSet(set.clone()).goes_left(RIGHT, -0.5, 0.0));
        assert!(Test::NotInSet(set).goes_left(RIGHT, -0.5, 0.0));
    }

    #[test]
    fn narrowing_keeps_the_side_of_the_neighbouring_values() {
        for threshold in [0.1, -0.1, 1e-50, 1e300, -1e300, f64::INFINITY] {
            let nearest = threshold as f32;
            for value in [nearest.next_down(), nearest, nearest.next_up()] {
                let side = |test: Test| test.goes_left(RIGHT, value, test.narrow(threshold));
                assert_eq!(side(Test::AtMost), f64::from(value) <= threshold, "{value} <= {threshold}");
                assert_eq!(side(Test::Below), f64::from(value) < threshold, "{value} < {threshold}");
            }
        }
    }
}
