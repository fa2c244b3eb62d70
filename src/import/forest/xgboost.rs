//! XGBoost's JSON model, as `save_model("model.json")` writes it.

use std::collections::HashMap;

use serde::Deserialize;

use super::{numbered_classes, same_lengths};
use crate::limits;
use crate::model::Built;
use crate::model::forest::{Draft, DraftNode, DraftTree, Forest, Link, Missing, Test};

const SAVE_AS_JSON: &str = "save the model with save_model(\"model.json\")";

#[derive(Deserialize)]
struct File {
    learner: Learner,
}

#[derive(Deserialize)]
struct Learner {
    #[serde(default)]
    attributes: HashMap<String, String>,
    #[serde(default)]
    feature_names: Vec<String>,
    gradient_booster: Booster,
    learner_model_param: Parameters,
    objective: Objective,
}

#[derive(Deserialize)]
struct Booster {
    name: String,
    #[serde(default)]
    model: Trees,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Trees {
    trees: Vec<Tree>,
    tree_info: Vec<usize>,
    iteration_indptr: Vec<usize>,
}

#[derive(Deserialize)]
struct Parameters {
    base_score: String,
    num_class: String,
    num_feature: String,
    num_target: Option<String>,
}

#[derive(Deserialize)]
struct Objective {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tree {
    tree_param: HashMap<String, String>,
    left_children: Vec<i64>,
    right_children: Vec<i64>,
    split_indices: Vec<i64>,
    /// Null stands for NaN, which some versions give categorical splits.
    split_conditions: Vec<Option<f32>>,
    default_left: Vec<Flag>,
    split_type: Vec<u8>,
    categories: Vec<usize>,
    categories_nodes: Vec<usize>,
    categories_segments: Vec<usize>,
    categories_sizes: Vec<usize>,
}

/// Versions before 1.6 write booleans.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(untagged)]
enum Flag {
    Number(u8),
    Boolean(bool),
}

pub fn recognises(text: &str) -> bool {
    text.trim_start().starts_with('{')
}

/// Whether the file is XGBoost's binary JSON, in which a key is a length marker and a length rather than a quote.
pub fn is_binary(bytes: &[u8]) -> bool {
    matches!(bytes, [b'{', b'L' | b'l' | b'I' | b'i' | b'U', ..])
}

pub fn binary_refusal() -> String {
    format!("this is XGBoost's binary format (UBJSON), which is not supported; {SAVE_AS_JSON}")
}

pub fn read(text: &str) -> Built<Forest> {
    let File { learner } = serde_json::from_str(&nan_as_null(text))
        .map_err(|error| format!("not a whole XGBoost model: {error}; {SAVE_AS_JSON}"))?;
    let (booster, parameters) = (&learner.gradient_booster, &learner.learner_model_param);
    if booster.name != "gbtree" {
        return Err(format!("the booster \"{}\" is not supported, only gbtree", booster.name));
    }
    let targets = parameters.num_target.as_deref().map_or(Ok(1), |text| count("num_target", text))?;
    let sums = count("num_class", &parameters.num_class)?.max(targets);
    let sums = Draft::within(sums, limits::FOREST_OUTPUTS, "classes or outputs")?;
    let (link, classes) = meaning(&learner.objective.name, sums)?;

    let Trees { trees, tree_info, .. } = &booster.model;
    same_lengths(trees.len(), &[("tree_info", tree_info.len())])?;
    let mut set_words = 0;
    let trees = (trees.iter().zip(tree_info).take(learner.trees_in_use()?).enumerate())
        .map(|(number, (tree, &sum))| {
            let nodes = tree.nodes(&mut set_words).map_err(|cause| format!("tree {number}: {cause}"))?;
            Ok(DraftTree { nodes, root: 0, sum })
        })
        .collect::<Result<_, String>>()?;
    let (features, start) = (count("num_feature", &parameters.num_feature)?, margins(parameters, sums, link)?);
    let (feature_names, classes) = (learner.feature_names, classes.map(numbered_classes));
    Draft { trees, features, feature_names, classes, leaf_width: 1, start, scale: 1.0, link }.finish()
}

/// XGBoost writes a bare `NaN`, which JSON does not have.
fn nan_as_null(text: &str) -> String {
    text.replace("[NaN", "[null").replace(",NaN", ",null").replace(" NaN", " null")
}

fn count(key: &str, text: &str) -> Built<usize> {
    text.parse().map_err(|_| format!("{key} is \"{text}\", which is not a count"))
}

/// An objective's link, and its number of classes if it classifies.
fn meaning(objective: &str, sums: usize) -> Built<(Link, Option<usize>)> {
    Ok(match objective {
        "binary:logistic" if sums == 1 => (Link::Sigmoid, Some(2)),
        "multi:softprob" | "multi:softmax" => (Link::Softmax, Some(sums)),
        "binary:logistic" | "reg:logistic" => (Link::Sigmoid, None),
        "count:poisson" | "reg:gamma" | "reg:tweedie" | "survival:cox" | "survival:aft" => (Link::Exp, None),
        "reg:squarederror"
        | "reg:linear"
        | "reg:squaredlogerror"
        | "reg:pseudohubererror"
        | "reg:absoluteerror"
        | "reg:quantileerror"
        | "binary:logitraw"
        | "rank:pairwise"
        | "rank:ndcg"
        | "rank:map" => (Link::Identity, None),
        _ => return Err(format!("the objective \"{objective}\" is not supported (see docs/forests.md)")),
    })
}

/// What the sums start from. The file gives it after the link, except for softmax.
fn margins(parameters: &Parameters, sums: usize, link: Link) -> Built<Vec<f32>> {
    let text = &parameters.base_score;
    let wrong = || format!("base_score is \"{text}\", but must be one number or one for each of {sums} outputs");
    let scores = text.trim_matches(['[', ']']).split(',').map(|score| score.trim().parse::<f32>());
    let scores = scores.collect::<Result<Vec<_>, _>>().map_err(|_| wrong())?;
    if ![1, sums].contains(&scores.len()) {
        return Err(wrong());
    }
    let margin = |score: f32| match link {
        Link::Sigmoid => -(1.0 / score - 1.0).ln(),
        Link::Exp => score.ln(),
        Link::Identity | Link::Softmax => score,
    };
    Ok(scores.into_iter().cycle().take(sums).map(margin).collect())
}

impl Learner {
    /// After early stopping, XGBoost's scikit-learn estimators leave out the later trees. A plain booster uses all.
    fn trees_in_use(&self) -> Built<usize> {
        let Trees { trees, iteration_indptr, .. } = &self.gradient_booster.model;
        match self.attributes.get("best_iteration") {
            Some(best) if self.attributes.contains_key("scikit_learn") => {
                let end = iteration_indptr.get(count("best_iteration", best)?.saturating_add(1)).copied();
                end.ok_or(format!("the trees of best_iteration {best} are not marked; save it with XGBoost 2 or later"))
            }
            _ => Ok(trees.len()),
        }
    }
}

impl Tree {
    /// `set_words` counts the words of all category sets so far.
    fn nodes(&self, set_words: &mut usize) -> Built<Vec<DraftNode>> {
        if self.tree_param.get("size_leaf_vector").is_some_and(|size| size != "0" && size != "1") {
            return Err("leaves that hold vectors (multi_strategy=\"multi_output_tree\") are not supported".into());
        }
        let arrays = [
            ("right_children", self.right_children.len()),
            ("split_indices", self.split_indices.len()),
            ("split_conditions", self.split_conditions.len()),
            ("default_left", self.default_left.len()),
        ];
        same_lengths(self.left_children.len(), &arrays)?;
        let mut sets = self.category_sets(set_words)?;
        let node = |node: usize| {
            let condition = self.split_conditions[node].unwrap_or(f32::NAN);
            if self.left_children[node] == -1 {
                return Ok(DraftNode::Leaf(vec![condition]));
            }
            let test = match self.split_type.get(node) {
                None | Some(0) => Test::Below,
                Some(1) => Test::NotInSet(sets.remove(&node).ok_or(format!("node {node} has no set of categories"))?),
                Some(other) => return Err(format!("node {node} has the unknown split_type {other}")),
            };
            let left = !matches!(self.default_left[node], Flag::Number(0) | Flag::Boolean(false));
            Ok(DraftNode::Split {
                feature: self.split_indices[node],
                test,
                threshold: condition,
                missing: Missing::Goes { left },
                children: [self.left_children[node], self.right_children[node]],
            })
        };
        (0..self.left_children.len()).map(node).collect()
    }

    fn category_sets(&self, set_words: &mut usize) -> Built<HashMap<usize, Vec<u32>>> {
        let (starts, sizes) = (&self.categories_segments, &self.categories_sizes);
        let arrays = [("categories_segments", starts.len()), ("categories_sizes", sizes.len())];
        same_lengths(self.categories_nodes.len(), &arrays)?;
        let mut sets = HashMap::new();
        for ((&node, &start), &size) in self.categories_nodes.iter().zip(starts).zip(sizes) {
            let members = self.categories.get(start..start.saturating_add(size));
            let members = members.ok_or(format!("the categories of node {node} lie outside the array"))?;
            let words = members.iter().max().map_or(1, |highest| highest / 32 + 1);
            *set_words = Draft::within(*set_words + words, limits::CATEGORY_WORDS, "words of category sets")?;
            let mut set = vec![0; words];
            for member in members {
                set[member / 32] |= 1 << (member % 32);
            }
            sets.insert(node, set);
        }
        Ok(sets)
    }
}
