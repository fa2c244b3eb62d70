//! The arrays that a model stores, bit for bit.

use super::layout::{self, Layout};
use super::order::{Order, Positions};
use crate::error::Built;
use crate::number::{Codec, Format, PackedWords};

/// A position in a model's list of tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TensorId(pub usize);

/// What a stored tensor is for, which decides the `--target` that hits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// A layer's kernel, or an embedding table.
    Weight,
    Bias,
    /// A norm's scale, shift, mean or variance.
    Norm,
    /// A quantised kernel's scales or zero points, a pruned kernel's mask, or a weight norm's lengths.
    Scale,
    /// Any other stored number that the graph reads: a slope, a position embedding, a class token, a constant factor.
    Other,
    /// A number that the file does not store as such, or whose role is not decided yet. No target hits it.
    Constant,
    /// A forest's split thresholds. The roles after it are a forest's too.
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
    pub words: PackedWords,
    /// How the tensor's values follow from the words of other tensors, if they do. `codec` and `words` give the golden
    /// values.
    pub formula: Option<Formula>,
}

/// How a tensor's values follow from stored words.
#[derive(Clone, Debug, PartialEq)]
pub enum Formula {
    /// The words of `levels`, which is most often the tensor itself, decoded with these scales and zero points.
    Dequantised { levels: TensorId, scales: Option<View>, zero_points: Option<View> },
    /// `times * scales / over`: the factor by which a layer that sums quantised integers multiplies its sums.
    Rescaled { scales: View, times: f32, over: f32 },
    /// `times * scales / over` as fixed-point multipliers, two values for each scale.
    Multipliers { scales: View, times: f32, over: f32, precision: Precision },
    /// What each int32 loses when it is rounded to an f32. A layer adds this separately, so that its bias is exact.
    Remainder { of: View },
    /// The words of another tensor, which the graph casts to another type of float. The codec rounds them.
    Cast { of: TensorId },
    /// PyTorch's weight norm: the `directions`, scaled so that those which share one of the `lengths` have that length.
    /// Element `i` has length number `i / run`, counted round the list.
    WeightNorm { directions: TensorId, lengths: TensorId, run: usize },
}

/// The types in which a runtime computes `times * scale / over`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// The product is an f32, and the quotient an f64.
    ProductInF32,
    F64,
}

impl Precision {
    pub fn factor(self, times: f32, scale: f32, over: f32) -> f64 {
        match self {
            Self::ProductInF32 => f64::from(times * scale) / f64::from(over),
            Self::F64 => f64::from(times) * f64::from(scale) / f64::from(over),
        }
    }
}

/// What the int32 in `word` loses when it is rounded to an f32.
pub fn int32_remainder(word: u32) -> f32 {
    let level = i64::from(word as i32);
    (level - level as f32 as i64) as f32
}

impl Formula {
    pub(super) fn sources(&self) -> Vec<TensorId> {
        match self {
            Self::Dequantised { levels, scales, zero_points } => {
                [scales, zero_points].into_iter().flatten().map(|view| view.tensor).chain([*levels]).collect()
            }
            Self::Rescaled { scales: view, .. }
            | Self::Multipliers { scales: view, .. }
            | Self::Remainder { of: view } => vec![view.tensor],
            Self::Cast { of } => vec![*of],
            Self::WeightNorm { directions, lengths, .. } => vec![*directions, *lengths],
        }
    }

    pub(super) fn sources_mut(&mut self) -> Vec<&mut TensorId> {
        match self {
            Self::Dequantised { levels, scales, zero_points } => {
                [scales, zero_points].into_iter().flatten().map(|view| &mut view.tensor).chain([levels]).collect()
            }
            Self::Rescaled { scales: view, .. }
            | Self::Multipliers { scales: view, .. }
            | Self::Remainder { of: view } => vec![&mut view.tensor],
            Self::Cast { of } => vec![of],
            Self::WeightNorm { directions, lengths, .. } => vec![directions, lengths],
        }
    }
}

impl Tensor {
    /// Whether the model's file stores the tensor quantised.
    pub fn is_quantised(&self) -> bool {
        let is_scaled = matches!(self.formula, Some(Formula::Dequantised { .. })) && !self.codec.format.is_wide_float();
        matches!(self.codec.format, Format::Levels { .. }) || is_scaled
    }

    /// The value of element `index`.
    #[inline(always)]
    pub fn value(&self, index: usize) -> f32 {
        self.codec.decode(index, self.words.get(index))
    }

    /// Every value in the stored order, before any cast rounds it.
    pub fn uncast_values(&self) -> Vec<f32> {
        let codec = Codec { cast_to: None, ..self.codec.clone() };
        self.words.iter().enumerate().map(|(index, word)| codec.decode(index, word)).collect()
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
    /// The order of the view's elements. It is `None` if the view holds all stored elements in the stored order.
    pub order: Option<Order>,
}

impl View {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// This view's elements in their order, in another shape.
    pub fn with_shape(&self, shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), ..self.clone() }
    }

    /// This view through a `layout` that was made for its shape and has no padding.
    pub fn rearranged(&self, layout: Layout) -> Self {
        let order = match &self.order {
            _ if layout.keeps_order(self.elements()) => self.order.clone(),
            Some(order) => {
                let mut indices = layout.sources;
                indices.iter_mut().for_each(|source| *source = order.index(*source as usize) as u32);
                Some(Order::of_indices(indices))
            }
            None => Some(Order::of_indices(layout.sources)),
        };
        Self { tensor: self.tensor, shape: layout.shape, order }
    }

    /// The view whose axis `i` is axis `axes[i]` of this one.
    pub fn transposed(&self, axes: &[usize]) -> Built<Self> {
        let shape = layout::transposed_shape(&self.shape, axes)?;
        let order = match &self.order {
            _ if self.elements() == 0 => None,
            // Only the tensor can tell whether a part of it is the whole, so such an order is kept.
            Some(order) => order.transposed_again(&self.shape, axes).map(Some),
            None => Some(Some(Order::transposed(&self.shape, axes)).filter(|it| !it.is_stored_order(self.elements()))),
        };
        match order {
            Some(order) => Ok(Self { tensor: self.tensor, shape, order }),
            None => Ok(self.rearranged(Layout::transpose(&self.shape, axes)?)),
        }
    }

    /// The stored index of the element at `position`.
    pub fn index(&self, position: usize) -> usize {
        self.order.as_ref().map_or(position, |order| order.index(position))
    }

    /// Hands `visit` the stored index of each element in turn.
    pub fn for_each_index(&self, visit: impl FnMut(usize)) {
        match &self.order {
            Some(order) => order.for_each(visit),
            None => (0..self.elements()).for_each(visit),
        }
    }

    /// What `of_index` gives for the stored index of each element.
    pub fn map<T>(&self, of_index: impl Fn(usize) -> T) -> Vec<T> {
        let mut mapped = Vec::with_capacity(self.elements());
        self.for_each_index(|index| mapped.push(of_index(index)));
        mapped
    }

    /// The view's values. `tensor` is the tensor that it is a view of.
    pub fn values(&self, tensor: &Tensor) -> Vec<f32> {
        self.map(|index| tensor.value(index))
    }

    /// Reorders `stored`, which has an item for each stored element, into the view's order.
    pub fn arrange<T: Copy>(&self, stored: Vec<T>) -> Vec<T> {
        if self.order.is_some() { self.map(|index| stored[index]) } else { stored }
    }

    /// Where each element of the view's `tensor` lies in the view. `None` if the view holds an element twice.
    pub fn positions(&self, tensor: &Tensor) -> Option<Positions> {
        self.order.as_ref().map_or(Some(Positions::Same), |order| order.inverse(tensor.words.len()))
    }
}
