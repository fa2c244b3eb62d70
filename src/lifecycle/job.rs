//! The two traits that a kind of job implements, so that it can be journalled, resumed, sharded and merged.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::journal::Block;
use super::stopwatch::Stopwatch;
use super::store::Store;
use crate::engine::{Engine, Watch};
use crate::error::Result;
use crate::monitor::Monitor;
use crate::results::{Golden, Preamble};
use crate::settings::JobSettings;
use crate::stats::Rate;

/// What a job that draws in rounds expects beyond the blocks that it has planned.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outlook {
    /// The cost of the rounds that are likely to follow, in multiply-adds. It is infinite if only time ends them.
    pub unplanned_cost: f64,
    /// The seconds after which the rounds end in any case.
    pub seconds_left: Option<f64>,
}

/// Sums a job's records and writes its result files. It needs no model, so a fresh, a resumed and a merged job all end
/// in the same code.
pub trait Accumulator: Send {
    type Settings: JobSettings;
    /// What the journal keeps so that results can be written without the model. It is stored as JSON.
    type Context: Serialize + DeserializeOwned;
    /// What the journal keeps of a block. Its fields and their order are the journal's format; a field that is added
    /// at the end reads as zero or empty from older blocks.
    type Record: Serialize + DeserializeOwned;
    type Summary: Serialize;

    fn new(settings: Self::Settings, context: Self::Context) -> Self;

    /// How many units each group has in the whole job.
    fn units(&self) -> Vec<u64>;

    /// Reads the journal's other entries, such as the plans of rounds. It is called before any block is added.
    fn read_plans(&mut self, _store: &Store) -> Result<()> {
        Ok(())
    }

    /// Adds one block's record. Blocks come in any order.
    fn add(&mut self, block: &Block, record: Self::Record) -> Result<()>;

    /// Writes the files other than the summary, once this shard has run all its blocks.
    fn write_tables(&self, folder: &Path, store: &Store, monitor: &dyn Monitor) -> Result<()>;

    fn summary(&self, preamble: Preamble, golden: Golden, store: &Store) -> Result<Self::Summary>;

    /// Writes the CSV tables that repeat parts of a finished job's summary.
    fn write_extracts(_summary: &mut Self::Summary, _folder: Option<&Path>) -> Result<()> {
        Ok(())
    }
}

/// The work of a job, as groups of numbered units, such as each tensor's faults. The results must not depend on how the
/// units are cut into blocks.
pub trait Work: Sync {
    type Accumulator: Accumulator;
    /// What the engine returns for a block.
    type Output: Send;

    /// The name of the units in the plural, such as "faults".
    const NOUN: &'static str;
    /// The most units in a block, which bounds memory.
    const MAX_BLOCK: u64;
    /// Whether an interrupted invocation gives the summary of what is done, in place of an error.
    const REPORTS_WHEN_INTERRUPTED: bool = false;

    /// The most units in a block of this job, which may be fewer than [`Self::MAX_BLOCK`].
    fn largest_block(&self) -> u64 {
        Self::MAX_BLOCK
    }

    fn context(&self) -> <Self::Accumulator as Accumulator>::Context;

    /// About how many multiply-adds one unit of `group` takes over all inputs.
    fn cost(&self, group: usize) -> f64;

    /// How many trials one unit is.
    fn trials(&self) -> u64;

    fn run(&self, engine: &mut dyn Engine, block: &Block, watch: &dyn Watch) -> Result<Self::Output>;

    /// Checks a block's output and condenses it into a record. It runs on another thread, while the engine runs the
    /// next block.
    fn record(&self, block: &Block, output: Self::Output) -> Result<<Self::Accumulator as Accumulator>::Record>;

    /// Refuses a new campaign that only a test on the engine can show to be infeasible. It is called before the
    /// campaign changes its folder.
    fn check(&self, _: &mut dyn Engine, _seconds_so_far: f64, _: &dyn Monitor) -> Result<()> {
        Ok(())
    }

    /// For a job that draws in rounds: plans another round in the store, unless one is unfinished. Returns `None` if
    /// there is no need to call this again after the planned blocks have run.
    fn next_round(&self, _: &mut Self::Accumulator, _: &mut Store) -> Result<Option<Outlook>> {
        Ok(None)
    }

    /// The points at which the units so far are a valid sample, each as a number of units for every group. The last
    /// is the whole job. Without any, the groups run one after another.
    fn checkpoints(&self) -> Vec<Vec<u64>> {
        Vec::new()
    }

    /// The Unsafe rate so far, when the accumulator holds exactly the units of a `checkpoint`, or else of all rounds.
    fn rate_so_far(&self, _: &Self::Accumulator, _checkpoint: Option<usize>) -> Option<Rate> {
        None
    }

    /// Sentences on how to get a quicker answer from a long job.
    fn advice(&self) -> String {
        "For a quicker answer, take fewer inputs (--limit).".into()
    }

    /// Whether [`conclude`](Self::conclude) has work to do even if every block was run in an earlier invocation.
    fn has_conclusion(&self, _: &Store) -> Result<bool> {
        Ok(false)
    }

    /// Does the work that needs the engine after all blocks have run, such as `--verify`, and saves the results as
    /// notes in the store.
    fn conclude(&self, _: &mut dyn Engine, _: &mut Store, _: &mut Stopwatch, _: &dyn Monitor) -> Result<()> {
        Ok(())
    }

    /// Adds notes that show examples of the results. The engine has been dropped, so its memory is free for that.
    fn illustrate(&self, _: &mut Store, _: &dyn Monitor) -> Result<()> {
        Ok(())
    }
}
