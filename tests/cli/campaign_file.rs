//! Tests of campaign files.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::support::{Run, bitstorm, on_digits, read, summary};

const FILES: &str = "model = \"net.onnx\"\ndata = \"digits.gz\"\n";

/// A folder with the demo's model and digits, and a campaign file of `text`.
fn project(text: &str) -> TempDir {
    let folder = tempdir().unwrap();
    fs::copy("models/lenet5.onnx", folder.path().join("net.onnx")).unwrap();
    fs::copy("models/digits-images.idx.gz", folder.path().join("digits.gz")).unwrap();
    fs::write(folder.path().join("campaign.toml"), text).unwrap();
    folder
}

fn run(folder: impl AsRef<Path>, flags: &str) -> Command {
    let mut command = bitstorm(["run"]);
    command.arg(folder.as_ref().join("campaign.toml")).args(flags.split_whitespace());
    command
}

#[test]
fn paths_are_relative_to_the_file_and_flags_override_it() {
    let folder =
        project(&format!("{FILES}device = 'cpu'\nlimit = 2\nexhaustive = true\nmean = [0.5]\nout = 'results'\n"));
    let found = run(&folder, "--limit 1 --count 7 --mean 0.1").json();
    assert_eq!((&found["inputs"], &found["total"]["faults"]), (&json!(1), &json!(7)));
    assert_eq!(found["campaign"]["mean"], json!([0.1]));
    assert_eq!(summary(folder.path().join("results")), found);
}

#[test]
fn an_untidy_file_means_the_same_as_the_flags() {
    let keys = "# A comment\n\n  Limit=3   # inputs\nactivation_format = \"f16\"\ncount = 1_000\nbits = [3, \"10-15\"]\n\
                safe-within = \"2 %\"\ntensors = \"conv*,fc3.weight\"\nexhaustive = false\nscale = \"1/128\"\n";
    let folder = project(&format!("\u{feff}{FILES}{keys}").replace('\n', "\r\n"));
    let flags = "--dry-run --limit 3 --activation-format f16 --count 1000 --bits 3,10-15 --safe-within 0.02 \
                 --tensors conv*,fc3.weight --scale 0.0078125";
    let [from_file, from_flags] = [run(&folder, "--dry-run"), on_digits("run", flags)].map(|mut command| {
        let mut plan = command.json();
        plan["campaign"].as_object_mut().unwrap().retain(|key, _| key != "model" && key != "data");
        plan
    });
    assert_eq!(from_file, from_flags);
}

#[test]
fn a_mistake_gets_its_line() {
    for (line, words) in [
        ("margni = 0.01", "did you mean `margin`"),
        ("colour = 'red'", "unknown key `colour`"),
        ("format = 'fp8'", "bf16"),
        ("exhaustive = 'yes'", "true or false"),
        ("max-unsafe = 5", "ambiguous"),
        ("limit = 0.5", "whole number"),
        ("limit = ", ""),
        ("model = 'twice.onnx'", "duplicate"),
        ("labels = \"C:\\data\\labels.csv\"", "single quotes"),
        ("[faults]", "unknown key"),
    ] {
        let folder = project(&format!("{FILES}\n{line}\n"));
        run(&folder, "").is_refused(2, &["campaign.toml: line 4: ", words]);
    }
    let folder = project(&format!("{FILES}count = 5\nexhaustive = true\n"));
    run(&folder, "").is_refused(2, &["line 4", "--count"]);
    run("absent", "").is_refused(1, &["campaign.toml"]);
}

#[test]
fn a_result_folder_holds_the_file_that_repeats_it() {
    let (first, second) = (tempdir().unwrap(), tempdir().unwrap());
    let flags = "--device cpu --sample 2 --seed 18446744073709551615 --mean -0.1 --std 0.9 --format bf16 --fault flip \
                 --tensors fc3.bias,conv1.weight --bits 7-15 --per bit --margin 30% --safe-within 150% --max-unsafe 100%";
    let expected = on_digits("run", flags).out(&first).json();
    let found = run(&first, "").current_dir(&second).out(&second).json();
    assert_eq!((&found["campaign"], &found["by_bit"]), (&expected["campaign"], &expected["by_bit"]));
    assert_eq!(read(second.path().join("faults.csv")), read(first.path().join("faults.csv")));
}

#[test]
fn a_users_own_file_in_the_result_folder_is_kept() {
    let text = format!("{FILES}device = 'cpu'\nlimit = 1\ncount = 5\nout = '.'\n");
    let folder = project(&text);
    run(&folder, "--overwrite --count 6").exits(0);
    assert_eq!(read(folder.path().join("campaign.toml")), text);
    assert!(read(folder.path().join("campaign-as-run.toml")).contains("count = 6"));
}

#[test]
fn no_truncated_file_causes_a_panic() {
    let text = format!("{FILES}limit = 1\nmean = [0.5]\n");
    let folder = project(&text);
    for length in 0..text.len() {
        fs::write(folder.path().join("campaign.toml"), &text[..length]).unwrap();
        let status = run(&folder, "--dry-run").output().unwrap().status.code();
        assert!(matches!(status, Some(0 | 2)), "{:?} gave {status:?}", &text[..length]);
    }
}
