//! Range alarms. A backend sees only what a plan works out, so an alarm that golden raises elsewhere is added here.

use std::collections::{HashMap, HashSet};

use crate::engine::{Engine, Sighting, Uncounted, Watch};
use crate::error::Result;
use crate::fault::Corruption;
use crate::model::guard::Guard;
use crate::model::network::{Network, ValueId};
use crate::plan::{Hit, Plan};

/// Where the golden run of one input is out of one guard's bounds.
#[derive(Clone, Copy, Debug)]
pub struct FalseAlarm {
    /// The position of the guard's node.
    node: usize,
    /// The first and the last such element, and how many elements there are.
    ends: [usize; 2],
    elements: usize,
}

/// For each input, the false alarms of the fault-free `engine`. Only bounds from other inputs give any.
pub fn find_false(engine: &mut dyn Engine, network: &Network, watch: &dyn Watch) -> Result<Vec<Vec<FalseAlarm>>> {
    let nodes = network.nodes.iter().enumerate();
    let checks = nodes.filter_map(|(at, node)| Some((node.first_input(), (at, node.op.range_check()?))));
    let (mut values, guards): (Vec<ValueId>, HashMap<ValueId, (usize, Guard)>) = checks.map(|it| (it.0, it)).unzip();
    let (intact, watch) = (&[Corruption::None], &Uncounted(watch));
    // Only the values whose range is too wide need to leave the device.
    let mut ranges = engine.observe(intact, &values, None, watch)?.comparisons.into_iter().map(|it| it.golden);
    values.retain(|value| {
        let offends = |end: f64| guards[value].1.offends(end as f32);
        ranges.next().is_some_and(|range| range.non_finite > 0 || offends(range.min) || offends(range.max))
    });
    let mut found = vec![Vec::new(); engine.golden().len()];
    let mut note = |Sighting { value, input, golden, .. }: Sighting<'_>| {
        let (node, guard) = guards[&value];
        let offending = (0..).zip(golden).filter(|(_, x)| guard.offends(**x));
        let positions = offending.map(|(index, _)| network.value(value).position(index) as usize);
        let ends = positions.clone().min().zip(positions.max());
        found[input].extend(ends.map(|ends| FalseAlarm { node, ends: ends.into(), elements: golden.len() }));
    };
    if !values.is_empty() {
        engine.observe(intact, &values, Some(&mut note), watch)?;
    }
    Ok(found)
}

/// The alarms of one plan's trials. A trial is a copy and an input.
pub struct Alarms<'a> {
    /// The trials under way in which the backend has met an offence.
    pub raised: HashSet<(u32, u32)>,
    false_alarms: &'a [Vec<FalseAlarm>],
    /// For each node that the plan runs, whether on the fault's channel alone. The plan must have no crops.
    is_narrow: HashMap<usize, bool>,
    channels: usize,
    hits: &'a [Hit],
}

impl<'a> Alarms<'a> {
    pub fn new(false_alarms: &'a [Vec<FalseAlarm>], plan: &Plan, hits: &'a [Hit]) -> Self {
        let steps = plan.steps.iter().filter_map(|step| Some((step.action.node()?, plan.temp(step.output).narrow)));
        Self { raised: HashSet::new(), false_alarms, is_narrow: steps.collect(), channels: plan.channels, hits }
    }

    /// Whether a trial that is now settled has an alarm. If it `stopped`, its wide tensors are golden.
    pub fn settle(&mut self, copy: u32, input: u32, stopped: bool) -> bool {
        let was_raised = !self.raised.is_empty() && self.raised.remove(&(copy, input));
        let is_unseen = |FalseAlarm { node, ends, elements }: &FalseAlarm| match self.is_narrow.get(node) {
            None => true,
            Some(false) => stopped,
            Some(true) => {
                ends.iter().any(|end| end / (elements / self.channels) != self.hits[copy as usize].channel as usize)
            }
        };
        was_raised || self.false_alarms.get(input as usize).is_some_and(|all| all.iter().any(is_unseen))
    }
}
