//! `--test-inputs`.

use std::collections::BTreeSet;

use tempfile::tempdir;

use super::{column, number, on_forest, run};
use crate::support::{Run, on_digits, read, rows};

const FAULTS: &str =
    "--format int4 --tensors fc3.weight,fc2.weight --fault flip --margin 2% --bits 2-3 --safe-within 0.1%";

#[test]
fn fresh_faults_confirm_the_coverage() {
    let folder = tempdir().unwrap();
    let summary = on_digits("run", &format!("--skip 5 --limit 24 {FAULTS} --test-inputs 3")).out(&folder).json();
    let table = read(folder.path().join("test-inputs.csv"));
    assert!(
        table.starts_with("input,coverage\n") && rows(&table) == *summary["test_inputs"]["inputs"].as_array().unwrap()
    );

    // The weight of the Unsafe faults of another seed, on all inputs and then on each chosen one as well.
    let (mut exposed, mut shares) = (BTreeSet::new(), Vec::new());
    let unsafe_faults = |inputs: &str| {
        let folder = tempdir().unwrap();
        let tensors = on_digits("run", &format!("{inputs} {FAULTS} --seed 1")).out(&folder).json()["by_tensor"].take();
        let weighted = |(at, row): (usize, serde_json::Value)| {
            let tensor = tensors.as_array().unwrap().iter().find(|it| it["tensor"] == row["tensor"]).unwrap();
            (row["unsafe"] != 0).then(|| (at, (1e6 * number(&tensor["population"]) / number(&tensor["faults"])) as u64))
        };
        BTreeSet::from_iter(rows(&read(folder.path().join("faults.csv"))).into_iter().enumerate().filter_map(weighted))
    };
    let weight = |faults: &BTreeSet<(usize, u64)>| faults.iter().map(|(_, weight)| *weight as f64).sum::<f64>();
    let all = unsafe_faults("--skip 5 --limit 24");
    for input in column(&table, "input") {
        exposed.extend(unsafe_faults(&format!("--skip {input} --limit 1")));
        shares.push(weight(&exposed) / weight(&all));
    }
    let coverage = &summary["test_inputs"]["coverage"];
    let [low, high] = ["low", "high"].map(|end| number(&coverage[end]));
    assert!(
        exposed.is_subset(&all) && low < shares[2] && shares[2] < high && high - low < 0.2,
        "{shares:?}, {coverage}"
    );
    assert!(rows(&table).iter().zip(&shares).all(|(row, share)| (number(&row["coverage"]) - share).abs() < 0.1));
    assert!(shares[0] < shares[2] && high < 1.0);
}

#[test]
fn a_finished_campaign_gains_them_and_a_forest_has_them() {
    let (folder, flags) = (tempdir().unwrap(), "--fault flip --count 3000");
    assert!(on_forest("run", flags).out(&folder).json().get("test_inputs").is_none());
    let later = on_forest("run", &format!("{flags} --test-inputs 5")).out(&folder).json();
    assert_eq!(later["test_inputs"], on_forest("run", &format!("{flags} --test-inputs 5")).json()["test_inputs"]);
    assert!(number(&later["test_inputs"]["coverage"]["estimate"]) > 0.0);
    assert!(read(folder.path().join("report.html")).contains("Inputs for a self-test"));
}

#[test]
fn with_no_unsafe_fault_there_is_no_coverage() {
    let chosen = &run("--tensors fc3.bias --protect secded --test-inputs 2").json()["test_inputs"];
    assert!(chosen["coverage"]["estimate"].is_null() && chosen["inputs"][1]["coverage"].is_null());
}

#[test]
fn campaigns_that_cannot_give_them_are_refused() {
    for (flags, words) in [
        ("--test-inputs 5", "only 4 inputs"),
        ("--test-inputs 0", "above 0"),
        ("--test-inputs 2 --inputs-per-fault 2", "--inputs-per-fault"),
        ("--test-inputs 2 --per-fault none", "--per-fault unsafe"),
        ("--test-inputs 2 --shard 0/2", "merged folder"),
        ("--test-inputs 2 --target buffer --fault flip", "gone before any self-test"),
    ] {
        run(flags).out(tempdir().unwrap()).is_refused(2, &[words]);
    }
}
