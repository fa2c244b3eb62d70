//! A protection plan: lines of `"GLOB" = "SCHEME"`, which give each tensor a scheme of its own.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::scheme::Scheme;
use crate::error::{Error, Result};
use crate::fault::Place;
use crate::fault::site::{self, Site};
use crate::fault::target::Target;
use crate::text::{excerpt, toml_table};

const FORM: &str = r#"each line of a plan is "GLOB" = "SCHEME", as in "conv1.*" = "secded""#;

pub struct Plan(Vec<Line>);

#[derive(Clone, Debug)]
pub struct Line {
    /// The start of a message about the line, such as `plan.toml: line 4: `.
    pub place: String,
    pattern: String,
    pub scheme: Scheme,
}

impl Plan {
    /// Reads the `text` of the plan file at `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let (table, place) = toml_table(path, text, |_| format!("; {FORM}"))?;
        let mut entries = Vec::new();
        flatten("", &table, &mut entries);
        entries.sort_by_key(|(offset, ..)| *offset);
        let line = |(offset, pattern, value): (usize, String, Option<&str>)| {
            let place = place(offset);
            match value.ok_or_else(|| FORM.to_owned()).and_then(str::parse) {
                Ok(scheme) => Ok(Line { place, pattern, scheme }),
                Err(cause) => Err(Error::Usage(place + &cause)),
            }
        };
        entries.into_iter().map(line).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The text of a line that gives `scheme` to the tensor `name`.
    pub fn line_for(name: &str, scheme: &str) -> String {
        // A string of JSON is a basic string of TOML too, except for the control character DEL.
        let quoted = |text: &str| serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f");
        format!("{} = {}", quoted(name), quoted(scheme))
    }

    /// Each line with the tensors among `sites` that it is the first to match. A line that matches none at all is
    /// refused.
    pub fn apply<'a>(&self, sites: &'a [Site]) -> Result<Vec<(&Line, Vec<&'a Site>)>> {
        let (mut is_taken, mut applied) = (vec![false; sites.len()], Vec::new());
        for line in &self.0 {
            let first = line.matches(sites)?.into_iter().filter(|&at| !std::mem::replace(&mut is_taken[at], true));
            applied.push((line, first.map(|at| &sites[at]).collect()));
        }
        Ok(applied)
    }
}

impl Line {
    /// The positions in `sites` of the tensors that the line matches. Its codes match stored tensors, and its guards
    /// match activations. A tensor's whole name matches that tensor alone.
    fn matches(&self, sites: &[Site]) -> Result<Vec<usize>> {
        let (scheme, pattern) = (&self.scheme, excerpt(&self.pattern));
        let is_stored = |at: &usize| matches!(sites[*at].place, Place::Stored(_));
        let is_activation = |at: &usize| sites[*at].target == Some(Target::Activation);
        let fits = |at: &usize| {
            scheme.is_none() || scheme.has_codes() && is_stored(at) || scheme.has_guards() && is_activation(at)
        };
        let mut found = Vec::from_iter((0..sites.len()).filter(|at| sites[*at].name == self.pattern && fits(at)));
        if found.is_empty() {
            let matches = site::matcher(&self.pattern);
            found.extend((0..sites.len()).filter(|&at| sites[at].is_called(&matches)));
        }
        let cause = match () {
            () if found.is_empty() => {
                format!("{pattern} matches no tensor and no layer (`bitstorm inspect` lists them)")
            }
            () if scheme.has_codes() && !found.iter().any(is_stored) => {
                format!("{} cannot apply: it guards stored tensors, and {pattern} matches none", scheme.for_memory())
            }
            () if scheme.has_guards() && !found.iter().any(is_activation) => format!(
                "{} cannot apply: it bounds the tensors of --target activation, and {pattern} matches none",
                scheme.for_activations()
            ),
            () => return Ok(found.into_iter().filter(fits).collect()),
        };
        Err(Error::Usage(format!("{}{cause}", self.place)))
    }
}

/// Lists each value of `table` with its offset in the file and its key. TOML reads a name with dots and no quotes as
/// tables within tables, so their keys are joined again.
fn flatten<'a>(prefix: &str, table: &'a DeTable<'_>, entries: &mut Vec<(usize, String, Option<&'a str>)>) {
    for (key, value) in table {
        let name = format!("{prefix}{}", key.get_ref());
        match value.get_ref() {
            DeValue::Table(inner) if !inner.is_empty() => flatten(&format!("{name}."), inner, entries),
            other => entries.push((key.span().start, name, other.as_str())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::tensor::TensorId;

    /// The names of the tensors that each line of the plan in `text` takes.
    fn taken(text: &str) -> Result<Vec<String>> {
        let site = |(name, layer, target): (&str, &str, Target)| {
            let place = if target.is_stored() { Place::Stored(TensorId(0)) } else { Place::Value(Default::default()) };
            Site { layer: layer.into(), ..Site::new(name, place, Some(target), &[1], 8) }
        };
        let sites = [
            ("a", "a", Target::Weight),
            ("a.bias", "a", Target::Bias),
            ("out", "a", Target::Activation),
            ("w\"[0]\\\u{7f}", "b", Target::Weight),
        ];
        let (sites, plan) = (sites.map(site), Plan::parse(Path::new("p.toml"), text)?);
        let names = |(_, own): (&Line, Vec<&Site>)| Vec::from_iter(own.iter().map(|it| &it.name[..1])).concat();
        Ok(plan.apply(&sites)?.into_iter().map(names).collect())
    }

    #[test]
    fn the_first_line_in_the_file_that_matches_holds() {
        assert_eq!(taken("b = 'none'\na.bias = 'tmr'\n'*' = 'parity'\n'?*' = 'secded'").unwrap(), ["w", "a", "a", ""]);
        assert_eq!(taken("'*' = 'clip'\na = 'tmr'\n'a*' = 'parity'").unwrap(), ["o", "a", "a"]);
        assert_eq!(taken(&Plan::line_for("w\"[0]\\\u{7f}", "secded")).unwrap(), ["w"]);
    }
}
