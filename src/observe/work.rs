//! Runs the ten built-in observers.

use super::accumulator::{BatchRecord, ObserveAccumulator, ObserveContext, REPLAY, each_batch};
use super::arrays::{KeptValues, Sampler};
use super::copies::Faults;
use super::replay;
use super::scene::{Scene, Values, Version};
use crate::engine::{CopyTally, Engine, Watch};
use crate::error::Result;
use crate::lifecycle::{Accumulator, Block, Header, Invocation, Stopwatch, Store, Work, verify};
use crate::monitor::{Monitor, StopOnly};
use crate::results::Preamble;
use crate::results::observe::{ObserveSummary, TensorFigures};
use crate::settings::{ObserveSettings, PerFault};
use crate::subject::InMemory;

/// Runs or resumes the observation, or reports it if it is finished.
pub fn observe(settings: &ObserveSettings, memory: InMemory<'_>, monitor: &dyn Monitor) -> Result<ObserveSummary> {
    let invocation = Invocation::start(&settings.output, monitor)?;
    let scene = Scene::load(settings.clone(), memory, monitor)?;
    let keeps_arrays = settings.output.out.is_some() && !settings.no_arrays && !settings.dry_run;
    let sampler = |site| Sampler::new(site, scene.reads(site) as u64, scene.copies.count(), settings.subject.seed);
    let samplers = scene.watched.iter().filter(|_| keeps_arrays).map(sampler).collect::<Result<_>>()?;
    let work = BatchWork { scene: &scene, samplers };
    let header = Header::new(&scene.settings, &scene.subject, scene.copies.batches());
    if settings.dry_run {
        let (preamble, golden) = (Preamble { dry_run: true, ..header.preamble() }, scene.subject.golden_unmeasured());
        return Ok(ObserveAccumulator::new(settings.clone(), work.context()).counts(preamble, golden));
    }
    invocation.carry_out(&work, header, &scene.subject)
}

struct BatchWork<'a> {
    scene: &'a Scene,
    /// A sampler for each watched tensor. It is empty if no arrays are written.
    samplers: Vec<Sampler>,
}

impl BatchWork<'_> {
    fn batch(&self, engine: &mut dyn Engine, group: usize, batch: u64, watch: &dyn Watch) -> Result<BatchRecord> {
        let Scene { subject, settings, copies, .. } = self.scene;
        let (first, corruptions) = copies.batch(group, batch);
        let mut arrays: Vec<KeptValues> =
            self.samplers.iter().map(|sampler| sampler.room_for(first..first + corruptions.len() as u64)).collect();
        let mut keep = |Version { site, copy, input, values }: Version<'_>| {
            let (sampler, kept) = (&self.samplers[site], &mut arrays[site]);
            match values {
                Values::Computed { golden, faulty } => sampler.see(kept, copy, input, |at| [golden[at], faulty[at]]),
                Values::Stored { golden, changes } => sampler.see(kept, copy, input, |at| {
                    let changed = changes.binary_search_by_key(&at, |&(element, _)| element);
                    [golden.value(at), changed.map_or(golden.value(at), |found| changes[found].1)]
                }),
            }
        };
        let viewer = (!self.samplers.is_empty()).then_some(&mut keep as _);
        let seen = self.scene.compare(engine, first, &corruptions, viewer, watch)?;

        let (mut total, mut rows) = (CopyTally::default(), Vec::new());
        for (draw, copy) in copies.draws(group, batch..batch + 1).zip(seen.by_copy()) {
            total += copy;
            let has_row = settings.per_fault.unwrap_or(PerFault::All).keeps(&copy.tally);
            if let (Faults::Single(plan), true) = (&copies.faults, has_row) {
                let own = &plan.groups[group];
                rows.push(own.row(&subject.model, draw, own.draws.get(draw), copy.tally));
            }
        }
        Ok(BatchRecord { total, rows, comparisons: seen.comparisons, arrays })
    }
}

impl Work for BatchWork<'_> {
    type Accumulator = ObserveAccumulator;
    type Output = Vec<BatchRecord>;

    const NOUN: &'static str = "batches";
    const MAX_BLOCK: u64 = 64;

    fn context(&self) -> ObserveContext {
        let Scene { copies, watched, .. } = self.scene;
        ObserveContext {
            design: if let Faults::Single(plan) = &copies.faults { Some(plan.design.clone()) } else { None },
            copies: copies.count(),
            batches: copies.batches(),
            tensors: watched.iter().map(TensorFigures::unmeasured).collect(),
            has_arrays: !self.samplers.is_empty(),
        }
    }

    fn cost(&self, _group: usize) -> f64 {
        crate::plan::inference_cost(&self.scene.subject.model) * self.trials() as f64
    }

    fn trials(&self) -> u64 {
        self.scene.copies.batch_size.min(self.scene.copies.count()) * self.scene.subject.dataset.len() as u64
    }

    fn run(&self, engine: &mut dyn Engine, block: &Block, watch: &dyn Watch) -> Result<Self::Output> {
        block.units.clone().map(|batch| self.batch(engine, block.group, batch, watch)).collect()
    }

    fn record(&self, _: &Block, batches: Self::Output) -> Result<Self::Output> {
        Ok(batches)
    }

    fn has_conclusion(&self, _: &Store) -> Result<bool> {
        Ok(self.scene.settings.replay.is_some() || self.scene.settings.verify.is_some())
    }

    fn conclude(
        &self,
        engine: &mut dyn Engine,
        store: &mut Store,
        _: &mut Stopwatch,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let Scene { subject, settings, copies, .. } = self.scene;
        let Faults::Single(plan) = &copies.faults else { return Ok(()) };
        if settings.replay.is_some() {
            return store.add_note(REPLAY, &replay::run(subject, engine, plan, &StopOnly(monitor))?);
        }
        let Some(count) = settings.verify else { return Ok(()) };
        let slices: Vec<_> =
            store.slices().into_iter().enumerate().map(|(group, own)| copies.draws(group, own)).collect();
        let mut picks = verify::Picks::new(count, &slices, settings.subject.seed, |group, draw| {
            plan.groups[group].id_of_draw(draw)
        });
        each_batch(store, |group, batch| {
            batch.rows.iter().for_each(|row| picks.see(group, row));
            Ok(())
        })?;
        verify::run(plan, &picks, subject, engine, store, monitor)
    }
}
