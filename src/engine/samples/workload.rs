//! A synthetic campaign for benchmarks, which needs no files.

use std::time::{Duration, Instant};

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};

use crate::dataset::Dataset;
use crate::engine::{Engine, Request};
use crate::error::Result;
use crate::fault::sampling::Draws;
use crate::fault::site::Site;
use crate::fault::{FaultModel, Place};
use crate::model::Built;
use crate::model::builder::{Builder, Slide};
use crate::model::network::Network;
use crate::model::op::{Fold, Unary};
use crate::model::tensor::TensorId;
use crate::outcome::{Rule, Task};

pub const RULE: Rule = Rule { task: Task::Classification, safe_within: 0.05, all_boxes: false };
/// How long the run that gives a tensor's faults per second must take.
pub const CAMPAIGN_TIME: Duration = Duration::from_millis(400);
/// The number of inputs in the papers' campaign.
const INPUTS: usize = 37;
const INPUT_SHAPE: [usize; 4] = [1, 3, 28, 28];

/// A network with the shape of the papers' LeNet and random weights.
pub fn papers_lenet() -> Network {
    build_lenet().expect("the shapes fit")
}

/// Random inputs for [`papers_lenet`].
pub fn inputs() -> Dataset {
    let width = INPUT_SHAPE.iter().product();
    let values = uniform(0, INPUTS * width, 1.0).into_iter().map(f32::abs).collect();
    Dataset { width, values, positions: (0..INPUTS).collect(), labels: None }
}

pub fn sites(network: &Network) -> Vec<Site> {
    let tensors = network.tensors.iter().enumerate();
    tensors.map(|(id, tensor)| Site::new(&tensor.name, Place::Stored(TensorId(id)), None, &tensor.shape, 32)).collect()
}

/// As many faults of `site` as a campaign hands the engine at once.
pub fn draws(site: &Site) -> Draws {
    Draws::sample(site, FaultModel::StuckAt, 0, FaultModel::StuckAt.population(site).min(1 << 20))
}

/// The faults that `engine` gets through in a second, measured on a run of at least `enough`.
pub fn faults_per_second(engine: &mut dyn Engine, site: &Site, enough: Duration) -> Result<f64> {
    let draws = draws(site);
    let mut count = 16;
    // The first run compiles the kernels.
    engine.run(Request::faults(site.place, &draws.range(0..count)), &())?;
    loop {
        let (faults, started) = (draws.range(0..count), Instant::now());
        engine.run(Request::faults(site.place, &faults), &())?;
        let elapsed = started.elapsed();
        if elapsed >= enough || count == draws.count() {
            return Ok(count as f64 / elapsed.as_secs_f64());
        }
        count = draws.count().min(count * if elapsed < enough / 8 { 8 } else { 2 });
    }
}

fn build_lenet() -> Built<Network> {
    let mut builder = Builder::new("input", &INPUT_SHAPE)?;
    let kernel = |builder: &mut Builder, name: &str, shape: &[usize]| {
        let (elements, depth) = (shape.iter().product(), shape[1..].iter().product::<usize>());
        builder.tensor(name, shape, &uniform(depth as u64, elements, (6.0 / depth as f32).sqrt()))
    };
    let mut x = builder.input();
    for (name, shape) in [("0.weight", [32, 3, 5, 5]), ("2.weight", [64, 32, 5, 5])] {
        let weights = kernel(&mut builder, name, &shape);
        x = builder.conv(x, &weights, None, 1, Slide::square(1, 2))?;
        x = builder.unary(Unary::RELU, x)?;
        x = builder.pool(x, Fold::Max, [2, 2], Slide::square(2, 0))?;
    }
    let (hidden, last) =
        (kernel(&mut builder, "4.weight", &[1024, 3136]), kernel(&mut builder, "6.weight", &[10, 1024]));
    x = builder.flatten(x)?;
    x = builder.dense(x, &hidden, None)?;
    x = builder.unary(Unary::RELU, x)?;
    x = builder.dense(x, &last, None)?;
    builder.finish(&[x])
}

fn uniform(seed: u64, count: usize, bound: f32) -> Vec<f32> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    (0..count).map(|_| random.next_u32() as i32 as f32 / i32::MAX as f32 * bound).collect()
}
