//! `--precision`, `--time`, `--inputs-per-fault` and `--estimate`.

use std::collections::HashSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::support::{Run, bitstorm, findings, on_digits, read, rows, summary};

fn run(flags: &str) -> Command {
    on_digits("run", &format!("--limit 4 --tensors fc2.weight,fc3.weight {flags}"))
}

fn unsafe_rate(outcomes: &Value) -> [f64; 3] {
    ["low", "estimate", "high"].map(|key| outcomes["rates"]["unsafe"][key].as_f64().unwrap())
}

#[track_caller]
fn assert_precise(outcomes: &Value, truth: &Value, precision: f64) {
    let ([low, estimate, high], truth) = (unsafe_rate(outcomes), unsafe_rate(truth)[1]);
    assert!(
        low <= truth && truth <= high && f64::max(high - estimate, estimate - low) <= precision * estimate,
        "{outcomes}"
    );
}

#[test]
fn a_precision_is_reached_with_far_fewer_faults_than_a_plain_sample_needs() {
    let folder = tempdir().unwrap();
    let (found, truth) = (run("--precision 10% --verify 6").out(&folder).json(), run("--exhaustive").json());
    assert_precise(&found["total"], &truth["total"], 0.1);
    assert_eq!(
        [&found["complete"], &found["rounds"]["stopped_by"], &found["verify"]["passed"]],
        [&json!(true), &json!("precision"), &json!(true)]
    );
    let (faults, rate) = (found["total"]["faults"].as_f64().unwrap(), unsafe_rate(&truth["total"])[1]);
    assert!(
        faults < 0.5 * 1.96 * 1.96 / (0.01 * rate) && found["planned_faults"] == found["total"]["faults"],
        "{faults}"
    );
    let listed = read(folder.path().join("faults.csv"));
    assert_eq!(listed.lines().skip(1).collect::<HashSet<_>>().len() as f64, faults);

    let each = run("--precision 20% --per tensor").json();
    (0..2).for_each(|tensor| assert_precise(&each["by_tensor"][tensor], &truth["by_tensor"][tensor], 0.2));
}

#[test]
fn rounds_resume_to_the_same_faults_and_refuse_shards() {
    let (folder, merged) = (tempdir().unwrap(), tempdir().unwrap());
    run("--precision 20%").out(&folder).exits(0);
    let (expected, path) = (findings(&folder), folder.path().join("journal.bin"));
    for tenths in [1, 6] {
        let journal = fs::read(&path).unwrap();
        fs::write(&path, &journal[..journal.len() * tenths / 10]).unwrap();
        run("--precision 20%").out(&folder).exits(0);
        assert!(findings(&folder) == expected);
    }
    assert!(run("--precision 20%").out(&folder).exits(0).err.contains("finished"));
    bitstorm(["merge"]).arg(folder.path()).out(&merged).exits(0);
    assert!(findings(&merged) == expected);
    run("--precision 20% --shard 0/2").out(&merged).is_refused(2, &["--shard", "each round"]);
}

#[test]
fn a_time_ends_in_a_complete_result_or_in_the_whole_population() {
    let timed = on_digits("run", "--limit 1 --device cpu --time 3s").json();
    assert_eq!([&timed["complete"], &timed["rounds"]["stopped_by"]], [&json!(true), &json!("time")]);
    assert!(unsafe_rate(&timed["total"])[2] < 1.0);
    let small = |flags: &str| on_digits("run", &format!("--limit 2 --tensors fc3.bias --device cpu {flags}")).json();
    let (all, truth) = (small("--time 10m"), small("--exhaustive"));
    assert_eq!(
        (&all["rounds"]["stopped_by"], &all["total"]["unsafe"]),
        (&json!("population"), &truth["total"]["unsafe"])
    );
    assert!(unsafe_rate(&all["total"]).iter().all(|end| (end - unsafe_rate(&truth["total"])[1]).abs() < 1e-12));
}

#[test]
fn what_cannot_be_met_is_refused_before_any_work() {
    let folder = tempdir().unwrap();
    for (flags, words) in [
        ("--precision 0", "above 0"),
        ("--precision 10% --count 5", "cannot be used with"),
        ("--time 10m --exhaustive", "cannot be used with"),
        ("--time 10", "unit"),
        ("--time 1ms", "too short"),
        ("--estimate", "--dry-run"),
        ("--inputs-per-fault 0", "above 0"),
    ] {
        run(flags).out(&folder).is_refused(2, &[words]);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn each_fault_meets_a_group_of_inputs_and_the_rate_holds_for_all() {
    let folder = tempdir().unwrap();
    let run =
        |flags: &str| on_digits("run", &format!("--limit 11 --tensors fc3.bias --fault flip --exhaustive {flags}"));
    let (found, truth) = (run("--inputs-per-fault 3 --verify 4").out(&folder).json(), run("").json());
    let ([low, _, high], truth) = (unsafe_rate(&found["total"]), unsafe_rate(&truth["total"])[1]);
    assert!(low < truth && truth < high, "even a census of faults is no census of trials");
    assert!(rows(&read(folder.path().join("faults.csv"))).iter().all(|row| row["trials"] == 3));
    // Each input is expected to have 320 x 3 / 11 = 87 trials.
    assert!(
        found["by_input"]
            .as_array()
            .unwrap()
            .iter()
            .all(|input| (55..120).contains(&input["trials"].as_u64().unwrap()))
    );
    assert_eq!(run("--inputs-per-fault 3 --device cpu").json()["total"]["unsafe"], found["total"]["unsafe"]);

    let flags = "--limit 11 --tensors fc3.bias --fault flip --inputs-per-fault 3 --precision 40% --device cpu";
    let [low, _, high] = unsafe_rate(&on_digits("run", flags).json()["total"]);
    assert!(low < truth && truth < high);
}

#[test]
fn an_input_seed_decides_the_inputs_alone() {
    let inputs = |flags: &str| {
        let found = on_digits("run", &format!("--sample 3 --count 1 --dry-run {flags}")).json();
        found["by_input"].as_array().unwrap().iter().map(|input| input["input"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(inputs("--seed 1 --input-seed 7"), inputs("--seed 7"));
    assert_ne!(inputs("--seed 1"), inputs("--seed 7"));
}

#[test]
fn a_dry_run_can_be_timed() {
    let plan = run("--dry-run --estimate").json();
    assert!(plan["estimated_seconds"].as_f64().unwrap() > 0.0 && plan["total"]["trials"] == 0);
    assert!(run("--dry-run").json().get("estimated_seconds").is_none());
}

#[test]
fn the_flat_tables_hold_the_summarys_breakdowns() {
    let folder = tempdir().unwrap();
    run("--count 300 --bits 29-30").out(&folder).exits(0);
    for (file, key) in [("tensors.csv", "by_tensor"), ("bits.csv", "by_bit")] {
        let (table, parts) = (rows(&read(folder.path().join(file))), summary(&folder)[key].clone());
        assert_eq!(table.len(), parts.as_array().unwrap().len());
        for (row, part) in table.iter().zip(parts.as_array().unwrap()) {
            assert!(["tensor", "bit", "faults", "unsafe"].iter().all(|key| row[key] == part[key]));
            assert_eq!(
                [&row["unsafe_rate"], &row["unsafe_high"]],
                ["estimate", "high"].map(|end| &part["rates"]["unsafe"][end])
            );
        }
    }
}
