//! The values of `--ser`, `--scrub-every` and `--lifetime`, and how long they let an upset stay.

use std::str::FromStr;

use serde::Serialize;

use super::values::{TimeLimit, at_least_one};

pub const SECONDS_PER_HOUR: f64 = 3600.0;
const HOURS_PER_YEAR: f64 = 8766.0;
/// One upset per bit and hour, expressed in FIT per million bits.
pub const FIT_PER_HOURLY_UPSET: f64 = 1e15;
const DEFAULT_LIFETIME_HOURS: f64 = 10.0 * HOURS_PER_YEAR;

/// Parses a memory's rate of upsets in any supported unit, and returns it in FIT per million bits.
pub fn upset_rate(text: &str) -> Result<f64, &'static str> {
    let text = text.to_lowercase().replace(' ', "");
    let (number, hours) = match text.split_once('/') {
        None => (&*text, None),
        Some((number, "mbit")) if let Some(number) = number.strip_suffix("fit") => (number, None),
        Some((number, unit)) => match unit.strip_prefix("bit/") {
            Some("s" | "sec" | "second") => (number, Some(1.0 / SECONDS_PER_HOUR)),
            Some("h" | "hr" | "hour") => (number, Some(1.0)),
            Some("d" | "day") => (number, Some(24.0)),
            Some("y" | "yr" | "year") => (number, Some(HOURS_PER_YEAR)),
            _ => {
                return Err(
                    "the unit must be /bit/s, /bit/hour, /bit/day or /bit/year, or none for FIT per million bits",
                );
            }
        },
    };
    let number = number.parse().ok().filter(|&number: &f64| number > 0.0);
    let number = number.ok_or("expected a number above 0: FIT per million bits, or upsets as in 1e-6/bit/day")?;
    let rate = hours.map_or(number, |hours| number / hours * FIT_PER_HOURLY_UPSET);
    match rate {
        _ if rate > FIT_PER_HOURLY_UPSET * SECONDS_PER_HOUR => Err("that is more than one upset a second in every bit"),
        ..1e-30 => Err("that is too small a rate to compute with"),
        _ => Ok(rate),
    }
}

pub fn inference_rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.trim().replace('_', "").parse().ok().filter(|rate| (1e-12..=1e15).contains(rate));
    rate.ok_or("expected a number above 0 and up to 1e15, such as 30 or 0.1")
}

/// The value of `--lifetime`.
#[derive(Clone, Copy, Debug)]
pub struct Lifetime(TimeLimit);

impl FromStr for Lifetime {
    type Err = &'static str;

    /// `6m` is refused: it might mean months, and reading it as minutes would make every figure look safe.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.split(|letter: char| !letter.is_alphabetic()).any(|unit| unit.eq_ignore_ascii_case("m")) {
            return Err("m could be months or minutes; write `months` or `min`");
        }
        text.parse().map(Self).map_err(|_| "expected a time above 0 with its unit, such as 10y, 6months or 8000h")
    }
}

impl Serialize for Lifetime {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let text = self.0.to_string();
        let parts = text.split(' ').map(|part| if part.ends_with('m') { format!("{part}in") } else { part.into() });
        out.serialize_str(&Vec::from_iter(parts).join(" "))
    }
}

/// The value of `--scrub-every`.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
pub enum ScrubPeriod {
    Inferences(u64),
    Time(TimeLimit),
}

impl FromStr for ScrubPeriod {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().ends_with('M') {
            return Err("M could be millions, months or minutes; write 1e6, `months` or `min`");
        }
        let period = at_least_one(text).map(Self::Inferences).or_else(|_| text.parse().map(Self::Time));
        period.map_err(|_| "expected a whole number of inferences above 0, or a time such as 10min")
    }
}

/// How long a memory is in use, and how long an upset stays in it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mission {
    pub lifetime_hours: f64,
    /// T, the hours from one scrub to the next. It is the lifetime if the time between scrubs is not known.
    pub scrub_hours: f64,
    /// N, the inferences from one scrub to the next. It is `None`, meaning unlimited, if the number is not known.
    pub inferences: Option<f64>,
    pub inferences_per_hour: Option<f64>,
}

impl Mission {
    pub fn new(scrub: Option<ScrubPeriod>, inferences_per_second: Option<f64>, lifetime: Option<Lifetime>) -> Self {
        let hours = |time: TimeLimit| time.seconds() / SECONDS_PER_HOUR;
        let lifetime_hours = lifetime.map_or(DEFAULT_LIFETIME_HOURS, |Lifetime(time)| hours(time));
        let per_hour = inferences_per_second.map(|rate| rate * SECONDS_PER_HOUR);
        let (count, period) = match scrub {
            Some(ScrubPeriod::Inferences(count)) => (Some(count as f64), per_hour.map(|rate| count as f64 / rate)),
            Some(ScrubPeriod::Time(time)) => (None, Some(hours(time))),
            None => (None, None),
        };
        Self { lifetime_hours, scrub_hours: lifetime_hours, inferences: count, inferences_per_hour: per_hour }
            .scrubbed_every(period.unwrap_or(lifetime_hours))
    }

    /// This mission with so many `hours` between scrubs. N stays as it is, unless the rate of inferences is known.
    pub fn scrubbed_every(self, hours: f64) -> Self {
        let scrub_hours = hours.min(self.lifetime_hours);
        // Round up to whole inferences, but not because of a rounding error in the product's last digit.
        let inferences = self.inferences_per_hour.map(|rate| (rate * scrub_hours * (1.0 - 1e-12)).ceil().max(1.0));
        Self { scrub_hours, inferences: inferences.or(self.inferences), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_of_upsets_is_read_in_each_unit() {
        for text in ["1000", "1000 FIT/Mbit", "1e-12/bit/hour", "2.4e-11 /Bit/Day", "8.766e-9/bit/year"] {
            assert!((upset_rate(text).unwrap() / 1000.0 - 1.0).abs() < 1e-12, "{text}");
        }
        assert_eq!(upset_rate("1/bit/s"), Ok(3.6e18));
        for text in ["0", "-1", "nan", "inf", "1e308", "1e300/bit/s", "1e-320", "1/bit", "1/byte/day", "1/bit/week", ""]
        {
            assert!(upset_rate(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_rate_of_inferences_converts_between_a_count_and_a_time() {
        let mission = |scrub: &str, rate, years: &str| {
            let Mission { scrub_hours, inferences, .. } = Mission::new(scrub.parse().ok(), rate, years.parse().ok());
            (scrub_hours, inferences)
        };
        assert_eq!(mission("", None, ""), (87_660.0, None));
        assert_eq!(mission("7200", None, "1y"), (8766.0, Some(7200.0)));
        assert_eq!(mission("7200", Some(1.0), ""), (2.0, Some(7200.0)));
        assert_eq!(mission("30min", None, ""), (0.5, None));
        assert_eq!(mission("30min", Some(0.1), ""), (0.5, Some(180.0)));
        assert_eq!(mission("1s", Some(0.1), ""), (1.0 / 3600.0, Some(1.0)));
        assert_eq!(mission("2y", Some(1.0), "1h"), (1.0, Some(3600.0)));
        assert_eq!(serde_json::json!("90min".parse::<Lifetime>().unwrap()), "1h 30min");
        assert!(["6M", "6m", "1y 6m", "10"].iter().all(|text| text.parse::<Lifetime>().is_err()));
        assert!("10M".parse::<ScrubPeriod>().is_err());
    }
}
