//! Real networks against what other software computed for them.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Run, bitstorm, read, rows, test_data};

const DIGITS: &str = "mnist/t10k-images-idx3-ubyte.gz";
const CIFAR: &str = "--mean 0.4914,0.4822,0.4465 --std 0.2023,0.1994,0.2010";

fn on_test_data(name: &str, model: &str, data: &str, flags: &str) -> Command {
    let mut command = bitstorm([name].into_iter().chain(flags.split_whitespace()));
    command.arg("--model").arg(test_data("data").join(model)).arg("--data").arg(test_data("data").join(data));
    if flags.contains("--device native") {
        command.without_drivers();
    }
    command
}

/// The results of the faults in `list`, each beside its row of the list.
fn run_list(mut command: Command, list: &Path) -> Vec<[Value; 2]> {
    let folder = TempDir::new().unwrap();
    command.arg("--fault-list").arg(list).out(folder.path()).exits(0);
    let sorted = |mut rows: Vec<Value>| {
        rows.sort_by_cached_key(|row| {
            ["tensor", "index", "bit", "fault", "burst"].map(|column| row[column].to_string())
        });
        rows
    };
    let [ours, theirs] = [&folder.path().join("faults.csv"), list].map(|path| sorted(rows(&read(path))));
    assert_eq!(ours.len(), theirs.len());
    ours.into_iter().zip(theirs).map(Into::into).collect()
}

/// Compares a run with a case file from PyTorch. Overflow and the last bit of a score depend on the order of summation,
/// so the counters that they decide get more room than Unsafe does.
pub fn assert_agrees_with(case: &str, list: &Path, command: Command) {
    let pairs = run_list(command, list);
    let count = |row: &Value, column: &str| row[column].as_f64().unwrap();
    let total = |side: usize, column| pairs.iter().map(|pair| count(&pair[side], column)).sum::<f64>();
    let apart = |column| pairs.iter().map(|[a, b]| (count(a, column) - count(b, column)).abs()).sum::<f64>();
    assert_eq!(apart("trials"), 0.0, "{case}");
    assert!(pairs[0][1].get("not_reached").is_none() || apart("not_reached") == 0.0, "{case}: not_reached");
    // onnxruntime's own integer and float paths differ by up to 2% on the quantised cases.
    let unsafe_share = if case.contains("-q") { 0.05 } else { 0.01 };
    for (column, share) in [("unsafe", unsafe_share), ("top1_changed", 0.05), ("non_finite", 0.05)] {
        let (apart, allowed) = (apart(column), 2.0 + share * total(1, "unsafe"));
        println!("{case}: {column} differs in {apart} trials, and may in {allowed:.0}");
        assert!(apart <= allowed, "{case}: {column}");
    }
    for column in ["detected", "unsafe_undetected"].into_iter().filter(|&column| pairs[0][1].get(column).is_some()) {
        let (apart, allowed) = (apart(column), 2.0 + 0.01 * total(1, column));
        println!("{case}: {column} differs in {apart} trials, and may in {allowed:.0}");
        assert!(apart <= allowed, "{case}: {column}");
    }
    let masked = (total(0, "masked") - total(1, "masked")).abs() / total(1, "trials");
    println!("{case}: masked differs by {masked:.4} of the trials");
    assert!(masked <= 0.1, "{case}: masked");
}

fn assert_agrees(case: &str, command: Command) {
    assert_agrees_with(case, &test_data(&format!("cases/{case}.csv")), command);
}

fn assert_bursts_and_clipping_agree(device: &str) {
    for (case, flags) in [("digits-bursts", ""), ("digits-clipped", "--protect clip+range-check")] {
        let flags = format!("--limit 100 --device {device} {flags}");
        assert_agrees(case, on_test_data("run", "quantised/digits-float.onnx", DIGITS, &flags));
    }
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn bursts_and_clipping_agree_on_every_engine_and_profile() {
    let profiles = ["hardware", "software", "textures"].map(|profile| format!("0 --kernels {profile}"));
    ["cpu", "native"].into_iter().chain(profiles.iter().map(String::as_str)).for_each(assert_bursts_and_clipping_agree);
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn faults_in_a_systolic_array_agree_on_every_engine_and_profile() {
    let profiles = ["hardware", "software", "textures"].map(|profile| format!("0 --kernels {profile}"));
    for device in ["cpu", "native"].into_iter().chain(profiles.iter().map(String::as_str)) {
        for (model, array) in [("digits-qdq", "8x6"), ("digits-float", "5x7 --sum-order channels-last")] {
            for dataflow in ["weight-stationary", "output-stationary"] {
                let flags = format!("--limit 24 --device {device} --systolic {array} --dataflow {dataflow}");
                let command = on_test_data("run", &format!("quantised/{model}.onnx"), DIGITS, &flags);
                assert_agrees(&format!("{model}-{dataflow}"), command);
            }
        }
    }
}

fn assert_all_cases_agree(device: &str) {
    let lenet = ["f32", "f16", "bf16", "fixed32.16", "fixed18.16", "fixed16.8", "fixed10.8", "fixed6.4"];
    let models = [
        (
            "zoo-mnist",
            "onnx/mnist-8.onnx",
            DIGITS,
            "--limit 100",
            &["f32", "fixed10.8", "int8", "int4", "fp8-e4m3", "fp8-e5m2"][..],
        ),
        ("resnet20", "resnet20/resnet20.onnx", "cifar10/images.npy", &format!("--limit 32 {CIFAR}"), &["f32"]),
        ("lenet", "lenet/lenet.cfg", DIGITS, "--limit 37", &lenet),
    ];
    for (name, model, data, flags, formats) in models {
        for format in formats {
            let flags = format!("{flags} --format {format} --device {device}");
            assert_agrees(&format!("{name}-{format}"), on_test_data("run", model, data, &flags));
        }
    }
    let as_stored = [
        ("digits-qdq", "quantised/digits-qdq.onnx", DIGITS, "--limit 100"),
        ("digits-qoperator", "quantised/digits-qoperator.onnx", DIGITS, "--limit 100"),
        ("resnet20-qdq", "quantised/resnet20-qdq.onnx", "cifar10/images.npy", &format!("--limit 32 {CIFAR}")),
        ("vit-f32", "transformers/vit.onnx", DIGITS, "--limit 32"),
        ("bert-f32", "transformers/bert.onnx", "transformers/bert-inputs.npz", ""),
        ("unet-f32", "segmentation/unet.onnx", DIGITS, "--limit 24 --task segmentation"),
    ];
    for (case, model, data, flags) in as_stored {
        assert_agrees(case, on_test_data("run", model, data, &format!("{flags} --device {device}")));
    }
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn every_case_file_agrees_on_the_reference_engine() {
    assert_all_cases_agree("cpu");
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn every_case_file_agrees_on_an_adapter() {
    assert_all_cases_agree("0");
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn every_case_file_agrees_on_the_native_engine_with_no_driver() {
    assert_all_cases_agree("native");
}

/// The detections on the two photos, by input, class and falling confidence.
fn detections(model: &str, flags: &str) -> Vec<Value> {
    let mut found = rows(&on_test_data("predict", model, "photos-416", flags).exits(0).out);
    found.sort_by_key(|row| ["input", "class"].map(|column| row[column].as_u64()));
    found
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn tiny_yolo_finds_what_opencv_finds_on_every_engine() {
    let expected = rows(&read(test_data("cases/yolov3-tiny-detections.csv")));
    for device in ["cpu", "native", "0"] {
        let found = detections("yolov3-tiny/yolov3-tiny.cfg", &format!("--device {device}"));
        assert_eq!(found.len(), expected.len(), "{device}: {found:?}");
        for (ours, theirs) in found.iter().zip(&expected) {
            let near = |(column, value): (&String, &Value)| {
                (ours[column].as_f64().unwrap() - value.as_f64().unwrap()).abs() <= 0.01
            };
            assert!(theirs.as_object().unwrap().iter().all(near), "{device}: {ours} is not {theirs}");
        }
    }
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn the_small_detectors_find_the_dog() {
    const DOG: u64 = 16;
    let yolox = "--head yolox --scale 1 --channels bgr";
    for (model, flags) in [("yolo-fastest/yolo-fastest-1.1.cfg", ""), ("onnx/yolox-nano.onnx", yolox)] {
        let found = detections(model, &format!("{flags} --limit 1 --device cpu"));
        let dog = found.iter().find(|row| row["class"] == DOG).unwrap_or_else(|| panic!("{model}: {found:?}"));
        for (column, expected) in [("x", 0.3), ("y", 0.65), ("w", 0.3), ("h", 0.53)] {
            assert!((dog[column].as_f64().unwrap() - expected).abs() < 0.08, "{model}: {dog}");
        }
    }
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn three_exports_of_resnet20_give_the_same_classes() {
    let flags = format!("--limit 50 --device cpu {CIFAR}");
    let [plain, dynamo, folded] = ["", "-dynamo", "-folded"].map(|export| {
        let model = format!("resnet20/resnet20{export}.onnx");
        let printed = on_test_data("predict", &model, "cifar10/images.npy", &flags).exits(0);
        Vec::from_iter(rows(&printed.out).iter().map(|row| row["prediction"].as_u64().unwrap()))
    });
    // CIFAR-10's first test images show a cat, two ships, and after a plane, two frogs.
    assert_eq!([plain[0], plain[1], plain[2], plain[4], plain[5]], [3, 8, 8, 6, 6]);
    assert_eq!([&dynamo, &folded], [&plain; 2]);
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn campaigns_on_deployed_networks_pass_verification() {
    let models = [
        ("onnx/mlperf-resnet8-cifar10.onnx", "cifar10/images.npy", "--scale 1 --count 60"),
        ("resnet20/resnet20-dynamo.onnx", "cifar10/images.npy", &format!("{CIFAR} --target parameters --count 60")),
        ("onnx/st-mobilenetv2-035-128.onnx", "photos", "--mean 0.5,0.5,0.5 --std 0.5,0.5,0.5 --count 40"),
        ("yolo-fastest/yolo-fastest-1.1.cfg", "photos", "--count 20"),
    ];
    for (model, data, flags) in models {
        for device in ["0", "native"] {
            let flags = format!("{flags} --limit 4 --fault flip --bits 26-30 --verify 60 --device {device}");
            let verify = &on_test_data("run", model, data, &flags).json()["verify"];
            assert!(verify["passed"] == true && verify["reference_unsafe"].as_u64() > Some(4), "{flags}: {verify}");
        }
    }
}
