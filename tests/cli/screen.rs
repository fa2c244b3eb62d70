//! `--screen` and its audit, as the results report them.

use std::fs;
use std::path::Path;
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
    assert_eq!(total["rates"]["unsafe"]["high"], exact["total"]["rates"]["unsafe"]["high"].as_f64().unwrap() + at_most);
    assert_eq!(found["gate"]["max_unsafe"]["value"], total["other_inputs"]["high"]);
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
fn the_screen_is_refused_where_it_cannot_serve_and_not_suggested_for_a_short_campaign() {
    run("--screen --device cpu").is_refused(2, &["reference engine"]);
    run("--screen --audit 0").is_refused(2, &["above 0"]);
    run("--audit 2%").is_refused(2, &["--screen"]);
    let mut forest = bitstorm("run --screen --model models/forest.onnx --data models/digits-images.idx.gz".split(' '));
    forest.is_refused(2, &["for networks"]);
    assert_eq!(run("--dry-run").exits(0).err, "");
}

/// Writes a network that fools the screen, with 400 inputs. One of its 512 hidden units matters a hundred thousand
/// times as much as the others, and the pilot meets only a few dozen of them.
fn with_one_heavy_unit(folder: &Path) -> Command {
    let layer = |outputs| format!("[connected]\noutput={outputs}\nactivation=linear\n");
    fs::write(folder.join("net.cfg"), format!("[net]\nwidth=1\nheight=1\nchannels=1\n{}{}", layer(512), layer(2)))
        .unwrap();
    let mut second = [[0.0_f32; 512], [0.01; 512]];
    second[1][300] = 1000.0;
    let values = [&[0.0; 512][..], &[0.5; 512], &[0.0, -501.0], second.as_flattened()].concat();
    let header = [0_u32, 1, 0, 0].map(u32::to_le_bytes);
    let words = header.into_iter().chain(values.into_iter().map(f32::to_le_bytes));
    fs::write(folder.join("net.weights"), Vec::from_iter(words.flatten())).unwrap();
    fs::write(folder.join("x.csv"), String::from_iter((0..400).map(|row| format!("1.000{row:03}\n")))).unwrap();
    let flags = "run --model net.cfg --data x.csv --task classification --tensors 0.weight --bits 11-22 --fault flip --exhaustive";
    let mut command = bitstorm(flags.split(' '));
    command.current_dir(folder);
    command
}

#[test]
fn the_audit_notices_a_network_that_fools_the_screen_and_corrects_the_estimate() {
    let folder = tempdir().unwrap();
    let exact = with_one_heavy_unit(folder.path()).json()["total"].clone();
    let truth = exact["rates"]["unsafe"]["estimate"].as_f64().unwrap();
    assert!(truth > 1e-3, "{exact}");

    let mut screened = with_one_heavy_unit(folder.path());
    let printed = screened.args(["--screen", "--audit", "2%", "--max-unsafe", "0.05%"]).out("out").exits(3);
    let found = summary(folder.path().join("out"));
    let (total, missed) = (&found["total"], found["screen"]["missed"].as_u64().unwrap());
    assert!(missed > 0 && total["unsafe"] == missed, "only the audit finds them: {total}");
    assert!((missed as f64) < 5e-4 * total["trials"].as_f64().unwrap(), "the raw count would pass the gate");
    let [low, estimate, high] = ["low", "estimate", "high"].map(|key| total["rates"]["unsafe"][key].as_f64().unwrap());
    assert!((0.7..1.4).contains(&(estimate / truth)) && low <= truth && truth <= high, "{truth} against {total}");
    assert!(printed.err.contains("0.weight") && found["gate"]["passed"] == false, "{}", printed.err);
}

#[test]
fn the_gradient_is_not_fooled_by_one_heavy_unit_and_runs_no_pilot() {
    let folder = tempdir().unwrap();
    let run =
        |flags: &str| with_one_heavy_unit(folder.path()).args(["--limit", "3"]).args(flags.split_whitespace()).json();
    let (exact, screened) = (run(""), run("--screen --profile"));
    assert!(exact["total"]["unsafe"].as_u64().unwrap() > 0 && screened["total"]["unsafe"] == exact["total"]["unsafe"]);
    assert!(screened["screen"]["missed"] == 0 && screened["screen"]["run_in_full"].as_f64().unwrap() < 0.6);
    let stages = screened["profile"]["details"].to_string();
    assert!(stages.contains("backward pass") && !stages.contains("pilots"), "{stages}");
}
