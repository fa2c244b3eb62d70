//! Small types for the values of settings, and parsers for numbers.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::limits;
use crate::number::Format;

/// The value of `--format`: a number format, or `None` to leave the numbers as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Storage(pub Option<Format>);

impl Storage {
    /// The format, unless it is f32, which changes nothing.
    pub fn narrowing(self) -> Option<Format> {
        self.0.filter(|&format| format != Format::F32)
    }
}

impl FromStr for Storage {
    type Err = <Format as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("stored") { Ok(Self(None)) } else { text.parse().map(Some).map(Self) }
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(format) => format.fmt(out),
            None => out.write_str("stored"),
        }
    }
}

impl Serialize for Storage {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// One item of `--ber`: a single rate, or `tream` for the 27 rates of the TREAM protocol.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum RateList {
    One(f64),
    Tream,
}

impl FromStr for RateList {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match rate(text) {
            Ok(rate) => Ok(Self::One(rate)),
            _ if text.trim().eq_ignore_ascii_case("tream") => Ok(Self::Tream),
            _ => Err("expected rates from 0 to 1, such as 1e-6,1e-5,0.001, or tream"),
        }
    }
}

/// A length of time, such as the value of `--time`.
#[derive(Clone, Copy, Debug)]
pub struct TimeLimit(humantime::Duration);

impl TimeLimit {
    pub fn seconds(self) -> f64 {
        self.0.as_secs_f64()
    }
}

impl FromStr for TimeLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Lower the case first, since the parser would take 10M for ten months.
        let time = text.to_lowercase().parse().ok().map(Self).filter(|time| time.seconds() > 0.0);
        time.ok_or("expected a time above 0 with its unit, such as 90s, 10m or 2h")
    }
}

impl fmt::Display for TimeLimit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl Serialize for TimeLimit {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// Reads a count that cannot be zero, which may be written `1_000_000` or `1e6`.
pub fn at_least_one<T: TryFrom<u64>>(text: &str) -> Result<T, &'static str> {
    let digits = text.trim().replace('_', "");
    let scientific = || digits.contains(['e', 'E']).then(|| digits.parse::<f64>().ok()).flatten();
    let whole = digits.parse().ok().or_else(|| scientific().filter(|it| it.fract() == 0.0).map(|it| it as u64));
    whole
        .filter(|&number| number > 0)
        .and_then(|number| number.try_into().ok())
        .ok_or("expected a whole number above 0")
}

pub fn parse_threads(text: &str) -> Result<usize, String> {
    let within = at_least_one(text).ok().filter(|&threads| threads <= limits::THREADS);
    within.ok_or_else(|| format!("expected a whole number from 1 to {}", limits::THREADS))
}

/// Reads a number, or a ratio such as `1/255`.
pub fn ratio(text: &str) -> Result<f64, &'static str> {
    let (above, below) = text.split_once('/').unwrap_or((text, "1"));
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let quotient = number(above).zip(number(below)).map(|(above, below)| above / below);
    quotient.filter(|quotient| quotient.is_finite()).ok_or("expected a finite number, or a ratio such as 1/255")
}

pub fn finite(text: &str) -> Result<f32, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f32| number.is_finite())
        .ok_or("expected finite numbers with commas between")
}

pub fn from_0_to_1(text: &str) -> Result<f32, &'static str> {
    let number = text.trim().parse().ok().filter(|number| (0.0..=1.0).contains(number));
    number.map(f32::abs).ok_or("expected a number from 0 to 1, such as 0.25")
}

pub fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.trim().parse().ok().filter(|rate| (0.0..=1.0).contains(rate));
    // A rate's bit pattern seeds its flips, so -0 must become 0.
    rate.map(f64::abs).ok_or("expected one rate from 0 to 1, such as 1e-5")
}

pub fn fit(text: &str) -> Result<f64, &'static str> {
    let rate = text.trim().parse().ok().filter(|rate: &f64| rate.is_finite() && *rate >= 0.0);
    rate.ok_or("expected a number of FIT, such as 10 or 0.5")
}
