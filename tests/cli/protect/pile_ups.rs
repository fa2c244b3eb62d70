//! Upsets that pile up in one code word, against an example by hand and against sweeps.

use serde_json::Value;
use tempfile::tempdir;

use super::{assert_near, column, number, run};
use crate::support::{Run, bitstorm, on_digits, read};

const EXAMPLE: &str = "--tensors fc3.bias --bits 30-31 --fault flip --exhaustive --protect tmr:30-31 --these-inputs";

#[test]
fn tmr_fails_as_in_the_example_that_the_manual_works_by_hand() {
    let manual = read(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/failure-rates.md"));
    assert!(["--ser 1e-6/bit/hour --scrub-every 1000h", "24 FIT", "0.21%"].iter().all(|shown| manual.contains(shown)));
    let folder = tempdir().unwrap();
    let fit = &run(&format!("{EXAMPLE} --ser 1e-6/bit/hour --scrub-every 1000h")).out(&folder).json()["fit"];
    for key in ["piled_up", "unsafe", "residual"] {
        assert_near(&fit[key]["estimate"], 24.0);
    }
    assert_near(&fit["piled_up_raw"], 60.0);
    assert_near(&fit["lifetime_failure"]["estimate"], -(-24e-9 * 87_660_f64).exp_m1());
    assert_near(&fit["single_point_metric"]["estimate"], 1.0 - 24.0 / 60_000.0);

    // The pile-ups that were drawn also serve another scrub time, and stay out of the campaign's own counts.
    let again = run(&format!("{EXAMPLE} --ser 1e-6/bit/hour --scrub-every 100h")).out(&folder).json();
    assert_near(&again["fit"]["piled_up"]["estimate"], 2.4);
    assert!(again["total"]["faults"] == 60 && column(&read(folder.path().join("faults.csv")), "unsafe") == [0; 60]);
}

#[test]
fn pile_ups_that_were_not_run_each_count_as_failing() {
    let folder = tempdir().unwrap();
    let (flags, merged) = (format!("{EXAMPLE} --ser 1e-6/bit/hour --scrub-every 1000h"), folder.path().join("merged"));
    let shards = [0, 1].map(|shard| folder.path().join(shard.to_string()));
    (0..2).for_each(|shard| _ = run(&format!("{flags} --shard {shard}/2")).out(&shards[shard]).exits(0));
    let fit = &bitstorm(["merge"]).args(&shards).out(&merged).json()["fit"];
    assert!(
        fit["piled_up_were_run"] == false
            && fit["estimates_are_lower_bounds"] == true
            && fit["piled_up"]["estimate"] == 0.0
    );
    assert_near(&fit["residual"]["high"], 60.0);
    assert_near(&fit["by_tensor"][0]["unprotected_fit"], 8000.0);
    assert_near(&run(&flags).out(&merged).json()["fit"]["residual"]["high"], 24.0);
}

/// The rows of a sweep of 400 copies at the bit error rate that `fit` names.
fn sweep(flags: &str, fit: &Value) -> String {
    let (folder, rate) = (tempdir().unwrap(), number(&fit["bit_error_rate"]));
    on_digits("sweep", &format!("--limit 4 {flags} --ber {rate} --repeat 400")).out(&folder).exits(0);
    read(folder.path().join("sweep.csv"))
}

#[test]
fn the_lifetime_failure_of_tmr_is_that_of_a_sweep() {
    let memory = "--tensors fc2.weight,fc3.weight --protect tmr";
    let mission = format!("{memory} --fault flip --count 8000 --ser 2e-6/bit/day --lifetime 5y --these-inputs");
    let fit = &run(&mission).json()["fit"];
    let failed = column(&sweep(memory, fit), "unsafe_undetected").iter().filter(|&&trials| trials > 0).count();
    let expected = 400.0 * number(&fit["lifetime_failure"]["estimate"]);
    assert!(expected > 40.0 && (failed as f64 - expected).abs() < 4.0 * expected.sqrt(), "{failed} against {expected}");

    let printed = run(&mission).exits(0).out.replace('\n', " ");
    assert!(
        printed.contains("single faults cannot answer") && printed.contains("bitstorm sweep --ber 3.639e-3"),
        "{printed}"
    );
}

#[test]
fn the_double_upsets_of_secded_are_those_of_a_sweep_and_raise_the_alarm() {
    let memory = "--tensors fc2.weight --protect secded";
    let fit = &run(&format!("{memory} --fault flip --count 2000 --ser 1e-6/bit/day --scrub-every 200d")).json()["fit"];
    let expected = 400.0 * number(&fit["piled_up_raw"]) * 200.0 * 24.0 / 1e9;
    let found = column(&sweep(memory, fit), "uncorrectable_words").iter().sum::<u64>() as f64;
    assert!(expected > 100.0 && (found - expected).abs() < 4.0 * expected.sqrt(), "{found} against {expected}");
    assert!(number(&fit["piled_up"]["estimate"]) > 0.0 && fit["unsafe"] == fit["piled_up"]);
    assert!(fit["residual"]["high"] == 0.0 && fit["lifetime_failure"]["high"] == 0.0);
}

#[test]
fn at_any_rate_the_pile_ups_are_no_more_than_the_upsets() {
    let fit = &run("--tensors fc*.bias --fault flip --count 100 --protect tmr --ser 1/bit/day").json()["fit"];
    let rows = fit["by_tensor"].as_array().unwrap();
    assert_near(&fit["raw"], rows.iter().map(|row| number(&row["residual_fit_high"])).sum());
    assert_near(&fit["unsafe"]["estimate"], number(&fit["piled_up"]["estimate"]));
}
