//! An [`Engine`] on top of a [`Backend`].

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::answers::Answers;
use super::backend::{Backend, Copies};
use super::flips::Flips;
use super::recorder::{Asked, Recorder, Settled};
use super::screen::ActiveScreen;
use super::sorting::{Sorter, sort};
use super::thresholds::Thresholds;
use crate::engine::{Counts, Engine, OutputSink, Request, Screen, SortAhead, TrialOutputs, Usage, Watch, alarms};
use crate::error::{Error, Result};
use crate::fault::{Corruption, Fault, Place};
use crate::outcome::{Comparison, Prediction, Tally};
use crate::plan::{Route, RowsRead, Shortcuts, changes_nothing};

/// Fewer inputs than this leave a part of a backend's vectors empty.
pub(super) const SIDE_BY_SIDE: usize = 8;

pub struct Executor<B> {
    pub backend: B,
    pub answers: Answers,
    pub shortcuts: Shortcuts,
    /// The route (the choice of shortcuts) of the last faults, and whether it is for the screen. The next faults are
    /// likely in the same place.
    route: Option<(Route, bool)>,
    sorter: Option<Arc<Sorter>>,
    thresholds: Thresholds,
    /// The numbers of trials, by the shortcut that settled them or took them to the end.
    pub(super) shortcuts_taken: BTreeMap<Shortcut, u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shortcut {
    Unchanged,
    Equal,
    Screened,
    Doomed,
    OneChannel,
    Packed,
    Windowed,
    CleanStart,
    None,
}

impl Shortcut {
    fn name(self) -> &'static str {
        match self {
            Self::Unchanged => "stored value unchanged",
            Self::Equal => "equal to golden again",
            Self::Screened => "screened",
            Self::Doomed => "decided by NaN",
            Self::OneChannel => "one channel at first, run to the end",
            Self::Packed => "packed, run to the end",
            Self::Windowed => "packed in windows, run to the end",
            Self::CleanStart => "clean up to the first flip",
            Self::None => "wide throughout",
        }
    }
}

impl<B: Backend> Executor<B> {
    pub fn on(backend: B, answers: Answers, shortcuts: Shortcuts) -> Self {
        let (thresholds, shortcuts_taken) = Default::default();
        Self { backend, answers, shortcuts, route: None, sorter: None, thresholds, shortcuts_taken }
    }

    fn faults_on(
        &mut self,
        place: Place,
        faults: &[Fault],
        inputs: Range<usize>,
        screen: Option<&Screen>,
        outputs: Option<OutputSink<'_>>,
        watch: &dyn Watch,
    ) -> Result<Counts> {
        let route = self.take_route(place, screen.is_some());
        if let Some(screen) = screen {
            self.thresholds.find(&mut self.backend, &self.answers, (&route, screen), watch)?;
        }
        let tallies = match RowsRead::of(&self.answers.graph.network, place, []) {
            _ if let Some(head) = Route::through_tied_head(&self.answers.graph, place, &self.shortcuts) => {
                self.faults_in_tied([&head, &route], faults, inputs, watch)
            }
            Some(_) => self.faults_in_rows(&route, faults, inputs, outputs, watch),
            None => self.faults(&route, faults, inputs, screen, outputs, watch),
        };
        self.route = Some((route, screen.is_some()));
        tallies
    }

    pub(super) fn faults(
        &mut self,
        route: &Route,
        faults: &[Fault],
        chosen: Range<usize>,
        screen: Option<&Screen>,
        outputs: Option<OutputSink<'_>>,
        watch: &dyn Watch,
    ) -> Result<Counts> {
        let (network, inputs, place) = (&*self.answers.graph.network, chosen.len(), route.place);
        let skip = self.shortcuts.skip_unchanged;
        let rows = RowsRead::of(network, place, chosen.clone().map(|input| self.answers.dataset.input(input)));
        let is_harmless = |fault: &Fault| {
            changes_nothing(network, place, *fault) || rows.as_ref().is_some_and(|rows| !rows.meets(fault))
        };
        let changing = faults.iter().enumerate().filter(|(_, fault)| !(skip && is_harmless(fault)));
        // Find the faults that need work. Each becomes a `Hit` if it changes only one channel at first, and otherwise a
        // faulty copy.
        let (running, hits, corruptions): (Vec<usize>, _, Vec<Corruption>) = match &route.injection {
            Some(injection) => {
                let ahead = self.sorter.as_ref().filter(|sorter| sorter.place == place).and_then(|it| it.take(faults));
                let (running, hits) = ahead.unwrap_or_else(|| sort(network, place, injection, skip, faults));
                (running, hits, Vec::new())
            }
            None => {
                let (running, corruptions) = changing.map(|(at, &fault)| (at, Corruption::Fault(place, fault))).unzip();
                (running, Vec::new(), corruptions)
            }
        };
        let unchanged = (faults.len() - running.len()) as u64;
        watch.advance(unchanged * inputs as u64)?;

        let flips: Vec<Flips<'_>> = corruptions.iter().map(|it| Flips::draw(network, it, 0)).collect();
        let copies = if route.injection.is_some() { Copies::Hits(&hits) } else { Copies::Masks(&flips) };
        let faults_run: Vec<Fault> = screen.iter().flat_map(|_| &running).map(|&at| faults[at]).collect();
        let asked = screen.map_or(Asked::Counts, |&screen| {
            Asked::Screened(self.thresholds.of(place).map(|limits| {
                let all_inputs = self.answers.predictions.len();
                let channel_stride = if limits.len() > all_inputs { all_inputs } else { 0 };
                ActiveScreen { screen, place, limits, channel_stride, hits: &hits, faults: &faults_run }
            }))
        });
        let sink = renumbered(outputs, &running);
        let mut recorder = Recorder::new(&self.answers, running.len(), chosen.clone(), asked);
        recorder.sink = sink.as_ref().map(|sink| sink as OutputSink<'_>);
        self.backend.run(&route.plan, copies, &mut recorder, watch)?;

        let Recorder { by_copy, mut by_input, settled, .. } = recorder;
        by_input.iter_mut().for_each(|tally| *tally += Tally::all_masked(unchanged));
        let finish = match (&route.injection, &route.plan.filters[..]) {
            (None, _) => Shortcut::None,
            (_, []) => Shortcut::OneChannel,
            _ if route.plan.struck_plane.is_some() => Shortcut::Windowed,
            _ => Shortcut::Packed,
        };
        count_shortcuts(&mut self.shortcuts_taken, unchanged * inputs as u64, settled, finish);
        Ok(by_copy.into_counts(faults.len(), &running, by_input))
    }

    /// Runs faults in an embedding table. A few inputs run at a time, and meet only the faults in their own tokens'
    /// rows.
    fn faults_in_rows(
        &mut self,
        route: &Route,
        faults: &[Fault],
        inputs: Range<usize>,
        outputs: Option<OutputSink<'_>>,
        watch: &dyn Watch,
    ) -> Result<Counts> {
        let (mut by_fault, mut by_input) = (vec![Tally::default(); faults.len()], Vec::new());
        for first in inputs.clone().step_by(SIDE_BY_SIDE) {
            let some = self.faults(route, faults, first..inputs.end.min(first + SIDE_BY_SIDE), None, outputs, watch)?;
            by_fault.iter_mut().zip(some.tallies()).for_each(|(total, &tally)| *total += tally);
            by_input.extend(some.by_input);
        }
        Ok(Counts::new(by_fault, by_input))
    }

    /// Finds out, once, which inputs raise a range alarm with no fault.
    fn find_false_alarms(&mut self, watch: &dyn Watch) -> Result<()> {
        let network = self.answers.graph.network.clone();
        if self.answers.false_alarms.is_none() && network.checks_ranges() {
            // Finding the false alarms calls this engine again, so set the list first to prevent endless recursion.
            self.answers.false_alarms = Some(Vec::new());
            let found =
                alarms::false_alarms(self, &network, watch).inspect_err(|_| self.answers.false_alarms = None)?;
            self.answers.false_alarms = Some(found);
        }
        Ok(())
    }

    fn take_route(&mut self, place: Place, screened: bool) -> Route {
        let last = self.route.take().filter(|(route, was)| (route.place, *was) == (place, screened));
        last.map_or_else(|| Route::new(&self.answers.graph, place, &self.shortcuts, screened), |(route, _)| route)
    }
}

impl<B: Backend> Engine for Executor<B> {
    fn golden(&self) -> &[Prediction] {
        &self.answers.predictions
    }

    fn run(&mut self, request: Request<'_>, watch: &dyn Watch) -> Result<Counts> {
        if request.outputs.is_some() && self.answers.graph.network.decoder.is_some() {
            return Err(Error::Invalid("a language model's trials are judged without keeping their scores".into()));
        }
        self.find_false_alarms(watch)?;
        let inputs = request.inputs_of(self.golden().len());
        if let Some((place, faults)) = request.single_faults() {
            return self.faults_on(place, faults, inputs, request.screen.as_ref(), request.outputs, watch);
        }
        let (copies, mut comparisons) = (request.as_copies(), vec![Comparison::default(); request.observed.len()]);
        let (mut by_copy, mut by_input) = match request.observed {
            [] => self.copies(&copies, inputs, request.outputs, watch)?,
            values => self.observe(&copies, inputs, (values, &mut comparisons), request.sink, watch)?,
        };
        if request.screen.is_some() {
            // The screen applies to single faults only, and stops no trial of a copy.
            let mut faulty = 0;
            for (copy, _) in by_copy.iter_mut().zip(copies.iter()).filter(|(_, copy)| **copy != Corruption::None) {
                (copy.tally.run_in_full, faulty) = (copy.tally.trials(), faulty + 1);
            }
            by_input.iter_mut().for_each(|tally| tally.run_in_full = faulty);
        }
        by_input.retain(|_| request.by_input);
        Ok(Counts::of_copies(by_copy, by_input).with_comparisons(comparisons))
    }

    fn sorter(&mut self, place: Place) -> Option<SortAhead> {
        let (network, skip) = (&self.answers.graph.network, self.shortcuts.skip_unchanged);
        let known = self.sorter.take().filter(|sorter| sorter.place == place);
        self.sorter = known.or_else(|| Sorter::new(network.clone(), place, skip).map(Arc::new));
        let sorter = self.sorter.clone()?;
        Some(Box::new(move |faults| sorter.sort_ahead(faults)))
    }

    fn usage(&self) -> Usage {
        Usage {
            stages: [self.backend.times(), self.thresholds.times.clone()].concat(),
            shortcuts: self.shortcuts_taken.iter().map(|(shortcut, &trials)| (shortcut.name(), trials)).collect(),
        }
    }
}

pub(super) fn count_shortcuts(taken: &mut BTreeMap<Shortcut, u64>, unchanged: u64, settled: Settled, finish: Shortcut) {
    let Settled { equal, screened, doomed, finished } = settled;
    let counts = [(Shortcut::Screened, screened), (Shortcut::Doomed, doomed), (finish, finished)];
    // Four shortcuts have a line in `--profile` even when they settle nothing.
    let always =
        [(Shortcut::Unchanged, unchanged), (Shortcut::Equal, equal), (Shortcut::OneChannel, 0), (Shortcut::None, 0)];
    for (shortcut, trials) in counts.into_iter().filter(|(_, trials)| *trials > 0).chain(always) {
        *taken.entry(shortcut).or_default() += trials;
    }
}

/// The sink for some of a request's copies, which lie at `positions` in it.
pub(super) fn renumbered<'a>(
    sink: Option<OutputSink<'a>>,
    positions: &'a [usize],
) -> Option<impl Fn(TrialOutputs<'_>) + Sync> {
    sink.map(|sink| move |seen: TrialOutputs<'_>| sink(TrialOutputs { copy: positions[seen.copy], ..seen }))
}
