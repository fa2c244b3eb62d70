//! Draws and sorts the next block while the engine runs the current one, so that a fast GPU does not wait for the host.

use std::sync::{Mutex, PoisonError};

use crate::engine::SortAhead;
use crate::fault::Fault;
use crate::lifecycle::Block;

/// The block that is expected next, with its faults. A wrong guess costs only the time spent on drawing them.
#[derive(Default)]
pub struct Ahead(Mutex<Option<(Block, Vec<Fault>)>>);

impl Ahead {
    pub fn take(&self, block: &Block) -> Option<Vec<Fault>> {
        let drawn = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        drawn.filter(|(expected, _)| expected == block).map(|(_, faults)| faults)
    }

    /// Calls `run` on this thread, while other threads draw and sort the faults of the `next` block.
    pub fn during<T>(
        &self,
        next: Option<(Block, SortAhead)>,
        draw: impl FnOnce(&Block) -> Vec<Fault> + Send,
        run: impl FnOnce() -> T,
    ) -> T {
        let Some((next, sort)) = next else { return run() };
        rayon::in_place_scope(|scope| {
            scope.spawn(move |_| {
                let faults = draw(&next);
                sort(&faults);
                *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((next, faults));
            });
            run()
        })
    }
}

/// The block after `block` in a group of `units`, if it can be predicted. It can once blocks have reached their
/// `largest` size, which they then keep.
pub fn next_block(block: &Block, largest: u64, units: u64) -> Option<Block> {
    let next = block.units.end..units.min(block.units.end + largest);
    (block.size() == largest && !next.is_empty()).then_some(Block { group: block.group, units: next })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::FaultKind;

    #[test]
    fn faults_that_were_drawn_ahead_serve_only_their_own_block() {
        let (ahead, block) = (Ahead::default(), |group, units| Block { group, units });
        assert_eq!(next_block(&block(1, 0..4), 4, 6), Some(block(1, 4..6)));
        assert_eq!([next_block(&block(1, 0..3), 4, 6), next_block(&block(1, 2..6), 4, 6)], [None, None]);
        let faults = vec![Fault { index: 4, bit: 0, kind: FaultKind::Flip }];
        for (asked, expected) in
            [(block(1, 4..6), Some(faults.clone())), (block(1, 4..5), None), (block(2, 4..6), None)]
        {
            ahead.during(Some((block(1, 4..6), Box::new(|_| ()))), |_| faults.clone(), || ());
            assert_eq!(ahead.take(&asked), expected);
        }
    }
}
