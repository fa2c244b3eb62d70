//! Tensors whose names hold the colons and commas that also separate the parts of a flag's value.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::support::{Run, bitstorm, read};

/// Each is as long as the name that it replaces in the demo's model, so that the file stays valid.
const RENAMED: [(&str, &str); 2] = [("fc3.bias", "fc:3/b:0"), ("conv1.bias", "c(1, 2),b0")];

fn renamed_model() -> TempDir {
    let (folder, mut model) = (tempdir().unwrap(), fs::read("models/lenet5.onnx").unwrap());
    for (old, new) in RENAMED {
        let starts = Vec::from_iter((0..model.len()).filter(|&at| model[at..].starts_with(old.as_bytes())));
        starts.into_iter().for_each(|at| model[at..][..old.len()].copy_from_slice(new.as_bytes()));
    }
    fs::write(folder.path().join("model.onnx"), model).unwrap();
    folder
}

fn command(name: &str, folder: &Path, flags: &[&str]) -> Command {
    let mut command = bitstorm([name, "--data", "models/digits-images.idx.gz", "--limit", "2", "--device", "cpu"]);
    command.args(flags).arg("--model").arg(folder.join("model.onnx"));
    command
}

fn names(rows: &Value) -> Vec<&str> {
    rows.as_array().unwrap().iter().map(|row| row["tensor"].as_str().unwrap()).collect()
}

#[test]
fn such_tensors_are_selected_protected_and_listed() {
    let (folder, [(_, colons), (_, commas)]) = (renamed_model(), RENAMED);
    let (out, both) = (folder.path().join("out"), format!("{commas},{colons}"));
    let flags = ["--tensors", &both, "--bits", "30", "--exhaustive", "--protect", "tmr", "--protect-tensors", commas];
    let found = command("run", folder.path(), &flags).out(&out).json();
    assert_eq!(names(&found["by_tensor"]), [commas, &format!("{commas}.check"), colons]);
    assert!(bitstorm(["run"]).arg(out.join("campaign.toml")).out(&out).exits(0).err.contains("is finished"));

    let list = out.join("faults.csv");
    let flags = ["--fault-list", list.to_str().unwrap(), "--protect", "tmr", "--tensors", commas];
    assert_eq!(command("run", folder.path(), &flags).json()["by_tensor"][0]["faults"], found["by_tensor"][0]["faults"]);
}

#[test]
fn such_tensors_are_replayed_from_an_address_or_from_their_cells_in_the_table() {
    for (_, name) in RENAMED {
        let folder = renamed_model();
        let out = folder.path().join("out");
        command("run", folder.path(), &["--tensors", name, "--bits", "30", "--fault", "flip", "--exhaustive"])
            .out(&out)
            .exits(0);
        let table = read(out.join("faults.csv"));
        let cells = table.lines().nth(1).unwrap().split_inclusive("flip").next().unwrap();
        for address in [cells, &format!("{name}:0:30:flip"), &format!("{name}:0:30:flip+{name}:1:3:sa1")] {
            let seen = command("observe", folder.path(), &["--replay", address, "--watch", name]).json();
            assert_eq!((&seen["replay"]["tensor"], &seen["replay"]["bit"]), (&json!(name), &json!(30)), "{address}");
        }
    }
}
