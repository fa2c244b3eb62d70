//! The scale of each output element in the task `values`, so that a confidence is not judged on the scale of a
//! coordinate beside it.

use crate::model::readout::Allowance;
use crate::model::shape;

/// How far each element of the concatenated outputs may move. The outputs have `shapes`, and `golden` yields their
/// values for each input.
///
/// A *slice* is the elements of a tensor that share an index on one axis. An element's scale is at most the largest
/// golden magnitude in each of its slices, unless that is 0.
pub fn measure<'a>(shapes: &[Vec<usize>], golden: impl Iterator<Item = &'a [f32]>) -> Vec<Allowance> {
    let mut largest = vec![0.0_f32; shapes.iter().map(|shape| shape.iter().product::<usize>()).sum()];
    for outputs in golden {
        largest.iter_mut().zip(outputs).for_each(|(largest, value)| *largest = largest.max(value.abs()));
    }
    let (mut allowances, mut rest) = (Vec::new(), &largest[..]);
    for shape in shapes {
        let (own, others) = rest.split_at(shape.iter().product());
        // The leading 1 gives a scalar an axis too.
        allowances.extend(of_tensor(&[&[1], &shape[..]].concat(), own).into_iter().map(Allowance::Scale));
        rest = others;
    }
    allowances
}

/// The scale of each element of one tensor. `largest` is each element's largest magnitude over the inputs.
fn of_tensor(shape: &[usize], largest: &[f32]) -> Vec<f32> {
    let mut scales = vec![f32::MAX; largest.len()];
    for axis in 0..shape.len() {
        let [_, length, stride] = shape::around(shape, axis);
        let mut slices = vec![0.0_f32; length];
        for (at, &magnitude) in largest.iter().enumerate() {
            slices[at / stride % length] = slices[at / stride % length].max(magnitude);
        }
        for (at, scale) in scales.iter_mut().enumerate() {
            if slices[at / stride % length] > 0.0 {
                *scale = scale.min(slices[at / stride % length]);
            }
        }
    }
    scales
}
