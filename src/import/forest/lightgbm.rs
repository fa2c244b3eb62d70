//! LightGBM's text model, as `save_model("model.txt")` writes it.
//!
//! LightGBM numbers splits and leaves apart. We keep the splits' numbers, and number the leaves after them.

use std::collections::HashMap;
use std::str::FromStr;

use super::{numbered_classes, same_lengths};
use crate::limits;
use crate::model::Built;
use crate::model::forest::{Draft, DraftNode, DraftTree, Forest, Link, Missing, Test};

/// The header or one tree: each key's line number and value.
#[derive(Default)]
struct Section<'a>(HashMap<&'a str, (usize, &'a str)>);

pub fn recognises(text: &str) -> bool {
    text.lines().map(str::trim).find(|line| !line.is_empty()) == Some("tree")
}

pub fn read(text: &str) -> Built<Forest> {
    let (header, trees) = sections(text)?;
    let sums = Draft::within(header.one("num_tree_per_iteration")?, limits::FOREST_OUTPUTS, "classes or outputs")?;
    if trees.len() % sums != 0 {
        return Err(format!("{} trees are not a whole number of iterations of {sums}", trees.len()));
    }
    let objective = header.text("objective").ok_or("the model has a custom objective, so its link is not known")?;
    let (link, classes, steepness) = meaning(objective, sums)?;
    let scale = steepness / if header.text("average_output").is_some() { (trees.len() / sums) as f32 } else { 1.0 };
    let mut set_words = 0;
    let trees = (trees.iter().enumerate())
        .map(|(number, tree)| {
            let nodes = nodes(tree, &mut set_words).map_err(|cause| format!("tree {number}: {cause}"))?;
            Ok(DraftTree { nodes, root: 0, sum: number % sums })
        })
        .collect::<Result<_, String>>()?;
    let features = header.one::<usize>("max_feature_idx")?.saturating_add(1);
    let mut feature_names: Vec<String> = header.list("feature_names")?;
    if feature_names.first().is_some_and(|name| name == "Column_0") {
        feature_names.clear();
    }
    let classes = classes.map(numbered_classes);
    Draft { trees, features, feature_names, classes, leaf_width: 1, start: vec![0.0; sums], scale, link }.finish()
}

fn sections(text: &str) -> Built<(Section<'_>, Vec<Section<'_>>)> {
    let (mut header, mut trees) = (Section::default(), Vec::new());
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        let (key, value) = line.split_once('=').unwrap_or((line, ""));
        match key.trim_end() {
            "" => {}
            "end of trees" => return Ok((header, trees)),
            "Tree" => trees.push(Section::default()),
            key => {
                if trees.last_mut().unwrap_or(&mut header).0.insert(key, (number, value.trim_start())).is_some() {
                    return Err(format!("line {number}: {key} is given twice"));
                }
            }
        }
    }
    Err("the line \"end of trees\" is missing, so the file is cut short; save the model again".into())
}

/// An objective's link, its number of classes if it classifies, and the factor inside its sigmoid.
fn meaning(objective: &str, sums: usize) -> Built<(Link, Option<usize>, f32)> {
    let refusal = || format!("the objective \"{objective}\" is not supported (see docs/forests.md)");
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

/// `set_words` counts the words of all category sets so far.
fn nodes(tree: &Section<'_>, set_words: &mut usize) -> Built<Vec<DraftNode>> {
    if tree.text("is_linear").is_some_and(|linear| linear != "0") {
        return Err("linear models in the leaves (linear_tree) are not supported".into());
    }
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

impl Section<'_> {
    fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|(_, value)| *value)
    }

    /// Empty where the key is missing.
    fn list<T: FromStr>(&self, key: &str) -> Built<Vec<T>> {
        let (line, value) = self.0.get(key).copied().unwrap_or_default();
        let parse = |word: &str| word.parse().map_err(|_| format!("line {line}: {key} cannot be \"{word}\""));
        value.split_whitespace().map(parse).collect()
    }

    fn one<T: FromStr>(&self, key: &str) -> Built<T> {
        let [value] = self.list(key)?.try_into().map_err(|_| format!("{key} is missing, or is not one number"))?;
        Ok(value)
    }
}
