//! Language models from Hugging Face folders, against what transformers' `generate` wrote for them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::networks::assert_agrees_with;
use crate::support::{Run, bitstorm, findings, read, rows, summary, test_data};

const FAMILIES: [&str; 4] = ["gpt2", "llama", "qwen2", "qwen3"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/language").join(name)
}

fn on_files(name: &str, model: &Path, prompts: &Path, flags: &str) -> Command {
    let mut command = bitstorm([name].into_iter().chain(flags.split_whitespace()));
    command.arg("--model").arg(model).arg("--data").arg(prompts);
    command
}

fn on_fixture(name: &str, family: &str, flags: &str) -> Command {
    on_files(name, &fixture(family), &fixture("prompts.txt"), &format!("--new-tokens 6 {flags}"))
}

fn predictions(command: &mut Command) -> Value {
    rows(&command.exits(0).out).iter().map(|row| row["prediction"].clone()).collect()
}

fn continuations(family: &str) -> Value {
    serde_json::from_str(&read(fixture(family).join("continuations.json"))).unwrap()
}

/// A copy of a fixture's folder, with `changes` made to the JSON object in its `file`.
fn edited(family: &str, file: &str, changes: Value) -> TempDir {
    let folder = TempDir::new().unwrap();
    for entry in fs::read_dir(fixture(family)).unwrap().flatten() {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    let mut fields: Value = serde_json::from_str(&read(folder.path().join(file))).unwrap();
    fields.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    fs::write(folder.path().join(file), fields.to_string()).unwrap();
    folder
}

#[test]
fn a_faulty_folder_writes_the_texts_of_a_replay_and_differs_in_those_bits_alone() {
    let faults = "--replay model.embed_tokens.weight:40:14:flip+model.layers.1.mlp.down_proj.weight:3:14:flip";
    let (source, folder) = (edited("qwen2", "config.json", json!({})), TempDir::new().unwrap());
    fs::write(source.path().join("pytorch_model.bin"), "golden weights").unwrap();
    let (out, bytes) = (folder.path().join("faulty"), |folder: &Path, name| fs::read(folder.join(name)).unwrap());
    let corrupt = |flags: &str, out: &Path| {
        let mut command = bitstorm(format!("corrupt {faults} {flags}").split_whitespace());
        command.arg("--model").arg(source.path()).out(out);
        command
    };
    corrupt("", &out).exits(0);
    corrupt("", &out).is_refused(1, &["already exists"]);
    corrupt("--overwrite", &out).exits(0);
    corrupt("--overwrite", source.path()).is_refused(1, &["is read by this command"]);
    corrupt("--overwrite", folder.path()).is_refused(1, &["no part of this model"]);

    let replayed = predictions(&mut on_fixture("predict", "qwen2", faults));
    assert_eq!(predictions(&mut on_files("predict", &out, &fixture("prompts.txt"), "--new-tokens 6")), replayed);
    assert_ne!(predictions(&mut on_fixture("predict", "qwen2", "")), replayed);
    let names = fs::read_dir(fixture("qwen2")).unwrap().map(|entry| entry.unwrap().file_name());
    let pairs = names.flat_map(|name| bytes(source.path(), name.clone()).into_iter().zip(bytes(&out, name)));
    assert_eq!(pairs.map(|(was, now)| (was ^ now).count_ones()).sum::<u32>(), 2);
    assert!(!out.join("pytorch_model.bin").exists());
}

#[test]
fn each_family_writes_what_generate_writes_with_and_without_its_chat_template() {
    for family in FAMILIES {
        for (kind, flag) in [("plain", ""), ("chat", "--chat")] {
            let mut command = on_fixture("predict", family, &format!("--activation-format f32 {flag}"));
            assert_eq!(predictions(&mut command), continuations(family)[kind], "{family} {kind}");
        }
    }
}

#[test]
fn faults_in_weights_activations_and_the_cache_agree_with_generate_on_every_engine() {
    let devices = FAMILIES.into_iter().flat_map(|family| [(family, "native"), (family, "cpu")]);
    for (family, device) in devices.chain([("gpt2", "0"), ("qwen2", "0 --kernels hardware")]) {
        let command = on_fixture("run", family, &format!("--activation-format f32 --device {device}"));
        assert_agrees_with(&format!("{family} on {device}"), &fixture(family).join("faults.csv"), command);
    }
}

/// A case's text, with six rows mended. Their counts came from one pass of eager attention over the whole text, in which a
/// masked score overflows and its NaN reaches earlier positions. The mended counts are those of transformers when it is
/// fed token by token, as in decoding.
fn without_leaks(case: &str) -> String {
    let mended = [
        ("transformer.h.0.attn.c_attn.output,2817,30,flip,6,", "4,2,0,0,0"),
        ("transformer.h.0.attn.c_attn.output,580,30,flip,6,", "0,6,0,0,0"),
        ("transformer.h.0.attn.c_attn.output,2094,30,flip,6,", "3,3,0,0,0"),
        ("transformer.h.0.attn.c_attn.output,918,30,flip,6,", "0,3,3,3,1"),
        ("transformer.h.1.attn.c_attn.output,1327,30,flip,6,", "3,3,0,0,0"),
        ("transformer.h.1.attn.c_attn.output,2964,30,flip,6,", "5,1,0,0,0"),
    ];
    let line = |line: &str| match mended.iter().find(|(fault, _)| line.starts_with(fault)) {
        Some((fault, counts)) => format!("{fault}{counts}\n"),
        None => format!("{line}\n"),
    };
    read(test_data(&format!("cases/{case}.csv"))).lines().map(line).collect()
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn trained_decoders_agree_with_generate_on_every_engine_and_profile() {
    let folder = TempDir::new().unwrap();
    for case in ["tiny-gpt2", "tiny-gpt2-activations", "tiny-llama"] {
        let (model, list) =
            (test_data("data/language").join(case.trim_end_matches("-activations")), folder.path().join(case));
        fs::write(&list, without_leaks(case)).unwrap();
        for device in ["cpu", "native", "0 --kernels hardware", "0 --kernels software", "0 --kernels textures"] {
            let flags = format!("--new-tokens 10 --activation-format f32 --device {device}");
            assert_agrees_with(case, &list, on_files("run", &model, &model.join("prompts.txt"), &flags));
        }
    }
}

#[test]
fn positions_beyond_a_text_are_masked_raise_no_alarm_and_are_in_no_rate() {
    let flags = "--tensors model.layers.0.self_attn.k_proj.output --fault flip --bits 30 --activation-format f32";
    let exhaustive = on_fixture("run", "qwen2", &format!("{flags} --exhaustive --protect range-check")).json();
    let count = |summary: &Value, key: &str| summary["total"][key].as_f64().unwrap();
    let rate = |summary: &Value, key: &str, end: &str| summary["total"]["rates"][key][end].as_f64().unwrap();
    let reached = count(&exhaustive, "trials") - count(&exhaustive, "not_reached");
    assert!(count(&exhaustive, "not_reached") > 0.0 && count(&exhaustive, "detected") <= reached);
    for (key, left_out) in [("unsafe", 0.0), ("detected", 0.0), ("masked", count(&exhaustive, "not_reached"))] {
        assert!((rate(&exhaustive, key, "estimate") - (count(&exhaustive, key) - left_out) / reached).abs() < 1e-9);
    }

    let sampled = on_fixture("run", "qwen2", &format!("{flags} --count 60 --screen")).json();
    let truth = rate(&exhaustive, "unsafe", "estimate");
    assert!(rate(&sampled, "unsafe", "low") <= truth && truth <= rate(&sampled, "unsafe", "high"));
    assert!(count(&sampled, "masked") >= count(&sampled, "not_reached"));
}

#[test]
fn a_map_of_listed_activations_leaves_positions_beyond_a_text_out_of_its_rates() {
    let folder = TempDir::new().unwrap();
    let list = folder.path().join("list.csv");
    let faults = [200, 180, 160, 130, 5].map(|index| format!("transformer.h.0.mlp.c_proj.output,{index},30,flip\n"));
    fs::write(&list, format!("tensor,index,bit,fault\n{}", faults.concat())).unwrap();
    let [real, map] =
        ["run", "map"].map(|name| on_fixture(name, "gpt2", "--device native").arg("--fault-list").arg(&list).json());
    let row = &map["by_tensor"][0];
    assert!(real["total"]["not_reached"] == 15 && row["not_reached"] == 15, "{row}");
    assert_eq!(map["predicted_unsafe"], row["predicted_unsafe_trials"].as_f64().unwrap() / 10.0);
    let [truth, checked] =
        [&real["total"]["rates"], &map["check"]].map(|it| it["unsafe"]["estimate"].as_f64().unwrap());
    assert!(truth > 0.0 && (truth - checked).abs() < 1e-9, "{truth} and {checked}");
}

#[test]
fn a_gate_that_too_few_reached_trials_could_never_pass_is_refused() {
    let flags = "--target activation --fault flip --bits 0 --max-unsafe 5% --these-inputs --device native";
    on_fixture("run", "gpt2", flags).args(["--count", "75"]).is_refused(2, &["can never pass", "would reach 6."]);
    on_fixture("run", "gpt2", flags).args(["--count", "120"]).exits(0);
}

#[test]
fn a_report_groups_by_projection_and_block_and_shows_texts_also_after_a_merge() {
    let (folder, flags) = (TempDir::new().unwrap(), "--target weight+kv-cache --fault flip --bits 13,14 --count 60");
    let [whole, first, second, merged] = ["whole", "1", "2", "merged"].map(|name| folder.path().join(name));
    on_fixture("run", "qwen3", &format!("{flags} --verify 20")).out(&whole).exits(0);
    on_fixture("run", "qwen3", &format!("{flags} --shard 0/2")).out(&first).exits(0);
    on_fixture("run", "qwen3", &format!("{flags} --shard 1/2")).out(&second).exits(0);
    bitstorm(["merge"]).args([&first, &second]).out(&merged).exits(0);
    assert_eq!(findings(&whole), findings(&merged));

    let (found, page) = (summary(&whole), read(whole.join("report.html")));
    for (key, name) in [("by_projection", "mlp.up_proj"), ("by_block", "model.layers.1")] {
        let parts = found[key].as_array().unwrap();
        assert_eq!(parts.iter().map(|part| part["faults"].as_u64().unwrap()).sum::<u64>(), 60);
        assert!(parts.iter().any(|part| part["layer"] == name), "{key}");
    }
    for fault in found["worst_faults"].as_array().unwrap().iter().filter(|fault| fault["top1_changed"] != 0) {
        let [golden, faulty] = ["golden", "faulty"].map(|key| fault["text"][key].as_str().unwrap());
        assert!(golden != faulty && page.contains(golden.rsplit('>').next().unwrap()), "{fault}");
    }
    assert!(page.contains("What the worst faults write") && !page.contains("<model>"));
}

#[test]
fn formats_codes_guards_bursts_failure_rates_sweeps_and_observers_work_with_a_decoder() {
    let compared = on_fixture("run", "gpt2", "--format bf16,int4-group8 --count 40 --verify 10").exits(0);
    assert!(compared.out.contains("int4-group8"), "{}", compared.out);
    let coded = on_fixture("run", "llama", "--fault flip --count 40 --protect secded --ser 100").json();
    assert!(coded["total"]["unsafe"] == 0 && coded["fit"]["bits"].as_u64() > Some(0));
    let mut guarded = on_fixture("run", "gpt2", "--target activation --burst 2 --count 30 --protect clip --verify 10");
    guarded.args(["--activation-format", "int8", "--calibrate"]).arg(fixture("prompts.txt"));
    assert_eq!(guarded.json()["protection"]["changed_by_clipping"], 0);
    let [native, reference] = ["native", "cpu"].map(|device| {
        let flags =
            format!("--target weight,kv-cache --ber 0,1e-3 --repeat 3 --activation-format f32 --device {device}");
        on_fixture("sweep", "qwen3", &flags).json()["total"]["unsafe"].as_u64().unwrap()
    });
    assert!(native > 0 && native.abs_diff(reference) <= 2);
    let observed = on_fixture("observe", "llama", "--replay model.layers.0.self_attn.values:3:14:flip").exits(0);
    assert!(observed.out.contains("o_proj"), "{}", observed.out);
}

#[test]
fn a_half_precision_folder_keeps_its_activations_and_cache_in_that_type() {
    let inspected = bitstorm(["inspect"]).arg(fixture("qwen2")).json();
    let tensors = inspected["tensors"].as_array().unwrap();
    assert!(inspected["task"] == "generation" && tensors.iter().all(|tensor| tensor["format"] == "bf16"));
    let keys = tensors.iter().find(|tensor| tensor["tensor"] == "model.layers.1.self_attn.keys").unwrap();
    assert_eq!([&keys["target"], &keys["shape"]], [&json!("kv-cache"), &json!([16, 8])]);
}

#[test]
fn older_names_of_fields_mean_the_same_and_a_penalty_is_named_in_a_warning() {
    let older = json!({"rope_parameters": null, "rope_theta": 100, "rope_scaling": {"type": "linear", "factor": 2}, "layer_types": null});
    let penalised = json!({"repetition_penalty": 1.1, "min_length": 0});
    for (file, changes, warns) in [("config.json", older, false), ("generation_config.json", penalised, true)] {
        let folder = edited("qwen2", file, changes);
        let mut command =
            on_files("predict", folder.path(), &fixture("prompts.txt"), "--new-tokens 6 --activation-format f32");
        assert_eq!(predictions(&mut command), continuations("qwen2")["plain"]);
        assert_eq!(command.exits(0).err.contains("sets repetition_penalty, which is not applied"), warns);
    }
}

#[test]
fn prompts_come_as_lines_or_json_lines_however_they_were_saved() {
    let (folder, expected) = (TempDir::new().unwrap(), continuations("gpt2")["plain"].clone());
    let prompts = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        on_files("predict", &fixture("gpt2"), &folder.path().join(name), "--new-tokens 6")
    };
    for text in ["\u{feff}w5\r\n\r\nw17 w3 w80", "{\"id\": 1, \"prompt\": \"w5\"}\n{ \"prompt\": \"w17\\nw3 w80\"}\n"] {
        assert_eq!(predictions(&mut prompts("prompts", text)), json!([expected[0], expected[1]]));
    }
    prompts("a.jsonl", "{\"prompt\": \"w5\"}\n{\"text\": \"w5\"}").is_refused(1, &["line 2", "\"prompt\""]);
    prompts("a.txt", " \n").is_refused(1, &["no prompt"]);
    prompts("a.txt", "[\n\"w1\",\n\"w2\"\n]").is_refused(1, &["a JSON list", "JSON Lines"]);
    prompts("a.txt", &format!("w1\n{}", "w2 ".repeat(11))).is_refused(1, &["line 2", "context of 16", "n_positions"]);
}

#[test]
fn advice_names_only_flags_that_a_language_model_takes() {
    on_fixture("run", "gpt2", "--target kv-cache --fault flip --ser 10").is_refused(2, &["use --target stored"]);
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("same.txt"), "w5\nw5\n").unwrap();
    let warned = on_files("predict", &fixture("gpt2"), &folder.path().join("same.txt"), "--new-tokens 2").exits(0).err;
    assert!(warned.contains("check the prompts") && !warned.contains("--scale"), "{warned}");
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let predict = |folder: &TempDir| on_files("predict", folder.path(), &fixture("prompts.txt"), "--new-tokens 6");
    for (changes, word) in [
        (json!({"model_type": "gemma"}), "model_type = \"gemma\""),
        (json!({"architectures": ["LlamaForSequenceClassification"]}), "architectures"),
        (json!({"rope_parameters": {"rope_type": "longrope"}}), "longrope"),
        (json!({"partial_rotary_factor": 0.5}), "partial_rotary_factor"),
        (json!({"sliding_window": 4}), "sliding_window"),
        (json!({"hidden_act": "mish"}), "hidden_act"),
        (json!({"quantization_config": {"bits": 4}}), "quantization_config"),
        (json!({"num_key_value_heads": 3}), "does not divide"),
        (json!({"num_attention_heads": 0}), "num_attention_heads is 0"),
        (json!({"hidden_size": "wide"}), "hidden_size"),
        (json!({"intermediate_size": 25}), "gate_proj.weight has the shape"),
        (json!({"num_hidden_layers": 3}), "model.layers.2"),
    ] {
        predict(&edited("llama", "config.json", changes)).is_refused(1, &[word]);
    }
    let sharded = edited("qwen2", "config.json", json!({}));
    let index: Value = serde_json::from_str(&read(sharded.path().join("model.safetensors.index.json"))).unwrap();
    let shard = index["weight_map"]["model.norm.weight"].as_str().unwrap();
    fs::write(sharded.path().join(shard), b"cut short").unwrap();
    predict(&sharded).is_refused(1, &[shard, "download it again"]);
    fs::remove_file(sharded.path().join(shard)).unwrap();
    predict(&sharded).is_refused(1, &[shard, "missing"]);

    for flag in ["--task values", "--safe-within 1%", "--systolic 4x4", "--mean 1", "--target input"] {
        on_fixture("run", "gpt2", flag).is_refused(2, &[flag.split(' ').next().unwrap()]);
    }
    crate::support::on_digits("run", "--chat").is_refused(2, &["--chat"]);
}
