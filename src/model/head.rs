//! How a detector's raw outputs encode boxes.

/// The boxes in one of a network's outputs.
///
/// Field `f` of a box is element `anchor.at + f * field_stride`. The fields are x, y, width, height, the objectness
/// if there is one, and then one for each class.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Head {
    /// The position of this head's tensor among the network's outputs.
    pub output: usize,
    pub classes: usize,
    pub field_stride: usize,
    pub has_objectness: bool,
    /// Whether x, y, the objectness and the classes still need a sigmoid.
    pub logits: bool,
    /// Whether the width and the height still need an exponential.
    pub log_sizes: bool,
    pub anchors: Vec<Anchor>,
}

/// Decodes one box into fractions of the image: its centre is `origin + (x, y) * step`, and its size is `(w, h) *
/// size`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Anchor {
    pub at: u32,
    pub origin: [f32; 2],
    pub step: [f32; 2],
    pub size: [f32; 2],
}
