//! One of XGBoost's trees.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::Built;
use crate::import::forest::{refuse_unknown, same_lengths};
use crate::limits;
use crate::model::forest::{Draft, DraftNode, Missing, Test};

/// The fields of a tree that training writes and prediction does not read.
const STATISTICS: &str = "base_weights leaf_child_counts loss_changes parents sum_hessian";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SavedTree {
    id: Option<usize>,
    tree_param: HashMap<String, String>,
    left_children: Vec<i64>,
    right_children: Vec<i64>,
    split_indices: Vec<i64>,
    /// Each node's threshold or leaf value. Null stands for NaN, which some versions give categorical splits.
    split_conditions: Vec<Option<f64>>,
    default_left: Vec<Flag>,
    split_type: Vec<u8>,
    categories: Vec<usize>,
    categories_nodes: Vec<usize>,
    categories_segments: Vec<usize>,
    categories_sizes: Vec<usize>,
    #[serde(flatten)]
    others: HashMap<String, IgnoredAny>,
}

/// A yes-or-no field. Versions before 1.6 write it as a boolean, and later ones as a number.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(untagged)]
enum Flag {
    Number(u8),
    Boolean(bool),
}

impl SavedTree {
    /// The nodes of tree `number`, with its leaves times `weight`. `set_words` counts the words of all category sets.
    pub fn nodes(&self, number: usize, weight: f32, set_words: &mut usize) -> Built<Vec<DraftNode>> {
        if self.tree_param.get("size_leaf_vector").is_some_and(|size| size != "0" && size != "1") {
            return Err("leaves that hold vectors (multi_strategy=\"multi_output_tree\") are not supported".into());
        }
        refuse_unknown("it", self.others.keys().map(String::as_str), STATISTICS)?;
        if let Some(id) = self.id.filter(|&id| id != number) {
            return Err(format!("it has the id {id}, so the trees are out of order"));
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
            let condition = self.split_conditions[node].unwrap_or(f64::NAN) as f32;
            if self.left_children[node] == -1 {
                return Ok(DraftNode::Leaf(vec![condition * weight]));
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
