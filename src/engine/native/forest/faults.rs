//! Single faults, each run only on the inputs whose golden path reads the word that it changes.

use std::ops::Range;
use std::sync::Mutex;

use rayon::ThreadPool;
use rayon::prelude::*;

use super::copy::ForestCopy;
use super::prepared::{Prepared, ROUND_WALKS};
use super::tile::Tile;
use crate::engine::{OutputSink, Walked, Watch, show_forest_trial};
use crate::error::Result;
use crate::fault::{Fault, Place};
use crate::outcome::Tally;
use crate::plan::{FaultGroup, Readers};

/// The most inputs whose golden paths are kept at once.
const SLAB_INPUTS: usize = 1 << 14;

/// Runs single faults, and counts only the trials that were run.
pub fn run(
    pool: &ThreadPool,
    prepared: &Prepared,
    place: Place,
    faults: &[Fault],
    inputs: Range<usize>,
    sink: Option<OutputSink<'_>>,
    watch: &dyn Watch,
) -> Result<Walked> {
    let Prepared { forest, owners, data, trees, .. } = prepared;
    let none = |count: usize| vec![Tally::default(); count];
    let tallies = Mutex::new(Walked::new(faults.len(), inputs.len()));
    let size = (ROUND_WALKS / prepared.trial_walks()).clamp(1, SLAB_INPUTS);
    let slabs = inputs.clone().step_by(size).map(|first| first..inputs.end.min(first + size));
    let groups = owners.groups(place, faults);
    let run_group = |group: &FaultGroup, slab: &Range<usize>| {
        let readers = Readers::new(forest, owners, data, group, slab.clone());
        // A task's faults share a copy, so it copies their tree once, and adds to the shared counts once.
        group.positions.par_chunks(group.positions.len().div_ceil(8 * pool.current_num_threads())).try_for_each(
            |some| {
                let (mut copy, mut tile) = (ForestCopy::golden(trees), Tile::default());
                let (mut by_fault, mut by_input, mut unreported) = (none(some.len()), Vec::new(), 0);
                for (&position, total) in some.iter().zip(&mut by_fault) {
                    let (fault, reached) = (faults[position], readers.of(faults[position]));
                    if reached.is_empty() {
                        continue;
                    }
                    by_input.resize(slab.len(), Tally::default());
                    let mut count = |input: u32, tally: Tally| {
                        *total += tally;
                        by_input[input as usize - slab.start] += tally;
                    };
                    let mend = copy.strike(owners, place, fault.index, fault.mask());
                    for inputs in reached.chunks(prepared.tile_inputs()) {
                        prepared.run(&copy, inputs, &mut tile, |input, tally, scores| {
                            count(input, tally);
                            show_forest_trial(sink, forest, [position, input as usize], scores, tally);
                        });
                        tile.unchanged(inputs).for_each(|input| count(input, Tally::all_masked(1)));
                    }
                    copy.strike(owners, place, fault.index, mend);
                    unreported += reached.len() * prepared.trial_walks();
                    if unreported > ROUND_WALKS {
                        watch.advance(0)?;
                        unreported = 0;
                    }
                }
                let mut tallies = tallies.lock().expect("no task panics");
                some.iter().zip(by_fault).for_each(|(&position, tally)| tallies.by_fault[position] += tally);
                let totals = &mut tallies.by_input[slab.start - inputs.start..];
                totals.iter_mut().zip(by_input).for_each(|(total, tally)| *total += tally);
                drop(tallies);
                watch.advance((some.len() * slab.len()) as u64)
            },
        )
    };
    for slab in slabs {
        pool.install(|| groups.par_iter().try_for_each(|group| run_group(group, &slab)))?;
    }
    Ok(tallies.into_inner().expect("no task panics"))
}
