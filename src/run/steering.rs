//! Decides whether a campaign that draws in rounds goes on, and with which draws.

use std::sync::PoisonError;

use super::estimates::Figure;
use super::record::Failure;
use super::rounds::{Rounds, STOP};
use super::work::FaultWork;
use crate::error::Result;
use crate::lifecycle::{Outlook, Store};
use crate::results::run::Stop;
use crate::stats::allocation::Quest;
use crate::stats::confidence_sequence::Allotment;

/// The share of `--time` that the rounds may take. The rest is for writing the results.
const USABLE_TIME: f64 = 0.97;

impl FaultWork<'_> {
    /// Plans the next round if the last one is done. Returns `None` if there is no round to run.
    pub(super) fn steer(&self, rounds: &mut Rounds, store: &mut Store) -> Result<Option<Outlook>> {
        let mut unplanned_cost = if self.settings.precision.is_some() { 0.0 } else { f64::INFINITY };
        if !store.is_finished() && store.missing().is_empty() {
            match self.next_draws(rounds, store.seconds()) {
                Ok((allotments, cost_after)) => {
                    unplanned_cost += cost_after;
                    let round = rounds.push(allotments)?;
                    store.add_round(round.ends.clone(), round)?;
                }
                Err(stop) => {
                    store.add_note(STOP, &stop)?;
                    store.end_rounds()?;
                }
            }
        }
        self.rounds.write().unwrap_or_else(PoisonError::into_inner).clone_from(rounds);
        let seconds_left = self.settings.time.map(|time| USABLE_TIME * time.seconds() - store.seconds());
        Ok((!store.is_finished()).then_some(Outlook { unplanned_cost, seconds_left }))
    }

    /// The draws of the next round with the cost that the precision is likely to take after it, or the reason to stop.
    /// The clock decides only whether there is another round, never what is in it.
    pub(super) fn next_draws(&self, rounds: &Rounds, seconds: f64) -> Result<(Vec<Allotment>, f64), Stop> {
        let settings = &self.settings;
        let costs =
            rounds.spans.iter().enumerate().flat_map(|(group, span)| vec![self.planned_cost(group); span.len()]);
        let costs: Vec<f64> = costs.collect();
        // Rates leave out the trials that a language model's texts do not reach, which widens their intervals.
        let reached = self.plan.design.reach.values().map(|reach| reach.trials).fold(1.0, f64::min);
        let quest = Quest {
            cells: &rounds.cells,
            costs: &costs,
            precision: settings.precision.map(|share| share.0 * reached),
            is_timed: settings.time.is_some(),
            confidence: settings.faults.confidence.0,
            is_exact: rounds.is_exact,
            seed: settings.subject.seed,
        };
        let earlier: Vec<&[Allotment]> = rounds.all.iter().map(|round| &round.allotments[..]).collect();
        let evidence = rounds.evidence(|sums| Figure::Trials(Failure::Unsafe).sum(sums));
        let Some(next) = quest.next_round(&earlier, &evidence) else {
            return Err(if evidence.now().iter().all(|cell| cell.open == 0.0) {
                Stop::Population
            } else {
                Stop::Precision
            });
        };
        let cost = |round: &[Allotment]| round.iter().zip(&costs).map(|(it, cost)| it.drawn as f64 * cost).sum::<f64>();
        let spent: f64 = earlier.iter().map(|round| cost(round)).sum();
        // The first round adds nothing to the confidence sequence, so a second is always run to get an interval.
        let is_late = |limit: f64| earlier.len() > 1 && seconds * (1.0 + cost(&next) / spent) > USABLE_TIME * limit;
        if settings.time.is_some_and(|time| is_late(time.seconds())) {
            return Err(Stop::Time);
        }
        let has_forecast = settings.precision.is_some() && !earlier.is_empty();
        let cost_after = if has_forecast { (quest.cost_left(&evidence) - cost(&next)).max(0.0) } else { 0.0 };
        Ok((next, cost_after))
    }
}
