//! The inputs of a network.

/// One of the inputs that a model's file names. A row of the data holds all of them, joined in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub name: String,
    /// The shape for one inference. A leading 1 is the batch axis, and any other first axis is part of the input.
    pub shape: Vec<usize>,
    pub element: Element,
    /// If the values are token ids, the number of rows in the smallest embedding table that they index.
    pub tokens: Option<usize>,
}

/// The type of an input's elements. The engines carry each of them as an f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Element {
    #[default]
    Float,
    Bool,
    Integer {
        low: i64,
        high: i64,
    },
}

impl Input {
    pub fn floats(name: &str, shape: &[usize]) -> Self {
        Self { name: name.to_owned(), shape: shape.to_vec(), element: Element::Float, tokens: None }
    }
}
