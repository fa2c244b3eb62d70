//! LightGBM's text model, as `save_model("model.txt")` writes it.
//!
//! LightGBM numbers splits and leaves separately. We keep the splits' numbers, and number the leaves after them.

mod pandas;
mod rewrite;

use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;

pub use self::rewrite::rewrite;
use super::{ReadForest, numbered_classes, refuse_unknown, same_lengths};
use crate::error::Built;
use crate::limits;
use crate::model::forest::{Draft, DraftNode, DraftTree, Intake, Link, Missing, Test};

/// The header's known keys: those that are read, and those that only describe the training.
const HEADER_KEYS: &str = "tree version num_class num_tree_per_iteration label_index max_feature_idx objective \
    average_output feature_names monotone_constraints feature_infos tree_sizes";
const TREE_KEYS: &str = "num_leaves num_cat split_feature split_gain threshold decision_type left_child right_child \
    leaf_value leaf_weight leaf_count internal_value internal_weight internal_count cat_boundaries cat_threshold \
    is_linear shrinkage";

/// The header or one tree: each key's line number and value.
#[derive(Default)]
struct ModelSection<'a>(HashMap<&'a str, (usize, &'a str)>);

pub fn recognises(text: &str) -> bool {
    text.lines().map(str::trim).find(|line| !line.is_empty()) == Some("tree")
}

pub fn read(text: &str) -> Built<ReadForest> {
    super::require_to_parse(text.len())?;
    let (header, trees) = sections(text)?;
    refuse_unknown("the model", header.keys(), HEADER_KEYS)?;
    if header.text("tree_sizes").is_some() {
        same_lengths(trees.len(), &[("tree_sizes", header.list::<String>("tree_sizes")?.len())])?;
    }
    let sums = Draft::within(header.one("num_tree_per_iteration")?, limits::FOREST_OUTPUTS, "classes or outputs")?;
    if trees.len() % sums != 0 {
        return Err(format!("{} trees are not a whole number of iterations of {sums}", trees.len()));
    }
    let objective = header.text("objective").ok_or("the model has a custom objective, so its link is not known")?;
    let (link, classes, steepness) = meaning(objective, sums)?;
    let scale = steepness / if header.text("average_output").is_some() { (trees.len() / sums) as f32 } else { 1.0 };
    let (mut set_words, mut exact_thresholds) = (0, BTreeMap::new());
    let trees = (trees.iter().enumerate())
        .map(|(number, tree)| {
            let nodes = nodes(tree, &mut set_words, &mut exact_thresholds)
                .map_err(|cause| format!("tree {number}: {cause}"))?;
            Ok(DraftTree { nodes, root: 0, sum: number % sums })
        })
        .collect::<Result<_, String>>()?;
    let features = header.one::<usize>("max_feature_idx")?.saturating_add(1);
    exact_thresholds.values_mut().for_each(|thresholds| thresholds.sort_by(f64::total_cmp));
    let (mut ranges, mut warnings) = (header.list::<String>("feature_infos")?, Vec::new());
    ranges.truncate(features);
    let categories = pandas::categories(text, &ranges, &mut warnings)?;
    let intake = Intake { names: header.list("feature_names")?, categories, exact_thresholds, ..Intake::default() };
    let (classes, start) = (classes.map(numbered_classes), vec![0.0; sums]);
    let forest = Draft { trees, features, intake, classes, leaf_width: 1, start, scale, link }.finish()?;
    Ok(ReadForest { forest, warnings })
}

fn sections(text: &str) -> Built<(ModelSection<'_>, Vec<ModelSection<'_>>)> {
    let (mut header, mut trees) = (ModelSection::default(), Vec::new());
    for (number, line) in (1..).zip(text.lines().map(str::trim_ascii)) {
        let (key, value) = line.split_once('=').unwrap_or((line, ""));
        match key.trim_end() {
            "" => {}
            "end of trees" => return Ok((header, trees)),
            "Tree" => trees.push(ModelSection::default()),
            key => {
                if trees.last_mut().unwrap_or(&mut header).0.insert(key, (number, value.trim_ascii_start())).is_some() {
                    return Err(format!("line {number}: {key} is given twice"));
                }
            }
        }
    }
    Err("the line \"end of trees\" is missing, so the file is cut short; save the model again".into())
}

/// An objective's link, its number of classes if it classifies, and the factor inside its sigmoid.
fn meaning(objective: &str, sums: usize) -> Built<(Link, Option<usize>, f32)> {
    let refusal = || format!("the objective {objective:?} is not supported (see docs/forests.md)");
    let mut words = objective.split_whitespace();
    let (link, classes) = match words.next().unwrap_or_default() {
        "binary" if sums == 1 => (Link::Sigmoid, Some(2)),
        "multiclass" => (Link::Softmax, Some(sums)),
        "multiclassova" => (Link::Sigmoid, Some(sums)),
        "cross_entropy" => (Link::Sigmoid, None),
        "poisson" | "gamma" | "tweedie" => (Link::Exp, None),
        "regression" | "regression_l1" | "huber" | "fair" | "quantile" | "mape" | "lambdarank" | "rank_xendcg" => {
            (Link::Identity, None)
        }
        _ => return Err(refusal()),
    };
    let mut steepness = 1.0;
    for word in words {
        match word.split_once(':') {
            Some(("sigmoid", factor)) => steepness = factor.parse().map_err(|_| refusal())?,
            Some(("num_class", _)) => {}
            _ => return Err(refusal()),
        }
    }
    Ok((link, classes, steepness))
}

/// The nodes of one tree. `set_words` counts the words of all category sets so far, and `exact` gathers each feature's
/// thresholds.
fn nodes(
    tree: &ModelSection<'_>,
    set_words: &mut usize,
    exact: &mut BTreeMap<usize, Vec<f64>>,
) -> Built<Vec<DraftNode>> {
    if tree.text("is_linear").is_some_and(|linear| linear != "0") {
        return Err("linear models in the leaves (linear_tree) are not supported".into());
    }
    refuse_unknown("it", tree.keys(), TREE_KEYS)?;
    let leaves: Vec<f64> = tree.list("leaf_value")?;
    same_lengths(tree.one("num_leaves")?, &[("leaf_value", leaves.len())])?;
    let splits = leaves.len().saturating_sub(1);
    let (features, thresholds): (Vec<i64>, Vec<f64>) = (tree.list("split_feature")?, tree.list("threshold")?);
    let (lefts, rights): (Vec<i32>, Vec<i32>) = (tree.list("left_child")?, tree.list("right_child")?);
    let decisions: Vec<u8> = tree.list("decision_type")?;
    let arrays = [
        ("split_feature", features.len()),
        ("threshold", thresholds.len()),
        ("left_child", lefts.len()),
        ("right_child", rights.len()),
        ("decision_type", decisions.len()),
    ];
    same_lengths(splits, &arrays)?;
    let (bounds, sets): (Vec<usize>, Vec<u32>) = (tree.list("cat_boundaries")?, tree.list("cat_threshold")?);

    let split = |node: usize| {
        let (decision, threshold) = (decisions[node], thresholds[node]);
        let left = decision & 2 != 0;
        let (test, missing) = match (decision & 1, decision >> 2) {
            (0, 0) => (Test::AtMost, Missing::IsZero),
            (0, 1) => (Test::AtMost, Missing::GoesWithZero { left }),
            (0, 2) => (Test::AtMost, Missing::Goes { left }),
            (1, 0..=2) => {
                let set = bounds.windows(2).nth(threshold as usize).and_then(|ends| sets.get(ends[0]..ends[1]));
                let set = set.ok_or(format!("node {node} has no set of categories"))?;
                *set_words = Draft::within(*set_words + set.len(), limits::CATEGORY_WORDS, "words of category sets")?;
                (Test::InSet(set.to_vec()), Missing::Goes { left: false })
            }
            _ => return Err(format!("node {node} has the unknown decision_type {decision}")),
        };
        if test == Test::AtMost {
            exact.entry(features[node] as usize).or_default().push(threshold);
        }
        let child = |child: i32| match child {
            ..0 => Ok(splits as i64 + i64::from(!child)),
            _ if (child as usize) < splits => Ok(i64::from(child)),
            _ => Err(format!("node {node} has the child {child}, but the tree has no such node")),
        };
        let children = [child(lefts[node])?, child(rights[node])?];
        Ok(DraftNode::Split { feature: features[node], threshold: test.narrow(threshold), test, missing, children })
    };
    (0..splits).map(split).chain(leaves.iter().map(|&value| Ok(DraftNode::Leaf(vec![value as f32])))).collect()
}

impl ModelSection<'_> {
    /// The keys that have a value. LightGBM ignores other lines, as we do.
    fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, (_, value))| !value.is_empty()).map(|(key, _)| *key)
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|(_, value)| *value)
    }

    /// The space-separated list under `key`, which is empty if the key is missing.
    fn list<T: FromStr>(&self, key: &str) -> Built<Vec<T>> {
        let (line, value) = self.0.get(key).copied().unwrap_or_default();
        let parse = |word: &str| word.parse().map_err(|_| format!("line {line}: {key} cannot be {word:?}"));
        // Only plain spaces separate the entries, since a feature's name may hold any other whitespace.
        value.split(' ').filter(|word| !word.is_empty()).map(parse).collect()
    }

    fn one<T: FromStr>(&self, key: &str) -> Built<T> {
        let [value] = self.list(key)?.try_into().map_err(|_| format!("{key} is missing, or is not one number"))?;
        Ok(value)
    }
}
