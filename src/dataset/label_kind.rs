//! What labels tell about a model's task.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LabelKind {
    TwoClasses,
    /// Labels that are one word or whole number for each input.
    Classes,
    Masks,
    /// Rows of this many zeros and ones, which are not one-hot.
    Flags(usize),
    WholeNumbers(usize),
    /// Rows of this many numbers, of which some are not whole.
    Numbers(usize),
}
