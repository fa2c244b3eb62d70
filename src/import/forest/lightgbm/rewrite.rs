//! Writes LightGBM's text model with some faulty words.

use std::collections::BTreeMap;

use crate::error::Built;
use crate::import::changes::NodeChange;
use crate::model::forest::Forest;
use crate::model::tensor::Role;

/// The model `text`, which holds `forest`, with the faulty words of `changes`.
pub fn rewrite(text: &str, forest: &Forest, changes: &[NodeChange]) -> Built<Vec<u8>> {
    // The new entries of each list, by its tree and its key.
    let mut lists = BTreeMap::<(usize, &str), BTreeMap<usize, String>>::new();
    for change @ NodeChange { role, owner, word } in changes {
        let (splits, float) = (forest.trees[owner.tree].nodes.len() / 2, format!("{:e}", f64::from(change.value())));
        let (key, position, entry) = match role {
            Role::Threshold => ("threshold", owner.node, float.to_lowercase()),
            Role::Leaf => ("leaf_value", owner.node - splits, float.to_lowercase()),
            Role::FeatureIndex => ("split_feature", owner.node, word.to_string()),
            _ => {
                let (key, leaf) = (["left_child", "right_child"][owner.part], i64::from(*word) - splits as i64);
                (key, owner.node, if leaf < 0 { word.to_string() } else { (!leaf).to_string() })
            }
        };
        lists.entry((owner.tree, key)).or_default().insert(position, entry);
    }
    // LightGBM finds each tree by the sizes in the header, so those must follow the trees' lengths.
    let (mut lines, mut growth) = (Vec::from_iter(text.split_inclusive('\n').map(String::from)), Vec::new());
    for line in &mut lines {
        let key = key_of(line).to_owned();
        growth.extend((key == "Tree").then_some(0));
        if let Some(entries) = growth.len().checked_sub(1).and_then(|tree| lists.get(&(tree, &*key))) {
            let faulty = with_entries(line, |position, _| entries.get(&position).cloned());
            growth.last_mut().into_iter().for_each(|bytes| *bytes += faulty.len() as i64 - line.len() as i64);
            *line = faulty;
        }
    }
    if let Some(sizes) = lines.iter_mut().find(|line| key_of(line) == "tree_sizes") {
        *sizes = with_entries(sizes, |tree, size| Some((size.parse::<i64>().ok()? + growth.get(tree)?).to_string()));
    }
    Ok(lines.concat().into_bytes())
}

fn key_of(line: &str) -> &str {
    line.split('=').next().unwrap_or_default().trim_ascii()
}

/// A `line` of the form `key=list`, in which each entry is replaced by what `new` gives for its position and text.
fn with_entries(line: &str, new: impl Fn(usize, &str) -> Option<String>) -> String {
    let (key, list) = line.split_once('=').unwrap_or((line, ""));
    let entries = list.split_ascii_whitespace().enumerate().map(|(at, old)| new(at, old).unwrap_or_else(|| old.into()));
    format!("{key}={}{}", Vec::from_iter(entries).join(" "), &list[list.trim_ascii_end().len()..])
}
