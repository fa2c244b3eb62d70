//! A network small enough to be computed here, in f64, with none of bitstorm's code.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{bitstorm, read, rows};

const CFG: &str = "[net]\nwidth=6\nheight=6\nchannels=1\n\
    [convolutional]\nfilters=2\nsize=3\nstride=1\npad=0\nactivation=leaky\n\
    [connected]\noutput=3\nactivation=linear\n";
pub const INPUTS: usize = 5;

/// Stored tensors by name, or all tensors of one trial.
pub type Tensors<T> = BTreeMap<&'static str, Vec<T>>;
pub type Trial = Tensors<f64>;

pub struct Tiny {
    folder: TempDir,
    pub stored: Tensors<f32>,
    pub inputs: Vec<Vec<f32>>,
}

/// Irregular numbers between `-size` and `size`.
fn wave(count: usize, size: f32, phase: usize) -> Vec<f32> {
    (0..count).map(|step| size * ((step * step + phase) as f32 * 0.7 + 0.1).sin()).collect()
}

impl Tiny {
    /// Builds the network. Flipping bit 30 makes its first weight 1e38, and its second infinite. `largest` is the first
    /// input's first value.
    pub fn new(largest: f32) -> Self {
        let mut kernels = wave(18, 0.5, 0);
        kernels[..2].copy_from_slice(&[0.3, 1.0]);
        let in_file_order = [
            ("0.bias", wave(2, 0.1, 1)),
            ("0.weight", kernels),
            ("1.bias", wave(3, 0.1, 2)),
            ("1.weight", wave(96, 0.1, 3)),
        ];
        let mut inputs: Vec<_> = (0..INPUTS).map(|input| wave(36, 1.0, 10 + input)).collect();
        inputs[0][0] = largest;

        let folder = tempfile::tempdir().unwrap();
        let header = [0, 2, 0, 0, 0].into_iter().flat_map(u32::to_le_bytes);
        let weights = in_file_order.iter().flat_map(|(_, values)| values).flat_map(|value| value.to_le_bytes());
        let line =
            |input: &Vec<f32>| input.iter().map(|value| format!("{value:e}")).collect::<Vec<_>>().join(",") + "\n";
        fs::write(folder.path().join("tiny.cfg"), CFG).unwrap();
        fs::write(folder.path().join("tiny.weights"), header.chain(weights).collect::<Vec<_>>()).unwrap();
        fs::write(folder.path().join("inputs.csv"), inputs.iter().map(line).collect::<String>()).unwrap();
        Self { folder, stored: in_file_order.into(), inputs }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `bitstorm NAME` on this network, in its folder, with `flags`, which are split at spaces.
    pub fn command(&self, name: &str, flags: &str) -> Command {
        let mut command = bitstorm([name, "--model", "tiny.cfg", "--data", "inputs.csv"]);
        command.args(flags.split_whitespace()).current_dir(self.folder.path());
        command
    }

    pub fn rows(&self, name: &str) -> Vec<Value> {
        rows(&read(self.path(name)))
    }

    /// The shape and the values in an `.npy` file.
    pub fn array(&self, name: &str) -> (Vec<u64>, Vec<f32>) {
        let file = npyz::NpyFile::new(fs::File::open(self.path(name)).unwrap()).unwrap();
        (file.shape().to_vec(), file.into_vec().unwrap())
    }

    /// Every tensor for each input, when `corrupt` gets to change each one by its name.
    pub fn trials(&self, corrupt: impl Fn(&str, &mut [f64])) -> Vec<Trial> {
        let trial = |input: &Vec<f32>| {
            let mut tensors = Trial::new();
            let mut add = |name, mut values: Vec<f64>| {
                corrupt(name, &mut values);
                tensors.insert(name, values.clone());
                values
            };
            let [kernels, shifts, weights, biases] =
                ["0.weight", "0.bias", "1.weight", "1.bias"].map(|name| add(name, widened(&self.stored[name])));
            let image = add("input", widened(input));
            let convolved = |at: usize| {
                let (filter, y, x) = (at / 16, at / 4 % 4, at % 4);
                let products = (0..9).map(|tap| kernels[filter * 9 + tap] * image[(y + tap / 3) * 6 + x + tap % 3]);
                shifts[filter] + products.sum::<f64>()
            };
            let sums = add("0.output", (0..32).map(convolved).collect());
            let features =
                add("0.activation", sums.iter().map(|&sum| if sum > 0.0 { sum } else { 0.1 * sum }).collect());
            let score =
                |class: usize| biases[class] + (0..32).map(|at| weights[class * 32 + at] * features[at]).sum::<f64>();
            add("1.output", (0..3).map(score).collect());
            tensors
        };
        self.inputs.iter().map(trial).collect()
    }

    pub fn golden(&self) -> Vec<Trial> {
        self.trials(|_, _| {})
    }

    /// The trials with one bit of one f32 flipped.
    pub fn flipped(&self, tensor: &str, index: usize, bit: u32) -> Vec<Trial> {
        self.trials(|name, values| {
            if name == tensor {
                values[index] = f32::from_bits((values[index] as f32).to_bits() ^ 1 << bit).into();
            }
        })
    }
}

pub fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

/// Checks every cell of `observers.csv` against the trials of the faulty `copies`.
#[track_caller]
pub fn assert_figures(tiny: &Tiny, rows: &[Value], copies: &[Vec<Trial>]) {
    let golden = tiny.golden();
    assert_eq!(rows.len(), 2 * golden[0].len());
    for row in rows {
        let name = row["tensor"].as_str().unwrap();
        // A stored tensor is seen once in each copy.
        let reads = if tiny.stored.contains_key(name) { 1 } else { INPUTS };
        let mut pairs = Vec::new();
        for (faulty, golden) in copies.iter().flat_map(|trials| trials.iter().zip(&golden).take(reads)) {
            let seen = if row["run"] == "golden" { golden } else { faulty };
            pairs.extend(seen[name].iter().copied().zip(golden[name].iter().copied()));
        }
        let (values, errors): (Vec<f64>, Vec<f64>) =
            pairs.iter().filter(|(value, _)| value.is_finite()).map(|(value, golden)| (*value, value - golden)).unzip();
        let mean = |of: &[f64], power| of.iter().map(|value| value.abs().powi(power)).sum::<f64>() / of.len() as f64;
        let extreme = |pick: fn(f64, f64) -> f64| values.iter().copied().fold(f64::NAN, pick);
        let expected = [
            ("min", extreme(f64::min)),
            ("max", extreme(f64::max)),
            ("max_abs", extreme(f64::max).max(-extreme(f64::min))),
            ("mean_abs", mean(&values, 1)),
            ("rms", mean(&values, 2).sqrt()),
            ("rmse", mean(&errors, 2).sqrt()),
            ("mae", mean(&errors, 1)),
            ("equal_rate", errors.iter().filter(|&&error| error == 0.0).count() as f64 / pairs.len() as f64),
            ("non_finite", (pairs.len() - values.len()) as f64),
        ];
        for (column, expected) in expected {
            let close = |found: f64| (found - expected).abs() <= 1e-4 * expected.abs();
            assert!(row[column].as_f64().map_or(expected.is_nan(), close), "{column} should be {expected:e} in {row}");
        }
    }
}
