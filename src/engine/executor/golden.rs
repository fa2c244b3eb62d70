//! The golden tensors of each chunk of inputs: which are kept when not all fit, and how the others are made again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::model::network::ValueId;
use crate::plan::{Graph, Origin, Plan};

/// The share of the cache that goes to the values that are most expensive to recompute. The rest serves the current
/// plan.
const DEAREST_SHARE: f64 = 0.6;

/// Some golden values of one chunk. `T` is a tensor as the engine holds it, and clones share it.
pub type GoldenSet<T> = BTreeMap<ValueId, T>;

pub struct GoldenCache<T> {
    graph: Arc<Graph>,
    /// How many inputs a tensor holds side by side.
    lanes: usize,
    /// The cache's capacity, in elements of one input.
    room: usize,
    used: usize,
    kept: HashMap<Range<usize>, GoldenSet<T>>,
    /// The values that stay cached whatever the plan: those that are most expensive to recompute.
    dearest: BTreeSet<ValueId>,
    /// The cache's room for each input when `dearest` was last chosen.
    dearest_for: Option<usize>,
    /// The values that the current plan reads.
    needed: BTreeSet<ValueId>,
}

impl<T: Clone> GoldenCache<T> {
    pub fn new(graph: Arc<Graph>, lanes: usize) -> Self {
        Self {
            graph,
            lanes,
            room: 0,
            used: 0,
            kept: HashMap::new(),
            dearest: BTreeSet::new(),
            dearest_for: None,
            needed: BTreeSet::new(),
        }
    }

    /// Chooses which golden values stay cached while `plan` runs on the range `span` of all `inputs`, `chunk` inputs at
    /// a time. The cache may hold `room` elements.
    pub fn prepare(&mut self, plan: &Plan, inputs: usize, span: &Range<usize>, chunk: usize, room: usize) {
        self.room = room;
        // The last plan's values stay until the new ones are made. Campaigns go through a network's tensors in order, so
        // the new values are mostly a short way on from them.
        let last_needed = std::mem::replace(&mut self.needed, plan.golden_values(&self.graph));
        let room_each = room / (inputs.div_ceil(chunk.min(self.lanes)) * self.lanes).max(1);
        if self.dearest_for.replace(room_each) != Some(room_each) {
            self.dearest = dearest(&self.graph, room_each);
        }
        self.kept.retain(|range, set| {
            set.retain(|value, _| [&self.dearest, &self.needed, &last_needed].iter().any(|it| it.contains(value)));
            let is_chunk =
                |offset: usize| offset.is_multiple_of(chunk) && range.end == span.end.min(range.start + chunk);
            range.end <= span.start
                || range.start >= span.end
                || range.start.checked_sub(span.start).is_some_and(is_chunk)
        });
        self.used = self.kept.iter().flat_map(|(range, set)| set.keys().map(|&value| self.size(value, range))).sum();
    }

    pub fn forget(&mut self) {
        self.kept.clear();
        self.used = 0;
    }

    /// The needed values of a chunk, if all are cached.
    pub fn kept(&self, inputs: &Range<usize>) -> Option<GoldenSet<T>> {
        self.kept.get(inputs).filter(|set| self.needed.iter().all(|value| set.contains_key(value))).cloned()
    }

    /// Returns the golden values that the current plan needs for a chunk of inputs. `run` is given the cached values
    /// and a plan for the missing ones, and must add the input and that plan's results.
    pub fn make(
        &mut self,
        inputs: &Range<usize>,
        run: impl FnOnce(&Plan, &mut GoldenSet<T>) -> Result<()>,
    ) -> Result<GoldenSet<T>> {
        let mut set = self.kept.get(inputs).cloned().unwrap_or_default();
        let lacking =
            |values: &BTreeSet<ValueId>| Vec::from_iter(values.iter().copied().filter(|it| !set.contains_key(it)));
        let (dearest, others) = (lacking(&self.dearest), lacking(&(&self.needed - &self.dearest)));
        let known = set.keys().copied().chain([self.graph.network.input]).collect();
        run(&Plan::new(&self.graph, Origin::Golden { known: &known }, &[&dearest[..], &others].concat()), &mut set)?;

        set.retain(|value, _| self.serves(*value) || *value == self.graph.network.input);
        let stale = Vec::from_iter(known.into_iter().filter(|&value| !self.serves(value)));
        for value in stale {
            if self.kept.get_mut(inputs).and_then(|kept| kept.remove(&value)).is_some() {
                self.used -= self.size(value, inputs);
            }
        }
        let keep = |cache: &mut Self, values: &[ValueId]| {
            cache.used += values.iter().map(|&value| cache.size(value, inputs)).sum::<usize>();
            cache
                .kept
                .entry(inputs.clone())
                .or_default()
                .extend(values.iter().map(|&value| (value, set[&value].clone())));
        };
        keep(self, &dearest);
        let extra: usize = others.iter().map(|&value| self.size(value, inputs)).sum();
        if self.used + extra <= self.room {
            keep(self, &others);
        }
        Ok(set)
    }

    fn serves(&self, value: ValueId) -> bool {
        self.dearest.contains(&value) || self.needed.contains(&value)
    }

    fn size(&self, value: ValueId, inputs: &Range<usize>) -> usize {
        self.graph.elements(value) * inputs.len().next_multiple_of(self.lanes)
    }
}

/// The values to keep cached: the inputs and outputs of layers if each input has `room` for them, and otherwise the
/// values that take the most work for their size.
fn dearest(graph: &Graph, room: usize) -> BTreeSet<ValueId> {
    let nodes = &graph.network.nodes;
    let mut order: Vec<usize> = (0..nodes.len()).filter(|&node| graph.work_per_element(node) > 1).collect();
    let ends = order.iter().flat_map(|&node| nodes[node].inputs().chain([nodes[node].output]));
    let all = BTreeSet::from_iter(ends.chain([graph.output]).map(|value| graph.root(value)));
    if all.iter().map(|&value| graph.elements(value)).sum::<usize>() <= room {
        return all;
    }
    order.sort_by_key(|&node| Reverse(graph.work_per_element(node)));
    let mut left = (DEAREST_SHARE * room as f64) as usize;
    let values = std::iter::once(graph.root(graph.output)).chain(order.into_iter().map(|node| nodes[node].output));
    values.filter(|&value| left.checked_sub(graph.elements(value)).map(|rest| left = rest).is_some()).collect()
}
