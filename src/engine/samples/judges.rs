//! Seeded networks for the judges of rows, directions and allowances.

use std::sync::Arc;

use super::networks::{Case, Maker};
use crate::error::Built;
use crate::model::network::Network;
use crate::model::op::Unary;
use crate::model::readout::Allowance;
use crate::outcome::Task;

/// Two layers on an input of `shape`, readied for `task` and then changed by `adjust`.
fn layers(seed: u64, shape: &[usize], width: usize, task: Task, adjust: impl FnOnce(&mut Network)) -> Built<Case> {
    let mut maker = Maker::new(seed, shape);
    let hidden = maker.dense(maker.builder.input(), 9)?;
    let hidden = maker.builder.unary(Unary::RELU, hidden)?;
    let output = maker.dense(hidden, width)?;
    let mut case = maker.finish(&[output], 7, task);
    let network = Arc::make_mut(&mut case.network);
    network.end_for(task, false).map_err(|error| error.to_string())?;
    adjust(network);
    Ok(case)
}

pub fn multi_label(seed: u64) -> Built<Case> {
    layers(seed, &[1, 8], 5, Task::MultiLabel, |_| {})
}

/// A network for the task `tokens`. The input's first values serve as the attention mask, and a third of them are zero.
pub fn tokens(seed: u64) -> Built<Case> {
    layers(seed, &[1, 3, 8], 14, Task::Tokens, |network| {
        network.readout.rows.iter_mut().for_each(|rows| rows.mask_at = Some(2));
    })
}

pub fn embedding(seed: u64) -> Built<Case> {
    layers(seed, &[1, 8], 6, Task::Embedding, |_| {})
}

pub fn allowances(seed: u64) -> Built<Case> {
    layers(seed, &[1, 8], 4, Task::Values, |network| {
        network.readout.allowances =
            vec![Allowance::Scale(0.2), Allowance::Absolute(0.01), Allowance::WIDEST, Allowance::Absolute(3.0)];
    })
}
