//! `--target buffer`, and its failure rates.

use serde_json::Value;
use tempfile::tempdir;

use super::{assert_near, number, run};
use crate::support::{Run, bitstorm, on_digits, read, rows, test_data};

const EXAMPLE: &str =
    "--target buffer --tensors /Relu_3_output_0 --bits 30 --fault flip --exhaustive --ser 1000 --these-inputs";

/// The name and the live share of each buffer of `model`.
fn buffers(model: impl AsRef<std::ffi::OsStr>) -> Vec<(String, f64)> {
    let tensors = bitstorm(["inspect"]).arg(model).json()["tensors"].take();
    let buffer = |row: &Value| Some((row["tensor"].as_str()?.to_owned(), row["live_share"].as_f64()?));
    tensors.as_array().unwrap().iter().filter_map(buffer).collect()
}

#[test]
fn a_buffer_lives_from_the_start_of_its_writer_to_the_end_of_its_reader() {
    let expected = [
        ("digit", 117_600),
        ("/MaxPool_output_0", 117_600 + 240_000),
        ("/Flatten_output_0", 240_000 + 48_000),
        ("/Relu_2_output_0", 48_000 + 10_080),
        ("/Relu_3_output_0", 10_080 + 840),
    ];
    assert_eq!(buffers("models/lenet5.onnx"), expected.map(|(name, live)| (name.into(), f64::from(live) / 416_520.0)));
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn a_join_keeps_its_shortcut_alive_and_a_quantised_model_stores_integers() {
    let (first, other) = (442_368.0 / 40_551_040.0, 2_359_296.0 / 40_551_040.0);
    let expected = [first, first + 2.0 * other, 2.0 * other, other, 3.0 * other];
    for (model, name) in
        [("resnet20/resnet20", "/Relu_output_0"), ("quantised/resnet20-qdq", "relu_QuantizeLinear_Output")]
    {
        let found = buffers(test_data(&format!("data/{model}.onnx")));
        assert_eq!(found[1].0, name);
        found.iter().zip(expected).for_each(|((_, share), expected)| assert_near(&(*share).into(), expected));
    }
}

#[test]
fn a_buffer_fails_as_in_the_example_that_the_manual_works_by_hand() {
    let manual = read(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/failure-rates.md"));
    assert!(["10,920 / 416,520", "53 of their 336 trials"].iter().all(|shown| manual.contains(shown)));
    let (folder, raw) = (tempdir().unwrap(), 1000.0 * 84.0 * (10_920.0 / 416_520.0) / 1e6);
    let summary = run(EXAMPLE).out(&folder).json();
    assert!(summary["total"]["trials"] == 336 && summary["total"]["unsafe"] == 53);
    let (fit, row) = (&summary["fit"], &rows(&read(folder.path().join("fmeda.csv")))[0]);
    assert_near(&row["live_share"], 10_920.0 / 416_520.0);
    [&row["raw_fit"], &fit["raw"]].into_iter().for_each(|found| assert_near(found, raw));
    let residual = raw * 53.0 / 336.0;
    [&row["residual_fit"], &fit["residual"]["high"]].into_iter().for_each(|found| assert_near(found, residual));
    assert_near(&fit["left_out"], 1000.0 * 61_706.0 * 32.0 / 1e6);
    assert!(fit["unsafe_inferences"]["high"].is_null());

    // An upset strikes one inference, however seldom the memory is scrubbed.
    let fit = &run(&format!("{EXAMPLE} --scrub-every 1h --inferences-per-second 10")).out(&folder).json()["fit"];
    assert_near(&fit["residual"]["estimate"], residual);
    assert_near(&fit["unsafe_inferences"]["estimate"], residual / 1e9 / 36_000.0);
}

#[test]
fn stored_tensors_and_buffers_add_up_in_one_table() {
    let flags = "--bits 29-30 --fault flip --ser 1000 --scrub-every 3 --tensors";
    let fit = |more: &str| run(&format!("{flags} {more}")).json()["fit"].take();
    let stored = fit("fc3.bias --target stored --exhaustive");
    let passing = fit("/Relu_[23]* --target buffer --exhaustive");
    let both = fit("fc3.bias,/Relu_[23]* --target stored+buffer --exhaustive");
    assert_near(&both["raw"], number(&stored["raw"]) + number(&passing["raw"]));
    for end in ["estimate", "high"] {
        assert_near(&both["residual"][end], number(&stored["residual"][end]) + number(&passing["residual"][end]));
    }
    assert!(both["left_out"] == stored["left_out"] && both["by_tensor"][2]["live_share"] == 1.0);
    // Samples of either kind weight the buffers by their live shares.
    let exact = number(&passing["residual"]["estimate"]);
    for size in ["--count 300", "--precision 30%"] {
        let residual = &fit(&format!("/Relu_[23]* --target buffer --these-inputs {size}"))["residual"];
        assert!(number(&residual["low"]) <= exact * 1.000_001 && exact <= number(&residual["high"]) * 1.000_001);
        assert!(number(&residual["high"]) < 1.5 * exact, "{residual}");
    }
}

#[test]
fn buffers_take_a_number_format_and_a_sweep() {
    let flags = "--limit 4 --target buffer --tensors /Relu_3* --activation-format f16";
    assert_eq!(
        on_digits("run", &format!("{flags} --fault flip --count 50 --verify 50")).json()["total"]["population"],
        84 * 16
    );
    assert_eq!(
        on_digits("sweep", &format!("{flags} --ber 0.01 --repeat 2")).json()["curves"][0]["exposed_bits"],
        84 * 16
    );
}

#[test]
fn the_steps_inside_an_integer_operator_are_no_buffers_and_an_integer_state_is_refused() {
    let (folder, zipped) = (tempdir().unwrap(), include_bytes!("../../fixtures/tflite/operators.zip"));
    zip::ZipArchive::new(std::io::Cursor::new(zipped)).unwrap().extract(&folder).unwrap();
    let model = |name: &str| {
        let path = folder.path().join(format!("{name}.tflite"));
        std::fs::rename(folder.path().join(format!("{name}-int8")), &path).map(|()| path).unwrap()
    };
    for name in ["SOFTMAX", "L2_NORMALIZATION", "RESIZE_BILINEAR"] {
        assert_eq!(buffers(model(name)), [("t0".into(), 1.0)], "{name}");
    }
    assert!(buffers(model("UNIDIRECTIONAL_SEQUENCE_LSTM")).is_empty());
    let data = folder.path().join("data.csv");
    std::fs::write(&data, ["0.5"; 20].join(",")).unwrap();
    let mut command = bitstorm("run --target stored+buffer --task values --model".split(' '));
    command.arg(model("SVDF")).arg("--data").arg(data).is_refused(2, &["LSTM or SVDF"]);
}
