//! Runs the commands that the README and the tutorial show.
//!
//! Each page's `sh` blocks run in order, in a folder that holds what a reader is told to bring. A block in another
//! language whose first line is `# NAME` is saved there as that file.

use std::fs;
use std::io::Read;
use std::path::Path;

use crate::support::{Run, read, shell};

/// The number of inputs: so few that a campaign of the default size takes only a moment.
const DIGITS: usize = 4;

/// The commands that take too long for a test, each with the line of `.ci/run` that runs it instead.
const RUN_BY_CI: [(&str, &str); 5] = [
    ("bitstorm demo", "make demo"),
    ("make demo", "make demo"),
    ("make test", "make test"),
    ("make lint", "make lint"),
    // Installing would only repeat the build that `make demo` does.
    ("cargo install", "make demo"),
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The first digits of one of the demo's IDX files, as a `.npy` file with `shape` after its first axis.
fn npy(name: &str, header_bytes: usize, shape: &str, width: usize) -> Vec<u8> {
    let mut idx = Vec::new();
    flate2::read::GzDecoder::new(fs::File::open(root().join(name)).unwrap()).read_to_end(&mut idx).unwrap();
    let header = format!("{{'descr': '|u1', 'fortran_order': False, 'shape': ({DIGITS}, {shape})}}\n");
    [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &idx[header_bytes..][..DIGITS * width]]
        .concat()
}

fn lay_out(folder: &Path) {
    fs::create_dir(folder.join("models")).unwrap();
    for entry in fs::read_dir(root().join("models")).unwrap().flatten().filter(|entry| entry.path().is_file()) {
        fs::copy(entry.path(), folder.join("models").join(entry.file_name())).unwrap();
    }
    fs::copy(root().join("models/lenet5.onnx"), folder.join("model.onnx")).unwrap();
    fs::copy(root().join("models/forest.onnx"), folder.join("forest.onnx")).unwrap();
    fs::write(folder.join("images.npy"), npy("models/digits-images.idx.gz", 16, "28, 28", 784)).unwrap();
    fs::write(folder.join("labels.npy"), npy("models/digits-labels.idx.gz", 8, "", 1)).unwrap();
    // A tiny language model stands in for the one that a reader downloads.
    fs::create_dir(folder.join("SmolLM2-135M")).unwrap();
    for entry in fs::read_dir(root().join("tests/fixtures/language/qwen2")).unwrap().flatten() {
        fs::copy(entry.path(), folder.join("SmolLM2-135M").join(entry.file_name())).unwrap();
    }
    fs::write(folder.join("prompts.txt"), "w1 w2\n").unwrap();
}

fn run_page(page: &str) {
    let (folder, text, ci) = (tempfile::tempdir().unwrap(), read(root().join(page)), read(root().join(".ci/run")));
    lay_out(folder.path());
    let mut commands = 0;
    for (language, block) in text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()) {
        if language != "sh" {
            assert!(!["bash", "shell", "console"].contains(&language), "{page}: mark commands as `sh`");
            if let Some(name) = block.lines().next().and_then(|line| line.strip_prefix("# ")) {
                fs::write(folder.path().join(name), block).unwrap();
            }
            continue;
        }
        for line in block.replace("\\\n", " ").lines() {
            let command = line.split('#').next().unwrap().trim();
            let by_ci = RUN_BY_CI
                .iter()
                .find(|(shown, _)| command == *shown || *shown == "cargo install" && command.starts_with(shown));
            match by_ci {
                Some((_, in_ci)) => assert!(ci.contains(in_ci), "{page}: nothing runs `{command}`"),
                None if command.is_empty() => continue,
                None => {
                    assert!(
                        !command.starts_with("make") && !command.starts_with("cargo"),
                        "{page}: nothing runs `{command}`"
                    );
                    shell(command, folder.path()).exits(0);
                }
            }
            commands += 1;
        }
    }
    assert!(commands > 0, "{page} shows no commands");
}

#[test]
fn every_command_of_the_tutorial_runs() {
    run_page("docs/tutorial.md");
}

#[test]
fn every_command_of_the_page_on_bursts_runs() {
    run_page("docs/bursts.md");
}

#[test]
fn every_command_of_the_page_on_failure_rates_runs() {
    run_page("docs/failure-rates.md");
}

#[test]
fn every_command_of_the_page_on_plans_runs() {
    run_page("docs/plans.md");
}

#[test]
fn the_page_on_protection_goes_from_a_budget_to_a_plan_in_its_first_command() {
    let (folder, text) = (tempfile::tempdir().unwrap(), read(root().join("docs/protection.md")));
    lay_out(folder.path());
    shell(text.split("```").nth(1).unwrap().strip_prefix("sh\n").unwrap(), folder.path()).exits(0);
    let at = |name: &str| folder.path().join("chosen").join(name);
    assert!(read(at("plan.toml")).contains("parity") && read(at("fmeda.csv")).contains("live_share"));
    assert!(crate::support::summary(at(""))["fit"]["longest_scrub"].as_f64() >= Some(1.0));
}

#[test]
fn every_command_of_the_page_on_systolic_arrays_runs() {
    run_page("docs/systolic.md");
}

#[test]
fn every_command_of_the_page_on_language_models_runs() {
    run_page("docs/language-models.md");
}

#[test]
fn every_command_of_the_page_on_own_faults_runs() {
    run_page("docs/own-faults.md");
}

#[test]
fn every_command_of_the_readme_runs() {
    run_page("README.md");
}
