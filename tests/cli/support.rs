//! What the tests of every command share.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// A command that runs the bitstorm binary in the project's root.
pub fn bitstorm(arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bitstorm"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).args(arguments);
    command
}

/// `bitstorm NAME` on the demo's model and digits, with `flags`, which are split at spaces. The model has no softmax,
/// so the flags that need a confirmed task get one.
pub fn on_digits(name: &str, flags: &str) -> Command {
    let files = ["--model", "models/lenet5.onnx", "--data", "models/digits-images.idx.gz"];
    let needs_task = (flags.contains("--max-unsafe") || flags.contains("--ser")) && !flags.contains("--task");
    let task = needs_task.then_some(["--task", "classification"]).into_iter().flatten();
    bitstorm([name].into_iter().chain(files).chain(task).chain(flags.split_whitespace()))
}

/// `line` as a reader would type it in `folder`, with the binary on the path.
pub fn shell(line: &str, folder: &Path) -> Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_bitstorm")).parent().unwrap().to_owned();
    let path =
        [binaries].into_iter().chain(std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect::<Vec<_>>());
    let mut command = Command::new("sh");
    command.args(["-ec", line]).current_dir(folder).env("PATH", std::env::join_paths(path).unwrap());
    command
}

/// A file in the folder of large models and known results.
pub fn test_data(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("BITSTORM_TEST_DATA").expect("BITSTORM_TEST_DATA is not set")).join(name)
}

/// What a command printed.
pub struct Printed {
    pub out: String,
    pub err: String,
}

pub trait Run {
    /// Adds `--out` with `path` to the command.
    fn out(&mut self, path: impl AsRef<Path>) -> &mut Self;

    /// Hides every Vulkan driver.
    fn without_drivers(&mut self) -> &mut Self;

    /// Runs the command, which must exit with `status`.
    fn exits(&mut self, status: i32) -> Printed;

    /// Runs the command with `--json`. It must succeed.
    fn json(&mut self) -> Value;

    /// Runs the command, which must exit with `status` and say all of `words` on standard error.
    fn is_refused(&mut self, status: i32, words: &[&str]);
}

impl Run for Command {
    fn out(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.arg("--out").arg(path.as_ref())
    }

    fn without_drivers(&mut self) -> &mut Self {
        self.env("VK_ICD_FILENAMES", "absent.json").env("VK_DRIVER_FILES", "absent.json")
    }

    #[track_caller]
    fn exits(&mut self, status: i32) -> Printed {
        let output = self.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{self:?}\n{out}\n{err}");
        Printed { out, err }
    }

    #[track_caller]
    fn json(&mut self) -> Value {
        serde_json::from_str(&self.arg("--json").exits(0).out).unwrap()
    }

    #[track_caller]
    fn is_refused(&mut self, status: i32, words: &[&str]) {
        let err = self.exits(status).err;
        assert!(words.iter().all(|word| err.contains(word)), "{self:?} should say {words:?}, but said:\n{err}");
    }
}

#[track_caller]
pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.as_ref().display()))
}

/// The `summary.json` in `folder`.
#[track_caller]
pub fn summary(folder: impl AsRef<Path>) -> Value {
    serde_json::from_str(&read(folder.as_ref().join("summary.json"))).unwrap()
}

/// The rows of a CSV file, each as an object by the header's names. Numbers are numbers, and the rest is text.
pub fn rows(text: &str) -> Vec<Value> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let header: Vec<String> = reader.headers().unwrap().iter().map(str::to_owned).collect();
    let cell = |cell: &str| serde_json::from_str(cell).map_or_else(|_| cell.into(), Value::Number);
    reader.records().map(|row| header.iter().cloned().zip(row.unwrap().iter().map(cell)).collect()).collect()
}

/// All that a `run` found, which is the same however it was sharded or resumed: its counts and rates, and its
/// `faults.csv`.
#[track_caller]
pub fn findings(folder: impl AsRef<Path>) -> (Vec<Value>, String) {
    let summary = summary(&folder);
    let keys = ["complete", "total", "by_tensor", "by_bit", "by_input", "worst_faults", "golden_accuracy"];
    (keys.map(|key| summary[key].clone()).into(), read(folder.as_ref().join("faults.csv")))
}
