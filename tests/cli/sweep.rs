//! `bitstorm sweep`, for forests and networks.

use std::process::Command;

use serde_json::Value;
use tempfile::tempdir;

use crate::support::{Run, bitstorm, on_digits, read, rows, summary};

const LABELS: &str = "--labels models/digits-labels.idx.gz";

fn forest(flags: &str) -> Command {
    let files = "sweep --model models/forest.onnx --data models/digits-images.idx.gz --limit 100";
    bitstorm(files.split(' ').chain(flags.split_whitespace()))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_forest_follows_treams_protocol_and_its_figures_follow_from_its_rows() {
    let out = tempdir().unwrap();
    let printed = forest(LABELS).out(&out).exits(0).out;
    let (summary, text) = (summary(&out), read(out.path().join("sweep.csv")));
    assert!(
        text.starts_with("target,redraw,ber,repeat,flips,accuracy,trials,masked,safe,unsafe,top1_changed,non_finite")
    );
    let (passes, golden) = (rows(&text), number(&summary["golden_accuracy"]));
    assert_eq!(passes.len(), 4 * 27 * 5);
    assert!(passes.iter().all(|pass| pass["redraw"] == "read" && pass["trials"] == 100));
    for (curve, passes) in summary["curves"].as_array().unwrap().iter().zip(passes.chunks(27 * 5)) {
        let mean =
            |passes: &[Value]| passes.iter().map(|pass| number(&pass["accuracy"])).sum::<f64>() / passes.len() as f64;
        let resilience = number(&summary["resilience"][passes[0]["target"].as_str().unwrap()]);
        assert!((resilience - 100.0 * mean(passes) / golden).abs() < 1e-9);
        assert!(printed.contains(&format!("{resilience:.2}")));
        let lost = passes.chunks(5).find(|repeats| golden - mean(repeats) > 0.0099).unwrap();
        assert_eq!(curve["ber_one_point_lost"], lost[0]["ber"]);
    }
    assert_eq!(summary["commonest_class_accuracy"], 0.15, "15 of the first 100 digits are sevens");
    assert!(number(&summary["total"]["out_of_range"]) > 0.0);
}

#[test]
fn shards_a_resumed_journal_and_the_reference_engine_all_give_the_same_rows() {
    let scratch = tempdir().unwrap();
    let path = |name: &str| scratch.path().join(name);
    let flags = "--target threshold+child-index,feature-value --ber 1e-4,0.01,0.3 --repeat 3 --format uint8 --seed 5";
    forest(flags).out(path("whole")).exits(0);
    let whole = read(path("whole/sweep.csv"));
    assert!(rows(&whole).iter().all(|pass| pass["accuracy"] == ""));
    assert!(summary(path("whole")).get("resilience").is_none(), "it needs labels");

    for (shard, device) in [("0", "cpu"), ("1", "0")] {
        forest(flags).args(["--device", device, "--shard", &format!("{shard}/2")]).out(path(shard)).exits(0);
        assert_eq!(summary(path(shard))["complete"], false);
    }
    bitstorm(["merge"]).args([path("1"), path("0")]).out(path("merged")).exits(0);
    assert_eq!(read(path("merged/sweep.csv")), whole);

    let journal = std::fs::read(path("whole/journal.bin")).unwrap();
    std::fs::create_dir(path("torn")).unwrap();
    std::fs::write(path("torn/journal.bin"), &journal[..journal.len() - 100]).unwrap();
    assert!(bitstorm(["sweep"]).arg(path("whole/campaign.toml")).out(path("torn")).exits(0).err.contains("resuming"));
    assert_eq!(read(path("torn/sweep.csv")), whole);

    assert!(forest(flags).out(path("whole")).exits(0).err.contains("finished"));
    forest(flags).args(["--redraw", "repeat"]).out(path("whole")).is_refused(1, &["--redraw"]);
}

#[test]
fn a_network_draws_weights_per_repeat_and_activations_per_read() {
    let out = tempdir().unwrap();
    let flags = format!("{LABELS} --limit 12 --target weight,input,bias+activation --ber 0,1e-3,1 --repeat 2");
    let summary = on_digits("sweep", &flags).out(&out).json();
    let passes = rows(&read(out.path().join("sweep.csv")));
    assert_eq!([0, 6, 12].map(|row| passes[row]["redraw"].as_str().unwrap()), ["repeat", "read", "repeat+read"]);
    assert!(passes.iter().filter(|pass| pass["ber"] == 0.0).all(|pass| pass["masked"] == 12 && pass["flips"] == 0));
    assert_eq!(passes[4]["flips"], summary["curves"][0]["exposed_bits"]);
    assert_eq!(passes[10]["flips"], 12 * 784 * 32);
    assert_ne!(passes[2]["flips"], passes[3]["flips"], "each repeat has its own flips");
    assert!(number(&summary["resilience"]["weight"]) < 50.0, "rate 0 is no part of it");

    let reference = on_digits("sweep", &flags).args(["--device", "cpu"]).json();
    assert_eq!(
        [&summary["total"]["flips"], &summary["total"]["unsafe"]],
        [&reference["total"]["flips"], &reference["total"]["unsafe"]]
    );
}

#[test]
fn a_networks_default_rates_start_at_a_hundredth_of_a_flip() {
    let summary = on_digits("sweep", "--limit 1 --target bias --bits 30").json();
    let points = summary["curves"][0]["by_ber"].as_array().unwrap();
    assert_eq!(summary["curves"][0]["exposed_bits"], 236);
    assert_eq!(
        points.iter().map(|point| number(&point["ber"])).collect::<Vec<_>>(),
        [3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1]
    );
    assert!(points.iter().all(|point| point["passes"] == 30));
}

#[test]
fn a_rate_or_bit_out_of_range_is_refused_with_the_valid_choices() {
    for rate in ["1.5", "-1e-3", "nan", "often"] {
        forest("--ber").arg(rate).is_refused(2, &["0 to 1", "tream"]);
    }
    forest("--target feature-index --bits 10").is_refused(2, &["0-9"]);
    forest("--target threshold,feature-index --bits 30").is_refused(2, &["--target feature-index"]);
    forest("--redraw never").is_refused(2, &["read, repeat"]);
    forest("--repeat 0").is_refused(2, &["above 0"]);
}
