//! `fit.longest_scrub`, against the gate itself and against a sweep.

use tempfile::tempdir;

use super::{column, number, run};
use crate::support::{Run, on_digits, read};

#[test]
fn the_gate_passes_at_the_longest_scrub_and_fails_just_beyond() {
    for flags in [
        "--tensors fc3.bias --exhaustive --protect tmr --ser 1e-6/bit/hour --max-fit 5",
        "--tensors fc2.weight --count 1500 --ser 1000 --inferences-per-second 0.01 --max-fit 100",
        "--tensors fc3.weight --precision 40% --ser 1000 --inferences-per-second 1 --max-fit 8",
    ] {
        let (folder, flags) = (tempdir().unwrap(), format!("--fault flip {flags}"));
        let longest = |more: &str, status| {
            let printed = run(&format!("{flags} {more} --json")).out(&folder).exits(status);
            number(&serde_json::from_str::<serde_json::Value>(&printed.out).unwrap()["fit"]["longest_scrub"])
        };
        let seconds = longest("", 3);
        assert_eq!(longest(&format!("--scrub-every {seconds}s"), 0), seconds);
        assert_eq!(longest(&format!("--scrub-every {:.3}s", 1.002 * seconds), 3), seconds);
    }
}

#[test]
fn it_is_the_lifetime_where_no_scrub_is_needed_and_null_where_none_helps() {
    let flags = "--tensors fc3.bias --fault flip --exhaustive --ser 1000 --lifetime 100h";
    assert_eq!(run(&format!("{flags} --max-fit 1")).json()["fit"]["longest_scrub"], 360_000.0);
    assert!(run(flags).json()["fit"].get("longest_scrub").is_none());
    let folder = tempdir().unwrap();
    assert!(run(&format!("{flags} --max-fit 1e-4")).out(&folder).exits(3).out.contains("passes --max-fit: none"));
    assert!(read(folder.path().join("summary.json")).contains("\"longest_scrub\": null"));
}

#[test]
fn a_sweep_at_the_longest_scrub_fails_as_often_as_the_limit_allows() {
    let (memory, limit, copies) = ("--tensors fc3.weight --bits 30 --protect tmr:30", 1.5e4, 2000.0);
    let flags = format!("{memory} --fault flip --exhaustive --these-inputs --ser 1e-6/bit/hour --max-fit {limit}");
    let folder = tempdir().unwrap();
    run(&flags).out(&folder).exits(3);
    let seconds = number(&crate::support::summary(&folder)["fit"]["longest_scrub"]);
    let rate = number(&run(&format!("{flags} --scrub-every {seconds}s")).out(&folder).json()["fit"]["bit_error_rate"]);
    let swept = tempdir().unwrap();
    on_digits("sweep", &format!("--limit 4 {memory} --ber {rate} --repeat {copies}")).out(&swept).exits(0);
    let failed = column(&read(swept.path().join("sweep.csv")), "unsafe").iter().filter(|&&trials| trials > 0).count();
    let expected = -copies * (-limit / 1e9 * seconds / 3600.0).exp_m1();
    assert!(expected > 200.0 && (failed as f64 - expected).abs() < 3.0 * expected.sqrt(), "{failed}, {expected}");
}

#[test]
fn a_time_that_rests_on_a_number_of_inferences_says_so() {
    let flags = "--tensors fc3.bias --fault flip --exhaustive --these-inputs --ser 1000 --max-fit 1";
    let printed =
        |more: &str| run(&format!("{flags} {more}")).exits(0).out.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        printed("--scrub-every 2").contains("lifetime, provided that a scrub still comes after every 2 inferences")
    );
    assert!(!printed("--scrub-every 2 --inferences-per-second 1").contains("provided"));
}
