//! Choosing faults, and what `run` writes of them.

use std::collections::HashSet;
use std::fs;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::support::{Run, bitstorm, on_digits, read, rows, summary, test_data};

const COUNTERS: [&str; 6] = ["trials", "masked", "safe", "unsafe", "top1_changed", "non_finite"];
const LABELS: &str = "--labels models/digits-labels.idx.gz";

fn column(rows: &Value, key: &str) -> Vec<u64> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_u64().unwrap()).collect()
}

fn addresses(csv: &str) -> Vec<String> {
    rows(csv).iter().map(|row| json!([row["tensor"], row["index"], row["bit"], row["fault"]]).to_string()).collect()
}

#[test]
fn every_breakdown_adds_up_to_the_total() {
    let folder = tempdir().unwrap();
    let printed =
        on_digits("run", &format!("{LABELS} --skip 3 --limit 5 --margin 10% --verify 20")).out(&folder).json();
    assert_eq!(printed, summary(&folder));
    assert_eq!((&printed["complete"], &printed["device"]["name"] != "reference engine"), (&json!(true), true));
    assert_eq!((&printed["verify"]["passed"], &printed["verify"]["faults"]), (&json!(true), &json!(20)));
    let faults = Value::from(rows(&read(folder.path().join("faults.csv"))));
    for part in [&printed["by_tensor"], &printed["by_bit"], &printed["by_input"], &faults] {
        for key in COUNTERS {
            assert_eq!(column(part, key).iter().sum::<u64>(), printed["total"][key], "{key}");
        }
    }
    assert_eq!(column(&printed["by_input"], "input"), [3, 4, 5, 6, 7]);
    let mut harm = column(&faults, "unsafe");
    harm.retain(|&trials| trials > 0);
    harm.sort_by(|a, b| b.cmp(a));
    assert_eq!(harm.len(), printed["total"]["unsafe_faults"]);
    assert_eq!(column(&printed["worst_faults"], "unsafe"), harm[..harm.len().min(20)]);

    let unsafe_bits = |row: &Value| row["unsafe_bits"].as_f64().unwrap();
    let weighted: f64 = printed["by_tensor"].as_array().unwrap().iter().map(unsafe_bits).sum();
    assert!(weighted > 0.0 && (weighted / unsafe_bits(&printed["total"]) - 1.0).abs() < 1e-12);
}

#[test]
fn a_row_gives_the_value_before_and_after_its_fault() {
    let folder = tempdir().unwrap();
    on_digits("run", "--device cpu --limit 1 --count 200 --fault flip").out(&folder).exits(0);
    for line in read(folder.path().join("faults.csv")).lines().skip(1) {
        let cells: Vec<&str> = line.split(',').collect();
        let [golden, faulty] = [cells[10], cells[11]].map(|cell| cell.parse::<f32>().unwrap().to_bits());
        assert_eq!(golden ^ faulty, 1 << cells[2].parse::<u32>().unwrap(), "{line}");
    }
}

#[test]
fn the_seed_alone_decides_the_faults() {
    let draw = |flags: &str| {
        let folder = tempdir().unwrap();
        on_digits("run", &format!("--tensors fc3.weight --count 100 {flags}")).out(&folder).exits(0);
        addresses(&read(folder.path().join("faults.csv")))
    };
    let first = draw("--limit 1 --device cpu");
    assert_eq!(first.iter().collect::<HashSet<_>>().len(), 100);
    assert_eq!(first, draw("--limit 3 --seed 0"));
    assert_ne!(first, draw("--limit 1 --device cpu --seed 1"));
}

#[test]
fn faults_csv_is_a_fault_list_and_a_list_keeps_its_order() {
    let folder = tempdir().unwrap();
    let [first, second, list] = ["first", "second", "list.csv"].map(|name| folder.path().join(name));
    let flags = "--device cpu --limit 2 --activation-format int8 --format f16";
    let aim = "--target parameters+activation+input --margin 25%";
    on_digits("run", &format!("{flags} {aim}")).out(&first).exits(0);
    let text = read(first.join("faults.csv"));
    let mut lines: Vec<&str> = text.lines().collect();
    lines[1..].sort_by_key(|line| line.split(',').nth(1));
    fs::write(&list, lines.join("\n") + "\n").unwrap();
    let replayed = on_digits("run", flags).arg("--fault-list").arg(&list).out(&second).json();
    assert_eq!(read(second.join("faults.csv")), read(&list));
    let total = &replayed["total"];
    let plain = total["unsafe"].as_f64().unwrap() / total["trials"].as_f64().unwrap();
    assert!((total["rates"]["unsafe"]["estimate"].as_f64().unwrap() - plain).abs() < 1e-12);
    assert!(total["rates"]["unsafe"]["high"].is_null() && total["unsafe_bits"].is_null());
}

#[test]
fn a_dry_run_gives_populations_and_sample_sizes() {
    let plan = |flags: &str| on_digits("run", &format!("--dry-run {flags}")).json();
    let weights = [150, 2400, 48_000, 10_080, 840];
    assert_eq!(column(&plan("")["by_tensor"], "population"), weights.map(|elements| elements * 64));
    assert_eq!(column(&plan("")["by_tensor"], "faults"), [4801, 9039, 9574, 9463, 8148]);
    assert_eq!(column(&plan("--count 6147")["by_tensor"], "faults"), weights.map(|elements| elements / 10));
    assert_eq!(plan("--per model")["total"]["faults"], 9581);
    assert_eq!(column(&plan("--per bit --tensors conv2.* --bits 30,31")["by_bit"], "faults"), [3201, 3201]);
    assert_eq!(
        column(&plan("--exhaustive --fault flip --format fixed6.4")["by_tensor"], "faults"),
        weights.map(|n| n * 6)
    );
    assert_eq!(plan("--target bias")["total"]["population"], (6 + 16 + 120 + 84 + 10) * 64);
    assert_eq!(plan("--target input --activation-format int8")["total"]["population"], 784 * 16);
    assert_eq!(plan("--target activation")["total"]["population"], (6 * 784 + 1600 + 120 + 84 + 10) * 64);
    assert_eq!((&plan("")["complete"], &plan("")["total"]["trials"]), (&json!(false), &json!(0)));
}

#[test]
fn a_dry_run_neither_blocks_nor_harms_a_real_one() {
    let folder = tempdir().unwrap();
    let run =
        |flags: &str| on_digits("run", &format!("--device cpu --limit 1 --count 10 {flags}")).out(&folder).exits(0);
    run("--dry-run");
    assert_eq!(summary(&folder)["dry_run"], true);
    run("");
    run("--dry-run --overwrite");
    assert_eq!(summary(&folder)["complete"], true);
}

#[test]
fn per_fault_chooses_the_rows() {
    let folder = tempdir().unwrap();
    let run = |rows: &str| {
        on_digits("run", &format!("--device cpu --limit 2 --count 100 --bits 30 --overwrite --per-fault {rows}"))
            .out(&folder)
            .json()
    };
    let unsafe_faults = run("unsafe")["total"]["unsafe_faults"].clone();
    let harm = column(&rows(&read(folder.path().join("faults.csv"))).into(), "unsafe");
    assert!(!harm.is_empty() && !harm.contains(&0) && harm.len() == unsafe_faults);
    run("none");
    assert!(!folder.path().join("faults.csv").exists());
}

#[test]
fn the_summary_says_what_a_format_costs() {
    let golden = |flags: &str| on_digits("run", &format!("{LABELS} --device cpu --limit 40 --count 1 {flags}")).json();
    let (exact, coarse) = (golden(""), golden("--format fixed2.1"));
    assert_eq!((&exact["accuracy_lost"], &exact["saturated"]), (&json!(0.0), &json!({"weights": 0, "activations": 0})));
    assert_eq!(coarse["f32_accuracy"], exact["golden_accuracy"]);
    let share = |key: &str| coarse[key].as_f64().unwrap();
    assert!(share("accuracy_lost") > 0.0 && share("accuracy_lost") == share("f32_accuracy") - share("golden_accuracy"));
}

#[test]
fn saturated_activations_are_counted_for_each_input() {
    let folder = tempdir().unwrap();
    let data = folder.path().join("inputs.csv");
    let input = |beyond: usize| (0..784).map(|at| if at < beyond { "200" } else { "0" }).collect::<Vec<_>>().join(",");
    fs::write(&data, format!("{}\n{}\n", input(3), input(4))).unwrap();
    // Nearly all weights round to zero, so nothing but the inputs can saturate.
    let flags =
        "run --model models/lenet5.onnx --count 1 --scale 1 --format fixed2.0 --activation-format fixed16.8 --data";
    assert_eq!(bitstorm(flags.split(' ')).arg(&data).json()["saturated"]["activations"], 7);
}

#[test]
fn wrong_preprocessing_gets_a_warning() {
    let warnings = |flags: &str| on_digits("run", &format!("--device cpu --limit 40 --count 1 {flags}")).exits(0).err;
    assert_eq!(warnings(LABELS), "");
    assert!(warnings(&format!("{LABELS} --scale 1e-5")).contains("near chance"));
    assert!(warnings("--scale 1e-5").contains("constant"));
    assert!(warnings("--format fixed2.0").contains("constant"));
}

#[test]
fn the_table_names_its_fault_model_and_is_plain_off_a_terminal() {
    let printed = on_digits("run", "--limit 2 --count 100 --fault flip --tensors fc3.weight").exits(0);
    for words in ["flip faults", "stored bits", "fc3.weight", "Masked", "SDC-1", "SFAD/fault", "not unsafe / trials"] {
        assert!(printed.out.contains(words), "{words}: {}", printed.out);
    }
    assert!(!printed.out.contains('\x1b'));
    assert_eq!(printed.err, "");
}

#[test]
fn a_profile_accounts_for_every_trial() {
    let found = on_digits("run", "--limit 2 --count 100 --tensors fc3.weight --profile").json();
    assert_eq!(column(&found["profile"]["shortcuts"], "trials").iter().sum::<u64>(), 200);
    assert!(found["profile"]["stages"].as_array().unwrap().iter().any(|stage| stage["stage"] == "faults"));
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn the_papers_lenet_gets_the_papers_sample() {
    let mut command = bitstorm(["run", "--limit", "37", "--dry-run", "--model"]);
    command.arg(test_data("data/lenet/lenet.cfg")).arg("--data").arg(test_data("data/mnist/t10k-images-idx3-ubyte.gz"));
    let plan = command.json();
    assert_eq!(column(&plan["by_tensor"], "faults"), [9039, 9576, 9604, 9465]);
    assert_eq!(plan["total"]["population"], 209_606_656);
    assert_eq!(
        plan["campaign"]["sha256"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["data", "model", "weights"]
    );
}
