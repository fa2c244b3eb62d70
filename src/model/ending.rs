//! Rewrites a network's outputs into the form that its task is judged on, such as the scores before a softmax. Engines
//! then need to know nothing of how a model ends.

use super::layout::Layout;
use super::network::{Ending, Network, Pixels, ValueId};
use super::op::{Op, Unary};
use super::readout::Rows;
use super::shape;
use super::task::{Judge, Task};
use crate::error::{Built, Error, Result};

/// Smaller probabilities are raised to this one, whose logarithm every device can compute.
const LEAST_PROBABILITY: f32 = 1e-37;

impl Network {
    /// Prepares the outputs for `task`, or says why they do not fit it. `channels_last` is the layout of the input.
    pub fn end_for(&mut self, task: Task, channels_last: bool) -> Result<()> {
        let ended = match task {
            Task::Values | Task::Detection => Ok(()),
            _ if !self.readout.index_outputs.is_empty() => {
                Err("needs scores alone, and the model gives classes that have to stay; export it without its ArgMax \
                     or TopK, or use --task values"
                    .into())
            }
            Task::Classification => self.end_in_scores(),
            Task::Segmentation => self.end_in_pixels(channels_last),
            Task::MultiLabel => self.end_in_labels(),
            Task::Tokens => self.end_in_tokens(),
            Task::Embedding => self.check_embedding(),
            Task::Generation => self.end_in_steps(),
        };
        ended.map_err(|cause| Error::Invalid(format!("--task {task} {cause}")))?;
        self.check_task(task)
    }

    /// Refuses a task for which the network has not been prepared.
    pub fn check_task(&self, task: Task) -> Result<()> {
        let needs = match task.judge() {
            Judge::Boxes if self.heads.is_empty() => {
                "to know how the outputs stand for boxes: add --head yolox, yolov5 or yolov8"
            }
            Judge::Scores if self.output_elements() < 2 => {
                "a score for each class, and the model has one output: use --task values"
            }
            Judge::Pixels if self.pixels.is_none() => "a score for each class and pixel",
            Judge::Rows if self.readout.rows.is_none() => "rows of scores",
            _ => return Ok(()),
        };
        Err(Error::Invalid(format!("--task {task} needs {needs}")))
    }

    /// The number of values in all outputs together.
    pub fn output_elements(&self) -> usize {
        self.outputs.iter().map(|&output| self.value(output).elements()).sum()
    }

    fn output_shapes(&self) -> Vec<&[usize]> {
        self.outputs.iter().map(|&output| &self.value(output).shape[..]).collect()
    }

    fn end_in_scores(&mut self) -> Built<()> {
        if self.readout.class_axis.is_some() && self.long_axes(self.outputs[0]).len() > 1 {
            return Err("needs one answer for each input, and the model's ArgMax gives many; leave --task out".into());
        }
        if self.output_elements() == 1 {
            self.pair_with_zero();
        }
        Ok(())
    }

    fn end_in_labels(&mut self) -> Built<()> {
        let is_softmax = |&output: &ValueId| self.before_softmax(output).is_some();
        if self.ending == Ending::Softmax || self.readout.class_axis.is_some() || self.outputs.iter().any(is_softmax) {
            return Err("needs a separate score for each label, and the model ends in a softmax or an ArgMax".into());
        }
        let count = self.output_elements();
        self.pair_with_zero();
        self.readout.rows = Some(Rows { count, classes: 2, classes_last: false, mask_at: None });
        Ok(())
    }

    fn check_embedding(&self) -> Built<()> {
        match self.outputs[..] {
            _ if self.ending == Ending::Softmax || self.readout.class_axis.is_some() => {
                Err("needs a vector, and the model ends in a classifier's softmax or ArgMax".into())
            }
            [only] if self.long_axes(only).len() == 1 => Ok(()),
            _ => Err(format!(
                "needs one output that is a vector, and the model's have the shapes {:?}",
                self.output_shapes()
            )),
        }
    }

    fn end_in_steps(&mut self) -> Built<()> {
        let count = self.decoder.as_ref().ok_or("needs a language model: give its Hugging Face folder")?.new_tokens;
        self.readout.rows =
            Some(Rows { count, classes: self.output_elements() / count, classes_last: false, mask_at: None });
        Ok(())
    }

    fn end_in_tokens(&mut self) -> Built<()> {
        let mut rows = self.find_tokens()?;
        self.keep_first_output();
        // Leave out a final softmax only if it is over the classes of each position. Any other softmax stays in the
        // model.
        if let Some((scores, pool)) = self.before_softmax(self.outputs[0])
            && pool.window.input == [rows.classes, if rows.classes_last { 1 } else { rows.count }]
        {
            (self.outputs[0], self.ending) = (scores, Ending::Softmax);
        }
        if rows.classes == 1 {
            self.pair_with_zero();
            (rows.classes, rows.classes_last) = (2, false);
        }
        self.readout.rows = Some(rows);
        self.prune();
        Ok(())
    }

    /// How the first output holds a score for each position and class.
    pub fn find_tokens(&self) -> Built<Rows> {
        let (output, long) = (self.value(self.outputs[0]), self.long_axes(self.outputs[0]));
        let is_sequence = |length: usize| {
            self.inputs.iter().any(|input| input.tokens.is_some() && input.shape.iter().product::<usize>() == length)
        };
        let (classes, classes_last) = match (self.readout.class_axis, &long[..], &output.shape[..]) {
            (Some(axis), [_, _, ..], _) => (output.shape[axis], shape::around(&output.shape, axis)[2] == 1),
            (None, &[first, last], _) => match self.before_softmax(self.outputs[0]) {
                Some((_, pool)) if pool.window.input == [first, last] => (first, false),
                None if is_sequence(last) && !is_sequence(first) => (first, false),
                _ => (last, true),
            },
            (_, [_], &[1, _, classes]) => (classes, true),
            _ => {
                return Err(format!(
                    "needs a first output of [1, positions, classes], and the model's is {:?}",
                    output.shape
                ));
            }
        };
        let count = output.elements() / classes;
        Ok(Rows { count, classes, classes_last, mask_at: self.attention_mask(count) })
    }

    /// Where the attention mask of the output's `positions` starts among the values of an input.
    fn attention_mask(&self, positions: usize) -> Option<usize> {
        // In a model that has a decoder, the plain name `attention_mask` belongs to the encoder.
        let has_decoder = self.inputs.iter().any(|input| input.name == "decoder_input_ids");
        let name = if has_decoder { "decoder_attention_mask" } else { "attention_mask" };
        let sizes: Vec<usize> = self.inputs.iter().map(|input| input.shape.iter().product()).collect();
        let position = self.inputs.iter().position(|input| input.name == name)?;
        (sizes[position] == positions).then(|| sizes[..position].iter().sum())
    }

    fn end_in_pixels(&mut self, channels_last: bool) -> Built<()> {
        let pixels = self.find_pixels(channels_last)?;
        self.keep_first_output();
        self.pixels = Some(pixels);
        if pixels.classes == 1 {
            self.pair_with_zero();
            self.pixels = Some(Pixels { classes: 2, classes_last: false, ..pixels });
        }
        self.prune();
        Ok(())
    }

    /// How the first output holds a score for each class and pixel.
    pub fn find_pixels(&self, channels_last: bool) -> Built<Pixels> {
        let takes = |plane: [usize; 2]| self.inputs[0].shape.windows(2).skip(1).any(|pair| pair == plane);
        let shape = &self.value(self.outputs[0]).shape;
        let (size, classes, classes_last) = match (self.readout.class_axis, &shape[..]) {
            (Some(axis), [_, _, _, ..]) if self.long_axes(self.outputs[0]).len() > 1 => {
                let [before, classes, after] = shape::around(shape, axis);
                let columns = shape[shape.len() - if axis + 1 == shape.len() { 2 } else { 1 }];
                ([before * after / columns, columns], classes, after == 1)
            }
            // The output's own shape shows where its channels are, if only one of the two layouts gives it the input's
            // size.
            (None, &[1, a, b, c]) => match (takes([a, b]), takes([b, c]), channels_last) {
                (true, false, _) | (true, true, true) | (false, false, true) => ([a, b], c, true),
                _ => ([b, c], a, false),
            },
            (None, &[1, rows, columns]) if self.inputs[0].shape.len() == 4 && takes([rows, columns]) => {
                ([rows, columns], 1, false)
            }
            _ => {
                return Err(format!(
                    "needs a first output of [1, classes, rows, columns] or [1, rows, columns, classes], and the \
                     model's is {shape:?}"
                ));
            }
        };
        Ok(Pixels { size, classes, classes_last })
    }

    /// Records that a final ArgMax over `axis` of the only output was left out. An axis in the middle is moved to the
    /// end.
    pub fn note_class_axis(&mut self, axis: usize) -> Built<()> {
        let (output, shape) = (self.outputs[0], self.value(self.outputs[0]).shape.clone());
        let ([before, _, after], rank) = (shape::around(&shape, axis), shape.len());
        self.readout.class_axis = Some(axis);
        if before > 1 && after > 1 {
            let order: Vec<usize> = (0..rank).filter(|&other| other != axis).chain([axis]).collect();
            let Layout { shape, sources } = Layout::transpose(&shape, &order)?;
            self.outputs[0] =
                self.push("scores", Op::Gather { sources: sources.into(), fill: 0.0 }, vec![output.into()], shape);
            self.readout.class_axis = Some(rank - 1);
        }
        Ok(())
    }

    fn keep_first_output(&mut self) {
        self.outputs.truncate(1);
        self.constant_outputs.clear();
    }

    /// Turns each output score `z`, taken before any final sigmoid, into the two class scores `(0, z)`. The new output
    /// has all the zeros first, and then all the scores.
    fn pair_with_zero(&mut self) {
        let mut rows = Vec::new();
        for output in self.outputs.clone() {
            let scores = self.before_sigmoid(output).unwrap_or(output);
            rows.push(self.push("scores", Op::Reshape, vec![scores.into()], vec![1, self.value(scores).elements()]));
        }
        // If a score is NaN, the zero that it is paired with becomes NaN too. The first class then wins, just as `score
        // > 0` is false for NaN.
        let zero = Op::Unary(Unary::Clip { low: 0.0, high: 0.0 });
        let zeros =
            rows.iter().map(|&row| self.push("zeros", zero.clone(), vec![row.into()], self.value(row).shape.clone()));
        let both = Vec::from_iter(zeros).into_iter().chain(rows).map(Into::into).collect();
        self.outputs = vec![self.push("scores", Op::Concat { axis: 1 }, both, vec![1, 2 * self.output_elements()])];
        self.ending = Ending::OneScore;
        self.prune();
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

    /// The outputs as the model's file defines them, given the `outputs` that an engine has computed.
    pub fn shown_outputs(&self, outputs: &[f32]) -> Vec<f32> {
        let probability = |log: &f32| {
            Some(log.exp()).filter(|&share| share > 2.0 * LEAST_PROBABILITY || share.is_nan()).unwrap_or(0.0)
        };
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
