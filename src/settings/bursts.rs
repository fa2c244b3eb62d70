//! The value of `--burst`.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::share::Share;

/// Sizes of upset, each with its share of all upsets, in rising order of size.
#[derive(Clone, Debug, PartialEq)]
pub struct Bursts(pub Vec<(u8, Share)>);

impl FromStr for Bursts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = |text: &str| {
            let size = text.trim().parse().ok().filter(|size| (1..=32).contains(size));
            size.ok_or("expected a number of bits from 1 to 32, or a mix such as 1:90%,2:8%,3:2%")
        };
        let part = |part: &str| match part.split_once(':') {
            Some((bits, share)) => Ok((size(bits)?, Share::at_most_all(share)?)),
            None if text.contains(',') => Err("each size in a mix needs its share, as in 1:90%,2:8%,3:2%".to_owned()),
            None => Ok((size(part)?, Share(1.0))),
        };
        let mut parts = text.split(',').map(part).collect::<Result<Vec<(u8, Share)>, String>>()?;
        parts.sort_by_key(|(size, _)| *size);
        if let Some([(size, _), _]) = parts.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(format!("the mix names bursts of {size} twice"));
        }
        let sum: f64 = parts.iter().map(|(_, share)| share.0).sum();
        if (sum - 1.0).abs() > 1e-9 {
            return Err(format!(
                "the shares add up to {}, and must add up to 100%",
                Share((sum * 1e10).round() / 1e10)
            ));
        }
        parts.retain(|(_, share)| share.0 > 0.0);
        Ok(Self(parts))
    }
}

impl fmt::Display for Bursts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..] {
            [(size, _)] => size.fmt(out),
            mix => out.write_str(&Vec::from_iter(mix.iter().map(|(size, share)| format!("{size}:{share}"))).join(",")),
        }
    }
}

impl Serialize for Bursts {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mix_has_one_spelling_and_must_add_up() {
        let shown = |text: &str| text.parse::<Bursts>().map(|bursts| bursts.to_string());
        assert_eq!(shown("3:2%, 1:0.9, 2:8 %, 4:0%").unwrap(), "1:90%,2:8%,3:2%");
        assert_eq!(shown("2:100%").unwrap(), "2");
        assert!(shown("1:90%,2:8%").unwrap_err().contains("add up to 98%"));
        for text in ["", "0", "33", "1,2", "2:50%,2:50%", "1:90,2:10", "2:"] {
            assert!(shown(text).is_err(), "{text}");
        }
    }
}
