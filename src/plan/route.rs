//! Which shortcuts a plan takes, and where it filters out the trials that are settled.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::graph::Graph;
use super::injection::Injection;
use super::nan::{Spread, floods_outputs, must_run};
use super::step::{Action, Filter, Metric, Plan, Source, Step, TempId};
use super::walk::Origin;
use crate::fault::Place;
use crate::model::op::Op;

/// Filtering out settled trials pays once the work that it can save is this many times its own cost.
const WORTHWHILE: u64 = 6;

/// The shortcuts that a plan may take. Only computing one channel changes any count, since it rounds differently. Tests
/// turn shortcuts off to force the full computation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortcuts {
    /// A fault that leaves the stored value as it is needs no work, and a copy is clean up to its first flip.
    pub skip_unchanged: bool,
    /// Only the faulted channel is computed, for as long as it is the only one that can differ.
    pub one_channel: bool,
    /// A trial stops when its tensors equal golden again, or when NaN is sure to be every output.
    pub stop_early: bool,
    /// After a fault in an activation, only the window of pixels that it can affect is computed.
    pub windows: bool,
    /// What it costs the engine to move one element of a trial into a packed batch, in multiply-adds.
    pub packing_cost: u64,
}

impl Shortcuts {
    pub const fn all(packing_cost: u64) -> Self {
        Self { skip_unchanged: true, one_channel: true, stop_early: true, windows: true, packing_cost }
    }
}

/// How the single faults of one tensor are run.
pub struct Route {
    pub place: Place,
    /// Where the faults enter the network. It is `None` if a fault can change several channels at once, and each fault
    /// is then applied as a mask.
    pub injection: Option<Injection>,
    pub plan: Arc<Plan>,
}

impl Route {
    /// Plans the faults in the tensor at `place`. Unsettled trials are packed into new batches where that pays, and
    /// always if the trials are `screened`.
    pub fn new(graph: &Graph, place: Place, shortcuts: &Shortcuts, screened: bool) -> Self {
        let injection = Injection::find(&graph.network, place).filter(|_| shortcuts.one_channel);
        let plan_from = |origin| Plan::new(graph, origin, &[graph.output]);
        let places = [place];
        let mut plan = plan_from(injection.as_ref().map_or(Origin::Masks(&places), Origin::Single));
        plan.stops_early &= shortcuts.stop_early;
        if let Some(injection) = &injection
            && (screened || (shortcuts.stop_early && plan.packing_pays(graph, shortcuts.packing_cost)))
        {
            if shortcuts.windows && injection.changes_one_pixel(&graph.network) {
                plan = plan_from(Origin::Windowed(injection));
            }
            let position = plan.one_channel_steps();
            plan.filters = vec![Filter { position, carried: plan.live_before(position), metric: Metric::Change }];
            plan.stops_early = false;
        }
        Self { place, injection, plan: Arc::new(plan) }
    }

    /// The route of faults that strike only a language model's head, if `place` is a table that it shares with the
    /// embedding.
    pub fn through_tied_head(graph: &Graph, place: Place, shortcuts: &Shortcuts) -> Option<Self> {
        graph.network.tied_embedding().filter(|&table| shortcuts.one_channel && place == Place::Stored(table))?;
        let injection = Injection::of_operand(&graph.network, graph.network.head()?, 1)?;
        let plan = Arc::new(Plan::new(graph, Origin::Single(&injection), &[graph.output]));
        Some(Self { place, injection: Some(injection), plan })
    }
}

impl Plan {
    /// The plan of copies with masks in `places`, which drops trials as soon as NaN has settled them.
    pub fn of_masks(graph: &Graph, places: &[Place], shortcuts: &Shortcuts) -> Self {
        let mut plan = Self::new(graph, Origin::Masks(places), &[graph.output]);
        let first = plan.steps.iter().rposition(|step| must_run(graph, step)).map_or(0, |last| last + 1);
        let (total, mut done, mut at_last_filter) = (plan.work(graph), 0, 0);
        for position in 0..plan.steps.len() {
            // Most copies that end in NaN have it early, so each stage is half as long as all earlier stages together.
            let is_layer = matches!(plan.steps[position].op(&graph.network), Some(Op::Linear(_)));
            if shortcuts.stop_early && is_layer && position >= first && 2 * done > 3 * at_last_filter {
                let carried = plan.live_before(position);
                let moved: usize = carried.iter().map(|&temp| plan.held(temp)).sum();
                let pays = done.min(total - done) >= (WORTHWHILE * moved as u64).saturating_mul(shortcuts.packing_cost);
                if let Some(metric) = pays.then(|| plan.nan_metric(graph, position, &carried)).flatten() {
                    plan.filters.push(Filter { position, carried, metric });
                    at_last_filter = done;
                }
            }
            done += plan.work_of(graph, &plan.steps[position]);
        }
        plan
    }

    /// The steps that work on the channel of a fault alone, and the steps that follow them in a whole trial. The plan's
    /// results are the one-channel tensors that those later steps read.
    pub fn of_first_change(graph: &Graph, injection: &Injection) -> (Self, Vec<Step>) {
        let mut plan = Self::new(graph, Origin::Single(injection), &[graph.output]);
        let position = plan.one_channel_steps();
        let results = plan.live_before(position).into_iter().map(Source::Temp).collect();
        let later = plan.steps.split_off(position);
        plan.temps.truncate(position);
        (Self { results, stops_early: false, ..plan }, later)
    }

    fn nan_metric(&self, graph: &Graph, position: usize, carried: &[TempId]) -> Option<Metric> {
        [Spread::Some, Spread::All].into_iter().find_map(|spread| {
            let &temp = carried.iter().rev().find(|&&temp| floods_outputs(graph, self, position, temp, spread))?;
            Some(Metric::Nan { temp, enough: if spread == Spread::Some { 1 } else { self.held(temp) } })
        })
    }

    /// How many steps work on the fault's channel alone, before the first that computes a change or reads other
    /// channels.
    fn one_channel_steps(&self) -> usize {
        self.steps.iter().take_while(|step| self.temp(step.output).one_channel && step.action != Action::Change).count()
    }

    fn packing_pays(&self, graph: &Graph, packing_cost: u64) -> bool {
        let rest = &self.steps[self.one_channel_steps()..];
        let reads = rest.iter().flat_map(|step| step.reads.iter().map(move |read| (step, read)));
        let golden =
            reads.filter(|(step, read)| matches!(read.source, Source::Golden(_)) && step.action != Action::Change);
        let moved: usize = golden.map(|(_, read)| read.elements()).sum();
        let work: u64 = rest.iter().map(|step| self.work_of(graph, step)).sum();
        work >= (WORTHWHILE * moved as u64).saturating_mul(packing_cost)
    }

    /// The temporaries that are made before the step at `position` and needed from there on.
    fn live_before(&self, position: usize) -> Vec<TempId> {
        let reads = self.steps[position..].iter().flat_map(|step| &step.reads).map(|read| read.source);
        // Step number `n` makes temporary number `n`.
        let earlier = reads.chain(self.results.iter().copied()).filter_map(|source| match source {
            Source::Temp(temp) if temp.0 < position => Some(temp),
            _ => None,
        });
        BTreeSet::from_iter(earlier).into_iter().collect()
    }
}
