//! Bursts, protection, failure rates, and lists of schemes and formats.

mod buffers;
mod bursts;
mod codes;
mod guards;
mod inline_parity;
mod lists;
mod longest_scrub;
mod pile_ups;
mod plans;
mod rates;
mod search;
mod test_inputs;

use std::process::Command;

use serde_json::Value;
use tempfile::tempdir;

use crate::support::{Run, bitstorm, on_digits, read, rows};

/// The command `bitstorm run` on four digits, with `flags`.
fn run(flags: &str) -> Command {
    on_digits("run", &format!("--limit 4 {flags}"))
}

fn on_forest(name: &str, flags: &str) -> Command {
    let files = "--model models/forest.onnx --data models/digits-images.idx.gz --limit 40 --scale 1";
    bitstorm([name].into_iter().chain(files.split(' ')).chain(flags.split_whitespace()))
}

/// The summary of `command` on the fault `list`, and the text of its `faults.csv`.
fn listed(mut command: Command, list: &str) -> (Value, String) {
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("list.csv"), list).unwrap();
    let summary = command.arg("--fault-list").arg(folder.path().join("list.csv")).out(folder.path().join("out")).json();
    (summary, read(folder.path().join("out/faults.csv")))
}

/// One column of a CSV file, as whole numbers.
fn column(csv: &str, name: &str) -> Vec<u64> {
    rows(csv).iter().map(|row| row[name].as_u64().unwrap()).collect()
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() <= 1e-9 * expected.abs(), "{found} is not {expected}");
}

#[test]
fn what_cannot_apply_is_refused_before_any_work() {
    let folder = tempdir().unwrap();
    for (flags, words) in [
        ("--protect ecc", "there is no scheme \"ecc\""),
        ("--protect none,tmr:32", "outside a word"),
        ("--protect tmr:30 --format int8", "bits 0-7"),
        ("--protect none,clip,secded --target activation", "guards stored tensors"),
        ("--protect parity --tensors fc3.weight --protect-tensors conv*", "--protect-tensors leaves it none"),
        ("--protect parity --protect-tensors nothing", "no tensor has such a name"),
        ("--protect clip --protect-tensors fc3.weight", "--target activation"),
        ("--protect parity --calibrate models/digits-images.idx.gz", "names neither"),
        ("--protect secded,SECDED:64", "twice"),
        ("--burst 1:90%,2:8%", "add up to 98%"),
        ("--burst 2 --fault stuck-at", "--fault stuck-at"),
        ("--burst 9 --format int8", "do not fit in words of 8"),
        ("--burst 2 --bits 31", "--bits 31"),
        ("--burst 1:50%,2:50% --precision 10%", "a mix"),
        ("--ser 100", "--fault flip"),
        ("--ser 100 --fault flip --target weight+activation", "--target buffer"),
        ("--ser 100 --fault flip --inputs-per-fault 2", "--inputs-per-fault"),
        ("--ser 0 --fault flip", "above 0"),
        ("--ser 1e308 --fault flip", "more than one upset a second"),
        ("--ser 1e-6/byte/day --fault flip", "the unit must be"),
        ("--ser 100 --fault flip --scrub-every soon", "a time such as 10min"),
        ("--ser 100 --fault flip --lifetime 10", "with its unit"),
        ("--ser 100 --fault flip --inferences-per-second 0", "above 0"),
        ("--lifetime 5y", "--ser"),
        ("--max-fit 1", "--ser"),
    ] {
        run(&format!("--device cpu {flags}")).out(folder.path().join("out")).is_refused(2, &[words]);
    }
    on_forest("run", "--device cpu --protect clip").is_refused(2, &["a forest has no activations"]);
    on_digits("sweep", "--limit 4 --device cpu --protect secded --redraw read").is_refused(2, &["--redraw repeat"]);
    on_digits("observe", "--limit 4 --device cpu --protect none,tmr").is_refused(2, &["one scheme"]);
    assert!(!folder.path().join("out").exists());
}
