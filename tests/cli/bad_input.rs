//! Settings and files that are wrong get one message, which names the cause, and nothing is lost.

use std::fs;

use tempfile::tempdir;

use crate::support::{Run, bitstorm, on_digits, read};

#[test]
fn a_wrong_setting_is_refused_with_the_valid_choices() {
    for (flags, words) in [
        ("--format fp8", "bf16"),
        ("--format fixed40.8", "32"),
        ("--format uint8", "fixedW.F"),
        ("--activation-format int8-channel", "f32, f16"),
        ("--bits 32", "0-31"),
        ("--format int8 --bits 8", "0-7"),
        ("--target wieght", "weight, bias"),
        ("--target norm", "it has weight, bias, activation, input"),
        ("--target leaf", "it has weight"),
        ("--tensors conv9*", "conv1.weight"),
        ("--count 0", "above 0"),
        ("--count 4000000", "3934080"),
        ("--count 5 --exhaustive", "cannot be used with"),
        ("--margin 0", "above 0"),
        ("--confidence 95", "ambiguous"),
        ("--std 1,nan", "finite"),
        ("--vote majority", "forests"),
        ("--shard 3/3", "0 to N - 1"),
        ("--shard 0/2", "--out"),
        ("--device tpu", "software"),
    ] {
        on_digits("run", &format!("--dry-run --limit 1 {flags}")).is_refused(2, &[words]);
    }
}

#[test]
fn a_wrong_file_is_named_and_leaves_no_folder() {
    let folder = tempdir().unwrap();
    let [out, cut, list] = ["out", "cut.onnx", "list.csv"].map(|name| folder.path().join(name));
    fs::write(&cut, &fs::read("models/lenet5.onnx").unwrap()[..100_000]).unwrap();
    fs::write(&list, "tensor,index,bit,fault\nconv1.weight,0,0,sa0\nconv1.weight,150,0,sa0\n").unwrap();
    let run = |model: &str, data: &str| bitstorm(["run", "--device", "cpu", "--model", model, "--data", data]);
    run(cut.to_str().unwrap(), "models/digits-images.idx.gz").out(&out).is_refused(1, &["cut.onnx"]);
    run("absent.onnx", "models/digits-images.idx.gz").out(&out).is_refused(1, &["absent.onnx"]);
    run("models/lenet5.onnx", "models/digits-labels.idx.gz").out(&out).is_refused(1, &["digits-labels.idx.gz"]);
    on_digits("run", "--device cpu --fault-list").arg(&list).out(&out).is_refused(1, &["list.csv: line 3", "outside"]);
    assert!(!out.exists());
}

#[test]
fn a_golden_run_that_is_not_finite_is_refused_and_loses_nothing() {
    let folder = tempdir().unwrap();
    let run = |flags: &str| on_digits("run", &format!("--device cpu --limit 1 --count 5 {flags}"));
    let overflow = "--scale 1 --std 1e-36 --overwrite";
    run(overflow).out(&folder).is_refused(1, &["finite"]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    let first = run("").out(&folder).json();
    run(overflow).out(&folder).is_refused(1, &["finite"]);
    assert_eq!(run("").out(&folder).json(), first);
}

#[test]
fn a_folder_that_cannot_be_written_is_refused_before_the_work() {
    on_digits("run", "--device cpu --exhaustive --out Cargo.toml").is_refused(1, &["Cargo.toml", "folder"]);
    on_digits("run", "--device cpu --exhaustive --out Cargo.toml/out").is_refused(1, &["Cargo.toml/out", "written"]);
}

#[test]
fn results_without_a_journal_are_not_overwritten_unasked() {
    let folder = tempdir().unwrap();
    let [faults, notes] = ["faults.csv", "notes.txt"].map(|name| folder.path().join(name));
    [&faults, &notes].iter().for_each(|path| fs::write(path, "mine").unwrap());
    on_digits("run", "--device cpu --limit 1 --count 5").out(&folder).is_refused(1, &["faults.csv", "--overwrite"]);
    assert_eq!(read(&faults), "mine");
    on_digits("run", "--device cpu --limit 1 --count 5 --overwrite").out(&folder).exits(0);
    assert!(read(&faults).starts_with("tensor,") && read(&notes) == "mine");
}
