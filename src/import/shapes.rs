//! The shapes that give a model's open axes their lengths.

use std::fmt;
use std::str::FromStr;

/// The shape of one input for each name. An empty name stands for every input that has no entry of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InputShapes(pub Vec<(String, Vec<usize>)>);

impl InputShapes {
    pub fn of(&self, input: &str) -> Option<&[usize]> {
        let named = |name: &str| self.0.iter().find(|(own, _)| own == name).map(|(_, shape)| &shape[..]);
        named(input).or_else(|| named(""))
    }
}

impl FromStr for InputShapes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let entry = |entry: &str| {
            let (name, lengths) = entry.rsplit_once('=').unwrap_or(("", entry));
            let lengths = lengths.trim().trim_matches(['[', ']', '(', ')']).split_terminator([',', 'x', 'X']);
            let lengths = lengths.map(|length| length.trim().parse().ok().filter(|&length| length > 0));
            Some((name.trim().to_owned(), lengths.collect::<Option<Vec<usize>>>().filter(|shape| !shape.is_empty())?))
        };
        let entries: Option<_> = text.split(['+', ';']).map(entry).collect();
        entries.map(Self).ok_or("expected lengths such as 3,224,224, or for several inputs ids=16+state=2,1,128")
    }
}

impl fmt::Display for InputShapes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.0.iter().map(|(name, shape)| {
            let lengths = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
            if name.is_empty() { lengths } else { format!("{name}={lengths}") }
        });
        out.write_str(&entries.collect::<Vec<_>>().join("+"))
    }
}

impl serde::Serialize for InputShapes {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}
