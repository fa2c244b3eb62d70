//! The value of `--tolerance`.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

/// How far outputs may move and stay Safe, in their own units.
#[derive(Clone, Debug, PartialEq)]
pub enum Tolerance {
    /// One tolerance for all output elements, or one for each.
    Elements(Vec<f32>),
    /// A tolerance for each named output tensor.
    Tensors(Vec<(String, f32)>),
}

impl FromStr for Tolerance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| {
            let number = text.trim().parse::<f32>().ok().filter(|number| number.is_finite() && *number >= 0.0);
            number.map(f32::abs).ok_or(
                "expected a finite number from 0 up such as 0.5, a list with one for each output element, or \
                 NAME=0.5,... for output tensors; for a share, use --safe-within",
            )
        };
        if !text.contains('=') {
            return Ok(Self::Elements(text.split(',').map(number).collect::<Result<_, _>>()?));
        }
        let mut tensors: Vec<(String, f32)> = Vec::new();
        for item in text.split(',') {
            let (name, value) = item.rsplit_once('=').ok_or("either every item has a NAME= or none has")?;
            if tensors.iter().any(|(earlier, _)| earlier == name.trim()) {
                return Err(format!("{:?} is named twice", name.trim()));
            }
            tensors.push((name.trim().to_owned(), number(value)?));
        }
        // Sort the names, so that their order does not change the campaign's identity.
        tensors.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Self::Tensors(tensors))
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<String> = match self {
            Self::Elements(values) => values.iter().map(f32::to_string).collect(),
            Self::Tensors(tensors) => tensors.iter().map(|(name, value)| format!("{name}={value}")).collect(),
        };
        out.write_str(&items.join(","))
    }
}

impl Serialize for Tolerance {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}
