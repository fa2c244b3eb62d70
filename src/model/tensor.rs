//! The arrays that a model stores, bit for bit.

use super::layout::{self, Layout};
use crate::number::Codec;

/// A position in a model's list of tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TensorId(pub usize);

/// What a stored tensor is for, which decides the `--target` that hits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// A convolution's or dense layer's kernel.
    Weight,
    Bias,
    /// A batch norm's scale, shift, mean or variance.
    Norm,
    /// Any other number that the graph uses. No target hits it.
    Constant,
    /// A forest's arrays.
    Threshold,
    FeatureIndex,
    ChildIndex,
    Leaf,
}

/// A stored array, in the file's own layout.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub name: String,
    pub role: Role,
    pub shape: Vec<usize>,
    pub codec: Codec,
    pub words: Vec<u32>,
}

impl Tensor {
    /// The value of element `index`.
    pub fn value(&self, index: usize) -> f32 {
        self.codec.decode(index, self.words[index])
    }

    /// Every value, in the stored order.
    pub fn values(&self) -> Vec<f32> {
        (0..self.words.len()).map(|index| self.value(index)).collect()
    }
}

/// A stored tensor as one node reads it, after any reshapes, transposes and slices on its way there.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub tensor: TensorId,
    pub shape: Vec<usize>,
    /// The stored index of each of the view's elements. `None` when they are the stored ones in the stored order.
    pub order: Option<Vec<u32>>,
}

impl View {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// This view through a `layout` that was made for its shape and has no padding.
    pub fn rearranged(&self, layout: Layout) -> Self {
        let order = match &self.order {
            _ if layout.keeps_order(self.elements()) => self.order.clone(),
            Some(order) => Some(layout::gather(order, &layout.sources, 0)),
            None => Some(layout.sources),
        };
        Self { tensor: self.tensor, shape: layout.shape, order }
    }

    /// Puts something that is known of each stored element into the view's order.
    pub fn arrange<T: Copy>(&self, stored: Vec<T>) -> Vec<T> {
        match &self.order {
            Some(order) => order.iter().map(|&index| stored[index as usize]).collect(),
            None => stored,
        }
    }
}
