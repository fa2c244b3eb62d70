//! The parts of XGBoost's file above its trees.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::tree::SavedTree;
use crate::error::Built;
use crate::import::forest::refuse_unknown;

type Others = HashMap<String, IgnoredAny>;

#[derive(Deserialize)]
pub struct SavedModel {
    pub learner: Learner,
    #[serde(default)]
    pub version: Vec<u32>,
}

#[derive(Deserialize)]
pub struct Learner {
    #[serde(default)]
    pub attributes: HashMap<String, String>,
    #[serde(default)]
    pub feature_names: Vec<String>,
    #[serde(default)]
    pub feature_types: Vec<String>,
    pub gradient_booster: Booster,
    pub learner_model_param: LearnerParameters,
    pub objective: Objective,
    #[serde(flatten)]
    others: Others,
}

/// The booster that holds the trees. Up to version 3.2, DART wraps a `gbtree`. In 3.3 its weights stand beside the
/// model, and from 3.4 inside it.
#[derive(Deserialize)]
pub struct Booster {
    pub name: String,
    pub gbtree: Option<Box<Booster>>,
    #[serde(default)]
    pub model: SavedTrees,
    #[serde(default)]
    pub weight_drop: Vec<f32>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SavedTrees {
    pub trees: Vec<SavedTree>,
    /// The output that each tree adds to.
    pub tree_info: Vec<usize>,
    /// Where each round of boosting starts. Versions before 2.0 lack it.
    pub iteration_indptr: Vec<usize>,
    pub gbtree_model_param: HashMap<String, String>,
    pub weight_drop: Vec<f32>,
    pub cats: SavedCategories,
    #[serde(flatten)]
    others: Others,
}

/// The categories of the frame that the model was trained on, from version 3.1. The JSON object's other fields only
/// index them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SavedCategories {
    pub enc: Vec<CategoryColumn>,
}

/// One column's categories: whole numbers, or with `offsets` the concatenated bytes of all their names.
#[derive(Deserialize)]
pub struct CategoryColumn {
    pub offsets: Option<Vec<usize>>,
    pub values: Vec<i64>,
}

#[derive(Deserialize)]
pub struct LearnerParameters {
    pub base_score: String,
    pub num_class: String,
    pub num_feature: String,
    pub num_target: Option<String>,
    #[serde(flatten)]
    others: Others,
}

/// The training objective. Only its name is read: the parameters of every supported objective affect only training.
#[derive(Deserialize)]
pub struct Objective {
    pub name: String,
}

/// What the scikit-learn estimators note in the attribute `scikit_learn`. From version 2.0 they do not save these
/// fields.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Estimator {
    pub missing: Option<f64>,
    pub classes_: Vec<serde_json::Value>,
}

impl Learner {
    /// The trees, whichever booster holds them.
    pub fn model(&self) -> &SavedTrees {
        &self.gradient_booster.gbtree.as_deref().unwrap_or(&self.gradient_booster).model
    }

    /// The factor on each tree's leaves under DART. Other boosters have none.
    pub fn tree_weights(&self) -> &[f32] {
        let beside = &self.gradient_booster.weight_drop;
        if beside.is_empty() { &self.model().weight_drop } else { beside }
    }

    pub fn refuse_unknown_fields(&self) -> Built<()> {
        let inner = self.gradient_booster.gbtree.as_deref().unwrap_or(&self.gradient_booster);
        let others =
            [&self.others, &self.learner_model_param.others, &self.gradient_booster.others, &inner.model.others];
        let keys = others.into_iter().flat_map(HashMap::keys).chain(self.model().gbtree_model_param.keys());
        let harmless = "boost_from_average num_parallel_tree num_trees size_leaf_vector";
        refuse_unknown("the model", keys.map(String::as_str), harmless)
    }
}
