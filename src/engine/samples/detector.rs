//! A seeded detector.

use std::sync::Arc;

use super::networks::{Case, Maker};
use crate::model::builder::Slide;
use crate::model::head::{Anchor, Head};
use crate::model::op::{Binary, Unary};
use crate::outcome::Task;

const CLASSES: usize = 3;

/// A detector with a Darknet head on a grid of 6 x 7, and one without objectness or logits on a grid of 3 x 4.
pub fn detector(seed: u64, threshold_shift: f32) -> Case {
    let mut maker = Maker::new(seed, &[1, 2, 6, 7]);
    let features = maker.conv(maker.builder.input(), 6, 1, [3, 3], Slide::square(1, 1)).unwrap();
    let features = maker.builder.unary(Unary::LeakyRelu { slope: 0.1 }, features).unwrap();
    let [fine, coarse] = [(5, 1), (4, 2)].map(|(fields, stride)| {
        let raw = maker.conv(features, fields + CLASSES, 1, [1, 1], Slide::square(stride, 0)).unwrap();
        maker.builder.with_scalar(Binary::Add, raw, threshold_shift).unwrap()
    });
    let coarse = maker.builder.unary(Unary::Sigmoid, coarse).unwrap();
    let mut case = maker.finish(&[fine, coarse], 6, Task::Detection);
    let head = |output, [rows, columns]: [u32; 2], raw: bool| {
        let step = [1.0 / columns as f32, 1.0 / rows as f32];
        let origin = |at: u32| [(at % columns) as f32 * step[0], (at / columns) as f32 * step[1]];
        let anchors = (0..rows * columns).map(|at| Anchor { at, origin: origin(at), step, size: [0.9, 0.8] }).collect();
        let field_stride = (rows * columns) as usize;
        Head { output, classes: CLASSES, field_stride, has_objectness: raw, logits: raw, log_sizes: raw, anchors }
    };
    Arc::make_mut(&mut case.network).heads = vec![head(0, [6, 7], true), head(1, [3, 4], false)];
    case
}
