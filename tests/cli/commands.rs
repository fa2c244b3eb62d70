//! The small commands, and the behaviour that all commands share.

use std::process::Stdio;

use serde_json::json;
use tempfile::tempdir;

use crate::support::{Run, bitstorm, on_digits, read, rows, summary, test_data};

#[test]
fn the_demo_needs_no_files_and_leaves_a_campaign_that_can_be_repeated() {
    let folder = tempdir().unwrap();
    let printed = bitstorm(["demo", "--out", "demo"]).current_dir(&folder).exits(0);
    assert!(printed.out.contains("conv1.weight"));
    let kept = summary(folder.path().join("demo"));
    let plan = bitstorm(["run", "demo/campaign.toml", "--dry-run"]).current_dir(&folder).json();
    assert_eq!((&kept["complete"], &kept["campaign"]), (&json!(true), &plan["campaign"]));
}

#[test]
fn predict_gives_each_inputs_scores_and_top_class() {
    let printed = on_digits("predict", "--skip 1 --limit 3 --labels models/digits-labels.idx.gz").exits(0);
    assert!(printed.out.starts_with("input,prediction,score_0,") && printed.err.contains("accuracy: 100%"));
    let answers: Vec<_> = rows(&printed.out).iter().map(|row| json!([row["input"], row["prediction"]])).collect();
    assert_eq!(json!(answers), json!([[1, 2], [2, 1], [3, 0]]));
}

#[test]
fn predict_replaces_a_file_only_when_asked() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("scores.csv");
    on_digits("predict", "--device cpu --limit 2").out(&file).exits(0);
    on_digits("predict", "--device cpu --limit 1").out(&file).is_refused(1, &["scores.csv", "--overwrite"]);
    assert_eq!(rows(&read(&file)).len(), 2);
    assert_eq!(on_digits("predict", "--device cpu --limit 1 --overwrite").out(&file).json()["inputs"], 1);
    assert_eq!(rows(&read(&file)).len(), 1);
}

#[test]
fn inspect_gives_layers_tensors_and_populations() {
    let found = bitstorm(["inspect", "models/lenet5.onnx", "--format", "int8"]).json();
    assert_eq!(found["layers"][0]["multiply_adds"], 6 * 28 * 28 * 25);
    assert_eq!(found["populations"][0], json!({"target": "weight", "stuck_at": 61_470 * 16, "flip": 61_470 * 8}));
    let kernel = &found["tensors"][1];
    assert_eq!((&kernel["tensor"], &kernel["shape"]), (&json!("conv1.weight"), &json!([6, 1, 5, 5])));
    assert!(kernel["min"].as_f64() < Some(0.0) && kernel["max"].as_f64() > Some(0.0));
    assert!(bitstorm(["inspect", "models/lenet5.onnx"]).exits(0).out.contains("6x1x5x5"));
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn a_forest_runs_on_a_table_as_it_was_published_and_names_its_worst_nodes() {
    let mut command = bitstorm(["run", "--label-column", "quality", "--count", "500", "--verify", "50", "--model"]);
    command.arg(test_data("data/forests/wine.onnx")).arg("--data").arg(test_data("data/uci/winequality-red.csv"));
    let found = command.json();
    assert!(found["inputs"] == 1599 && found["golden_accuracy"].as_f64() > Some(0.7));
    assert!(found["worst_faults"][0]["node"].as_str().unwrap().starts_with("tree "));
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn a_forest_predicts_its_own_labels() {
    let mut command = bitstorm(["predict", "--label-column", "quality", "--limit", "20", "--model"]);
    command.arg(test_data("data/forests/wine.onnx")).arg("--data").arg(test_data("data/uci/winequality-red.csv"));
    for row in rows(&command.exits(0).out) {
        let score = |position: &u64| row[format!("score_{position}")].as_f64().unwrap();
        let top = (0..7).max_by(|a, b| score(a).total_cmp(&score(b))).unwrap();
        assert_eq!(row["prediction"], top + 3, "the qualities are 3 to 9");
    }
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(bitstorm(["completions", shell]).exits(0).out.contains("max-unsafe"));
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    for mut command in
        [bitstorm(["completions", "bash"]), on_digits("run", "--device cpu --limit 1 --count 1 --profile")]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        command.stdout(Stdio::from(writer.try_clone().unwrap())).stderr(writer);
        assert_eq!(command.status().unwrap().code(), Some(0));
    }
}
