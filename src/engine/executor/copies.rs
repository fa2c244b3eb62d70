//! Runs faulty copies of the model, each of which may have any masks in any places.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::backend::{Backend, Copies, Observer};
use super::engine::{Executor, Shortcut, count_shortcuts, renumbered};
use super::flips::Flips;
use super::recorder::{Asked, FilterVerdict, Recorder, Settled, Trial};
use crate::engine::{CopyTally, OutputSink, Sighting, Sink, Watch};
use crate::error::Result;
use crate::fault::{Corruption, Place};
use crate::model::network::{Network, ValueId};
use crate::outcome::{Comparison, Tally};
use crate::plan::{Origin, Plan, Shortcuts};

/// The most words of masks that are drawn at a time: 64 MiB.
const MOST_DRAWN: usize = 1 << 24;

/// What becomes of a copy. The copies with one course run together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Course {
    /// The copy has no flip.
    Golden,
    /// A NaN among the copy's weights is sure to become every output.
    Doomed,
    /// The copy equals golden up to the node `first`. Looking for NaN on the way pays only if it `may_overflow`.
    Runs { first: usize, may_overflow: bool },
}

impl<B: Backend> Executor<B> {
    /// Runs `copies` on the `chosen` inputs, and gives the tallies by copy and by input.
    pub(super) fn copies(
        &mut self,
        copies: &[Corruption],
        chosen: Range<usize>,
        outputs: Option<OutputSink<'_>>,
        watch: &dyn Watch,
    ) -> Result<(Vec<CopyTally>, Vec<Tally>)> {
        let (graph, inputs, all_inputs) = (&self.answers.graph, chosen.len(), self.answers.predictions.len());
        let golden = CopyTally {
            tally: Tally::all_masked(inputs as u64),
            correct: self.answers.correct(chosen.clone()),
            ..CopyTally::default()
        };
        let (mut tallies, mut by_input) = (vec![golden; copies.len()], vec![Tally::default(); inputs]);
        for round in rounds(copies, all_inputs) {
            let drawn = draw(&self.backend, &graph.network, &copies[round.clone()], all_inputs);
            let mut groups: BTreeMap<Course, (Vec<usize>, Vec<Flips<'_>>)> = BTreeMap::new();
            for ((copy, course), flips) in round.zip(self.courses(&drawn)).zip(drawn) {
                let group = groups.entry(course).or_default();
                group.0.push(copy);
                group.1.push(flips);
            }
            for (course, (positions, flips)) in groups {
                let trials = (positions.len() * inputs) as u64;
                if course == Course::Golden {
                    count_shortcuts(&mut self.shortcuts_taken, trials, Settled::default(), Shortcut::Unchanged);
                    by_input.iter_mut().for_each(|tally| *tally += Tally::all_masked(positions.len() as u64));
                    watch.advance(trials)?;
                } else {
                    let sink = renumbered(outputs, &positions);
                    let mut recorder = Recorder::new(&self.answers, flips.len(), chosen.clone(), Asked::Counts);
                    recorder.sink = sink.as_ref().map(|sink| sink as OutputSink<'_>);
                    let mut finish = Shortcut::None;
                    if let Course::Runs { may_overflow, .. } = course {
                        // Flips that are drawn at each read are counted as a trial runs, so such a trial must not stop
                        // early.
                        let stop_early =
                            self.shortcuts.stop_early && may_overflow && !flips.iter().any(Flips::redraws_stored);
                        let shortcuts = Shortcuts { stop_early, ..self.shortcuts };
                        let plan = Arc::new(Plan::of_masks(graph, &places_of(&flips), &shortcuts));
                        self.backend.run(&plan, Copies::Masks(&flips), &mut recorder, watch)?;
                        if plan.work(graph) < graph.work() {
                            finish = Shortcut::CleanStart;
                        }
                    } else {
                        record_as_doomed(&mut recorder, flips.len());
                        watch.advance(trials)?;
                    }
                    count_shortcuts(&mut self.shortcuts_taken, 0, recorder.settled, finish);
                    positions.iter().zip(copy_tallies(&recorder)).for_each(|(&copy, tally)| tallies[copy] = tally);
                    by_input.iter_mut().zip(recorder.by_input).for_each(|(total, tally)| *total += tally);
                }
                positions.iter().zip(&flips).for_each(|(&copy, flips)| tallies[copy].flips = flips.count());
            }
        }
        Ok((tallies, by_input))
    }

    fn courses(&self, copies: &[Flips<'_>]) -> Vec<Course> {
        let (graph, first_readers) = (&self.answers.graph, self.answers.graph.first_readers());
        let plan = LazyCell::new(|| Plan::new(graph, Origin::Masks(&places_of(copies)), &[graph.output]));
        let mut flooding = BTreeMap::new();
        let mut floods = |tensor| *flooding.entry(tensor).or_insert_with(|| plan.is_flooded_by(graph, tensor));
        let course = |flips: &Flips<'_>| {
            let first = flips.places().filter_map(|place| first_readers.get(&place).copied()).min();
            match if self.shortcuts.skip_unchanged { first } else { Some(0) } {
                None => Course::Golden,
                _ if self.shortcuts.stop_early
                    && !flips.redraws_stored()
                    && flips.tensors_with_nan().any(&mut floods) =>
                {
                    Course::Doomed
                }
                Some(first) => Course::Runs { first, may_overflow: !flips.is_mild() },
            }
        };
        copies.iter().map(course).collect()
    }

    /// Runs `copies` on the `chosen` inputs with no shortcut, and compares each of `values` with golden.
    pub(super) fn observe(
        &mut self,
        copies: &[Corruption],
        chosen: Range<usize>,
        (values, comparisons): (&[ValueId], &mut [Comparison]),
        mut sink: Option<Sink<'_>>,
        watch: &dyn Watch,
    ) -> Result<(Vec<CopyTally>, Vec<Tally>)> {
        let (graph, all_inputs) = (&self.answers.graph, self.answers.predictions.len());
        let (mut by_copy, mut by_input) = (Vec::new(), vec![Tally::default(); chosen.len()]);
        for round in rounds(copies, all_inputs) {
            let flips = draw(&self.backend, &graph.network, &copies[round.clone()], all_inputs);
            let plan =
                Arc::new(Plan::new(graph, Origin::Masks(&places_of(&flips)), &[&[graph.output], values].concat()));
            let mut as_asked = sink.as_mut().map(|sink| {
                |it: Sighting<'_>| {
                    let [golden, faulty] =
                        &[it.golden, it.faulty].map(|held| graph.network.value(it.value).upright(held));
                    sink(Sighting { copy: round.start + it.copy, golden, faulty, ..it });
                }
            });
            let sink = as_asked.as_mut().map(|sink| sink as Sink<'_>);
            let mut observer = Observer { values, comparisons: &mut *comparisons, sink };
            let mut recorder = Recorder::new(&self.answers, flips.len(), chosen.clone(), Asked::Counts);
            self.backend.observe(&plan, &flips, &mut recorder, &mut observer, watch)?;
            by_copy.extend(
                copy_tallies(&recorder).zip(&flips).map(|(tally, it)| CopyTally { flips: it.count(), ..tally }),
            );
            by_input.iter_mut().zip(recorder.by_input).for_each(|(total, tally)| *total += tally);
        }
        Ok((by_copy, by_input))
    }
}

fn record_as_doomed(recorder: &mut Recorder<'_>, copies: usize) {
    for copy in 0..copies as u32 {
        for input in recorder.inputs.clone() {
            recorder.filtered(Trial { copy, input: input as u32 }, f32::NAN, FilterVerdict::Doomed);
        }
    }
}

/// Cuts `copies` into runs whose masks fit in memory together.
fn rounds(copies: &[Corruption], inputs: usize) -> Vec<Range<usize>> {
    let (mut rounds, mut words): (Vec<Range<usize>>, _) = (Vec::new(), 0);
    for (position, copy) in copies.iter().enumerate() {
        let own = Flips::words(copy, inputs);
        match rounds.last_mut() {
            Some(round) if words + own <= MOST_DRAWN => (round.end, words) = (position + 1, words + own),
            _ => (words, ()) = (own, rounds.push(position..position + 1)),
        }
    }
    rounds
}

fn draw<'a>(backend: &impl Backend, network: &'a Network, copies: &'a [Corruption], inputs: usize) -> Vec<Flips<'a>> {
    let draw = || copies.par_iter().map(|copy| Flips::draw(network, copy, inputs)).collect();
    backend.threads().map_or_else(draw, |threads| threads.install(draw))
}

fn places_of(flips: &[Flips<'_>]) -> Vec<Place> {
    flips.iter().flat_map(Flips::places).collect::<BTreeSet<_>>().into_iter().collect()
}

fn copy_tallies(recorder: &Recorder<'_>) -> impl Iterator<Item = CopyTally> {
    recorder.by_copy.tallies().zip(&recorder.correct).map(|(tally, &[correct, correct_not_finite])| CopyTally {
        tally,
        correct,
        correct_not_finite,
        ..CopyTally::default()
    })
}
