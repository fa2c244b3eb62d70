//! Counts the work of loading a graph, so that a small file cannot take long or fill the memory.

use std::cell::Cell;

use crate::error::Built;
use crate::limits::{CONSTANT_ELEMENTS, LOAD_PASSES, LOAD_WORK};
use crate::memory;

/// The elements that have been read or worked out at load, and the elements of the stored tensors met so far.
#[derive(Default)]
pub struct Effort {
    spent: Cell<usize>,
    stored: Cell<usize>,
}

impl Effort {
    /// Notes a tensor that the file stores. A larger file may take more work.
    pub fn allow_for(&self, stored_elements: usize) {
        self.stored.set(self.stored.get() + stored_elements);
    }

    pub fn is_over_limit(&self) -> bool {
        self.spent.get() > LOAD_WORK + LOAD_PASSES * self.stored.get()
    }

    /// Counts one pass over this many elements.
    pub fn pass_over(&self, elements: usize) -> Built<()> {
        self.spent.set(self.spent.get() + elements);
        if self.is_over_limit() {
            return Err(format!(
                "working out the graph's constants takes more than the limit of {LOAD_WORK} steps; export it with \
                 its constants folded"
            ));
        }
        Ok(())
    }

    /// Counts a constant that is about to be worked out, and that takes `bytes_each` for each of its elements.
    pub fn make(&self, elements: usize, bytes_each: usize) -> Built<()> {
        if elements > CONSTANT_ELEMENTS.max(self.stored.get()) {
            return Err(format!("a constant of {elements} elements is over the limit of {CONSTANT_ELEMENTS}"));
        }
        self.pass_over(elements)?;
        memory::require_to_load(elements * bytes_each)
    }
}
