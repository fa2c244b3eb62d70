//! How a network's task is decided, and the rules that are particular to one.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Run, bitstorm, rows, test_data};

/// A folder that holds a Darknet model with these `weights`, and a table of `inputs`.
pub fn files(cfg: &str, weights: &[f32], inputs: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let words = [0, 2, 0, 0, 0].into_iter().chain(weights.iter().map(|weight| weight.to_bits()));
    fs::write(folder.path().join("net.weights"), Vec::from_iter(words.flat_map(u32::to_le_bytes))).unwrap();
    fs::write(folder.path().join("net.cfg"), cfg).unwrap();
    fs::write(folder.path().join("x.csv"), inputs).unwrap();
    folder
}

pub fn on(folder: &TempDir, line: &str) -> Command {
    let mut command = bitstorm(line.split(' ').chain(["--model", "net.cfg", "--data", "x.csv"]));
    command.current_dir(folder.path());
    command
}

/// The counts of Masked, Safe, Unsafe and top-1 changed for one flip in `0.weight`, which are the same on every device.
pub fn counts(folder: &TempDir, index: usize, bit: u8, flags: &str) -> [u64; 4] {
    fs::write(folder.path().join("list.csv"), format!("tensor,index,bit,fault\n0.weight,{index},{bit},flip\n"))
        .unwrap();
    let [ours, others @ ..] = ["cpu", "auto", "0"].map(|device| {
        let total = &on(folder, format!("run --fault-list list.csv --device {device} {flags}").trim()).json()["total"];
        ["masked", "safe", "unsafe", "top1_changed"].map(|count| total[count].as_u64().unwrap())
    });
    assert_eq!(others, [ours; 2]);
    ours
}

#[test]
fn one_output_with_labels_of_two_classes_is_a_classifier_of_zero_against_its_score() {
    // The model's logit z is the sum of the two features.
    let folder = files("[net]\ninputs=2\n[connected]\noutput=1\n", &[0.0, 1.0, 1.0], "0,-1\n2,-1\n9,30\n1,2\n");
    fs::write(folder.path().join("y.txt"), "0\n1\n1\n0\n").unwrap();
    let summary = on(&folder, "predict --labels y.txt").json();
    assert_eq!((&summary["task"], &summary["golden_accuracy"]), (&"classification".into(), &0.75.into()));
    assert!(
        on(&folder, "predict --labels y.txt").exits(0).out.starts_with("input,prediction,score_0\n0,0,-1.0\n1,1,1.0\n")
    );
    // With the first weight at -1, z goes from -1, 1, 39 and 3 to -1, -3, 21 and 1. Both 39 and 21 have a sigmoid of 1.
    assert_eq!(counts(&folder, 0, 31, "--labels y.txt"), [1, 1, 2, 1]);
    // With the first weight at infinity, the first input's z is NaN, which is not above 0 and so stays class 0.
    assert_eq!(counts(&folder, 0, 30, "--labels y.txt"), [0, 0, 4, 0]);

    let unlabelled = on(&folder, "predict").exits(0);
    assert!(
        unlabelled.err.contains("--task classification") && unlabelled.out.contains("0,0.268941"),
        "{}",
        unlabelled.err
    );
    assert!(!on(&folder, "predict --task values").exits(0).err.contains("guessed"));
}

#[test]
fn probabilities_get_no_second_softmax() {
    let cfg = "[net]\nwidth=1\nheight=1\nchannels=1\n[convolutional]\nfilters=2\nactivation=linear\n[softmax]\n";
    // A pool of one element hides the softmax. Doubling the first score takes its probability from 0.62 to 0.73, and a
    // second softmax's from 0.56 to 0.61.
    for cfg in [cfg.to_owned(), format!("{cfg}[maxpool]\nsize=1\n")] {
        let folder = files(&cfg, &[0.0, 0.0, 0.5, 0.0], "1\n");
        assert_eq!(counts(&folder, 0, 23, "--safe-within 12%"), [0, 0, 1, 0]);
        assert_eq!(counts(&folder, 0, 23, "--safe-within 20%"), [0, 1, 0, 0]);
    }
    let folder = files(&format!("{cfg}[maxpool]\nsize=1\n"), &[0.0, 0.0, 0.5, 0.0], "1\n");
    assert!(on(&folder, "predict").exits(0).out.contains("\n0,0,0.622459"));
}

/// An image of ten by ten pixels, of which the first `bright` are 2 and the rest -1.
fn image(bright: usize) -> String {
    Vec::from_iter((0..100).map(|pixel| if pixel < bright { "2" } else { "-1" })).join(",") + "\n"
}

#[test]
fn a_segmentation_is_unsafe_once_more_than_a_share_of_its_pixels_change_class() {
    let net = "[net]\nwidth=10\nheight=10\nchannels=1\n[convolutional]\n";
    // Both models score class 1 as the pixel minus 1.5, so halving the first weight loses every bright pixel.
    let one_channel = files(&format!("{net}filters=1\n"), &[-1.5, 1.0], &[0, 1, 2].map(image).concat());
    let two =
        files(&format!("{net}filters=2\nactivation=linear\n"), &[0.0, -1.5, 0.0, 1.0], &[0, 1, 2].map(image).concat());
    for (folder, index) in [(&one_channel, 0), (&two, 1)] {
        assert_eq!(counts(folder, index, 23, "--task segmentation"), [0, 2, 1, 2]);
        assert_eq!(counts(folder, index, 23, "--task segmentation --changed-pixels 0%"), [0, 1, 2, 2]);
    }
    on(&two, "predict --changed-pixels 2%").is_refused(2, &["--task segmentation"]);
}

#[test]
fn the_report_shows_the_mask_of_the_worst_fault_beside_golden() {
    let net = "[net]\nwidth=10\nheight=10\nchannels=1\n[convolutional]\nfilters=1\n";
    let folder = files(net, &[-1.5, 1.0], &[10, 30, 20].map(image).concat());
    let summary = on(&folder, "run --task segmentation --fault flip --bits 23 --exhaustive --out out").json();
    let worst = &summary["worst_mask"];
    assert_eq!((&worst["input"], &worst["changed_pixels"]), (&1.into(), &0.3.into()));
    assert_eq!([&worst["golden"][2], &worst["faulty"][2]], ["1 1 1 1 1 1 1 1 1 1", "0 0 0 0 0 0 0 0 0 0"]);
    assert!(fs::read_to_string(folder.path().join("out/report.html")).unwrap().contains("The golden mask"));
}

#[test]
fn masks_as_labels_mean_segmentation_and_give_its_scores() {
    let folder = files(
        "[net]\nwidth=10\nheight=10\nchannels=1\n[convolutional]\nfilters=1\n",
        &[-1.5, 1.0],
        &[10, 30].map(image).concat(),
    );
    let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (2, 10, 10)}\n";
    // Each mask has 20 pixels of class 1, and 10 at its end that are ignored.
    let mask = [&[1; 20][..], &[0; 70], &[255; 10]].concat();
    let npy = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &mask, &mask].concat();
    fs::write(folder.path().join("masks.npy"), npy).unwrap();
    let summary = on(&folder, "predict --labels masks.npy").json();
    assert_eq!(summary["task"], "segmentation");
    assert_eq!(summary["pixel_accuracy"], 160.0 / 180.0);
    assert_eq!(summary["mean_iou"], (130.0 / 150.0 + 30.0 / 50.0) / 2.0);
}

#[test]
fn a_cfg_of_alexeyabs_fork_gets_that_forks_batch_norm() {
    let cfg = "[net]\ninputs=1\n[connected]\noutput=1\nbatch_normalize=1\nactivation=linear\n";
    let score = |cfg: &str| {
        let folder = files(cfg, &[0.0, 1.0, 1.0, 0.0, 6e-6], "0.004\n");
        rows(&on(&folder, "predict --task values").exits(0).out)[0]["score_0"].as_f64().unwrap()
    };
    assert!((score(cfg) - 1.6323).abs() < 1e-4 && (score(&cfg.replace("[net]", "[net]\nmosaic=1")) - 1.0).abs() < 1e-4);
}

fn failing(name: &str, model: &str, data: &str, flags: &str) -> Command {
    let mut command = bitstorm([name].into_iter().chain(flags.split_whitespace()));
    command.current_dir(test_data("failing")).args(["--model", model, "--data", data]);
    command
}

fn scores(row: &Value) -> Vec<f64> {
    let cells = row.as_object().unwrap().iter().filter(|(column, _)| column.starts_with("score_"));
    cells.map(|(_, score)| score.as_f64().unwrap()).collect()
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn the_small_networks_that_were_misread_give_their_known_answers() {
    let predicted = |model: &str, data: &str| -> Vec<f64> {
        rows(&failing("predict", model, data, "--task values").exits(0).out).iter().flat_map(scores).collect()
    };
    let near = |ours: Vec<f64>, wanted: &[f64]| {
        let close = ours.iter().zip(wanted).all(|(ours, wanted)| (ours - wanted).abs() <= 2e-4 * wanted.abs());
        assert!(close && ours.len() == wanted.len(), "{ours:?}, not {wanted:?}");
    };
    near(predicted("uint8-input.onnx", "uint8-input.npy"), &[1.0, 0.2]);
    near(predicted("clip-no-max.onnx", "clip-no-max.npy"), &[3.402_823_5e38, 1e38]);
    near(predicted("darknet-eps.cfg", "darknet-eps.npy"), &[0.3015]);
    for name in [
        "asymmetric-round_prefer_ceil-7-to-2",
        "half_pixel-round_prefer_ceil-14-to-39",
        "half_pixel-round_prefer_floor-14-to-19",
    ] {
        let wanted = crate::support::read(test_data(&format!("failing/resize-{name}.want.csv")));
        let wanted: Vec<f64> = wanted.trim().split(',').map(|cell| cell.parse().unwrap()).collect();
        near(predicted(&format!("resize-{name}.onnx"), &format!("resize-{name}.npy")), &wanted);
    }
    failing("predict", "yolov8-pose.onnx", "image32.npy", "--head yolov8").is_refused(1, &["--head does not fit"]);
    assert!(failing("predict", "four-by-four.onnx", "four-by-four.npy", "").exits(0).err.contains("--task"));
    let binary =
        failing("run", "binary.onnx", "binary-x.npy", "--labels binary-y.npy --exhaustive --fault flip").json();
    assert_eq!((&binary["golden_accuracy"], &binary["total"]["top1_changed"]), (&0.815.into(), &17_196.into()));
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn a_softmax_that_is_spelt_out_or_clipped_gives_the_counts_of_a_plain_one() {
    let digits = format!("{}/models/digits-images.idx.gz", env!("CARGO_MANIFEST_DIR"));
    let plain = format!("{}/models/lenet5.onnx", env!("CARGO_MANIFEST_DIR"));
    let [expected, others @ ..] = [plain.as_str(), "softmax-by-hand.onnx", "softmax-then-clip.onnx"].map(|model| {
        failing("run", model, &digits, "--limit 100 --count 3000 --bits 20-26 --fault flip").json()["total"]["unsafe"]
            .as_u64()
            .unwrap()
    });
    assert!(expected > 50 && others.iter().all(|count| count.abs_diff(expected) <= 2), "{others:?}, not {expected}");
}
