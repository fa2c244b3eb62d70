//! Plan files, which give each tensor a scheme of its own.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::tempdir;

use super::{assert_near, number, on_forest, run};
use crate::support::{Run, bitstorm, findings, on_digits, read, summary};

const FAULTS: &str = "--target stored --tensors fc3.*,fc2.bias --fault flip --margin 10%";
const PLAN: &str = "fc3.bias = 'tmr:30'\n'fc3.*' = 'secded'\n'*.weight' = 'parity'\n";

fn saved(path: PathBuf, text: &str) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

fn row<'a>(rows: &'a Value, tensor: &str) -> &'a Value {
    rows.as_array().unwrap().iter().find(|row| row["tensor"] == tensor).unwrap()
}

#[test]
fn each_tensor_fares_as_under_its_first_line_alone() {
    let (folder, flags) = (tempdir().unwrap(), format!("{FAULTS} --ser 1e-6/bit/hour --scrub-every 1000h"));
    let planned = run(&flags).arg("--protect").arg(saved(folder.path().join("plan.toml"), PLAN)).json();
    assert_eq!(planned["extra_bits"], 2 * 10 + 840 * 32 / 8);
    let mut pairs = 0.0;
    for (tensor, scheme) in [("fc3.bias", "tmr:30"), ("fc3.weight", "secded"), ("fc2.bias", "none")] {
        let alone = run(&format!("{flags} --protect {scheme} --protect-tensors {tensor}")).json();
        assert_eq!(row(&planned["by_tensor"], tensor), row(&alone["by_tensor"], tensor));
        assert_eq!(row(&planned["protection"]["plan"], tensor)["scheme"], scheme);
        let [own, expected] = [&planned, &alone].map(|it| row(&it["fit"]["by_tensor"], tensor));
        assert_eq!(own["unprotected_fit"], expected["unprotected_fit"]);
        pairs += number(&alone["fit"]["piled_up_raw"]);
    }
    assert_near(&planned["fit"]["piled_up_raw"], pairs);
}

#[test]
fn a_plan_is_known_by_its_text_and_its_shards_merge_without_it() {
    let folder = tempdir().unwrap();
    let (at, flags) = (|name: &str| folder.path().join(name), format!("{FAULTS} --ser 1000 --these-inputs"));
    let with = |plan: &Path, more: &str, out: &str| {
        let mut command = run(&format!("{flags} {more}"));
        command.arg("--protect").arg(plan).out(at(out));
        command
    };
    let [first, moved] = ["Plan.toml", "a, b/other.toml"].map(|name| saved(at(name), PLAN));
    with(&first, "", "whole").exits(0);
    assert!(with(&moved, "", "whole").exits(0).err.contains("finished"));
    with(&first, "--shard 0/2", "0").exits(0);
    with(&moved, "--shard 1/2", "1").exits(0);
    fs::write(&first, PLAN.replace("30", "29")).unwrap();
    with(&first, "", "whole").is_refused(1, &["different campaign", "plan"]);

    fs::remove_file(first).and(fs::remove_file(moved)).unwrap();
    bitstorm(["merge"]).args([at("0"), at("1")]).out(at("merged")).exits(0);
    assert_eq!(findings(at("merged")), findings(at("whole")));
    assert_eq!(summary(at("merged"))["fit"]["piled_up_raw"], summary(at("whole"))["fit"]["piled_up_raw"]);
    assert!(read(at("merged/report.html")).contains("tmr:30"));
}

#[test]
fn a_plan_works_in_a_campaign_file_a_comparison_a_sweep_and_a_forest() {
    let folder = tempdir().unwrap();
    let plan = saved(folder.path().join("Mine.toml"), "'/fc2/*' = 'clip'\nfc3 = 'parity+range-check'");
    let campaign = saved(folder.path().join("campaign.toml"), "protect = ['none', 'Mine.toml']");
    let compared = run(FAULTS).arg(campaign).out(folder.path().join("out")).json();
    assert!(compared["variants"][1]["name"] == "Mine" && compared["variants"][1]["extra_bits"] == 850);
    assert!(number(&compared["variants"][1]["diagnostic_coverage"]["estimate"]) > 0.0);
    assert_eq!(summary(folder.path().join("out/Mine"))["protection"]["guarded_values"], 84 + 10);
    let swept =
        on_digits("sweep", "--limit 4 --tensors fc3.weight --ber 1e-4 --repeat 2").arg("--protect").arg(plan).json();
    assert_eq!(swept["extra_bits"], 840);

    let plan = saved(folder.path().join("forest.toml"), "'*index*' = 'secded'\n'*' = 'inline-parity'");
    let forest =
        on_forest("run", "--target stored --fault flip --count 2000 --verify 200").arg("--protect").arg(plan).json();
    assert!(number(&forest["extra_bits"]) > 0.0 && forest["total"]["unsafe_undetected"] == 0);
}

#[test]
fn a_wrong_line_is_refused_with_its_number_before_any_work() {
    let folder = tempdir().unwrap();
    for (line, flags, words) in [
        ("'fc4*' = 'parity'", "", "matches no tensor"),
        ("'fc3*' = 'ecc'", "", "there is no scheme \"ecc\""),
        ("'fc3*' = 'auto'", "", "there is no scheme \"auto\""),
        ("'fc3*' = 3", "", "\"GLOB\" = \"SCHEME\""),
        ("fc3* = 'parity'", "", "\"GLOB\" = \"SCHEME\""),
        ("'conv1.bias' = 'tmr'", "", "duplicate key"),
        ("'scores' = 'secded'", "", "guards stored tensors"),
        ("'fc3.weight' = 'clip'", "", "--target activation"),
        ("'fc3.*' = 'tmr:30'", "--format int8", "fc3.weight, which has only the bits 0-7"),
    ] {
        let plan = saved(folder.path().join("plan.toml"), &format!("# A plan\n'conv1.bias' = 'parity'\n{line}\n"));
        run(flags)
            .arg("--protect")
            .arg(plan)
            .out(folder.path().join("out"))
            .is_refused(2, &["plan.toml: line 3: ", words]);
    }
    run("--protect absent.toml").is_refused(1, &["absent.toml"]);
    run("--protect plan.txt").is_refused(2, &["end in .toml"]);
    assert!(!folder.path().join("out").exists());
    let shadowed = saved(folder.path().join("plan.toml"), "'*' = 'parity'\n'fc3*' = 'tmr'");
    assert!(run(FAULTS).arg("--protect").arg(shadowed).exits(0).err.contains("line 2: it has no effect"));
}

#[test]
fn a_plan_with_no_line_protects_nothing_and_says_so() {
    let folder = tempdir().unwrap();
    let planned = run(FAULTS).arg("--protect").arg(saved(folder.path().join("plan.toml"), "# Nothing")).json();
    assert!(planned["extra_bits"] == 0 && planned["total"] == run(&format!("{FAULTS} --protect none")).json()["total"]);
    assert!(planned["warnings"].to_string().contains("protects nothing"));
}
