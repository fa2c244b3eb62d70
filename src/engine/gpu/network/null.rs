//! A null backend, which stands in for a device and takes no time, so that the host's side of a campaign can be timed
//! alone.

use std::sync::Arc;
use std::time::Duration;

use super::batch::Batch;
use super::counting::Counting;
use super::lower::{COUNTER_ROW, Finish, Program};
use super::runner::Job;
use crate::dataset::Dataset;
use crate::engine::executor::{Answers, Backend, Copies, Executor, Flips, Observer, Recorder};
use crate::engine::gpu::Profile;
use crate::engine::{Engine, Watch};
use crate::error::{Error, Result};
use crate::model::network::Network;
use crate::outcome::{Prediction, Rule};
use crate::plan::{Graph, Plan};

/// A weight that changes by more than this is made Unsafe. That takes the top bit of the exponent, as in a real LeNet.
const HARMLESS: f32 = 1e20;

/// An engine that does the host's work for an adapter with the `hardware` profile, and makes up the counters. It serves
/// weight faults in a plan with no filter, and its counts mean nothing.
pub fn null_engine(network: &Network, dataset: Arc<Dataset>, rule: Rule, golden: Vec<Prediction>) -> Box<dyn Engine> {
    let answers = Answers::new(Arc::new(Graph::new(Arc::new(network.clone()))), dataset, rule, golden);
    Box::new(Executor::on(NullBackend, answers, Profile::HARDWARE.shortcuts))
}

struct NullBackend;

impl Backend for NullBackend {
    fn run(
        &mut self,
        plan: &Arc<Plan>,
        copies: Copies<'_>,
        recorder: &mut Recorder<'_>,
        watch: &dyn Watch,
    ) -> Result<()> {
        let (profile, answers, inputs) = (&Profile::HARDWARE, recorder.answers, 0..recorder.answers.predictions.len());
        let programs = Program::stages(&answers.graph, profile, plan, Finish::Count { rule: answers.rule, rounds: 0 });
        let mut job = Counting::new((plan, &programs), profile, copies, recorder, 0);
        let size = programs[0].most_copies(inputs.len().div_ceil(4), profile);
        for first in (0..copies.len()).step_by(size) {
            let mut batch = Batch::Grid { copies: first..copies.len().min(first + size), inputs: inputs.clone() };
            let load = job.load(0, &mut batch, &inputs);
            // A real upload costs the host a copy, so the null backend makes one too.
            std::hint::black_box((load.hits.clone(), load.payloads.clone()));
            job.take(0, &batch, counters(&load.hits, inputs.len()))?;
            watch.advance(batch.len() as u64)?;
        }
        Ok(())
    }

    fn observe(
        &mut self,
        _: &Arc<Plan>,
        _: &[Flips<'_>],
        _: &mut Recorder<'_>,
        _: &mut Observer<'_, '_>,
        _: &dyn Watch,
    ) -> Result<()> {
        Err(Error::Device("a device that takes no time has nothing to observe".into()))
    }

    fn times(&self) -> Vec<(&'static str, Duration)> {
        Vec::new()
    }
}

/// The rows of `count.wgsl` by copy and by input, where each hit is Safe on all inputs or Unsafe on all.
fn counters(hits: &[[u32; 4]], inputs: usize) -> Vec<Vec<u32>> {
    let (mut by_copy, mut of_input) = (vec![[0; COUNTER_ROW / 2]; hits.len()], [0; COUNTER_ROW]);
    for (row, [.., change]) in by_copy.iter_mut().zip(hits) {
        let counter = if f32::from_bits(*change).abs() <= HARMLESS { 1 } else { 2 };
        row[counter] = inputs as u32;
        of_input[counter] += 1;
    }
    vec![by_copy.into_flattened(), of_input.repeat(inputs)]
}
