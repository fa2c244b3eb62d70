//! Pairs numbered columns, such as `f2,f1,f0`, with the features of a model that has no names of its own.

use std::collections::BTreeMap;

use super::names::{self, is_label_name, numbers_rows};
use crate::text::{self, excerpt};

/// A column whose name ends in a number.
struct Numbered<'a> {
    column: usize,
    name: &'a str,
    /// The name without its number.
    stem: &'a str,
    number: usize,
}

/// The column of each feature, or `None` if the names do not contradict the table's own order.
///
/// `fits` says whether the model can take a number of columns, and `width` is its number of features.
pub fn pair(
    columns: &[(usize, &str)],
    width: usize,
    fits: impl Fn(usize) -> bool,
) -> Result<Option<Vec<usize>>, String> {
    let mut series = longest_series(columns);
    let Some(stem) = series.first().map(|first| first.stem) else { return Ok(None) };
    let early = series.windows(2).find(|pair| pair[0].number > pair[1].number).map(|pair| [pair[0].name, pair[1].name]);
    series.sort_by_key(|column| column.number);
    let counts_from = |first: usize| series.iter().zip(first..).all(|(column, number)| column.number == number);
    // XGBoost calls a feature without a name f0, LightGBM calls it Column_0, and scikit-learn x0.
    let is_of_a_booster = ["f", "column"].contains(&text::key(stem).as_str());
    if fits(series.len()) && counts_from(0) && (is_of_a_booster || stem == "x") {
        return Ok(Some(series.iter().map(|column| column.column).collect()));
    }
    if fits(series.len()) && (counts_from(0) || counts_from(1)) {
        return early.map_or(Ok(None), |[before, after]| {
            Err(format!(
                "column {} stands before {}, and the model has no names that tell which order it takes; sort the \
                 columns by number, or take them as they stand with --columns position",
                excerpt(before),
                excerpt(after)
            ))
        });
    }
    let candidates = columns.iter().filter(|(_, name)| !numbers_rows(name) && !is_label_name(name)).count();
    if !is_of_a_booster || series.len() * 2 <= candidates || !fits(candidates) && !fits(columns.len()) {
        return Ok(None);
    }
    let is_missing = |number: &usize| series.binary_search_by_key(number, |column| column.number).is_err();
    let missing: Vec<String> = (0..width).filter(is_missing).map(|number| format!("{stem}{number}")).collect();
    match missing[..] {
        [] => Ok(None),
        _ => Err(names::not_found(&missing.iter().map(String::as_str).collect::<Vec<_>>(), &[])),
    }
}

/// The largest group of numbered columns that share a stem, in the table's order.
fn longest_series<'a>(columns: &[(usize, &'a str)]) -> Vec<Numbered<'a>> {
    let mut by_stem: BTreeMap<String, Vec<Numbered>> = BTreeMap::new();
    for &(column, name) in columns.iter().filter(|(_, name)| !numbers_rows(name)) {
        let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        if let Ok(number) = name[stem.len()..].parse() {
            // NumPy's `savetxt` starts a header with `# `.
            let stem = stem.trim_start_matches(['#', ' ']);
            by_stem.entry(text::key(stem)).or_default().push(Numbered { column, name, stem, number });
        }
    }
    by_stem.into_values().max_by_key(Vec::len).unwrap_or_default()
}
