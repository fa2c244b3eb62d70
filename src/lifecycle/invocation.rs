//! One invocation of a job: opens its folder, runs the blocks that its journal lacks, and writes its result files.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::driver::Driver;
use super::header::Header;
use super::job::{Accumulator, Work};
use super::stopwatch::Stopwatch;
use super::store::Store;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::monitor::Monitor;
use crate::results::{Golden, Preamble, files};
use crate::settings::OutputSettings;
use crate::subject::Subject;

type SummaryOf<W> = <<W as Work>::Accumulator as Accumulator>::Summary;

pub struct Invocation<'a> {
    output: &'a OutputSettings,
    pub monitor: &'a dyn Monitor,
    started: Instant,
}

/// The `context` of a journal's header.
#[derive(Serialize, Deserialize)]
pub struct Context<C> {
    pub golden: Golden,
    #[serde(flatten)]
    pub job: C,
}

impl<'a> Invocation<'a> {
    /// Starts the clock, and refuses a wrong shard before any file is read.
    pub fn start(output: &'a OutputSettings, monitor: &'a dyn Monitor) -> Result<Self> {
        output.own_shard()?;
        Ok(Self { output, monitor, started: Instant::now() })
    }

    pub fn seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    /// Runs or resumes the job that `header` describes, or reports it if it is finished.
    pub fn carry_out<W: Work>(&self, work: &W, header: Header, subject: &Subject) -> Result<SummaryOf<W>> {
        self.carry_out_on(|| subject.engine(self.monitor), work, header, subject)
    }

    /// Like [`Self::carry_out`], but on the engine from `make_engine`, which is called only if there is work for an
    /// engine.
    pub fn carry_out_on<W: Work>(
        &self,
        make_engine: impl FnOnce() -> Result<Box<dyn Engine>>,
        work: &W,
        header: Header,
        subject: &Subject,
    ) -> Result<SummaryOf<W>> {
        let (monitor, mut stopwatch) = (self.monitor, Stopwatch::new(self.started));
        let mut store = Store::open(self.output, header, self.started, monitor)?;
        stopwatch.end("reading files and opening the device");
        if let (true, Some(folder)) = (store.is_finished(), store.folder()) {
            monitor.note(&format!("{}: this campaign is finished; these are its results", folder.display()));
            if !work.has_conclusion(&store)? {
                store.begin(&())?;
                let context = (store.header().rule_number() == subject.provenance.rule_number).then(|| work.context());
                return Books::<W::Accumulator>::read(store, context)?.finish(None, monitor);
            }
        }
        let mut engine = make_engine()?;
        let golden = subject.golden(engine.as_mut(), monitor)?;
        if store.journal.header.is_none() {
            work.check(engine.as_mut(), store.seconds(), monitor)?;
        }
        store.begin(&Context { golden, job: work.context() })?;
        stopwatch.end("golden run");
        let mut books = Books::<W::Accumulator>::read(store, Some(work.context()))?;
        books.write_unfinished()?;
        if W::REPORTS_WHEN_INTERRUPTED {
            monitor.will_report_when_stopped();
        }
        let count = || {
            let Books { store, accumulator, .. } = &mut books;
            let driver = Driver::new(work, engine.as_mut(), subject.hardware.info(), monitor);
            let recording = driver.drive(store, accumulator)?;
            stopwatch.end(W::NOUN);
            stopwatch.detail("tallying and journalling", recording);
            stopwatch.add_usage(engine.usage());
            work.conclude(engine.as_mut(), store, &mut stopwatch, monitor)?;
            drop(engine);
            work.illustrate(store, monitor)
        };
        let stopwatch = count().map(|()| self.output.profile.then_some(stopwatch));
        match stopwatch.and_then(|stopwatch| books.try_to_finish(stopwatch, monitor)) {
            Err(Error::Interrupted) if W::REPORTS_WHEN_INTERRUPTED && books.has_news() => books.interrupted(),
            ended => ended.map_err(|error| books.abandon(error)),
        }
    }
}

/// A job's journal, with the accumulator that sums its records.
pub struct Books<L> {
    store: Store,
    accumulator: L,
    golden: Golden,
}

impl<L: Accumulator> Books<L> {
    /// Sums the journal's records. A `context` from the loaded model replaces the stored one, which an earlier release
    /// may have written.
    pub fn read(store: Store, context: Option<L::Context>) -> Result<Self> {
        let Context { golden, job } = store.header().context()?;
        let mut accumulator = L::new(store.header().settings.typed()?, context.unwrap_or(job));
        if accumulator.units() != store.header().units {
            return Err(Error::Invalid("the journal's header contradicts itself".into()));
        }
        accumulator.read_plans(&store)?;
        store.replay(|block, record| accumulator.add(block, record))?;
        Ok(Self { store, accumulator, golden })
    }

    fn write_summary(&self, preamble: Preamble) -> Result<L::Summary> {
        let mut golden = self.golden.clone();
        golden.warnings.extend(self.store.mixture_warning());
        let is_finished = preamble.complete || preamble.shard.is_some_and(|shard| shard.finished);
        let mut summary = self.accumulator.summary(preamble, golden, &self.store)?;
        if is_finished {
            L::write_extracts(&mut summary, self.store.folder())?;
        }
        self.store.folder().map(|folder| files::write_summary(folder, &summary)).transpose()?;
        Ok(summary)
    }

    /// Whether this invocation's summary may replace the folder's, which it may not if it found the job finished.
    fn has_news(&self) -> bool {
        self.store.has_grown() || !self.store.is_finished()
    }

    fn unfinished_preamble(&self) -> Preamble {
        let mut preamble = Preamble { complete: false, ..self.store.preamble() };
        preamble.shard.iter_mut().for_each(|shard| shard.finished = false);
        preamble
    }

    /// Writes a summary that is marked incomplete, unless this invocation found the job finished.
    fn write_unfinished(&self) -> Result<()> {
        if self.store.folder().is_some() && self.has_news() {
            self.write_summary(self.unfinished_preamble())?;
        }
        Ok(())
    }

    /// Syncs the journal, and writes the summary of a job that the user has stopped.
    fn interrupted(mut self) -> Result<L::Summary> {
        self.store.settle()?;
        self.write_summary(Preamble { interrupted: true, ..self.unfinished_preamble() })
    }

    /// Writes an incomplete summary and syncs the journal after `error`. Further errors are ignored, since the disk may
    /// be full.
    fn abandon(mut self, error: Error) -> Error {
        let _ = self.write_unfinished();
        let _ = self.store.settle();
        error
    }

    /// Writes the files of a job, or a shard, that has run all its blocks.
    pub fn finish(mut self, stopwatch: Option<Stopwatch>, monitor: &dyn Monitor) -> Result<L::Summary> {
        self.try_to_finish(stopwatch, monitor).map_err(|error| self.abandon(error))
    }

    fn try_to_finish(&mut self, stopwatch: Option<Stopwatch>, monitor: &dyn Monitor) -> Result<L::Summary> {
        self.store.folder().map(|folder| self.accumulator.write_tables(folder, &self.store, monitor)).transpose()?;
        if self.store.has_grown() {
            self.store.settle()?;
        }
        self.store.mixture_warning().inspect(|warning| monitor.warn(warning));
        let profile = stopwatch.map(|mut stopwatch| {
            stopwatch.end("writing results");
            stopwatch.profile
        });
        self.write_summary(Preamble { profile, ..self.store.preamble() })
    }
}
