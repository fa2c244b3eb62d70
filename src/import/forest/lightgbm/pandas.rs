//! The categories of the pandas frame that a LightGBM model was trained on.
//!
//! The file's last line lists the categories of each categorical column, in the frame's order, but does not say which
//! columns those were. That is worked out from what the file says of each feature.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::error::Built;
use crate::model::forest::{Categories, Unseen};

/// The most pairs of a category list and a feature that are tried.
const MOST_PAIRS: usize = 1 << 24;

/// The values that a feature had in training.
struct Held {
    /// Whether the trees split the feature by sets of categories. An ordered category is split by thresholds, as a
    /// number is.
    is_categorical: bool,
    /// The feature's lowest and highest value, unless it was constant.
    range: Option<(f64, f64)>,
}

/// A test of whether a feature can be the column that a list of this many categories belongs to.
type Fits<'a> = &'a dyn Fn(&Held, usize) -> bool;

/// The categories of each categorical column, by its position. `ranges` are the entries of `feature_infos`.
pub fn categories(text: &str, ranges: &[String], warnings: &mut Vec<String>) -> Built<BTreeMap<usize, Categories>> {
    let line = |start: &str| text.lines().rev().find_map(|line| line.trim_start().strip_prefix(start));
    let lists: Option<Vec<Vec<Value>>> = serde_json::from_str(line("pandas_categorical:").unwrap_or("null"))
        .map_err(|error| format!("the line pandas_categorical is damaged: {error}"))?;
    let lists = lists.unwrap_or_default();
    let declared = line("[categorical_feature:").unwrap_or_default().split([' ', ',', ']']);
    let declared: BTreeSet<usize> = declared.flat_map(str::parse).collect();
    let held = |(feature, range): (usize, &String)| {
        // A categorical feature lists its codes, and -1 for the rare ones. Any other feature has `[low:high]` or
        // `none`.
        let numbers = range.trim_matches(['[', ']']).split(':').flat_map(str::parse::<f64>);
        let has_codes = !range.starts_with(['[', 'n']);
        let high = numbers.clone().reduce(f64::max);
        let low = if has_codes { Some(0.0) } else { numbers.reduce(f64::min) };
        Held { is_categorical: has_codes || declared.contains(&feature), range: low.zip(high) }
    };
    let features: Vec<Held> = ranges.iter().enumerate().map(held).collect();
    let sizes: Vec<usize> = lists.iter().map(Vec::len).collect();

    let places = place(&sizes, &features);
    if places.contains(&None) {
        warnings.push(
            "the file does not show which column each of its lists of pandas categories is for, so columns of ordered \
             categories must hold their codes (pandas' .cat.codes), not their values"
                .into(),
        );
    }
    let name = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let categories =
        |list: &Vec<Value>| Categories { values: list.iter().map(name).collect(), unseen: Unseen::Missing };
    Ok(places.into_iter().zip(&lists).filter_map(|(place, list)| Some((place?, categories(list)))).collect())
}

/// The feature that each category list belongs to, where only one is possible. `sizes` are the lists' lengths.
fn place(sizes: &[usize], features: &[Held]) -> Vec<Option<usize>> {
    let categorical = features.iter().filter(|held| held.is_categorical).count();
    let is_code = |value: f64, size: usize| value.fract() == 0.0 && (0.0..size as f64).contains(&value);
    let could_hold = |held: &Held, size| held.range.is_none_or(|(low, high)| is_code(low, size) && is_code(high, size));
    let is_full = |held: &Held, size: usize| held.range.map_or(size == 1, |range| range == (0.0, size as f64 - 1.0));
    // By default every unordered category is a categorical feature, and no other column is. The likeliest reading that
    // fits is taken: the lists are for such features alone, or also for ordered columns that use all their codes.
    let readings: [Fits; 3] = [
        &|held, size| held.is_categorical && could_hold(held, size),
        &|held, size| if held.is_categorical { could_hold(held, size) } else { is_full(held, size) },
        &could_hold,
    ];
    let found = [categorical <= sizes.len(), false].into_iter().find_map(|all_categorical| {
        readings.iter().find_map(|fits| {
            let may_skip = |held: &Held| !(all_categorical && held.is_categorical);
            match_in_order(sizes, features, fits, may_skip)
        })
    });
    found.unwrap_or_else(|| vec![None; sizes.len()])
}

/// Pairs category lists with features, keeping the order of both. `None` if no pairing fits. A list that could belong
/// to several features gets none.
fn match_in_order(
    sizes: &[usize],
    features: &[Held],
    fits: Fits,
    may_skip: impl Fn(&Held) -> bool,
) -> Option<Vec<Option<usize>>> {
    sizes.len().checked_mul(features.len()).filter(|&pairs| pairs <= MOST_PAIRS)?;
    // `ends[f][l]` says whether the lists from `l` on can be paired with the features from `f` on.
    let mut ends = vec![vec![false; sizes.len() + 1]; features.len() + 1];
    ends[features.len()][sizes.len()] = true;
    let takes = |ends: &[Vec<bool>], feature: usize, list: usize| {
        list < sizes.len() && ends[feature + 1][list + 1] && fits(&features[feature], sizes[list])
    };
    let skips =
        |ends: &[Vec<bool>], feature: usize, list: usize| ends[feature + 1][list] && may_skip(&features[feature]);
    for feature in (0..features.len()).rev() {
        ends[feature] =
            (0..=sizes.len()).map(|list| takes(&ends, feature, list) || skips(&ends, feature, list)).collect();
    }
    ends[0][0].then_some(())?;
    let (mut places, mut next_lists) = (vec![Vec::new(); sizes.len()], BTreeSet::from([0]));
    for feature in 0..features.len() {
        for list in std::mem::take(&mut next_lists) {
            if takes(&ends, feature, list) {
                places[list].push(feature);
                next_lists.insert(list + 1);
            }
            next_lists.extend(skips(&ends, feature, list).then_some(list));
        }
    }
    Some(places.iter().map(|places| places.first().copied().filter(|_| places.len() == 1)).collect())
}
