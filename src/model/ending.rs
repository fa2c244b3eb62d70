//! Gives a network the outputs that its task's rule needs, so that the engines know only plain scores.

use super::network::{Ending, Network, Pixels, ValueId};
use super::op::{Op, Unary};
use super::task::Task;
use crate::error::{Error, Result};

/// Smaller probabilities count as this one, whose logarithm every device can take.
const LEAST_PROBABILITY: f32 = 1e-37;

impl Network {
    /// Readies the outputs for `task`, or says why they do not fit it. `channels_last` is the layout of the input.
    pub fn end_for(&mut self, task: Task, channels_last: bool) -> Result<()> {
        match task {
            Task::Classification if self.output_elements() == 1 => self.pair_with_zero(self.outputs[0]),
            Task::Segmentation => {
                let pixels = self.find_pixels(channels_last).map_err(Error::Invalid)?;
                (self.outputs, self.constant_outputs) = (vec![self.outputs[0]], Vec::new());
                self.pixels = Some(pixels);
                if pixels.classes == 1 {
                    self.pair_with_zero(self.outputs[0]);
                    self.pixels = Some(Pixels { classes: 2, classes_last: false, ..pixels });
                }
                self.prune();
            }
            _ => {}
        }
        self.check_task(task)
    }

    /// How the first output holds a score for each class and pixel.
    pub fn find_pixels(&self, channels_last: bool) -> Result<Pixels, String> {
        if self.ending == Ending::ClassNumbers {
            return Err(
                "--task segmentation needs scores, and the model gives classes; export it without its ArgMax".into()
            );
        }
        let takes = |plane: [usize; 2]| self.inputs[0].shape.windows(2).skip(1).any(|pair| pair == plane);
        let (size, classes, classes_last) = match self.value(self.outputs[0]).shape[..] {
            // The output's own shape tells where its channels are, if just one reading gives it the input's size.
            [1, a, b, c] => match (takes([a, b]), takes([b, c]), channels_last) {
                (true, false, _) | (true, true, true) | (false, false, true) => ([a, b], c, true),
                _ => ([b, c], a, false),
            },
            [1, rows, columns] if self.inputs[0].shape.len() == 4 && takes([rows, columns]) => {
                ([rows, columns], 1, false)
            }
            ref shape => {
                return Err(format!(
                    "--task segmentation needs a first output of [1, classes, rows, columns] or [1, rows, columns, \
                     classes], and the model's is {shape:?}"
                ));
            }
        };
        Ok(Pixels { size, classes, classes_last })
    }

    /// Makes the output as many zeros as `output` has elements, and then its values before any final sigmoid.
    fn pair_with_zero(&mut self, output: ValueId) {
        let scores = self.before_sigmoid(output).unwrap_or(output);
        let shape = vec![1, self.value(scores).elements()];
        let row = self.push("scores", Op::Reshape, vec![scores.into()], shape.clone());
        // A score of NaN makes its zero NaN too. The first class then wins, as it does with `score > 0`.
        let zeros = self.push("zeros", Op::Unary(Unary::Clip { low: 0.0, high: 0.0 }), vec![row.into()], shape.clone());
        let both = vec![zeros.into(), row.into()];
        self.outputs = vec![self.push("scores", Op::Concat { axis: 1 }, both, vec![1, 2 * shape[1]])];
        self.ending = Ending::OneScore;
        self.prune();
    }

    /// The input of the sigmoid that `value` comes from, if what lies between only stores, clips or reshapes it.
    pub(super) fn before_sigmoid(&self, mut value: ValueId) -> Option<ValueId> {
        loop {
            let node = self.producer(self.before_storage(value))?;
            value = node.first_input();
            match node.op {
                Op::Unary(Unary::Sigmoid) => return Some(value),
                Op::Unary(Unary::Clip { .. }) => {}
                Op::Pool(pool) if pool.window.input_area() == 1 && pool.window.taps() == 1 => {}
                _ => return None,
            }
        }
    }

    /// Replaces outputs that are probabilities by their logarithms, so that the rule's softmax gives them back.
    pub fn take_logarithms(&mut self) {
        for position in 0..self.outputs.len() {
            for function in [Unary::Clip { low: LEAST_PROBABILITY, high: f32::INFINITY }, Unary::Log] {
                let (output, shape) = (self.outputs[position], self.value(self.outputs[position]).shape.clone());
                self.outputs[position] = self.push("scores", Op::Unary(function), vec![output.into()], shape);
            }
        }
        self.ending = Ending::Probabilities;
    }

    /// The numbers that users know as the model's, given all that an engine has of its `outputs`.
    pub fn shown_outputs(&self, outputs: &[f32]) -> Vec<f32> {
        let probability = |log: &f32| Some(log.exp()).filter(|&share| share > 2.0 * LEAST_PROBABILITY).unwrap_or(0.0);
        let mut shown = match self.ending {
            Ending::OneScore => return outputs[outputs.len() / 2..].to_vec(),
            Ending::Probabilities => outputs.iter().map(probability).collect(),
            _ => outputs.to_vec(),
        };
        let start =
            |position: usize| -> usize { self.outputs[..position].iter().map(|&it| self.value(it).elements()).sum() };
        for &(position, step, zero_point) in &self.integer_outputs {
            let level = |value: &mut f32| *value = (*value / step).round() + zero_point as f32;
            shown[start(position)..start(position + 1)].iter_mut().for_each(level);
        }
        for (after, values) in self.constant_outputs.iter().rev() {
            shown.splice(start(*after)..start(*after), values.iter().copied());
        }
        shown
    }
}
