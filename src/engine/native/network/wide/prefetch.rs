//! Asks the cache for the next inputs and weights of a wide layer's task, a little at a time, while the task sums.

use std::ops::Range;

use super::super::tensor::Row;
use super::block::BLOCK;
use super::windows::Windows;

/// With fewer columns than this, a task has too little arithmetic between its loads to hide them.
const FEWEST_COLUMNS: usize = 16;

/// A task at one `block` of its products.
#[derive(Clone, Copy)]
pub struct Prefetcher<'a> {
    pub windows: &'a Windows<'a>,
    /// The weights of the task's strips, each of which has `depth` rows.
    pub rows: &'a [Row],
    pub depth: usize,
    pub columns: usize,
    pub block: &'a Range<usize>,
}

impl Prefetcher<'_> {
    /// Fetches the share that falls to the step in which a `pair` of strips meets a `column`.
    #[inline(always)]
    pub fn before(self, pair: usize, column: usize) {
        if self.columns < FEWEST_COLUMNS {
            return;
        }
        let pairs = (self.rows.len() / self.depth).div_ceil(2);
        let share =
            |part: usize, parts: usize| part * BLOCK.div_ceil(parts)..BLOCK.min((part + 1) * BLOCK.div_ceil(parts));
        if let Some((inputs, plane)) = self.windows.planes_of(column) {
            share(pair, pairs).filter_map(|row| inputs.get((self.block.end + row) * plane)).for_each(prefetch);
        }
        let next = if pair + 1 < pairs { 2 * (pair + 1) * self.depth + self.block.start } else { self.block.end };
        for row in share(column, self.columns) {
            for row in [next + row, next + self.depth + row].into_iter().filter_map(|row| self.rows.get(row)) {
                row.0.iter().step_by(16).for_each(prefetch);
            }
        }
    }
}

/// Asks the processor to bring `item` into its second-level cache.
#[inline(always)]
fn prefetch<T>(item: &T) {
    // SAFETY: every x86-64 processor has the instruction, and it changes nothing that a program can see.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(std::ptr::from_ref(item).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = item;
}
