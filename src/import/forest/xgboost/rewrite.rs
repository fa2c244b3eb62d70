//! Writes XGBoost's model with some faulty words, in JSON or in UBJSON. Every other byte stays as it is.

use std::collections::BTreeMap;

use super::json;
use super::schema::SavedModel;
use crate::error::Built;
use crate::import::changes::NodeChange;
use crate::model::tensor::Role;

const CONDITIONS: &str = "split_conditions";
const FEATURES: &str = "split_indices";

/// A new number in the list `key` of a tree.
struct Entry {
    key: &'static str,
    tree: usize,
    node: usize,
    value: f64,
}

/// The entries that hold `changes` in the model `json`.
fn entries(json: &str, changes: &[NodeChange]) -> Built<Vec<Entry>> {
    let SavedModel { learner, .. } = serde_json::from_str(json).map_err(|error| error.to_string())?;
    let entry = |change @ NodeChange { role, owner, word }: &NodeChange| {
        let (key, value) = match role {
            Role::Threshold => (CONDITIONS, change.value().into()),
            Role::Leaf => {
                (CONDITIONS, (change.value() / learner.tree_weights().get(owner.tree).unwrap_or(&1.0)).into())
            }
            Role::FeatureIndex => (FEATURES, f64::from(*word)),
            _ => {
                return Err(format!("{owner} would get another child, but XGBoost's trees keep their children paired"));
            }
        };
        Ok(Entry { key, tree: owner.tree, node: owner.node, value })
    };
    changes.iter().map(entry).collect()
}

fn unusual(key: &str) -> String {
    format!("its lists {key} are not written as XGBoost writes them; load and save the model with XGBoost")
}

/// The JSON `text` with the faulty words of `changes`.
pub fn rewrite(text: &str, changes: &[NodeChange]) -> Built<Vec<u8>> {
    // Where each tree's list starts, after its bracket.
    let starts = |key: &str| {
        let ends = text.match_indices(&format!("\"{key}\"")).map(|(at, found)| at + found.len()).collect::<Vec<_>>();
        let lists = ends
            .into_iter()
            .filter_map(|end| text[end..].trim_start().strip_prefix(':')?.trim_start().strip_prefix('['));
        Vec::from_iter(lists.map(|list| text.len() - list.len()))
    };
    let starts = BTreeMap::from([CONDITIONS, FEATURES].map(|key| (key, starts(key))));
    let mut by_list = BTreeMap::<usize, BTreeMap<usize, String>>::new();
    for Entry { key, tree, node, value } in entries(&json::from_text(text), changes)? {
        if !value.is_finite() {
            return Err(format!(
                "tree {tree} node {node} would hold {value}, which JSON cannot; save the model as .ubj with XGBoost, and \
                 give that file as --model"
            ));
        }
        // XGBoost takes a number for a float only if it is written as one.
        let number = if key == FEATURES { value.to_string() } else { format!("{:E}", value as f32) };
        by_list.entry(*starts[key].get(tree).ok_or_else(|| unusual(key))?).or_default().insert(node, number);
    }
    let (mut faulty, mut done) = (String::with_capacity(text.len()), 0);
    for (start, numbers) in by_list {
        let list = text[start..].split(']').next().unwrap_or_default();
        let item =
            |(node, old): (usize, &str)| numbers.get(&node).map_or(old.into(), |new| old.replace(old.trim(), new));
        faulty.extend([&text[done..start], &Vec::from_iter(list.split(',').enumerate().map(item)).join(",")]);
        done = start + list.len();
    }
    Ok((faulty + &text[done..]).into_bytes())
}

/// The UBJSON in `bytes` with the faulty words of `changes`.
pub fn rewrite_binary(bytes: &[u8], changes: &[NodeChange]) -> Built<Vec<u8>> {
    // The type of each tree's list, and where its numbers start. XGBoost writes `KEY[$` TYPE `#L` and a count.
    let lists = |key: &str| {
        let opening = format!("{key}[$");
        let found = bytes.windows(opening.len() + 3).enumerate().filter_map(|(at, window)| {
            let &[kind, b'#', b'L'] = window.strip_prefix(opening.as_bytes())? else { return None };
            Some((kind, at + window.len() + size_of::<i64>()))
        });
        Vec::from_iter(found)
    };
    let (lists, mut faulty) = (BTreeMap::from([CONDITIONS, FEATURES].map(|key| (key, lists(key)))), bytes.to_vec());
    for Entry { key, tree, node, value } in entries(&json::from_binary(bytes)?, changes)? {
        let (number, start) = match lists[key].get(tree) {
            Some(&(b'd', start)) => ((value as f32).to_be_bytes().to_vec(), start),
            Some(&(b'l', start)) => ((value as i32).to_be_bytes().to_vec(), start),
            Some(&(b'L', start)) => ((value as i64).to_be_bytes().to_vec(), start),
            _ => return Err(unusual(key)),
        };
        let place = faulty.get_mut(start + node * number.len()..start + (node + 1) * number.len());
        place.ok_or_else(|| unusual(key))?.copy_from_slice(&number);
    }
    Ok(faulty)
}
