//! Shares of a whole, which people write as fractions or as percentages.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

/// A share of a whole, written as `0.005` or `0.5%`. It is never negative.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Share(pub f64);

impl Share {
    /// Parses a share of at most 100%.
    pub fn at_most_all(text: &str) -> Result<Self, String> {
        let share: Self = text.parse()?;
        if share.0 <= 1.0 { Ok(share) } else { Err("it must be at most 100%".into()) }
    }

    /// Parses a share above 0 and at most 100%.
    pub fn above_nothing(text: &str) -> Result<Self, String> {
        Some(Self::at_most_all(text)?).filter(|share| share.0 > 0.0).ok_or("it must be above 0".into())
    }

    /// Parses a share above 0 and below 100%.
    pub fn proper(text: &str) -> Result<Self, String> {
        let share: Self = text.parse()?;
        if share.0 > 0.0 && share.0 < 1.0 { Ok(share) } else { Err("it must be above 0 and below 100%".into()) }
    }
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let percent = text.trim().strip_suffix('%').map(str::trim);
        let digits = percent.unwrap_or(text.trim());
        let number = digits.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
        match number.ok_or("expected a fraction such as 0.005, or a percentage such as 0.5%")? {
            // Shifting the decimal point in the text gives exactly the number that the fraction would, which dividing
            // by 100 may not.
            number if percent.is_some() => Ok(Self(format!("{number}e-2").parse().unwrap_or(number / 100.0))),
            number if number < 1.0 => Ok(Self(number)),
            number => Err(format!("a bare {number} is ambiguous; write {number}% or a fraction below 1")),
        }
    }
}

impl fmt::Display for Share {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}%", format!("{}e2", self.0).parse().unwrap_or(self.0 * 100.0))
    }
}

/// A share of 100% or more is written as a percentage, since a bare number of 1 or more would not parse again.
impl Serialize for Share {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if self.0 < 1.0 { out.serialize_f64(self.0) } else { out.collect_str(self) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_is_exactly_its_fraction() {
        for (percent, fraction) in [("0.5%", "0.005"), ("7 %", "0.07"), ("99.9%", "0.999"), ("0%", "0")] {
            assert_eq!(percent.parse::<Share>(), fraction.parse());
        }
        assert_eq!(Share(0.07).to_string(), "7%");
    }

    #[test]
    fn a_bare_value_of_one_or_more_is_ambiguous() {
        assert!("1".parse::<Share>().unwrap_err().contains("ambiguous"));
        for text in ["-1%", "nan", "inf%", "", "0,5%", "101%"] {
            assert!(Share::at_most_all(text).is_err(), "{text}");
        }
    }
}
