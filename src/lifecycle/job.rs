//! What the life cycle needs of a job.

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

/// The sum of a job's records. It needs no model, so a fresh, a resumed and a merged job all end alike.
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

    /// Takes in what the journal holds beside its blocks, before any of those.
    fn read_plans(&mut self, _store: &Store) -> Result<()> {
        Ok(())
    }

    /// Blocks come in any order.
    fn add(&mut self, block: &Block, record: Self::Record) -> Result<()>;

    /// Writes the files other than the summary, once this shard has run all its blocks.
    fn write_tables(&self, folder: &Path, store: &Store, monitor: &dyn Monitor) -> Result<()>;

    fn summary(&self, preamble: Preamble, golden: Golden, store: &Store) -> Result<Self::Summary>;

    /// Writes the tables that are parts of a finished job's summary.
    fn write_extracts(_summary: &mut Self::Summary, _folder: Option<&Path>) -> Result<()> {
        Ok(())
    }
}

/// A job as groups of numbered units, whose results do not depend on how they are cut into blocks.
pub trait Work: Sync {
    type Accumulator: Accumulator;
    /// What the engine gives for a block.
    type Output: Send;

    /// What the units are, in the plural.
    const NOUN: &'static str;
    /// The most units in a block, which bounds memory.
    const MAX_BLOCK: u64;

    fn context(&self) -> <Self::Accumulator as Accumulator>::Context;

    /// About how many multiply-adds one unit of `group` takes over all inputs.
    fn cost(&self, group: usize) -> f64;

    /// How many trials one unit is.
    fn trials(&self) -> u64;

    fn run(&self, engine: &mut dyn Engine, block: &Block, watch: &dyn Watch) -> Result<Self::Output>;

    /// Checks and condenses a block's output. This runs on another thread, while the engine has the next block.
    fn record(&self, block: &Block, output: Self::Output) -> Result<<Self::Accumulator as Accumulator>::Record>;

    /// Refuses, before a new campaign has changed its folder, what only an engine can show to be hopeless.
    fn check(&self, _: &mut dyn Engine, _seconds_so_far: f64, _: &dyn Monitor) -> Result<()> {
        Ok(())
    }

    /// For a job in rounds: plans another in the store if none is open. Gives whether to ask again once that is run.
    fn next_round(&self, _: &mut Self::Accumulator, _: &mut Store) -> Result<bool> {
        Ok(false)
    }

    /// Whether [`conclude`](Self::conclude) has work to do even if every block was run in an earlier invocation.
    fn has_conclusion(&self, _: &Store) -> Result<bool> {
        Ok(false)
    }

    /// Does what needs the engine once all blocks are run, and leaves what it finds as notes in the store.
    fn conclude(&self, _: &mut dyn Engine, _: &mut Store, _: &mut Stopwatch, _: &dyn Monitor) -> Result<()> {
        Ok(())
    }
}
