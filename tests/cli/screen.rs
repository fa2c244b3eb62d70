//! `--screen` and its audit, as the results tell of them.

use std::fs;
use std::process::Command;

use tempfile::tempdir;

use crate::support::{Run, bitstorm, findings, on_digits, read, rows, summary};

fn run(flags: &str) -> Command {
    on_digits("run", &format!("--limit 8 --tensors conv1.weight,conv2.weight --fault flip --count 3000 {flags}"))
}

#[test]
fn a_screened_campaign_says_so_and_its_gate_allows_for_misses() {
    let folder = tempdir().unwrap();
    let printed = run("--screen --audit 5% --max-unsafe 50% --verify 10").out(&folder).exits(0).out;
    let (found, exact) = (summary(&folder), run("").json());
    let (total, screen) = (&found["total"], &found["screen"]);
    let count = |key: &str| total[key].as_u64().unwrap();
    assert!(count("screened") > count("trials") / 4 && total["unsafe"] == exact["total"]["unsafe"], "{total}");
    assert_eq!(count("masked") + count("safe") + count("unsafe") + count("screened"), count("trials"));
    assert!(total["rates"]["masked"]["estimate"].is_null() && total["rates"]["safe"]["high"].is_null());

    let [audited, at_most] = ["audited", "missed_at_most"].map(|key| screen[key].as_f64().unwrap());
    assert!((0.04..0.06).contains(&(audited / (audited + count("screened") as f64))) && screen["missed"] == 0);
    // An audit of one in twenty overlooks 72 trials with a chance of 2.5%.
    assert!((at_most * count("trials") as f64 / 72.0 - 1.0).abs() < 0.05, "{screen}");
    assert_eq!(found["gate"]["max_unsafe"]["value"], total["rates"]["unsafe"]["high"].as_f64().unwrap() + at_most);
    assert!(found["verify"]["passed"] == true);

    let listed: u64 =
        rows(&read(folder.path().join("faults.csv"))).iter().map(|row| row["screened"].as_u64().unwrap()).sum();
    assert_eq!(listed, count("screened"));
    assert!(
        [printed, read(folder.path().join("report.html"))].iter().all(|text| text.contains("screened, and at most"))
    );
    let whole = on_digits("run", "--limit 4 --tensors conv1.weight --bits 0-1,30 --exhaustive --screen").exits(0).out;
    assert!(!whole.contains("exact"), "{whole}");
}

#[test]
fn screened_counts_depend_on_neither_shards_nor_resumes() {
    let folder = tempdir().unwrap();
    let [whole, first, second, merged] = ["whole", "first", "second", "merged"].map(|name| folder.path().join(name));
    let screen = run("--screen").out(&whole).json()["screen"].clone();
    let expected = findings(&whole);
    run("--screen --shard 0/2").out(&first).exits(0);
    run("--screen --shard 1/2").out(&second).exits(0);
    assert_eq!(bitstorm(["merge"]).args([&first, &second]).out(&merged).json()["screen"], screen);
    assert!(findings(&merged) == expected);

    let journal = fs::read(whole.join("journal.bin")).unwrap();
    fs::write(whole.join("journal.bin"), &journal[..journal.len() / 2]).unwrap();
    assert!(run("--screen --audit 1%").out(&whole).exits(0).err.contains("resuming"));
    assert!(findings(&whole) == expected);
    run("").out(&whole).is_refused(1, &["--screen"]);
}

#[test]
fn the_screen_is_refused_where_it_cannot_serve_and_suggested_where_it_would() {
    run("--screen --device cpu").is_refused(2, &["reference engine"]);
    run("--screen --audit 0").is_refused(2, &["above 0"]);
    run("--audit 2%").is_refused(2, &["--screen"]);
    let mut forest = bitstorm("run --screen --model models/forest.onnx --data models/digits-images.idx.gz".split(' '));
    forest.is_refused(2, &["for networks"]);
    assert_eq!(run("--dry-run").exits(0).err, "");
}
