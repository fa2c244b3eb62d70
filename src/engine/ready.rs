//! Holds what another thread has worked out for faults that have yet to run.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use crate::fault::Fault;

/// The number of lists of faults that are kept: two blocks, each of which protection may split in two. An older list
/// was never run.
const KEPT: usize = 4;

/// A `T` for each of the last few lists of faults.
pub struct Ready<T>(Mutex<VecDeque<(Vec<Fault>, T)>>);

impl<T> Default for Ready<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Ready<T> {
    pub fn put(&self, faults: &[Fault], result: T) {
        let entry = (faults.to_vec(), result);
        let mut ready = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        ready.truncate(KEPT - 1);
        ready.push_front(entry);
    }

    /// The result for exactly these `faults`, if there is one.
    pub fn take(&self, faults: &[Fault]) -> Option<T> {
        let mut ready = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let position = ready.iter().position(|(known, _)| known == faults)?;
        ready.remove(position).map(|(_, result)| result)
    }
}
