//! `bitstorm map`: its files, its predictions beside real injections, and what it refuses.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::tempdir;

use crate::support::{Run, bitstorm, on_digits, read, rows, summary, test_data};

/// The shape and the counts of a tensor in `map.npz`.
fn array<T: npyz::Deserialize>(folder: &Path, tensor: &str) -> (Vec<u64>, Vec<T>) {
    let mut archive = zip::ZipArchive::new(File::open(folder.join("map.npz")).unwrap()).unwrap();
    let array = npyz::NpyFile::new(archive.by_name(&format!("{tensor}.npy")).unwrap()).unwrap();
    (array.shape().to_vec(), array.into_vec().unwrap())
}

fn total(table: &[Value], column: &str) -> u64 {
    table.iter().map(|row| row[column].as_u64().unwrap()).sum()
}

/// The error, fault by fault, of the predictions for the faults of a `run` with `sample`. `command` makes a command
/// from its name and further flags.
fn error_on(command: impl Fn(&str, &str) -> Command, sample: &str) -> f64 {
    let folder = tempdir().unwrap();
    let [real, map] = ["real", "map"].map(|name| folder.path().join(name));
    command("run", sample).out(&real).exits(0);
    command("map", "--check 0 --fault-list").arg(real.join("faults.csv")).out(&map).exits(0);
    let [real, predicted] = [real.join("faults.csv"), map.join("predicted.csv")].map(|table| rows(&read(table)));
    let address = |row: &Value| ["tensor", "index", "bit", "fault", "trials"].map(|column| row[column].clone());
    assert!(real.iter().map(address).eq(predicted.iter().map(address)) && total(&real, "unsafe") > 30, "{sample}");
    let errors =
        real.iter().zip(&predicted).map(|(a, b)| a["unsafe"].as_u64().unwrap().abs_diff(b["unsafe"].as_u64().unwrap()));
    errors.sum::<u64>() as f64 / total(&real, "unsafe") as f64
}

#[test]
fn the_arrays_the_tables_and_the_summary_of_a_map_agree_on_every_engine() {
    let (folder, mut maps) = (tempdir().unwrap(), Vec::new());
    for device in ["native", "software", "cpu"] {
        let out = folder.path().join(device);
        let flags = format!("--limit 9 --tensors conv1.weight,fc3.* --bits 23-31 --check 60 --device {device}");
        let printed = on_digits("map", &flags).out(&out).exits(0).out;
        let ((shape, counts), found) = (array::<u8>(&out, "conv1.weight"), summary(&out));
        let opening = if found["check"]["contradicts"] == true { "Caution" } else { "Predicted, not measured" };
        assert!(printed.starts_with(opening), "{printed}");
        assert_eq!(shape, [6, 1, 5, 5, 32]);
        assert!(counts.chunks(32).all(|bits| bits[..23] == [0; 23]) && counts.iter().all(|&count| count <= 9));

        let [channels, tensors, bits] =
            ["channels", "tensors", "bits"].map(|name| rows(&read(out.join(format!("{name}.csv")))));
        let by_channel = counts.chunks(25 * 32).map(|own| own.iter().map(|&count| u64::from(count)).sum::<u64>());
        assert!(by_channel.eq(channels[..6].iter().map(|row| row["predicted_unsafe"].as_u64().unwrap())));
        let (predicted, trials) = (total(&tensors, "predicted_unsafe"), total(&tensors, "trials"));
        assert_eq!([&channels, &bits].map(|table| total(table, "predicted_unsafe")), [predicted; 2]);
        assert_eq!(found["predicted_unsafe"], predicted as f64 / trials as f64);
        assert_eq!((&found["check"]["faults"], &found["check"]["predicted_unsafe_faults"]), (&60.into(), &30.into()));
        assert!(["bits", "channels", "curve"].iter().all(|plot| out.join(format!("plots/{plot}.svg")).exists()));
        maps.push(counts);
    }
    for other in &maps[1..] {
        assert!(maps[0].iter().zip(other).filter(|(a, b)| a != b).count() <= 2);
    }
    let repeated = bitstorm(["map"]).arg(folder.path().join("native/campaign.toml")).json();
    assert_eq!(repeated["check"], summary(folder.path().join("native"))["check"]);
    on_digits("map", "--limit 2").out(folder.path().join("cpu")).is_refused(1, &["--overwrite"]);
    bitstorm(["report"])
        .args(["native", "cpu"].map(|name| folder.path().join(name)))
        .out(folder.path().join("both"))
        .exits(0);
}

#[test]
fn a_check_of_every_fault_gives_the_exhaustive_rate_and_a_list_gives_the_arrays_counts() {
    let folder = tempdir().unwrap();
    let [real, map, list] = ["real", "map", "list"].map(|name| folder.path().join(name));
    let flags = "--limit 300 --tensors conv1.bias --bits 24-31";
    let exact = on_digits("run", &format!("{flags} --fault flip --exhaustive")).out(&real).json();
    let check = on_digits("map", flags).out(&map).json()["check"].clone();
    let truth = exact["total"]["rates"]["unsafe"]["estimate"].as_f64().unwrap();
    assert!(
        ["low", "high"].iter().all(|end| (check["unsafe"][end].as_f64().unwrap() - truth).abs() < 1e-12),
        "{check}"
    );

    on_digits("map", "--limit 300 --check 0 --fault-list").arg(real.join("faults.csv")).out(&list).exits(0);
    let (counts, predicted) = (array::<u16>(&map, "conv1.bias").1, rows(&read(list.join("predicted.csv"))));
    let mut errors = 0;
    for (row, real) in predicted.iter().zip(rows(&read(real.join("faults.csv")))) {
        let [index, bit, count] = ["index", "bit", "unsafe"].map(|column| row[column].as_u64().unwrap());
        assert_eq!(u64::from(counts[(32 * index + bit) as usize]), count);
        errors += count.abs_diff(real["unsafe"].as_u64().unwrap());
    }
    let error = errors as f64 / exact["total"]["unsafe"].as_f64().unwrap();
    assert!((check["error"].as_f64().unwrap() - error).abs() < 1e-9 && !list.join("map.npz").exists());
}

#[test]
fn predictions_follow_real_injections_in_weights_biases_and_activations() {
    let digits = |formats: &'static str| {
        move |name: &str, flags: &str| on_digits(name, &format!("--limit 40 {formats} {flags}"))
    };
    assert!(error_on(digits(""), "--bits 22-31 --count 1200") < 0.15);
    assert!(error_on(digits(""), "--target bias+activation --fault flip --bits 23-31 --count 300") < 0.25);
    assert!(error_on(digits(""), "--tensors fc2.weight,fc3.weight --fault set:8 --count 100") == 0.0);
    assert!(error_on(digits("--format int8"), "--bits 5-7 --fault flip --count 15000") < 0.15);
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn resnet20_is_predicted_within_a_tenth_in_f32_and_within_fifteen_percent_in_int8() {
    for (format, bits, most) in [("f32", "22-31 --count 1500", 0.10), ("int8", "5-7 --count 2000", 0.15)] {
        let command = |name: &str, flags: &str| {
            let subject = "--model resnet20/resnet20.onnx --data cifar10/images.npy --limit 16 \
                           --mean 0.4914,0.4822,0.4465 --std 0.2023,0.1994,0.2010 --device native --format";
            let mut command = bitstorm([name].into_iter().chain(subject.split_whitespace()).chain([format]));
            command.args(flags.split(' ')).current_dir(test_data("data"));
            command
        };
        let error = error_on(command, &format!("--fault flip --bits {bits}"));
        assert!(error <= most, "{format}: {error}");
    }
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn embeddings_shared_weights_and_other_tensors_of_transformers_and_recurrent_networks_are_predicted() {
    let subjects = [
        ("transformers/bert.onnx --data transformers/bert-inputs.npz", "stored", 0.35),
        ("transformers/vit.onnx --data mnist/t10k-images-idx3-ubyte.gz --limit 16", "other", 0.35),
        ("tflite/lstm-float.tflite --data mnist/t10k-images-idx3-ubyte.gz --limit 16", "weight", 0.5),
    ];
    for (subject, target, most) in subjects {
        let command = |name: &str, flags: &str| {
            let mut command = bitstorm(format!("{name} --device native --model {subject} {flags}").split(' '));
            command.current_dir(test_data("data"));
            command
        };
        // These networks saturate under the huge change of bit 30, which the map takes as Unsafe.
        let error = error_on(command, &format!("--target {target} --fault flip --bits 23-29,31 --count 1500"));
        assert!(error <= most, "{subject}: {error}");
    }
}

/// Writes a network whose second layer's ReLUs are just off, so that the first layer has no gradient. A slightly larger
/// weight there turns them on, and that changes the class.
fn behind_dead_units(folder: &Path) -> Command {
    let layer = |outputs, activation| format!("[connected]\noutput={outputs}\nactivation={activation}\n");
    let layers = [layer(8, "linear"), layer(2, "relu"), layer(2, "linear")].concat();
    fs::write(folder.join("net.cfg"), format!("[net]\nwidth=1\nheight=1\nchannels=1\n{layers}")).unwrap();
    let values =
        [&[0.0; 8][..], &[0.5; 8], &[-4.001; 2], &[1.0; 16], &[2.0, 0.0], &[0.0, 0.0, 5000.0, 5000.0]].concat();
    let words = [0_u32, 1, 0, 0].map(u32::to_le_bytes).into_iter().chain(values.into_iter().map(f32::to_le_bytes));
    fs::write(folder.join("net.weights"), Vec::from_iter(words.flatten())).unwrap();
    fs::write(folder.join("x.csv"), "1.0\n0.99999\n1.00001\n").unwrap();
    let mut command = bitstorm("map --model net.cfg --data x.csv --task classification --tensors 0.weight".split(' '));
    command.current_dir(folder);
    command
}

#[test]
fn the_check_comes_first_when_a_model_defeats_the_gradient() {
    let folder = tempdir().unwrap();
    let printed = behind_dead_units(folder.path()).out("out").exits(0).out;
    assert!(printed.starts_with("Caution. The check contradicts the map"), "{printed}");
    let (check, page) =
        (summary(folder.path().join("out"))["check"].clone(), read(folder.path().join("out/report.html")));
    assert!(check["contradicts"] == true && check["overlooked"].as_f64().unwrap() > 0.5, "{check}");
    assert!(page.find("The check contradicts").unwrap() < page.find("Predicted, not measured").unwrap());
    let unchecked = behind_dead_units(folder.path()).args(["--check", "0"]).exits(0).out;
    assert!(unchecked.starts_with("Caution. No real injection has checked"), "{unchecked}");
}

#[test]
fn what_a_map_cannot_predict_is_refused_with_the_reason() {
    let folder = tempdir().unwrap();
    let list = folder.path().join("list.csv");
    fs::write(&list, "tensor,index,bit,fault,strike_group\nfc3.bias,0,30,flip,a\nfc3.bias,1,30,flip,a\n").unwrap();
    on_digits("map", "--limit 2 --fault-list").arg(&list).is_refused(2, &["strike groups"]);
    let refused = [
        ("--target activation", "stored tensors"),
        ("--target buffer", "stored tensors"),
        ("--protect secded", "a code protects"),
        ("--systolic 4x4", "systolic array"),
        ("--fault stuck-at", "flip"),
        ("--check 1", "at least 2"),
        ("--shard 0/2", "no shards"),
    ];
    for (flags, reason) in refused {
        on_digits("map", &format!("--limit 2 {flags}")).out(folder.path().join("out")).is_refused(2, &[reason]);
    }
    let mut forest = bitstorm("map --model models/forest.onnx --data models/digits-images.idx.gz".split(' '));
    forest.is_refused(1, &["no gradient"]);
    assert!(!folder.path().join("out").exists());
}
