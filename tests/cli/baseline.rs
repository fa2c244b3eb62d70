//! `--baseline`, and two campaigns in one report.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::support::{Run, bitstorm, on_digits, read, rows, summary, test_data};

/// A dense classifier of 16 inputs and 4 classes. With an `outlier`, one weight that no input uses is that large.
fn model(folder: &Path, name: &str, outlier: Option<f32>) {
    let cfg = "[net]\nwidth=4\nheight=4\nchannels=1\n[connected]\noutput=4\nactivation=linear\n[softmax]\n";
    let mut weights: Vec<f32> = (0..64).map(|index| (index * 37 % 23 - 11) as f32 / 60.0).collect();
    weights[0] = outlier.unwrap_or(weights[0]);
    let header = [0_u32, 2, 0, 0, 0].into_iter().flat_map(u32::to_le_bytes);
    let numbers = [0.0_f32; 4].into_iter().chain(weights).flat_map(f32::to_le_bytes);
    fs::write(folder.join(format!("{name}.cfg")), cfg).unwrap();
    fs::write(folder.join(format!("{name}.weights")), header.chain(numbers).collect::<Vec<u8>>()).unwrap();
}

fn project() -> TempDir {
    let folder = tempdir().unwrap();
    let input = |row: usize| (0..16).map(|at| (at * (row + 2) % 7).to_string()).collect::<Vec<_>>().join(",") + "\n";
    fs::write(folder.path().join("inputs.csv"), (0..4).map(input).collect::<String>()).unwrap();
    model(folder.path(), "sound", None);
    model(folder.path(), "coarse", Some(2.0));
    folder
}

fn run(folder: &TempDir, model: &str, flags: &str) -> Command {
    let line = format!(
        "run --model {model}.cfg --data inputs.csv --scale 0.2 --format int8 --fault flip --device cpu {flags}"
    );
    let mut command = bitstorm(line.split_whitespace());
    command.current_dir(folder);
    command
}

#[test]
fn a_model_passes_against_itself_and_fails_once_an_outlier_has_coarsened_its_step() {
    let folder = project();
    run(&folder, "sound", "--count 300 --out base").exits(0);
    let same = &run(&folder, "sound", "--count 300 --baseline base").json()["baseline"];
    assert_eq!(
        [&same["passed"], &same["paired"], &same["worse"], &same["ratio"]["estimate"]],
        [&json!(true), &json!(true), &json!(0), &json!(1.0)]
    );

    let printed = run(&folder, "coarse", "--count 300 --baseline base --out new").exits(3).out;
    assert!(
        printed.starts_with("Gate --baseline base FAILED") && printed.contains("faults that got worse"),
        "{printed}"
    );
    let found = &summary(folder.path().join("new"))["baseline"];
    let [old, new, worse] =
        ["base/faults.csv", "new/faults.csv", "new/regressions.csv"].map(|name| rows(&read(folder.path().join(name))));
    let expected = old.iter().zip(&new).filter(|(old, new)| new["unsafe"].as_u64() > old["unsafe"].as_u64()).count();
    assert!(
        found["ratio"]["low"].as_f64() > Some(1.1) && found["worse"] == expected && worse.len() == expected,
        "{found}"
    );
    run(&folder, "coarse", "--count 300 --baseline base --out new --max-regression 10000%").exits(0);

    bitstorm(["report", "base", "new"]).current_dir(&folder).exits(0);
    let page = read(folder.path().join("comparison/report.html"));
    assert!(page.contains("times that of base") && page.contains("which is worse. Paired fault by fault"), "{page}");
}

#[test]
fn other_seeds_are_compared_unpaired_and_rarely_raise_a_false_alarm() {
    let folder = project();
    let mut alarms = 0;
    for seed in 0..40 {
        run(&folder, "sound", &format!("--count 100 --out base --overwrite --seed {}", 2 * seed)).exits(0);
        let flags = format!("--count 100 --baseline base --max-regression 0 --seed {}", 2 * seed + 1);
        let output = run(&folder, "sound", &flags).output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout)
                .replace('\n', " ")
                .contains("unpaired, since they ran different faults")
        );
        alarms += usize::from(output.status.code() == Some(3));
    }
    // At most 2.5% of seeds may fail the gate. At that rate, four or more of 40 has a probability below 2%.
    assert!(alarms <= 3, "{alarms}");
}

#[test]
fn a_baseline_without_an_unsafe_trial_goes_by_the_difference() {
    let folder = project();
    assert_eq!(run(&folder, "sound", "--bits 0-2 --exhaustive --out base").json()["total"]["unsafe"], 0);
    assert!(
        run(&folder, "sound", "--bits 0-2 --exhaustive --baseline base").json()["baseline"]["ratio"]["estimate"]
            .is_null()
    );
    run(&folder, "coarse", "--bits 0-2 --exhaustive --baseline base").exits(3);

    run(&folder, "sound", "--bits 0-2 --count 100 --out sample").exits(0);
    let other_faults = "--bits 0-2 --count 100 --seed 1 --baseline sample";
    run(&folder, "sound", other_faults).exits(4);
    run(&folder, "sound", &format!("{other_faults} --max-unsafe 10% --these-inputs")).exits(0);
    run(&folder, "sound", "--bits 0-2 --exhaustive --baseline sample").exits(0);
}

#[test]
fn a_sample_that_cannot_tell_is_undecided_and_names_a_count_that_can() {
    let folder = project();
    run(&folder, "sound", "--count 6 --out base").exits(0);
    let err = run(&folder, "coarse", "--count 6 --baseline base --out new").exits(4).err;
    let found = summary(folder.path().join("new"));
    assert!(
        found["baseline"]["decided"] == false
            && found["baseline"]["passed"] == false
            && found["gate"]["passed"] == false
    );
    let count = &found["baseline"]["count_needed"];
    assert!(err.contains(&format!("--count {count}")), "{err}");
    run(&folder, "coarse", "--count 6 --baseline base --max-unsafe 50%").exits(3);
    run(&folder, "sound", &format!("--count {count} --out base --overwrite")).exits(0);
    run(&folder, "coarse", &format!("--count {count} --baseline base")).exits(3);
}

#[test]
fn campaigns_that_measure_different_things_are_not_compared() {
    let folder = project();
    run(&folder, "sound", "--count 20 --out base").exits(0);
    for (flags, words) in [
        ("--limit 3", "their inputs"),
        ("--mean 0.5", "--mean"),
        ("--burst 2", "--burst"),
        ("--target weight+bias", "--target"),
        ("--tensors 0.weight", "--tensors"),
        ("--bits 7", "--bits"),
        ("--task values", "their tasks"),
        ("--safe-within 1%", "--safe-within"),
    ] {
        run(&folder, "sound", &format!("--count 20 --baseline base --out new {flags}")).is_refused(2, &[words]);
    }
    assert!(!folder.path().join("new").exists());
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn a_model_that_is_half_as_bad_again_never_passes() {
    let (base, softer) = (tempdir().unwrap(), test_data("to-mend/lenet5-softer.onnx"));
    for (count, seed) in [(100, 0), (100, 1), (1000, 2), (1000, 3), (20_000, 4)] {
        let flags =
            format!("run --data models/digits-images.idx.gz --limit 100 --format int8 --count {count} --seed {seed}");
        bitstorm(flags.split(' ')).args(["--model", "models/lenet5.onnx", "--overwrite"]).out(&base).exits(0);
        let mut command = bitstorm(flags.split(' '));
        let status = command.arg("--model").arg(&softer).arg("--baseline").arg(base.path()).output().unwrap().status;
        assert!(matches!(status.code(), Some(3 | 4)), "{count}: {status}");
    }
}

#[test]
fn a_folder_without_a_finished_campaign_is_no_baseline() {
    let (folder, out) = (tempdir().unwrap(), tempdir().unwrap());
    let refused =
        |words: &str| on_digits("run", "--exhaustive --baseline").arg(folder.path()).out(&out).is_refused(1, &[words]);
    refused("no summary.json");
    on_digits("run", "--limit 1 --count 4 --device cpu --shard 0/2").out(&folder).exits(0);
    refused("not finished");
    on_digits("sweep", "--limit 1 --ber 0 --repeat 1 --device cpu --overwrite").out(&folder).exits(0);
    refused("no campaign of single faults");
    assert_eq!(fs::read_dir(&out).unwrap().count(), 0);
}
