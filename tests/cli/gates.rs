//! `--max-unsafe` and `--min-accuracy`.

use std::fs;
use std::process::Command;

use serde_json::json;
use tempfile::tempdir;

use crate::support::{Run, bitstorm, on_digits, summary};

fn run(flags: &str) -> Command {
    on_digits("run", &format!("--device cpu --tensors fc3.weight {flags}"))
}

#[test]
fn the_upper_end_of_the_interval_decides() {
    let folder = tempdir().unwrap();
    let sample = "--limit 1 --count 500 --bits 30 --these-inputs";
    let rate = run(sample).out(&folder).json()["total"]["rates"]["unsafe"].clone();
    let [estimate, high] = ["estimate", "high"].map(|key| rate[key].as_f64().unwrap());
    let between = estimate.midpoint(high);
    run(&format!("{sample} --max-unsafe {between}")).out(&folder).exits(3);
    let failed = json!({"passed": false, "max_unsafe": {"limit": between, "value": high, "passed": false}});
    assert_eq!((&summary(&folder)["gate"], &summary(&folder)["complete"]), (&failed, &json!(true)));
    assert_eq!(run(&format!("{sample} --max-unsafe {high}")).out(&folder).json()["gate"]["passed"], true);
}

#[test]
fn a_fault_list_is_held_to_its_plain_rate() {
    let folder = tempdir().unwrap();
    let list = folder.path().join("list.csv");
    fs::write(&list, "tensor,index,bit,fault\nfc3.bias,2,30,flip\nfc3.bias,2,0,flip\n").unwrap();
    let gate = |limit: &str| on_digits("run", &format!("--device cpu --limit 1 --max-unsafe {limit} --fault-list"));
    gate("50%").arg(&list).exits(0);
    gate("49%").arg(&list).exits(3);
}

#[test]
fn golden_accuracy_is_gated_too() {
    let labelled = "--limit 40 --count 1 --labels models/digits-labels.idx.gz --min-accuracy 90%";
    run(labelled).exits(0);
    assert!(run(&format!("{labelled} --scale 1e-5")).exits(3).out.contains("--min-accuracy 90.00% FAILED"));
    run("--min-accuracy 90%").is_refused(2, &["labels"]);
    run("--min-accuracy 90").is_refused(2, &["ambiguous", "90%"]);
}

#[test]
fn a_gate_that_the_sample_could_never_pass_is_refused_with_the_size_it_needs() {
    // With no failure the interval ends at 1 - 0.025^(1 / n): 736 faults, or a few less of these 53,760.
    run("--count 100 --max-unsafe 0.5%").is_refused(2, &["never pass", "--count 733"]);
    run("--count 732 --max-unsafe 0.5% --dry-run").exits(2);
    run("--count 733 --max-unsafe 0.5% --dry-run").exits(0);
    run("--max-unsafe 0").is_refused(2, &["--count 53760"]);
}

#[test]
fn a_guessed_task_gets_no_gate_until_a_run_or_a_merge_confirms_it() {
    let folder = tempdir().unwrap();
    let [first, second, merged] = ["0", "1", "merged"].map(|name| folder.path().join(name));
    let flags = "--limit 2 --fault flip --count 100";
    assert!(run(&format!("{flags} --shard 0/2")).out(&first).exits(0).out.contains("is a guess"));
    run(&format!("{flags} --shard 1/2")).out(&second).exits(0);
    let merge = |flags: &str| {
        let mut command = bitstorm(["merge"].into_iter().chain(flags.split(' ')));
        command.args([&first, &second]).out(&merged);
        command
    };
    for gate in ["--max-unsafe 100%", "--ser 1000"] {
        run(flags).args(gate.split(' ')).is_refused(2, &["needs --task"]);
        merge(gate).is_refused(2, &["needs --task"]);
        merge(&format!("{gate} --task values")).is_refused(2, &["judged as classification"]);
        assert!(merge(&format!("{gate} --task classification")).json()["task_is_guess"].is_null());
    }
    let again = run(&format!("{flags} --shard 0/2 --task classification")).out(&first).exits(0);
    assert!(again.err.contains("is finished") && !again.out.contains("is a guess"));
}
