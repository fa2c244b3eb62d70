//! The rules of `multi-label`, `values` and detection in whole campaigns: resuming, result files and reports.

use std::fs;

use serde_json::Value;

use crate::support::{Run, bitstorm, read, rows, summary, test_data};
use crate::tasks::{counts, files, on};

const TWO_OUTPUTS: &str = "[net]\ninputs=1\n[connected]\noutput=2\nactivation=linear\n";

#[test]
fn a_small_value_is_judged_on_its_own_scale_whichever_inputs_are_chosen() {
    // The outputs are 320 x and x. Bit 21 adds a quarter to the second weight, and so to the second output.
    let folder = files(TWO_OUTPUTS, &[0.0, 0.0, 320.0, 1.0], "1\n2\n8\n");
    // The scale of the second output is 8, of which 5% is 0.4.
    assert_eq!(counts(&folder, 1, 21, "--task values"), [0, 1, 2, 0]);
    assert_eq!(counts(&folder, 1, 21, "--task values --limit 1"), [0, 1, 0, 0]);
    assert_eq!(counts(&folder, 1, 21, "--task values --tolerance 0.6"), [0, 2, 1, 0]);
    assert_eq!(counts(&folder, 1, 21, "--task values --tolerance 9,0"), [0, 0, 3, 0]);
    on(&folder, "run --task values --tolerance 1,2,3").is_refused(2, &["3 numbers", "2 output elements"]);
}

#[test]
fn a_task_that_equals_the_guess_makes_no_other_campaign() {
    let folder = files(TWO_OUTPUTS, &[0.0, 0.0, 2.0, 1.0], "1\n2\n");
    on(&folder, "run --exhaustive --shard 0/2 --out a").exits(0);
    on(&folder, "run --exhaustive --shard 1/2 --out b --task classification").exits(0);
    on(&folder, "run --exhaustive --shard 0/2 --out a --task classification").exits(0);
    on(&folder, "run --exhaustive --shard 0/2 --out a --task values").is_refused(1, &["classification", "values"]);
    bitstorm(["merge", "a", "b", "--out", "all"]).current_dir(folder.path()).exits(0);
    assert_eq!(summary(folder.path().join("all"))["complete"], true);
}

#[test]
fn a_detector_counts_missed_and_ghost_objects_in_every_file() {
    let cfg = "[net]\nwidth=1\nheight=1\nchannels=1\n[convolutional]\nfilters=6\nactivation=linear\n\
               [yolo]\nmask=0\nanchors=1,1\nnum=1\nclasses=1\n";
    // The objectness is 2 x, so the first input has an object and the others have none. Flipping the weight's sign
    // swaps the inputs with and without an object.
    let weights = [[0.0, 0.0, 0.0, 0.0, 0.0, 9.0], [0.0, 0.0, 0.0, 0.0, 2.0, 0.0]].concat();
    let folder = files(cfg, &weights, "1\n-1\n-2\n");
    fs::write(folder.path().join("list.csv"), "tensor,index,bit,fault\n0.weight,4,31,flip\n").unwrap();
    let objects = |counts: &Value| ["missed_objects", "ghost_objects"].map(|name| counts[name].as_u64().unwrap());
    for device in ["cpu", "native", "0"] {
        let printed = on(&folder, &format!("run --fault-list list.csv --device {device} --out {device}")).exits(0).out;
        let out = folder.path().join(device);
        assert_eq!(objects(&summary(&out)["total"]), [1, 2]);
        assert_eq!(objects(&rows(&read(out.join("faults.csv")))[0]), [1, 2]);
        assert!([printed, read(out.join("report.html"))].iter().all(|text| text.contains("a ghost")));
    }
    // The confidences are 0.88, 0.12 and 0.02.
    assert_eq!(objects(&on(&folder, "run --fault-list list.csv --confidence-threshold 0.1").json()["total"]), [0, 1]);
    on(&folder, "sweep --ber 0.01 --repeat 2 --out sweep").exits(0);
    assert!(read(folder.path().join("sweep/sweep.csv")).contains(",missed_objects,ghost_objects\n"));
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn the_models_that_were_misjudged_give_their_known_answers() {
    for device in ["cpu", "native", "0"] {
        let command = |name: &str, model: &str, data: &str, flags: &str| {
            let mut command = bitstorm([name, "--device", device].into_iter().chain(flags.split_whitespace()));
            command.current_dir(test_data("to-mend")).args(["--model", &format!("{model}.onnx"), "--data", data]);
            command
        };
        let predicted = |model, data, flags| command("predict", model, data, flags).json();
        assert_eq!(predicted("regression", "regression-x.npy", "--labels regression-y.npy")["task"], "values");
        assert_eq!(predicted("regression-std", "regression-std-x.npy", "")["task_is_guess"], true);
        assert_eq!(predicted("lm", "lm-x.npy", "")["task"], "tokens");
        for model in ["values-two-scales", "argmax-class"] {
            let run = command("run", model, &format!("{model}.npy"), &format!("--fault-list {model}.csv")).json();
            assert_eq!(run["total"]["unsafe"], run["total"]["trials"], "{model}");
        }
        let [guessed, asked] =
            [("multilabel-sigmoid", ""), ("multilabel-logits", "--task multi-label")].map(|(model, task)| {
                command("run", model, "digits14.npy", &format!("--limit 4 --bits 30 --exhaustive {task}")).json()["total"]["unsafe"].clone()
            });
        assert!(guessed == asked && guessed != 0);
        let found = |model, head| rows(&command("predict", model, "yolox.npy", head).exits(0).out);
        assert_eq!(found("yolov8-nms", "--head yolov8").len(), 2);
        assert_eq!(found("yolox-mish", "--head yolox"), found("yolox-relu", "--head yolox"));
        let flags = "--protect range-check --clip-margin 0 --verify 2000";
        assert_eq!(command("run", "one-value", "one-value.npz", flags).json()["verify"]["passed"], true);
    }
}
