//! `--protect auto`, against a search through every plan.

use std::fs;

use serde_json::Value;
use tempfile::tempdir;

use super::{number, on_forest, run};
use crate::support::{Run, bitstorm, findings, read, summary, test_data};

/// Four small tensors, one of which has narrow words.
const SMALL: &str =
    "--format int8 --target stored --tensors fc3.*,fc[12].bias --fault flip --safe-within 0.1% --task classification";

/// The Unsafe trials of each bit of each tensor of [`SMALL`], with the tensor's name and number of words.
struct Truth {
    tensors: Vec<(String, u64, Vec<u64>)>,
    trials: f64,
}

impl Truth {
    fn new() -> Self {
        let summary = run(&format!("{SMALL} --exhaustive")).json();
        let rows = summary["by_bit"].as_array().unwrap().chunk_by(|a, b| a["tensor"] == b["tensor"]);
        let tensor = |bits: &[Value]| {
            let failing = bits.iter().map(|bit| bit["unsafe"].as_u64().unwrap()).collect();
            (bits[0]["tensor"].as_str().unwrap().into(), bits[0]["population"].as_u64().unwrap(), failing)
        };
        Self { tensors: rows.map(tensor).collect(), trials: number(&summary["total"]["trials"]) }
    }

    /// The extra bits and the Unsafe rate of every plan, if TMR takes the worst bits first.
    fn every_plan(&self, with_secded: bool) -> Vec<(u64, f64)> {
        self.tensors.iter().fold(vec![(0, 0.0)], |plans, (_, words, failing)| {
            let mut worst_first = failing.clone();
            worst_first.sort_by(|a, b| b.cmp(a));
            let tmr =
                |bits: usize| (2 * bits as u64 * words, worst_first[bits..].iter().sum::<u64>() as f64 / self.trials);
            let secded = with_secded.then_some(((words * failing.len() as u64).div_ceil(64) * 8, 0.0));
            let choices = Vec::from_iter((0..=failing.len()).map(tmr).chain(secded));
            plans.iter().flat_map(|plan| choices.iter().map(|own| (plan.0 + own.0, plan.1 + own.1))).collect()
        })
    }

    /// The exact Unsafe rate under the plan of `summary`.
    fn rate_under(&self, summary: &Value) -> f64 {
        let of_tensor = |((name, _, failing), row): (&(String, u64, Vec<u64>), &Value)| {
            assert_eq!(row["tensor"], **name);
            let scheme = row["scheme"].as_str().unwrap();
            let ends = |run: &str| Vec::from_iter(run.split('-').map(|end| end.parse::<usize>().unwrap()));
            let runs = Vec::from_iter(scheme.split('+').filter_map(|part| part.strip_prefix("tmr:")).map(ends));
            let is_left = |bit: &usize| !runs.iter().any(|run| (run[0]..=run[run.len() - 1]).contains(bit));
            let is_whole = scheme.starts_with("secded") || scheme == "tmr";
            (0..failing.len()).filter(|bit| is_left(bit) && !is_whole).map(|bit| failing[bit]).sum::<u64>()
        };
        self.tensors.iter().zip(summary["protection"]["plan"].as_array().unwrap()).map(of_tensor).sum::<u64>() as f64
            / self.trials
    }
}

/// The summary of a search on four digits, whether or not its plan passes.
fn searched(flags: &str) -> Value {
    let output = run(&format!("--protect auto --json {flags}")).output().unwrap();
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(output.status.code(), Some(if summary["gate"]["passed"] == true { 0 } else { 3 }));
    summary
}

#[test]
fn with_every_fault_it_finds_the_fewest_extra_bits_of_all_plans() {
    let truth = Truth::new();
    for (schemes, shares) in [("secded,tmr", [0.7, 0.3]), ("tmr", [0.5, 0.1])] {
        let plans = truth.every_plan(schemes != "tmr");
        for limit in shares.map(|share| 1.000_01 * share * plans[0].1) {
            let found =
                searched(&format!("{SMALL} --exhaustive --these-inputs --schemes {schemes} --max-unsafe {limit}"));
            let fewest = plans.iter().filter(|plan| plan.1 <= limit).map(|plan| plan.0).min().unwrap();
            assert!(found["gate"]["passed"] == true && found["search"]["found"] == true);
            assert!(
                (1.0..1.01).contains(&(number(&found["extra_bits"]) / fewest as f64)),
                "{} for {fewest}",
                found["extra_bits"]
            );
        }
    }
}

#[test]
fn the_plans_of_samples_pass_their_own_campaigns_and_an_exhaustive_one() {
    let truth = Truth::new();
    let limit = truth.every_plan(false)[0].1 / 2.0;
    let of_seed = |seed| {
        searched(&format!("{SMALL} --count 4000 --these-inputs --schemes tmr --max-unsafe {limit} --seed {seed}"))
    };
    let passed = Vec::from_iter((0..20).map(of_seed).filter(|found| found["gate"]["passed"] == true));
    assert!(passed.len() >= 18, "{} of 20 passed", passed.len());
    assert!(passed.iter().all(|found| truth.rate_under(found) <= limit));
    // Copies of bit 30 in all three biases would take 428 bits, and copies of every bit 27,136.
    assert!(passed.iter().filter(|found| number(&found["extra_bits"]) <= 428.0).count() >= 15);
}

#[test]
fn the_result_is_the_campaign_of_its_plan_file_and_is_not_searched_for_again() {
    let (folder, flags) = (tempdir().unwrap(), format!("{SMALL} --count 1500 --these-inputs"));
    let (at, auto) = (|name: &str| folder.path().join(name), format!("{flags} --protect auto --max-unsafe 1%"));
    let first = run(&auto).out(at("auto")).exits(0);
    assert!(first.err.contains("searching") && first.out.contains("passes on fresh faults"));
    let plot = read(at("auto/plots/plans.svg"));
    assert!(plot.contains("chosen plan") && !plot.contains('…'));
    let search = summary(at("auto"))["search"].take();
    let chosen = Vec::from_iter(search["tried"].as_array().unwrap().iter().filter(|plan| plan["chosen"] == true));
    assert!(chosen.len() == 1 && chosen[0]["extra_bits"] == summary(at("auto"))["extra_bits"]);

    assert!(!run(&auto).out(at("auto")).exits(0).err.contains("searching") && summary(at("auto"))["search"] == search);
    run(&auto.replace(" 1%", " 2%")).out(at("auto")).is_refused(1, &["other gates", "--overwrite"]);
    fs::rename(at("auto"), at("moved")).unwrap();
    bitstorm(["run"]).arg(at("moved/campaign.toml")).out(at("again")).exits(0);
    assert_eq!(findings(at("again")), findings(at("moved")));

    fs::write(at("moved/plan.toml"), "'*' = 'tmr'").unwrap();
    run(&format!("{auto} --overwrite")).out(at("moved")).is_refused(1, &["did not write this plan"]);
}

#[test]
fn a_limit_in_fit_takes_alarms_and_buffers_into_account() {
    let flags = "--target stored+buffer --tensors fc3.*,/Relu_3* --fault flip --exhaustive --ser 1000 --max-fit";
    // With no limit on an upset's inferences every silent upset counts, so both tensors need an alarm.
    let found = searched(&format!("{flags} 0.2"));
    assert!(
        found["gate"]["passed"] == true && found["extra_bits"] == 850 && found["protection"]["guarded_values"] == 0
    );
    let found = searched(&format!("{flags} 0.05 --these-inputs --scrub-every 1"));
    assert!(found["gate"]["passed"] == true && number(&found["protection"]["guarded_values"]) > 0.0);
    assert!(number(&found["extra_bits"]) < 850.0);
}

#[test]
fn with_no_passing_plan_it_names_the_closest_and_what_holds_it_back() {
    for (flags, cause, words) in [
        (
            "--target stored+buffer --tensors fc3.bias,/Relu_3* --max-unsafe 0.1% --these-inputs",
            "computed_values",
            "/Relu_3",
        ),
        ("--tensors fc3.bias --schemes parity --max-unsafe 0.1% --these-inputs", "schemes", "fc3.bias"),
        (
            "--tensors fc3.bias --schemes tmr --ser 1e-6/bit/hour --max-fit 1 --these-inputs",
            "pile_ups",
            "--scrub-every",
        ),
        ("--tensors fc3.bias --schemes tmr:30 --max-unsafe 5%", "other_inputs", "more inputs"),
    ] {
        let folder = tempdir().unwrap();
        let printed = run(&format!("--protect auto --fault flip --exhaustive {flags}")).out(&folder).exits(3);
        let (text, search) = (printed.out.replace('\n', " "), &summary(&folder)["search"]);
        assert!(text.contains("No plan is shown to pass") && text.contains(words), "{text}");
        assert!(search["found"] == false && search["held_back_by"][0]["cause"] == cause, "{search}");
        assert!(read(folder.path().join("plan.toml")).contains("closest"));
    }
}

#[test]
fn more_faults_are_not_advised_where_the_estimate_itself_is_over_the_limit() {
    let flags = "--target buffer --tensors /Relu_3* --fault flip --bits 29-30 --count 60 --these-inputs";
    let folder = tempdir().unwrap();
    let printed = run(&format!("{flags} --protect auto --max-unsafe 5.5%")).out(&folder).exits(3);
    let causes = summary(&folder)["search"]["held_back_by"].take();
    assert!(causes.as_array().unwrap().len() == 1 && causes[0]["cause"] == "computed_values", "{causes}");
    assert!(printed.out.replace('\n', " ").contains("only if --schemes names it"));
}

#[test]
fn clip_and_inline_parity_are_tried_where_named_unless_they_change_an_answer() {
    let flags = "--tensors fc3.*,fc2.bias --target stored --fault flip --count 2000 --these-inputs --max-unsafe 1%";
    assert!(number(&searched(flags)["extra_bits"]) > 0.0);
    let found = searched(&format!("{flags} --schemes inline-parity,secded"));
    assert!(found["gate"]["passed"] == true && found["extra_bits"] == 0 && found["answers_changed"] == 0.0);
    let found = searched(
        "--tensors fc2.* --target stored --fault flip --count 2000 --these-inputs --max-unsafe 0.5% --schemes clip,tmr",
    );
    assert!(found["gate"]["passed"] == true && number(&found["protection"]["guarded_values"]) > 0.0);

    // Words of two bits do not survive the loss of one.
    let flags =
        "--format int2 --tensors fc3.weight --fault flip --exhaustive --these-inputs --ser 1000 --max-fit 0.001";
    let found = searched(&format!("{flags} --schemes inline-parity,parity"));
    assert_eq!(found["protection"]["plan"][0]["scheme"], "parity");
}

#[test]
fn forests_bursts_and_comparisons_get_plans() {
    let flags = "--target stored --fault sa1 --count 4000 --task classification --max-unsafe 0.3% --these-inputs --protect auto";
    assert_eq!(on_forest("run", flags).json()["search"]["found"], true);
    let found = searched(&format!("{SMALL} --burst 1:80%,2:20% --count 2000 --these-inputs --max-unsafe 1%"));
    assert!(found["gate"]["passed"] == true && number(&found["extra_bits"]) > 0.0);
    let flags =
        format!("{SMALL} --count 1500 --these-inputs --max-unsafe 1% --protect none,secded,auto --schemes secded,tmr");
    let folder = tempdir().unwrap();
    assert_eq!(run(&flags).out(&folder).json()["cheapest"], "auto");
    assert!(folder.path().join("auto/plan.toml").exists());
}

#[test]
fn a_search_that_cannot_be_made_is_refused_before_any_work() {
    let folder = tempdir().unwrap();
    for (flags, words) in [
        ("--protect auto", "needs a gate"),
        ("--protect auto --max-fit 1", "--ser"),
        ("--protect auto --max-unsafe 1% --precision 10%", "--count"),
        ("--protect auto --max-unsafe 1% --fault zero", "replaces whole words"),
        ("--protect auto --max-unsafe 1% --shard 0/2", "plan.toml"),
        ("--protect auto --max-unsafe 1% --inputs-per-fault 2", "--inputs-per-fault"),
        ("--protect auto --max-unsafe 1% --baseline x", "--baseline"),
        ("--protect auto --max-unsafe 1% --count 10", "can never pass"),
        ("--protect auto --max-unsafe 1% --schemes ecc", "there is no scheme"),
        ("--protect auto --max-unsafe 1% --schemes tmr+inline-parity", "with a comma"),
        ("--protect secded --schemes tmr", "--protect auto"),
    ] {
        run(flags).out(folder.path().join("out")).is_refused(2, &[words]);
    }
    on_forest("run", "--protect auto --max-unsafe 1% --schemes clip").is_refused(2, &["no activations"]);
    crate::support::on_digits("sweep", "--protect auto").is_refused(2, &["bitstorm run"]);
    assert!(!folder.path().join("out").exists());
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn a_tflite_file_gets_a_plan() {
    let flags =
        "run --limit 2 --fault flip --count 200 --task classification --ser 1000 --max-fit 100 --protect auto --model";
    let mut command = bitstorm(flags.split(' '));
    command
        .arg(test_data("data/tflite/kws-int8.tflite"))
        .arg("--data")
        .arg(test_data("data/tflite/kws-int8-inputs.npy"));
    let found = command.args(["--schemes", "parity"]).json();
    assert!((1.0..number(&found["protection"]["data_bits"]) / 8.0).contains(&number(&found["extra_bits"])));
}

#[test]
fn a_language_model_gets_a_plan_and_test_inputs_and_has_no_buffers() {
    let on_prompts = |flags: &str| {
        let files =
            "run --model tests/fixtures/language/llama --data tests/fixtures/language/prompts.txt --new-tokens 3";
        bitstorm(files.split(' ').chain(["--fault", "flip"]).chain(flags.split(' ')))
    };
    let limit = number(&on_prompts("--count 600").json()["total"]["rates"]["unsafe"]["high"]) / 2.0;
    let flags = format!("--count 600 --these-inputs --max-unsafe {limit} --protect auto --verify 50 --test-inputs 2");
    let found = on_prompts(&flags).json();
    assert!(number(&found["extra_bits"]) > 0.0 && found["test_inputs"]["inputs"][1]["input"].is_number());
    let found = on_prompts(&format!("{flags} --schemes inline-parity,secded")).json();
    assert!(found["search"]["found"] == true && found["answers_changed"].as_f64().unwrap_or(0.0) == 0.0);
    on_prompts("--target stored+buffer --ser 1000").is_refused(2, &["has no buffers"]);
}
