//! Asks the cache for the next inputs and weights of a wide layer's task, a little at a time, while the task sums.

use std::ops::Range;

use super::super::tensor::Row;
use super::block::BLOCK;
use super::windows::Windows;

/// With fewer columns than this, a task has too little arithmetic between its loads to hide them.
const FEWEST_COLUMNS: usize = 16;
/// The levels of the cache, as x86 numbers its hints.
pub const FIRST_LEVEL: i32 = 3;
const SECOND_LEVEL: i32 = 2;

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
            share(pair, pairs)
                .filter_map(|row| inputs.get((self.block.end + row) * plane))
                .for_each(|it| prefetch::<SECOND_LEVEL, _>(it));
        }
        let next = if pair + 1 < pairs { 2 * (pair + 1) * self.depth + self.block.start } else { self.block.end };
        for row in share(column, self.columns) {
            for row in [next + row, next + self.depth + row].into_iter().filter_map(|row| self.rows.get(row)) {
                row.0.iter().step_by(16).for_each(|it| prefetch::<SECOND_LEVEL, _>(it));
            }
        }
    }
}

/// Asks the processor to bring the memory at `address` into the cache `LEVEL`.
#[inline(always)]
pub fn prefetch<const LEVEL: i32, T>(address: *const T) {
    // SAFETY: every x86-64 processor has the instruction. It takes any address, and changes nothing that a program sees.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<LEVEL>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
