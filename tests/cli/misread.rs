//! Tree models, tables and labels that the first release misread or refused, from the folder `failing` of the test
//! data.

use std::process::Command;

use crate::forests::{numbers, on_files};
use crate::support::{Run, read, test_data};

fn predict(model: &str, data: &str, flags: &str) -> Command {
    let [model, data] = [model, data].map(|name| test_data("failing").join(name));
    on_files("predict", model, data, &format!("--device cpu {flags}"))
}

/// Compares the last scores of each input with `expected`, and returns the warnings.
#[track_caller]
fn assert_scores(command: &mut Command, expected: &[Vec<f64>]) -> String {
    let printed = command.exits(0);
    let scores = numbers(&printed.out, 1, 2);
    assert_eq!(scores.len(), expected.len(), "{command:?}");
    for (ours, theirs) in
        scores.iter().zip(expected).flat_map(|(ours, theirs)| ours.iter().rev().zip(theirs.iter().rev()))
    {
        assert!((ours - theirs).abs() < 1e-5, "{command:?}: {ours} against {theirs}");
    }
    printed.err
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn tree_models_give_their_libraries_answers() {
    for (model, data) in [
        ("category-xgb.json", "category.csv"),
        ("category-lgb.txt", "category.csv"),
        ("xgb330-dart.json", "rows.npy"),
        ("xgb341-dart.json", "rows.npy"),
        ("xgb341-quantiles.json", "rows.npy"),
        ("xgb176-classifier.json", "rows.npy"),
        ("nbsp-lgb.txt", "nbsp.csv"),
    ] {
        let expected = numbers(&read(test_data("failing").join(model).with_extension("want.csv")), 0, 0);
        assert_eq!(assert_scores(&mut predict(model, data, ""), &expected), "");
    }
    assert_scores(&mut predict("midpoint-lgb.txt", "midpoint.csv", ""), &[vec![0.0], vec![0.0], vec![1.0]]);
    assert!(predict("f64-feature.txt", "f64-feature.csv", "").exits(0).err.contains("2 of 5 rows"));
    // The expected scores are onnxruntime's.
    let expected = [0.003_549_017, 0.003_549_017, 0.048_646_57, 0.067_214_62].map(|score| vec![score]);
    assert_scores(&mut predict("pipeline-scaler.onnx", "rows.npy", "--limit 4"), &expected);
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn columns_go_by_name_and_no_row_is_lost_in_silence() {
    let wine = |data, flags| predict("wine-xgb.json", data, flags);
    predict("names-xgb.json", "names.csv", "").is_refused(1, &["\"mass\"", "\"mass_kg\"", "--columns position"]);
    predict("names-xgb.json", "names.csv", "--columns position").exits(0);
    let clean = wine("wine.csv", "--label-column good").exits(0).out;
    assert_eq!(wine("wine-r-names.csv", "--label-column good").exits(0).out, clean);
    wine("wine-id-for-feature.csv", "--label-column good").is_refused(1, &["\"alcohol\""]);
    assert!(wine("wine-missing-row.csv", "").exits(0).err.contains("line 7"));
    assert_eq!(wine("wine-number-header.csv", "").exits(0).out, clean);
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn labels_are_read_as_pandas_and_windows_write_them() {
    let accuracy = |command: &mut Command, labels: &str| {
        command.arg("--labels").arg(test_data("failing").join(labels)).json()["golden_accuracy"].as_f64().unwrap()
    };
    let own = predict("wine-xgb.json", "wine.csv", "--label-column good").json()["golden_accuracy"].as_f64().unwrap();
    assert_eq!(accuracy(&mut predict("wine-xgb.json", "wine.csv", ""), "labels-series.csv"), own);

    // The two label files are for the first 30 digits of MNIST's test set, as images whose names sort in another order.
    let mut pixels = Vec::new();
    let file = std::fs::File::open(test_data("data/mnist/t10k-images-idx3-ubyte.gz")).unwrap();
    std::io::Read::read_to_end(&mut flate2::read::GzDecoder::new(file), &mut pixels).unwrap();
    for (labels, start) in [("labels-units-row.csv", "img"), ("labels-windows-paths.csv", "")] {
        let folder = tempfile::tempdir().unwrap();
        for (number, digit) in pixels[16..].chunks(784).take(30).enumerate() {
            image::save_buffer(folder.path().join(format!("{start}{number}.png")), digit, 28, 28, image::ColorType::L8)
                .unwrap();
        }
        let mut command = on_files("predict", "models/lenet5.onnx", folder.path(), "--device cpu --label-column label");
        assert!(accuracy(&mut command, labels) > 0.9, "{labels}");
    }
}
