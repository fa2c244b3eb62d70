//! Lists of schemes and of formats.

use serde_json::json;
use tempfile::tempdir;

use super::{assert_near, on_forest, run};
use crate::support::{Run, bitstorm, findings, on_digits, read, rows, summary};

const SCHEMES: &str = "--device cpu --tensors fc3.bias,conv1.bias --fault flip --exhaustive --ser 1e6 --protect none,tmr:30,parity,secded";

#[test]
fn a_list_of_schemes_runs_each_and_names_the_cheapest_that_meets_the_limit() {
    let folder = tempdir().unwrap();
    let (out, alone) = (folder.path().join("schemes"), folder.path().join("alone"));
    let found = run(&format!("{SCHEMES} --max-fit 0.5")).out(&out).json();
    assert_eq!((&found["cheapest"], &found), (&json!("parity"), &summary(&out)));
    run(&SCHEMES.replace("none,tmr:30,parity,", "")).out(&alone).exits(0);
    assert_eq!(findings(out.join("secded")), findings(alone));

    let [none, tmr] = ["none", "tmr:30"].map(|name| summary(out.join(name)));
    // With no scrubbing, a fault fails if it is Unsafe on any input. Pile-ups add to what the scheme leaves.
    let failing = |counts: &serde_json::Value| counts["unsafe_faults"].as_f64().unwrap();
    let piled_up = tmr["fit"]["piled_up"]["estimate"].as_f64().unwrap();
    assert_near(
        &tmr["diagnostic_coverage"]["estimate"],
        1.0 - (failing(&tmr["total"]) + piled_up) / failing(&none["total"]),
    );
    assert_eq!(json!([0, 2].map(|at| &found["variants"][at]["diagnostic_coverage"]["estimate"])), json!([0.0, 1.0]));
    let table = rows(&read(out.join("tmr:30/fmeda.csv")));
    assert_near(&table[0]["unprotected_fit"], failing(&none["by_tensor"][0]));

    let page = read(out.join("report.html"));
    assert!(
        page.contains("The cheapest scheme that meets the limit of 0.5 FIT is parity")
            && page.contains("not a whole system")
    );
    assert!(out.join("plots/protection.svg").exists() && out.join("none/report.html").exists());
    bitstorm(["report"]).arg(&out).exits(0);
    assert_eq!(read(out.join("report.html")), page);
    run("--device cpu --count 5").out(&out).is_refused(1, &["--overwrite"]);
    run(&SCHEMES.replace(",parity,secded", " --max-fit 0.5")).out(&out).exits(3);
}

#[test]
fn the_shards_of_a_list_merge_into_its_comparison() {
    let folder = tempdir().unwrap();
    let [first, second, merged] = ["0", "1", "merged"].map(|name| folder.path().join(name));
    let flags =
        "--device cpu --tensors fc3.weight --burst 1:80%,3:20% --count 200 --ser 100 --protect none,secded+range-check";
    for (shard, out) in [("0/2", &first), ("1/2", &second)] {
        run(&format!("{flags} --shard {shard}")).out(out).exits(0);
    }
    assert_eq!(bitstorm(["merge"]).args([first, second]).out(&merged).json(), run(flags).json());
}

#[test]
fn a_list_of_formats_shares_inputs_and_rates() {
    let folder = tempdir().unwrap();
    let found =
        run("--device cpu --tensors fc3.weight --count 50 --format f32,int8").out(folder.path().join("run")).json();
    assert_eq!(json!([0, 1].map(|at| &found["variants"][at]["name"])), json!(["f32", "int8"]));
    assert_eq!(summary(folder.path().join("run/int8"))["total"]["population"], 840 * 16);

    let out = folder.path().join("sweep");
    on_digits("sweep", "--device cpu --limit 1 --tensors fc3.weight --repeat 1 --format int4,f32").out(&out).exits(0);
    assert_eq!(summary(out.join("int4"))["campaign"]["ber"], summary(out.join("f32"))["campaign"]["ber"]);
    assert!(read(out.join("report.html")).contains("int4"));
}

#[test]
fn a_forest_with_no_code_meets_the_flips_of_those_with_one() {
    let folder = tempdir().unwrap();
    on_forest("sweep", "--device cpu --ber 0.001 --repeat 1 --protect none,parity").out(folder.path()).exits(0);
    let [none, parity] = ["none", "parity"].map(|name| summary(folder.path().join(name))["total"].clone());
    assert!(none["unsafe"] == parity["unsafe"] && none["detected"] == 0 && parity["detected"] == 3 * 40);
}
