//! A sweep's passes as work for the driver.

use super::plan::Plan;
use crate::campaign::Subject;
use crate::campaign::driver::Work;
use crate::campaign::store::Block;
use crate::engine::{CopyTally, Engine, Watch};
use crate::error::{Error, Result};
use crate::fault::Corruption;

pub struct Passes<'a> {
    pub subject: &'a Subject,
    pub plan: &'a Plan,
}

impl Work for Passes<'_> {
    type Output = Vec<CopyTally>;
    type Record = Vec<CopyTally>;
    const NOUN: &'static str = "passes";
    const MAX_BLOCK: u64 = 4096;

    fn cost(&self, _curve: usize) -> f64 {
        crate::plan::inference_cost(&self.subject.model) * self.trials() as f64
    }

    fn trials(&self) -> u64 {
        self.subject.dataset.len() as u64
    }

    fn run(&self, engine: &mut dyn Engine, block: &Block, watch: &dyn Watch) -> Result<Self::Output> {
        let copy = |unit| Corruption::Pass(self.plan.pass(block.group, unit));
        engine.run_copies(&block.units.clone().map(copy).collect::<Vec<_>>(), watch)
    }

    fn record(&self, block: &Block, counts: Self::Output) -> Result<Self::Record> {
        if counts.len() as u64 == block.size() && counts.iter().all(|pass| pass.tally.trials() == self.trials()) {
            return Ok(counts);
        }
        Err(Error::Device("the counters of a pass do not add up to its inputs, so they cannot be trusted".into()))
    }
}
