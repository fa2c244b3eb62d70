//! `bitstorm observe`, and the library's observers.

mod tiny;

use bitstorm::{Observation, Observer, Settings};
use serde_json::{Value, json};
use tiny::{INPUTS, Tiny, assert_figures, widened};

use crate::support::{Run, bitstorm, on_digits, read, rows, summary};

/// The reference engine, the native engine, and the GPU engine on whichever adapter there is.
const DEVICES: [&str; 3] = ["cpu", "native", "0"];

/// Observes flips of (tensor, index, bit) on each engine, checks all figures, and gives the last engine's rows.
#[track_caller]
fn check_flips(tiny: &Tiny, flips: &[(&str, usize, u32)]) -> Vec<Value> {
    let list: String = flips.iter().map(|(tensor, index, bit)| format!("{tensor},{index},{bit},flip\n")).collect();
    std::fs::write(tiny.path("list.csv"), format!("tensor,index,bit,fault\n{list}")).unwrap();
    let copies: Vec<_> = flips.iter().map(|&(tensor, index, bit)| tiny.flipped(tensor, index, bit)).collect();
    for device in DEVICES {
        tiny.command("observe", &format!("--fault-list list.csv --device {device} --out out --overwrite")).exits(0);
        assert_figures(tiny, &tiny.rows("out/observers.csv"), &copies);
    }
    tiny.rows("out/observers.csv")
}

fn faulty_row<'a>(rows: &'a [Value], tensor: &str) -> &'a Value {
    rows.iter().find(|row| row["tensor"] == tensor && row["run"] == "faulty").unwrap()
}

#[test]
fn figures_are_means_over_all_faults_inputs_and_elements() {
    let flips =
        [("0.weight", 4, 22), ("0.weight", 13, 31), ("0.bias", 1, 23), ("1.weight", 40, 24), ("0.output", 7, 31)];
    let rows = check_flips(&Tiny::new(0.5), &flips);
    let columns: Vec<_> = rows[0].as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(columns.join(","), "tensor,run,shape,min,max,max_abs,mean_abs,rms,rmse,mae,equal_rate,non_finite,layer");
    assert_eq!(
        [&faulty_row(&rows, "0.weight")["shape"], &faulty_row(&rows, "0.output")["shape"]],
        ["2x1x3x3", "1x2x4x4"]
    );
}

#[test]
fn figures_stay_finite_and_right_at_1e38() {
    let rows = check_flips(&Tiny::new(0.5), &[("0.weight", 0, 30)]);
    assert!(faulty_row(&rows, "0.output")["max_abs"].as_f64().unwrap() > 1e38, "{rows:?}");
}

#[test]
fn an_error_may_lie_beyond_the_range_of_f32() {
    let rows = check_flips(&Tiny::new(3e38), &[("input", 0, 31)]);
    let elements = (36 * INPUTS) as f64;
    assert!((faulty_row(&rows, "input")["mae"].as_f64().unwrap() * elements / 6e38 - 1.0).abs() < 1e-4);
}

#[test]
fn values_that_are_not_finite_are_counted_apart() {
    let rows = check_flips(&Tiny::new(0.5), &[("0.weight", 1, 30)]);
    assert_eq!(faulty_row(&rows, "0.output")["non_finite"], 16 * INPUTS);
    assert_eq!([&faulty_row(&rows, "1.output")["rmse"], &faulty_row(&rows, "1.output")["rms"]], ["", ""]);
}

#[test]
fn a_rate_is_observed_and_its_arrays_hold_what_was_seen() {
    let tiny = Tiny::new(0.5);
    for device in DEVICES {
        let flags = format!("--ber 0.05 --bits 16-23 --repeat 2 --device {device} --out out --overwrite");
        let summary = tiny.command("observe", &flags).json();
        // These tensors are small, so a sample holds all that was seen of them, in order.
        let sample = |name: &str, run: &str| widened(&tiny.array(&format!("out/sample/{name}.{run}.npy")).1);
        let copy = |repeat: usize| {
            tiny.trials(|name, values| {
                if name.ends_with(".weight") {
                    values.copy_from_slice(&sample(name, "faulty")[repeat * values.len()..][..values.len()]);
                }
            })
        };
        let copies = [copy(0), copy(1)];
        assert_figures(&tiny, &tiny.rows("out/observers.csv"), &copies);

        let flips_in = |name| {
            let differ =
                |(golden, faulty): (f64, f64)| ((golden as f32).to_bits() ^ (faulty as f32).to_bits()).count_ones();
            sample(name, "golden").into_iter().zip(sample(name, "faulty")).map(differ).sum::<u32>()
        };
        let flips = flips_in("0.weight") + flips_in("1.weight");
        assert!(flips > 50 && summary["total"]["flips"] == flips && copies[0] != copies[1], "{flips} in {summary}");
        let close = |found: &[f64], expected: &[f64]| {
            found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5)
        };
        let scores: Vec<f64> = copies.iter().flatten().flat_map(|trial| trial["1.output"].clone()).collect();
        assert!(close(&sample("1.output", "faulty"), &scores));
        for (run, trials) in [("golden", &tiny.golden()), ("faulty", &copies[1])] {
            for (name, expected_shape) in [("0.output", [1, 2, 4, 4]), ("0.weight", [2, 1, 3, 3])] {
                let (shape, last) = tiny.array(&format!("out/last/{name}.{run}.npy"));
                assert!(shape == expected_shape && close(&widened(&last), &trials[INPUTS - 1][name]), "{run} {name}");
            }
        }
    }
}

#[test]
fn flips_at_every_read_give_each_input_its_own_weights() {
    let tiny = Tiny::new(0.5);
    for device in DEVICES {
        let flags =
            format!("--ber 0.1 --bits 22 --redraw read --tensors 1.weight --device {device} --out out --overwrite");
        tiny.command("observe", &flags).exits(0);
        let [weights, scores] =
            ["1.weight", "1.output"].map(|name| tiny.array(&format!("out/sample/{name}.faulty.npy")).1);
        assert!(weights.len() == 96 * INPUTS && weights[..96] != weights[96..192]);
        for (input, own) in weights.chunks(96).enumerate() {
            let trials = tiny.trials(|name, values| {
                if name == "1.weight" {
                    values.copy_from_slice(&widened(own));
                }
            });
            assert!((trials[input]["1.output"][0] - f64::from(scores[3 * input])).abs() < 1e-5);
        }
    }
}

#[test]
fn the_faults_and_their_counts_are_those_of_a_run() {
    let tiny = Tiny::new(0.5);
    // 1,500 faults make more than one batch, and more values than a sample holds.
    let flags = "--count 1500 --seed 3 --device cpu";
    let run = tiny.command("run", flags).out("run").json();
    let observed = tiny.command("observe", flags).args(["--verify", "10"]).out("out").json();
    assert_eq!(read(tiny.path("out/faults.csv")), read(tiny.path("run/faults.csv")));
    assert_eq!((&observed["total"]["unsafe"], &observed["verify"]["passed"]), (&run["total"]["unsafe"], &json!(true)));
    assert_eq!(tiny.array("out/sample/0.output.faulty.npy").0, [10_000]);

    tiny.command("observe", flags).args(["--no-arrays", "--watch", "1.out*"]).out("lean").exits(0);
    assert_eq!(tiny.rows("lean/observers.csv")[1], *faulty_row(&tiny.rows("out/observers.csv"), "1.output"));
    assert!(!tiny.path("lean/sample").exists());
}

#[test]
fn the_flips_at_a_rate_are_those_of_a_sweep() {
    let tiny = Tiny::new(0.5);
    let flags = "--ber 0.01 --repeat 3 --target weight+activation --seed 5 --device cpu";
    tiny.command("sweep", flags).out("sweep").exits(0);
    let total = &tiny.command("observe", flags).json()["total"];
    for column in ["flips", "unsafe"] {
        let swept: u64 = tiny.rows("sweep/sweep.csv").iter().map(|row| row[column].as_u64().unwrap()).sum();
        assert!(swept > 0 && total[column] == swept, "{column}: {swept} against {total}");
    }
}

#[test]
fn a_replay_shows_the_word_and_the_inputs_that_break() {
    let tiny = Tiny::new(0.5);
    let top = |scores: &[f64]| (0..3).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap();
    let confidence =
        |scores: &[f64], class: usize| 1.0 / scores.iter().map(|score| (score - scores[class]).exp()).sum::<f64>();
    let mut expected = Vec::new();
    for (input, (golden, faulty)) in tiny.golden().iter().zip(tiny.flipped("0.weight", 0, 31)).enumerate().skip(1) {
        let (golden, faulty) = (&golden["1.output"], &faulty["1.output"]);
        let moved = confidence(faulty, top(golden)) / confidence(golden, top(golden)) - 1.0;
        if top(golden) != top(faulty) || moved.abs() > 0.05 {
            expected.push(json!({
                "input": input, "top1_changed": top(golden) != top(faulty), "non_finite": false,
                "golden_class": top(golden), "faulty_class": top(faulty),
            }));
        }
    }
    assert!((1..INPUTS - 1).contains(&expected.len()), "{expected:?}");
    for device in DEVICES {
        let flags = format!("--replay 0.weight:0:31:sa1 --skip 1 --task classification --device {device}");
        let replay = &tiny.command("observe", &flags).json()["replay"];
        assert_eq!([&replay["golden_value"], &replay["faulty_value"]], [0.3, -0.3]);
        assert_eq!(replay["faulty_bits"], format!("{:032b}", (-0.3_f32).to_bits()));
        assert_eq!(replay["broken_inputs"], json!(expected));
    }
    let text = tiny.command("observe", "--replay 0.weight,1,30,flip --device cpu").exits(0).out;
    for words in
        ["flip in bit 30 of element 1 of 0.weight", "01111111100000000000000000000000 = inf", "not finite", "RMSE"]
    {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn an_activation_is_replayed_in_its_format() {
    let tiny = Tiny::new(0.5);
    for device in DEVICES {
        let flags = format!("--replay input:0:7:flip --activation-format fixed8.4 --limit 1 --device {device}");
        let replay = &tiny.command("observe", &flags).json()["replay"];
        assert_eq!(
            [&replay["golden_bits"], &replay["faulty_bits"], &replay["format"]],
            ["00001000", "10001000", "fixed8.4"]
        );
        assert_eq!([&replay["golden_value"], &replay["faulty_value"], &replay["input"]], [0.5, -7.5, 0.0]);
    }
}

#[test]
fn the_worst_fault_of_a_run_replays_from_its_campaign_file() {
    let folder = tempfile::tempdir().unwrap();
    for model in ["lenet5", "forest"] {
        let (out, file) = (folder.path().join(model), format!("models/{model}.onnx"));
        let scale = if model == "forest" { "1" } else { "1/255" };
        let mut run = bitstorm(["run", "--model", &file, "--data", "models/digits-images.idx.gz", "--scale", scale]);
        run.args(["--task", "classification"]);
        run.args("--limit 8 --count 300 --bits 29-30 --max-unsafe 100% --device cpu".split(' ')).out(&out).exits(0);
        let worst = &summary(&out)["worst_faults"][0];
        let address = ["tensor", "index", "bit", "fault"].map(|key| worst[key].to_string().replace('"', "")).join(":");
        let replay = &bitstorm(["observe", "--replay", &address]).arg(out.join("campaign.toml")).json()["replay"];
        assert_eq!(replay["broken_inputs"].as_array().unwrap().len(), worst["unsafe"]);
        assert!(["golden_value", "faulty_value", "node"].iter().all(|key| replay[key] == worst[key]), "{replay}");
    }
}

#[test]
fn a_rate_of_zero_observes_the_golden_run() {
    let folder = tempfile::tempdir().unwrap();
    on_digits("observe", "--ber 0 --limit 3 --watch scores,conv1.* --device cpu").out(&folder).exits(0);
    let rows = rows(&read(folder.path().join("observers.csv")));
    assert_eq!(
        rows.iter().step_by(2).map(|row| &row["tensor"]).collect::<Vec<_>>(),
        ["conv1.weight", "conv1.bias", "scores"]
    );
    assert!(rows.iter().all(|row| row["rmse"] == 0.0 && row["equal_rate"] == 1.0), "{rows:?}");
}

#[test]
fn wrong_settings_are_refused_with_the_choices() {
    let tiny = Tiny::new(0.5);
    for (flags, words) in [
        ("--replay 0.weight:0:3", "TENSOR:INDEX:BIT:FAULT"),
        ("--replay 0.wieght:0:3:flip", "the nearest name is \"0.weight\""),
        ("--replay 0.weight:18:3:flip", "has 18 elements"),
        ("--replay 0.weight:0:16:flip --format f16", "0 to 15"),
        ("--replay 0.weight:0:3:stuck", "sa0, sa1, flip, zero, set:VALUE, word:BITS or random"),
        ("--ber 1.5", "from 0 to 1"),
        ("--ber 0.1 --count 5", "cannot be used with"),
        ("--count 5 --watch 1.outptu", "the nearest is 1.output"),
    ] {
        tiny.command("observe", flags).args(["--device", "cpu"]).out("out").is_refused(2, &[words]);
    }
    assert_eq!(tiny.command("observe", "--exhaustive --dry-run --out out").json()["copies"], (18 + 96) * 64);
    assert!(!tiny.path("out").exists());
}

#[test]
fn results_are_replaced_only_on_request_and_then_wholly() {
    let tiny = Tiny::new(0.5);
    let observe = |flags: &str| tiny.command("observe", &format!("--count 2 --device cpu --out out {flags}"));
    observe("").exits(0);
    assert!(observe("").exits(0).err.contains("finished"));
    observe("--watch 1.output").is_refused(1, &["--watch", "--overwrite"]);
    assert!(tiny.path("out/last/input.golden.npy").exists());
    observe("--overwrite --watch 1.output").exits(0);
    assert_eq!(tiny.path("out/last").read_dir().unwrap().count(), 2);
}

#[test]
fn an_observation_resumes_and_merges_to_the_same_files() {
    let tiny = Tiny::new(0.5);
    let observe = |flags: &str| tiny.command("observe", &format!("--count 2500 --device cpu {flags}"));
    let files = |folder: &str| {
        let names = ["observers.csv", "faults.csv", "sample/1.output.faulty.npy", "last/1.weight.faulty.npy"];
        names.map(|name| std::fs::read(tiny.path(&format!("{folder}/{name}"))).unwrap())
    };
    observe("--out whole").exits(0);
    let journal = std::fs::read(tiny.path("whole/journal.bin")).unwrap();
    std::fs::create_dir(tiny.path("cut")).unwrap();
    std::fs::write(tiny.path("cut/journal.bin"), &journal[..journal.len() / 2]).unwrap();
    assert!(observe("--out cut").exits(0).err.contains("resuming"));
    assert!(files("cut") == files("whole"));

    observe("--shard 0/2 --out first").exits(0);
    observe("--shard 1/2 --out second").exits(0);
    bitstorm(["merge"]).args(["second", "first"].map(|name| tiny.path(name))).out(tiny.path("merged")).exits(0);
    assert!(files("merged") == files("whole"));
}

/// Sums the absolute errors, and notes which trials it saw.
#[derive(Clone, Default)]
struct TotalError {
    golden: Vec<f32>,
    sum: f64,
    trials: Vec<(u64, Option<usize>)>,
}

impl Observer for TotalError {
    type Output = (f64, Vec<(u64, Option<usize>)>);

    fn reset(&mut self) {
        *self = Self::default();
    }

    fn golden(&mut self, seen: &Observation<'_>) {
        self.golden = seen.values.to_vec();
    }

    fn faulty(&mut self, seen: &Observation<'_>) {
        self.sum += self
            .golden
            .drain(..)
            .zip(seen.values)
            .map(|(golden, faulty)| f64::from(faulty - golden).abs())
            .sum::<f64>();
        self.trials.push((seen.copy, seen.input));
    }

    fn result(&self) -> Self::Output {
        let mut trials = self.trials.clone();
        trials.sort_unstable();
        (self.sum, trials)
    }
}

#[test]
fn an_observer_of_ones_own_sees_every_trial_once() {
    let tiny = Tiny::new(0.5);
    std::fs::write(tiny.path("list.csv"), "tensor,index,bit,fault\n0.weight,0,31,flip\n0.weight,1,31,flip\n").unwrap();
    let (golden, copies) = (tiny.golden(), [0, 1].map(|index| tiny.flipped("0.weight", index, 31)));
    let error = |copy: usize, input: usize| -> f64 {
        copies[copy][input]["1.output"].iter().zip(&golden[input]["1.output"]).map(|(a, b)| (a - b).abs()).sum()
    };
    let expected = error(0, 3) + error(0, 4) + error(1, 3) + error(1, 4);
    for device in DEVICES {
        let settings = Settings::new(tiny.path("tiny.cfg"), tiny.path("inputs.csv"))
            .set("fault-list", tiny.path("list.csv"))
            .set("watch", "0.weight,1.output")
            .set("skip", "3")
            .set("device", device);
        let observed = bitstorm::observe(&settings, &TotalError { sum: 99.0, ..TotalError::default() }).unwrap();
        let [(stored, (weight_error, reads)), (computed, (score_error, trials))] = &observed.tensors[..] else {
            panic!()
        };
        assert_eq!([stored, computed], ["0.weight", "1.output"]);
        assert_eq!(reads, &[(0, None), (1, None)]);
        assert_eq!(trials, &[(0, Some(3)), (0, Some(4)), (1, Some(3)), (1, Some(4))]);
        assert!((weight_error - 2.6).abs() < 1e-6 && (score_error / expected - 1.0).abs() < 1e-4);
    }
}
