//! Inputs and labels: their readers, and the preprocessing that fits them to a model.

mod array;
mod categories;
mod choose;
mod classes;
mod columns;
mod fit;
mod from_arrays;
mod header;
mod idx;
mod images;
mod label_kind;
mod label_rows;
mod label_table;
mod label_use;
mod labels;
mod levels;
mod load;
mod loader;
mod masks;
mod names;
mod notes;
mod npy;
mod npz;
mod numbered;
mod options;
mod picture;
pub mod prompts;
mod resize;
mod source;
mod spec;
mod table;
mod values;

pub use label_kind::LabelKind;
pub use label_use::ReadLabels;
pub use load::{InMemory, LoadedData, load, read, shapes};
pub use options::{ChannelLayout, ChannelOrder, ColumnMatching, DataOptions, Interpolation, Resize};
pub use resize::Frame;
pub use spec::{InputSpec, RowSpec};

/// The chosen inputs, preprocessed and laid out as the model takes them.
#[derive(Clone, Debug, PartialEq)]
pub struct Dataset {
    /// The number of values in one input.
    pub width: usize,
    /// The values of all inputs, one input after another. A missing value is NaN.
    pub values: Vec<f32>,
    /// Each input's position in the data file or folder.
    pub positions: Vec<usize>,
    /// Each input's class. A label that is none of the model's classes is `u32::MAX`.
    pub labels: Option<Vec<u32>>,
}

impl Dataset {
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn input(&self, index: usize) -> &[f32] {
        &self.values[index * self.width..][..self.width]
    }

    /// At most `count` of the first inputs, without their labels.
    pub fn first(&self, count: usize) -> Self {
        let (count, width) = (count.min(self.len()), self.width);
        Self {
            width,
            values: self.values[..count * width].to_vec(),
            positions: self.positions[..count].to_vec(),
            labels: None,
        }
    }

    /// The values of `inputs`, interleaved in groups of `N` inputs for vector lanes. The last input is repeated to fill
    /// the last group.
    pub fn side_by_side<const N: usize>(&self, inputs: &std::ops::Range<usize>) -> Vec<[f32; N]> {
        let group = |first: usize| {
            let group: [&[f32]; N] = std::array::from_fn(|lane| self.input((first + lane).min(inputs.end - 1)));
            (0..self.width).map(move |element| group.map(|input| input[element]))
        };
        inputs.clone().step_by(N).flat_map(group).collect()
    }
}

#[cfg(test)]
mod tests;
