//! Refusals and damaged files. `tests/cli/forests.rs` compares the same fixtures with their libraries' answers.

use std::path::Path;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::onnx;
use crate::dataset::Dataset;
use crate::engine::reference::ForestEngine;
use crate::error::Built;
use crate::import::onnx::proto::{AttributeProto, GraphProto, ModelProto, NodeProto};
use crate::import::{LoadOptions, from_bytes};
use crate::model::Model;
use crate::model::forest::Forest;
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
    let mut graph = ModelProto::parse(fixture("whole-forest.onnx")).unwrap().graph.unwrap();
    edit(&mut graph);
    onnx::read(&graph).map(|read| read.forest)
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
    let both = edited_graph(|graph| graph.node.extend([around("Normalizer"), around("MatMul"), around("MatMul")]));
    assert_refused(both, "MatMul (2 before the trees), Normalizer (1 before");
    assert_refused(edited_graph(|graph| graph.node.push(around("Cast"))), "Cast");
    assert_refused(edited_graph(|graph| attribute(graph, "post_transform").s = "PROBIT".into()), "PROBIT");
    assert_refused(edited_graph(|graph| attribute(graph, "nodes_hitrates").name = "novel".into()), "novel");
    assert_refused(edited_graph(|graph| graph.node[0].op_type = "TreeEnsemble".into()), "ai.onnx.ml 5");

    assert_refused(edited_text("counts.json", "\"gbtree\"", "\"dart\""), "dart");
    assert_refused(edited_text("counts.json", "count:poisson", "binary:hinge"), "binary:hinge");
    assert_refused(edited_text("counts.json", "vector\":\"1", "vector\":\"3"), "multi_output_tree");
    assert_refused(read("model.ubj", b"{L\0\0\0\0\0\0\0\x07learner{"), "UBJSON file is cut short");
    assert_refused(edited_text("zeros.txt", "is_linear=0", "is_linear=1"), "linear_tree");
    assert_refused(edited_text("bagged.txt", "=regression", "=regression sqrt"), "regression sqrt");
    assert_refused(edited_text("zeros.txt", "end of trees", ""), "cut short");
}

#[test]
fn a_field_that_no_reader_knows_stops_the_load() {
    for field in ["\"tree_info\"", "\"left_children\"", "\"base_score\"", "\"model\"", "\"num_trees\""] {
        assert_refused(
            edited_text("counts.json", field, &format!("\"novel\":\"1\",{field}")),
            "predictions: \"novel\"",
        );
    }
    for key in ["max_feature_idx=", "shrinkage="] {
        assert_refused(edited_text("zeros.txt", key, &format!("novel=1\n{key}")), "predictions: \"novel\"");
    }
}

/// A model of one leaf for each of `leaves`, with more fields in its booster and in the booster's model.
fn stumps(leaves: &[f32], booster: &str, model: &str, attributes: &str) -> String {
    let arrays = r#""left_children":[-1],"right_children":[-1],"split_indices":[0],"default_left":[0]"#;
    let trees: Vec<_> = leaves.iter().map(|leaf| format!(r#"{{{arrays},"split_conditions":[{leaf}]}}"#)).collect();
    let model = format!(r#""model":{{{model}"tree_info":{:?},"trees":[{}]}}"#, vec![0; leaves.len()], trees.join(","));
    format!(
        r#"{{"learner":{{"attributes":{{{attributes}}},"feature_names":["is NaN"],"gradient_booster":{{{}}},
        "learner_model_param":{{"base_score":"0","num_class":"0","num_feature":"1"}},"objective":{{"name":"reg:linear"}}}}}}"#,
        booster.replace("MODEL", &model)
    )
}

#[test]
fn dart_weights_are_found_in_the_place_of_each_version() {
    let weights = r#""weight_drop":[0.5,0.25],"#;
    for (booster, model) in [
        (format!(r#"{weights}"name":"dart","gbtree":{{"name":"gbtree",MODEL}}"#), ""),
        (format!(r#"{weights}"name":"gbtree",MODEL"#), ""),
        (r#""name":"gbtree",MODEL"#.to_owned(), weights),
    ] {
        let read = super::xgboost::read(&stumps(&[2.0, 8.0], &booster, model, "")).unwrap();
        assert_eq!(read.forest.tensor(Forest::LEAVES).values(), [1.0, 2.0]);
        assert_eq!(read.forest.intake.names[0], "is NaN");
    }
}

#[test]
fn an_estimator_of_version_1_7_stops_at_its_best_round_and_keeps_its_mark_for_missing_values() {
    let read = |attributes| {
        let model = r#""gbtree_model_param":{"num_parallel_tree":"2"},"#;
        super::xgboost::read(&stumps(&[1.0; 6], r#""name":"gbtree",MODEL"#, model, attributes)).unwrap()
    };
    let estimator = read(r#""best_iteration":"1","scikit_learn":"{\"missing\": -999, \"gamma\": NaN}""#).forest;
    assert_eq!(estimator.trees.len(), 4);
    assert!(estimator.intake.pipeline.unwrap().features[0].apply(&[-999.0]).unwrap().is_nan());
    let booster = read(r#""best_iteration":"1""#);
    assert!(booster.forest.trees.len() == 6 && booster.warnings[0].contains("best_iteration 1"));
}

#[test]
fn lightgbm_lists_of_categories_find_their_columns_or_get_a_warning() {
    let columns = |ranges: &str, lists: &str| {
        let text = String::from_utf8(fixture("zeros.txt")).unwrap();
        let old = text.lines().find(|line| line.starts_with("feature_infos=")).unwrap();
        let text = text.replace(old, &format!("feature_infos={ranges}")) + "pandas_categorical:" + lists;
        let read = super::lightgbm::read(&text).unwrap();
        (read.forest.intake.categories.into_keys().collect::<Vec<_>>(), read.warnings.len())
    };
    assert_eq!(columns("[0:1] -1:1:0 [0:0.5] -1:0:2:1", "[[5, 6], [7, 8, 9]]"), (vec![1, 3], 0));
    assert_eq!(columns("[0:1] [0:2] -1:1:0 none", "[[7, 8, 9], [5, 6]]"), (vec![1, 2], 0));
    assert_eq!(columns("-1:40:3 [0:1] -1:1:0 none", "[[5, 6]]"), (vec![2], 0));
    assert_eq!(columns("[0:1] [0:1] -1:1:0 none", "[[5, 6], [7, 8]]"), (vec![2], 1));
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
        name in prop::sample::select(&["whole-forest.onnx", "whole-boosted.onnx", "multiclass.json", "categories.txt", "frame.ubj", "frame-pipeline.onnx", "frame.txt"][..]),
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
