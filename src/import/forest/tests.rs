//! Refusals and damaged files. `tests/cli/forests.rs` holds the same fixtures to their libraries' answers.

use std::path::Path;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::onnx;
use crate::dataset::Dataset;
use crate::engine::reference::ForestEngine;
use crate::import::onnx::proto::{AttributeProto, GraphProto, ModelProto, NodeProto};
use crate::import::{LoadOptions, from_bytes};
use crate::model::forest::Forest;
use crate::model::{Built, Model};
use crate::outcome::Rule;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/forests").join(name)).unwrap()
}

fn read(name: &str, bytes: &[u8]) -> Built<Forest> {
    match from_bytes(Path::new(name), bytes, &LoadOptions::default()).map_err(|error| error.to_string())?.model {
        Model::Forest(forest) => Ok(forest),
        Model::Network(_) => Err("a network".into()),
    }
}

#[track_caller]
fn assert_refused(forest: Built<Forest>, words: &str) {
    let message = forest.map(|_| ()).unwrap_err();
    assert!(message.contains(words), "{message}");
}

fn edited_text(name: &str, old: &str, new: &str) -> Built<Forest> {
    let text = String::from_utf8(fixture(name)).unwrap();
    assert!(text.contains(old), "{name} lacks {old}");
    read(name, text.replacen(old, new, 1).as_bytes())
}

fn edited_graph(edit: impl FnOnce(&mut GraphProto)) -> Built<Forest> {
    let mut graph = ModelProto::parse(&fixture("whole-forest.onnx")).unwrap().graph.unwrap();
    edit(&mut graph);
    onnx::read(&graph)
}

fn attribute<'a>(graph: &'a mut GraphProto, name: &str) -> &'a mut AttributeProto {
    graph.node[0].attribute.iter_mut().find(|attribute| attribute.name == name).unwrap()
}

#[test]
fn a_cycle_a_dangling_child_and_a_feature_beyond_the_data_are_refused_in_every_format() {
    let onnx = |name, value| edited_graph(|graph| attribute(graph, name).ints[1] = value);
    assert_refused(onnx("nodes_truenodeids", 0), "tree 0: it has a cycle: node 1 leads back to node 0");
    assert_refused(onnx("nodes_falsenodeids", 7), "tree 0: node 1 has the child 7");
    assert_refused(onnx("nodes_featureids", 4), "node 1 reads feature 4, but the features are 0 to 3");

    let xgboost = |old, new| edited_text("multiclass.json", old, new);
    assert_refused(xgboost("\"left_children\":[1,3", "\"left_children\":[1,1"), "cycle");
    assert_refused(xgboost("\"right_children\":[2,4", "\"right_children\":[2,-1"), "node 1 has the child -1");
    assert_refused(xgboost("\"split_indices\":[0", "\"split_indices\":[-4"), "node 0 reads feature -4");

    let lightgbm = |old, new| edited_text("zeros.txt", old, new);
    assert_refused(lightgbm("left_child=1 -1 3", "left_child=1 -1 0"), "cycle");
    assert_refused(lightgbm("left_child=1 -1 3", "left_child=1 -1 4"), "node 2 has the child 4");
    assert_refused(lightgbm("left_child=1 -1", "left_child=1 -6"), "node 1 has the child");
    assert_refused(lightgbm("split_feature=0", "split_feature=9"), "node 0 reads feature 9");
}

#[test]
fn what_is_not_modelled_is_refused_by_name() {
    let around = |operator: &str| NodeProto { op_type: operator.into(), ..NodeProto::default() };
    let both = edited_graph(|graph| graph.node.extend([around("Scaler"), around("Div")]));
    assert_refused(both, "Scaler (node \"\"), Div");
    assert_refused(edited_graph(|graph| graph.node.push(around("Cast"))), "Cast");
    assert_refused(edited_graph(|graph| attribute(graph, "post_transform").s = "PROBIT".into()), "PROBIT");
    assert_refused(edited_graph(|graph| attribute(graph, "nodes_hitrates").name = "novel".into()), "novel");
    assert_refused(edited_graph(|graph| graph.node[0].op_type = "TreeEnsemble".into()), "ai.onnx.ml 5");

    assert_refused(edited_text("counts.json", "\"gbtree\"", "\"dart\""), "dart");
    assert_refused(edited_text("counts.json", "count:poisson", "binary:hinge"), "binary:hinge");
    assert_refused(edited_text("counts.json", "vector\":\"1", "vector\":\"3"), "multi_output_tree");
    assert_refused(read("model.ubj", b"{L\0\0\0\0\0\0\0\x07learner{"), "UBJSON");
    assert_refused(edited_text("zeros.txt", "is_linear=0", "is_linear=1"), "linear_tree");
    assert_refused(edited_text("bagged.txt", "=regression", "=regression sqrt"), "regression sqrt");
    assert_refused(edited_text("zeros.txt", "end of trees", ""), "cut short");
}

#[test]
fn onnx_nodes_keep_their_numbers_when_some_are_skipped() {
    let forest = edited_graph(|graph| {
        for name in ["nodes_nodeids", "nodes_truenodeids", "nodes_falsenodeids", "class_nodeids"] {
            attribute(graph, name).ints.iter_mut().for_each(|id| *id = 20 - 3 * *id);
        }
    });
    let (forest, plain) = (forest.unwrap(), edited_graph(|_| ()).unwrap());
    assert_eq!((forest.trees[0].root, forest.trees[0].depth), (20, 2));
    assert_eq!([&forest, &plain].map(|of| of.tensors[3].name.as_str()), ["child-index.5bit", "child-index.3bit"]);
    assert_eq!(plain.classes.unwrap(), ["high", "low", "middle"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_is_refused_or_can_be_walked(
        name in prop::sample::select(&["whole-forest.onnx", "whole-boosted.onnx", "multiclass.json", "categories.txt"][..]),
        edits in prop::collection::vec((any::<Index>(), any::<u8>(), 0..4), 1..3),
    ) {
        let mut bytes = fixture(name);
        for (at, byte, edit) in edits {
            let at = at.index(bytes.len());
            match edit {
                0 => bytes.truncate(at + 1),
                1 => bytes[at] = byte,
                2 => bytes[at] = b'0' + byte % 10,
                _ => drop(bytes.splice(at..at, *b"4000000000")),
            }
        }
        if let Ok(forest) = read(name, &bytes) {
            let data = Dataset { width: forest.features, values: vec![1.0; forest.features], positions: vec![0], labels: None };
            let rule = Rule { task: forest.task(None).unwrap(), safe_within: 0.05, all_boxes: false };
            if let Err(error) = ForestEngine::new(Arc::new(forest), Arc::new(data), rule, &()) {
                prop_assert!(error.to_string().contains("not finite"));
            }
        }
    }
}
