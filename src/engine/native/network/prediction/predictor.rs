//! Adds up the effects of a fault through all readers of its tensor, and counts the inputs on which it is predicted
//! Unsafe.

use std::sync::Arc;

use super::super::stored::StoredOperands;
use super::super::tensor::{LANES, Octet};
use super::chain::{ReadyChain, Waiting};
use super::effects::{Changed, Effects};
use super::lane_data::LaneData;
use super::reader::{Ending, Other, Reader, Readers};
use super::weights::ReadyLayer;
use crate::error::Result;
use crate::fault::{Fault, Place};
use crate::gradient::Wanted;
use crate::model::tensor::{Tensor, View};
use crate::outcome::Rule;
use crate::plan::{Action, Graph};

const ALL_LANES: [bool; LANES] = [true; LANES];
/// A small change is followed exactly all the same if its gradient takes a probe to within this factor of a bound.
const CLOSE_CALL: f32 = 2.0;

pub struct Predictor {
    graph: Arc<Graph>,
    rule: Rule,
    stored: StoredOperands,
}

/// The readers of one tensor, with the tensors of one lane group of inputs.
pub struct Ready<'a> {
    predictor: &'a Predictor,
    data: &'a LaneData,
    place: Place,
    readers: Vec<ReadyReader<'a>>,
    /// The least movement that takes each probe out of its bounds.
    slacks: Vec<Octet>,
}

struct ReadyReader<'a> {
    reader: &'a Reader,
    chain: Option<ReadyChain<'a>>,
    layer: Option<ReadyLayer<'a>>,
    /// The reader's output, where its change is not followed through a chain.
    output: Option<Changed<'a>>,
}

/// What one reader makes of the element whose faults are being worked on, and its faults that wait for its chain.
struct Scratch {
    slopes: Vec<Octet>,
    /// The largest change of the element for which `slopes` serve.
    small: Octet,
    waiting: Vec<Waiting>,
}

impl Predictor {
    /// A predictor for the faults of `tensors`.
    pub fn new<'a>(graph: Arc<Graph>, rule: Rule, tensors: impl Iterator<Item = &'a Readers>) -> Self {
        let chains = tensors.flat_map(|tensor| &tensor.all).filter_map(Reader::chain);
        let mut is_run = vec![false; graph.network.nodes.len()];
        for step in chains.flat_map(|chain| &chain.plan.steps) {
            if let Action::Run { node, .. } | Action::Update { node } = step.action {
                is_run[node] = true;
            }
        }
        Self { stored: StoredOperands::keeping(&graph, is_run), graph, rule }
    }

    pub fn ready<'a>(&'a self, readers: &'a Readers, data: &'a LaneData) -> Ready<'a> {
        let graph = &*self.graph;
        let changed = |output| Changed::new(graph, data, &Wanted::gradient(output));
        let ready = |reader: &'a Reader| {
            let (layer, output) = match reader {
                Reader::OneChannel(_) => (None, None),
                Reader::Kernel { chain, linear, input, output, .. } => {
                    // Rounding makes a step of any change, and a chain that reaches the outputs knows where each step is.
                    let follows_all = chain.ending == Ending::Rule && chain.plan.rounds_full_tensors(&graph.network);
                    (Some(ReadyLayer::new(linear, &data.golden[input][0], &changed(*output), follows_all)), None)
                }
                Reader::Table { output, .. } | Reader::Elements { output, .. } => (None, Some(changed(*output))),
            };
            let chain = reader.chain().map(|chain| ReadyChain::new(graph, &self.rule, chain, data));
            ReadyReader { reader, chain, layer, output }
        };
        let slacks = data.probes.iter().map(|[low, high, _]| low.zip(*high, |low, high| high.min(-low))).collect();
        Ready { predictor: self, data, place: readers.place, readers: readers.all.iter().map(ready).collect(), slacks }
    }
}

impl Ready<'_> {
    /// Adds to each of `counts` the number of inputs on which its fault is predicted Unsafe. Faults in one element share
    /// work if they follow each other.
    pub fn count(&self, faults: &[Fault], counts: &mut [u32]) -> Result<()> {
        let (Predictor { graph, stored, .. }, probes) = (self.predictor, self.slacks.len());
        let scratch =
            |_| Scratch { slopes: vec![Octet::default(); probes], small: Octet::default(), waiting: Vec::new() };
        let (mut scratches, mut read) = (Vec::from_iter(self.readers.iter().map(scratch)), Vec::new());
        let (mut effects, mut positions, mut next) = (Effects::new(probes), Vec::new(), 0);
        let tensor = if let Place::Stored(id) = self.place { Some(graph.network.tensor(id)) } else { None };
        for own in faults.chunk_by(|a, b| a.index == b.index) {
            let harmless = self.prepare(own[0].index, &mut scratches, &mut read);
            for (position, &fault) in (next..).zip(own) {
                if tensor.is_some_and(|tensor| change(tensor, fault).abs() < harmless) {
                    continue;
                }
                let number = effects.push();
                positions.push(position);
                for (reader, scratch) in self.readers.iter().zip(&mut scratches) {
                    self.add_effect(reader, scratch, (fault, number), &mut effects);
                }
            }
            next += own.len();
        }
        for (reader, Scratch { waiting, .. }) in self.readers.iter().zip(&scratches) {
            if let Some(chain) = reader.chain.as_ref().filter(|_| !waiting.is_empty()) {
                chain.follow((graph, stored, self.data), waiting, &mut effects)?;
            }
        }
        let found = positions.iter().zip(effects.unsafe_lanes(&self.data.probes, self.data.inputs));
        found.for_each(|(&position, count)| counts[position] += count);
        Ok(())
    }

    /// Works out the slopes of the element at `index`, and gives the change of its value below which no probe comes
    /// close to its bounds.
    fn prepare(&self, index: u32, scratches: &mut [Scratch], read: &mut Vec<Octet>) -> f32 {
        let mut harmless = Octet::splat(f32::INFINITY);
        for (ready, scratch) in self.readers.iter().zip(&mut *scratches) {
            let limit = match (ready.reader, &ready.layer) {
                (Reader::Kernel { positions, .. }, Some(layer)) => {
                    scratch.small = match positions.of(index) {
                        Some(position) => layer.weight(position as usize, &mut scratch.slopes, read),
                        // The chain finds no hit for a weight that the layer leaves out.
                        None => (Octet::splat(f32::MAX), scratch.slopes.fill(Octet::default())).0,
                    };
                    scratch.small
                }
                (Reader::Table { lookup, positions, ids, .. }, _) => {
                    let row = positions.of(index).map(|position| position as usize / lookup.width);
                    let ids: &[f32] = bytemuck::cast_slice(&self.data.golden[ids][0]);
                    Octet::splat(if ids.iter().any(|&id| lookup.row(id) == row) { 0.0 } else { f32::MAX })
                }
                _ => Octet::default(),
            };
            harmless = harmless.zip(limit, f32::min);
        }
        for (probe, slack) in self.slacks.iter().enumerate() {
            let slopes = scratches.iter().map(|scratch| scratch.slopes[probe]);
            let steepest = slopes.fold(Octet::default(), |sum, slope| sum.zip(slope, |sum, slope| sum + slope.abs()));
            harmless = harmless.zip(slack.zip(steepest, |slack, slope| slack / (CLOSE_CALL * slope)), f32::min);
        }
        harmless.0[..self.data.inputs].iter().copied().fold(f32::MAX, f32::min)
    }

    /// Adds the effect of a fault, which has this `number` among the `effects`, through one reader, or lets it wait for
    /// the reader's chain.
    fn add_effect(
        &self,
        ready: &ReadyReader<'_>,
        scratch: &mut Scratch,
        (fault, number): (Fault, usize),
        effects: &mut Effects,
    ) {
        let tensor = |view: &View| self.predictor.graph.network.tensor(view.tensor);
        match (ready.reader, &ready.output) {
            (Reader::Kernel { view, .. }, _) => {
                let by = change(tensor(view), fault);
                let mut is_small = scratch.small.0.map(|small| by.abs() <= small);
                for (slopes, [low, high, _]) in scratch.slopes.iter().zip(&self.data.probes) {
                    for (lane, is_small) in is_small.iter_mut().enumerate() {
                        let movement = by * slopes.0[lane];
                        let share = movement / if movement < 0.0 { low.0[lane] } else { high.0[lane] };
                        *is_small &= !(1.0 / CLOSE_CALL..CLOSE_CALL).contains(&share);
                    }
                }
                effects.add_linear(number, by, &scratch.slopes, is_small);
                if is_small[..self.data.inputs].contains(&false) {
                    scratch.waiting.push((fault, number, is_small.map(|is_small| !is_small)));
                }
            }
            (Reader::Table { lookup, view, positions, ids, .. }, Some(output)) => {
                let Some(position) = positions.of(fault.index).map(|position| position as usize) else { return };
                let by = [Octet::splat(change(tensor(view), fault))];
                for (token, ids) in self.data.golden[ids][0].iter().enumerate() {
                    let reads = ids.0.map(|id| lookup.row(id) == Some(position / lookup.width));
                    if reads.contains(&true) {
                        effects.add_change(number, output, token * lookup.width + position % lookup.width, &by, reads);
                    }
                }
            }
            (Reader::Elements { view, uses, with, .. }, Some(output)) => {
                let faulty = Octet::splat(faulty_value(tensor(view), fault));
                let own = &uses[uses.partition_point(|it| it.stored < fault.index)..];
                for it in own.iter().take_while(|it| it.stored == fault.index) {
                    let result = with.map_or(faulty, |Other { function, value, is_first }| {
                        let other = self.data.golden[&value][0][it.other as usize];
                        let (a, b) = if is_first { (other, faulty) } else { (faulty, other) };
                        a.zip(b, |a, b| function.apply(a, b))
                    });
                    let by =
                        result.zip(output.golden[it.output as usize], |is, was| if is == was { 0.0 } else { is - was });
                    effects.add_change(number, output, it.output as usize, &[by], ALL_LANES);
                }
            }
            _ => scratch.waiting.push((fault, number, ALL_LANES)),
        }
    }
}

#[inline]
fn faulty_value(tensor: &Tensor, fault: Fault) -> f32 {
    tensor.codec.decode(fault.index as usize, fault.mask().apply(tensor.words.get(fault.index as usize)))
}

/// How much `fault` adds to its element of `tensor`.
#[inline]
fn change(tensor: &Tensor, fault: Fault) -> f32 {
    faulty_value(tensor, fault) - tensor.value(fault.index as usize)
}
