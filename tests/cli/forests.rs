//! Tree ensembles through `predict`, `run` and `sweep`.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{Run, bitstorm, read, test_data};

const FIXTURES: &str = "tests/fixtures/forests";

pub fn on_files(name: &str, model: impl AsRef<Path>, data: impl AsRef<Path>, flags: &str) -> Command {
    let mut command = bitstorm([name]);
    command.arg("--model").arg(model.as_ref()).arg("--data").arg(data.as_ref()).args(flags.split_whitespace());
    command
}

fn on_fixture(name: &str, model: &str, flags: &str) -> Command {
    let data = ["whole", "frame"]
        .iter()
        .find(|kind| model.starts_with(**kind))
        .map_or("rows.csv".into(), |kind| format!("{kind}-rows.csv"));
    on_files(name, Path::new(FIXTURES).join(model), Path::new(FIXTURES).join(data), flags)
}

/// The numbers in each line of a CSV text, after skipping its first `lines` lines and `columns` columns.
pub fn numbers(text: &str, lines: usize, columns: usize) -> Vec<Vec<f64>> {
    let row = |line: &str| line.split(',').skip(columns).map(|cell| cell.parse().unwrap()).collect();
    text.lines().skip(lines).map(row).collect()
}

#[track_caller]
fn assert_predicts(command: &mut Command, expected: &[Vec<f64>]) {
    let scores = numbers(&command.exits(0).out, 1, 2);
    assert!(scores.iter().map(Vec::len).eq(expected.iter().map(Vec::len)), "{command:?}");
    for (ours, theirs) in scores.concat().into_iter().zip(expected.concat()) {
        assert!((ours - theirs).abs() < 1e-5, "{command:?}: {ours} against {theirs}");
    }
}

#[test]
fn every_kind_of_model_answers_as_its_library_does() {
    let files = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(FIXTURES)).unwrap();
    let is_model =
        |path: &PathBuf| ["onnx", "json", "ubj", "txt"].iter().any(|kind| path.extension() == Some(kind.as_ref()));
    let models: Vec<PathBuf> = files.map(|file| file.unwrap().path()).filter(is_model).collect();
    assert_eq!(models.len(), 17);
    for model in models {
        let expected = numbers(&read(model.with_added_extension("csv")), 0, 0);
        for device in ["--device cpu", "--device native", "--device 0"] {
            assert_predicts(
                &mut on_fixture("predict", model.file_name().unwrap().to_str().unwrap(), device),
                &expected,
            );
        }
    }
}

#[test]
fn an_exhaustive_run_covers_every_stored_bit_and_names_the_worst_nodes() {
    let flags = "--target threshold+feature-value+feature-index+child-index+leaf --exhaustive --fault flip --device";
    let [gpu, native, cpu] =
        ["0", "native", "cpu"].map(|device| on_fixture("run", "whole-forest.onnx", flags).arg(device).json());
    for key in ["by_bit", "by_input"] {
        assert_eq!([&gpu[key], &native[key]], [&cpu[key]; 2]);
    }
    // The forest has three trees of three splits and four leaves, over four features and three classes.
    assert_eq!(gpu["total"]["faults"], 9 * 32 + 4 * 32 + 9 * 3 + 18 * 3 + 12 * 3 * 32);

    let summary = on_fixture("run", "whole-forest.onnx", "--exhaustive").json();
    let worst = summary["worst_faults"][0]["node"].as_str().unwrap();
    assert!(worst.starts_with("tree ") && worst.ends_with("node 0"), "a root meets every input: {worst}");
}

#[test]
fn a_majority_gives_each_tree_one_vote() {
    let scores = numbers(&on_fixture("predict", "whole-forest.onnx", "--vote majority").exits(0).out, 1, 2);
    for votes in scores.iter().map(|scores| scores.iter().map(|score| 3.0 * score)) {
        assert!(votes.clone().all(|votes| (votes - votes.round()).abs() < 1e-5));
        assert_eq!(votes.sum::<f64>().round(), 3.0);
    }
}

#[test]
fn settings_that_do_not_fit_a_forest_are_refused() {
    let refused = |model, flags, status, words| on_fixture("sweep", model, flags).is_refused(status, words);
    refused("counts.json", "--vote majority", 1, &["random forest"]);
    refused("counts.json", "--activation-format uint8", 1, &["missing values"]);
    refused("counts.json", "--format int8-channel", 2, &["no channels"]);
    refused("counts.json", "--target weight", 2, &["threshold"]);
    refused("counts.json", "--task classification", 1, &["--task"]);
    on_files("predict", "models/forest.onnx", Path::new(FIXTURES).join("rows.csv"), "").is_refused(1, &["784"]);
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn boosted_models_give_their_libraries_probabilities_with_values_missing() {
    for (model, library) in [("adult-xgboost.json", "xgboost"), ("adult-lightgbm.txt", "lightgbm")] {
        let expected = numbers(&read(test_data(&format!("cases/adult-{library}-scores.csv"))), 1, 1);
        let [model, data] = [model, "adult-missing.csv"].map(|name| test_data("data/forests").join(name));
        let predict = |device| on_files("predict", &model, &data, &format!("--label-column label --device {device}"));
        assert_predicts(&mut predict("0"), &expected);
        assert_predicts(predict("native").without_drivers(), &expected);
    }
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn resilience_is_within_a_point_of_an_independent_model() {
    let cases: Value = serde_json::from_str(&read(test_data("cases/forest-resilience.json"))).unwrap();
    for (name, device) in ["wine", "adult", "mnist"].into_iter().flat_map(|name| [(name, "0"), (name, "native")]) {
        let model = test_data(&format!("data/forests/{name}.onnx"));
        let mut command = if name == "mnist" {
            let mut command = on_files("sweep", model, test_data("data/mnist/t10k-images-idx3-ubyte.gz"), "--repeat 1");
            command.arg("--labels").arg(test_data("data/mnist/t10k-labels-idx1-ubyte.gz"));
            command
        } else {
            let data = test_data(&format!("data/forests/{name}-test.csv"));
            on_files("sweep", model, data, "--label-column label --repeat 1")
        };
        if device == "native" {
            command.without_drivers();
        }
        let (ours, theirs) = (command.args(["--device", device]).json(), &cases[name]);
        let apart = |key: &str| {
            (ours.pointer(key).unwrap().as_f64().unwrap() - theirs.pointer(key).unwrap().as_f64().unwrap()).abs()
        };
        assert!(apart("/golden_accuracy") < 1e-5, "{name} on {device}");
        for target in ["threshold", "feature-value", "feature-index", "child-index"] {
            assert!(apart(&format!("/resilience/{target}")) < 1.0, "{name} on {device}, {target}");
        }
    }
}
