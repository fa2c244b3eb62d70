//! Seeded networks with a guard after every layer.

use std::sync::Arc;

use super::networks::Case;
use crate::engine::reference::NetworkEngine;
use crate::engine::{Engine, Request};
use crate::error::Result;
use crate::model::guard::Guard;
use crate::model::op::Op;

/// `case` with guards that check ranges. A `margin` below zero puts golden values out of bounds in the `tight` layer.
pub fn guarded(case: Case, clips: bool, tight: usize, margin: f64) -> Result<Case> {
    let layers = case.network.nodes.iter().filter(|node| matches!(node.op, Op::Linear(_)));
    let values: Vec<_> = layers.map(|node| node.output).collect();
    let mut engine = NetworkEngine::new(case.network.clone(), case.dataset.clone(), case.rule, &())?;
    let ranges = engine.run(Request::golden().observing(&values, None), &())?.comparisons;
    let guards = ranges.iter().enumerate().map(|(layer, range)| {
        let room = if layer == tight % ranges.len() { margin } else { 0.1 } * (range.golden.max - range.golden.min);
        Guard { low: (range.golden.min - room) as f32, high: (range.golden.max + room) as f32, clips, alarms: true }
    });
    let mut network = Arc::unwrap_or_clone(case.network);
    network.guard_activations(values.into_iter().zip(guards));
    Ok(Case { network: Arc::new(network), ..case })
}
