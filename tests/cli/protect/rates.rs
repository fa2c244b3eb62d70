//! Failure rates.

use serde_json::json;
use tempfile::tempdir;

use super::{assert_near, run};
use crate::support::{Run, read, rows};

const EXAMPLE: &str = "--tensors fc3.bias --bits 30-31 --fault flip --exhaustive --ser 1000";

#[test]
fn the_rates_are_those_of_the_example_that_the_manual_works_by_hand() {
    let manual = read(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/protection.md"));
    assert!([EXAMPLE, "0.00675", "0.008", "0.6625"].iter().all(|shown| manual.contains(shown)));
    let folder = tempdir().unwrap();
    let scrubbed = run(&format!("{EXAMPLE} --scrub-every 2")).out(folder.path()).json();
    assert_eq!((&scrubbed["fit"]["bits"], &scrubbed["fit"]["raw"]), (&json!(20), &json!(0.02)));
    for end in ["low", "estimate", "high"] {
        assert_near(&scrubbed["fit"]["unsafe"][end], 0.00675);
        assert_near(&scrubbed["fit"]["residual"][end], 0.00675);
    }
    let table = read(folder.path().join("fmeda.csv"));
    assert!(table.starts_with("tensor,bits,raw_fit,safe_fraction,unsafe_fit,diagnostic_coverage,residual_fit\n"));
    assert_near(&rows(&table)[0]["safe_fraction"], 0.6625);
    assert_eq!(rows(&table)[0]["diagnostic_coverage"], "");

    // The journal holds all that other assumptions need.
    assert_near(&run(EXAMPLE).out(folder.path()).json()["fit"]["unsafe"]["estimate"], 0.008);
    let parity = run(&format!("{EXAMPLE} --scrub-every 2 --protect parity")).json();
    assert_near(&parity["fit"]["raw"], 0.03);
    assert_near(&parity["fit"]["unsafe"]["estimate"], 0.00675);
    assert_eq!(parity["fit"]["residual"]["high"], 0.0);
}

#[test]
fn the_gate_goes_by_the_upper_end_of_the_residual_rate() {
    let flags = "--device cpu --tensors fc3.weight --burst 1:90%,2:10% --count 500 --protect secded --ser 1e6";
    let fit = &run(flags).json()["fit"];
    let high = fit["residual"]["high"].as_f64().unwrap();
    assert!(fit["residual"]["estimate"] == 0.0 && high > 0.0 && fit["unsafe"]["estimate"].as_f64() > Some(0.0));
    assert_eq!(fit["bits"], 840 * 36);
    assert!(run(&format!("{flags} --max-fit {}", 0.99 * high)).exits(3).out.contains("--max-fit"));
    assert_eq!(run(&format!("{flags} --max-fit {}", 1.01 * high)).json()["gate"]["max_fit"]["passed"], true);
}

#[test]
fn what_the_screen_may_miss_widens_the_residual_rate_only_where_it_has_no_alarm() {
    let highs = |flags: &str| {
        let fit = &run(&format!("--tensors conv2.weight --fault flip --count 400 --ser 1000 {flags}")).json()["fit"];
        ["unsafe", "residual"].map(|rate| fit[rate]["high"].as_f64().unwrap())
    };
    let (exact, screened) = (highs("--protect parity"), highs("--protect parity --screen"));
    assert!(screened[0] > exact[0] && screened[1] == exact[1]);
    assert!(highs("--screen")[1] > highs("")[1]);
}
