//! Shards, and `merge`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tempfile::tempdir;

use crate::support::{Run, bitstorm, findings, on_digits, summary};

fn run(flags: &str) -> Command {
    on_digits("run", &format!("--device cpu --limit 2 --target parameters --bits 24-31 --margin 20% {flags}"))
}

fn shards(folder: &Path, count: u32, flags: &str) -> Vec<PathBuf> {
    let shard = |index| {
        let out = folder.join(format!("{index}-of-{count}"));
        run(&format!("--shard {index}/{count} {flags}")).out(&out).exits(0);
        out
    };
    (0..count).map(shard).collect()
}

fn merge<'a>(shards: impl IntoIterator<Item = &'a PathBuf>, out: &Path) -> Command {
    let mut command = bitstorm(["merge"]);
    command.args(shards).out(out);
    command
}

#[test]
fn merged_shards_equal_the_whole() {
    let folder = tempdir().unwrap();
    let whole = folder.path().join("whole");
    run("").out(&whole).exits(0);
    for count in [1, 3, 7] {
        let (shards, out) = (shards(folder.path(), count, ""), folder.path().join(format!("merged-{count}")));
        merge(shards.iter().rev(), &out).exits(0);
        assert_eq!(findings(&out), findings(&whole));
        assert_eq!(summary(&out)["campaign"], summary(&whole)["campaign"]);
        assert!(run("").out(&out).exits(0).err.contains("finished"), "the merged folder is the campaign's own");
        merge(&shards, &out).exits(0);
        assert_eq!(findings(&out), findings(&whole));
    }
}

#[test]
fn a_shard_does_not_look_complete_and_leaves_its_gate_to_the_merge() {
    let folder = tempdir().unwrap();
    let (shards, out) = (shards(folder.path(), 2, "--max-unsafe 11.2%"), folder.path().join("merged"));
    let part = summary(&shards[1]);
    assert_eq!(
        (&part["complete"], &part["shard"]),
        (&json!(false), &json!({"index": 1, "count": 2, "finished": true}))
    );
    assert!(part["total"]["rates"]["unsafe"]["high"].is_null() && part["gate"]["passed"].is_null());
    merge(&shards, &out).exits(3);
    assert_eq!(merge(&shards, &out).args(["--max-unsafe", "90%"]).json()["gate"]["passed"], true);
}

#[test]
fn merge_refuses_what_is_not_each_shard_once() {
    let folder = tempdir().unwrap();
    let (own, out) = (shards(folder.path(), 3, ""), folder.path().join("merged"));
    let [foreign, of_two] = ["foreign", "of-two"].map(|name| folder.path().join(name));
    run("--shard 2/3 --seed 1").out(&foreign).exits(0);
    run("--shard 1/2").out(&of_two).exits(0);
    merge([&own[1]], &out).is_refused(1, &["missing shards: 0/3, 2/3"]);
    merge([&own[0], &own[1], &own[2], &own[1]], &out).is_refused(1, &["1/3", "twice"]);
    merge([&own[0], &own[1], &foreign], &out).is_refused(1, &["foreign", "different campaign", "--seed"]);
    merge([&own[0], &of_two], &out).is_refused(1, &["of-two", "1/2"]);
    merge([&own[0], &out], &out).is_refused(1, &["journal.bin"]);
    merge(&own, &own[0]).arg("--overwrite").is_refused(2, &["one of the shards"]);
    merge(&own, &foreign).is_refused(1, &["different campaign"]);

    let journal = own[2].join("journal.bin");
    let bytes = fs::read(&journal).unwrap();
    fs::write(&journal, &bytes[..bytes.len() - 200]).unwrap();
    merge(&own, &out).is_refused(1, &["unfinished", "2-of-3"]);
    assert!(!out.exists());
}

#[test]
fn a_merge_of_different_devices_says_so_and_keeps_each_verification() {
    let folder = tempdir().unwrap();
    let shards = ["cpu", "auto"].map(|device| folder.path().join(device));
    for (index, device) in ["cpu", "auto"].iter().enumerate() {
        let flags = format!("--limit 1 --tensors fc3.weight --count 20 --verify 4 --device {device} --shard {index}/2");
        on_digits("run", &flags).out(&shards[index]).exits(0);
    }
    let out = folder.path().join("merged");
    assert!(merge(&shards, &out).exits(0).err.contains("mix reference engine"));
    assert_eq!((summary(&out)["mixed"].as_array().unwrap().len(), &summary(&out)["verify"]["faults"]), (2, &json!(8)));
}

#[test]
fn auto_reads_the_job_arrays_variables() {
    let folder = tempdir().unwrap();
    let task = [("ID", "2"), ("MIN", "1"), ("MAX", "4"), ("COUNT", "4")];
    let variables = task.map(|(name, value)| (format!("SLURM_ARRAY_TASK_{name}"), value));
    run("--shard auto").env_remove("SLURM_ARRAY_TASK_ID").out(&folder).is_refused(2, &["SLURM_ARRAY_TASK_ID"]);
    let found = run("--shard auto").envs(variables).out(&folder).json();
    assert_eq!(found["shard"], json!({"index": 1, "count": 4, "finished": true}));
    run("--shard 2/4").out(&folder).is_refused(1, &["--shard is 1/4"]);
}
