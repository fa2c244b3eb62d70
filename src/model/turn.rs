//! The other order in which a tensor of tokens can be held.

use super::layout::Layout;
use super::op::Window;

/// A tensor of `tokens` rows of `features`, held as the transpose of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    pub tokens: usize,
    pub features: usize,
}

impl Turn {
    /// Where the file's element `index` is held.
    pub fn position(self, index: usize) -> usize {
        index % self.features * self.tokens + index / self.features
    }

    /// The elements that are `held` so, in the file's order.
    pub fn upright(self, held: &[f32]) -> Vec<f32> {
        (0..held.len()).map(|index| held[self.position(index)]).collect()
    }

    pub(super) fn shape(self) -> Vec<usize> {
        vec![1, self.features, 1, self.tokens]
    }

    pub(super) fn positions(self) -> Vec<u32> {
        (0..self.tokens * self.features).map(|index| self.position(index) as u32).collect()
    }

    /// Takes a tensor from the file's order to this one.
    pub(super) fn layout(self) -> Layout {
        Layout { shape: self.shape(), sources: Self { tokens: self.features, features: self.tokens }.positions() }
    }

    /// The window of a reduction over the features of one token.
    pub(super) fn along_features(self) -> Window {
        Window { input: [self.features, 1], size: [self.features, 1], ..Window::POINT }
    }
}
