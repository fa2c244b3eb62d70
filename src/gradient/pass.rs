//! Builds the backward network, and fetches tensors from it through any engine.

use std::collections::{HashMap, HashSet};
use std::mem::take;
use std::ops::Range;

use super::tape::Tape;
use crate::dataset::Dataset;
use crate::error::{Built, Error, Result};
use crate::model::builder::Builder;
use crate::model::network::{Network, Operand, ValueId};
use crate::model::op::Op;
use crate::plan::{Graph, Plan, Source};

/// The elements of the forward values in one segment. The backward pass computes each segment but the last again when
/// it gets there, so that it holds the forward values of only one segment at a time.
const SEGMENT_ELEMENTS: usize = 1 << 24;
/// The most elements that one run of an engine gives for each input, unless a single tensor is larger. An adapter must
/// hold them in one buffer.
const FETCHED_ELEMENTS: usize = 1 << 22;

/// A function that runs a network on some inputs with no fault, and gives each input's outputs, joined.
pub type Evaluate<'a> = &'a dyn Fn(Network, Dataset) -> Result<Vec<Vec<f32>>>;

/// An input, and the weights of a probe.
pub type Row<'a> = (&'a [f32], &'a [(u32, f32)]);

/// A tensor that is asked of the backward pass.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Wanted {
    pub value: ValueId,
    pub quantity: Quantity,
    /// If given, the tensor is reduced to the sum of squares in each of this many equal runs.
    pub squares_in: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Quantity {
    Golden,
    /// The gradient of the probe with respect to the value, by way of all its readers but the nodes at these positions.
    Gradient {
        except: Vec<usize>,
    },
}

impl Wanted {
    pub fn golden(value: ValueId) -> Self {
        Self { value, quantity: Quantity::Golden, squares_in: None }
    }

    /// The whole gradient of `value`.
    pub fn gradient(value: ValueId) -> Self {
        Self { quantity: Quantity::Gradient { except: Vec::new() }, ..Self::golden(value) }
    }

    /// The gradient of each result of `plan`, by way of the readers that the plan does not run itself.
    pub fn exits(plan: &Plan) -> Vec<Self> {
        let exit = |&result: &Source| {
            let readers = plan.steps.iter().filter(|step| step.reads.iter().any(|read| read.source == result));
            let except = readers.filter_map(|step| step.action.node()).collect();
            Self { quantity: Quantity::Gradient { except }, ..Self::golden(plan.value_of(result)) }
        };
        plan.results.iter().map(exit).collect()
    }
}

/// The gradient that reaches a value from one of its readers.
#[derive(Clone, Copy)]
struct Term {
    /// The position of the reading node. The probe itself has none.
    reader: Option<usize>,
    gradient: ValueId,
}

/// A network whose input is one of the original's inputs, followed by a probe's weight for each output element.
pub struct BackwardPass {
    network: Network,
    /// The value that holds each wanted tensor. A gradient that is zero whatever the input has none.
    results: HashMap<Wanted, ValueId>,
}

impl BackwardPass {
    pub fn new(graph: &Graph, wanted: &[Wanted]) -> Result<Self> {
        Self::in_segments(graph, wanted, SEGMENT_ELEMENTS)
    }

    pub(super) fn in_segments(graph: &Graph, wanted: &[Wanted], segment_elements: usize) -> Result<Self> {
        let built = Sweep::new(graph, wanted).and_then(|sweep| sweep.run(segment_elements));
        built.map_err(|cause| Error::Invalid(format!("the backward pass cannot be built: {cause}")))
    }

    /// Computes each of `wanted` for each of `rows`, and hands `take` its position in `wanted`, the row's position and
    /// its elements. A gradient that is always zero is left out.
    pub fn fetch(
        &self,
        wanted: &[Wanted],
        rows: &[Row<'_>],
        evaluate: Evaluate<'_>,
        mut take: impl FnMut(usize, usize, &[f32]),
    ) -> Result<()> {
        let found = wanted.iter().enumerate().filter_map(|(at, wanted)| Some((at, *self.results.get(wanted)?)));
        let (found, elements) = (Vec::from_iter(found), |value: ValueId| self.network.value(value).elements());
        for part in runs(found.iter().map(|&(_, value)| elements(value)), FETCHED_ELEMENTS) {
            let network = self.network.ending_at(&Vec::from_iter(found[part.clone()].iter().map(|it| it.1)));
            let widest = network.output_elements().max(elements(self.network.input));
            let at_once = 8 * (FETCHED_ELEMENTS / widest).max(1);
            for (first, rows) in (0..).step_by(at_once).zip(rows.chunks(at_once)) {
                for (row, joined) in (first..).zip(evaluate(network.clone(), self.dataset(rows))?) {
                    let mut rest = &joined[..];
                    for &(at, value) in &found[part.clone()] {
                        take(at, row, rest.split_off(..elements(value)).expect("an engine gives every output"));
                    }
                }
            }
        }
        Ok(())
    }

    fn dataset(&self, rows: &[Row<'_>]) -> Dataset {
        let width = self.network.value(self.network.input).elements();
        let mut values = vec![0.0; rows.len() * width];
        for (row, (input, weights)) in values.chunks_mut(width).zip(rows) {
            row[..input.len()].copy_from_slice(input);
            weights.iter().for_each(|&(output, weight)| row[input.len() + output as usize] += weight);
        }
        Dataset { width, values, positions: (0..rows.len()).collect(), labels: None }
    }
}

/// Cuts items of these `sizes` into consecutive runs of at most `most` in all. A larger item is a run by itself.
pub fn runs(sizes: impl IntoIterator<Item = usize>, most: usize) -> Vec<Range<usize>> {
    let (mut runs, mut total): (Vec<Range<usize>>, _) = (Vec::new(), 0);
    for (position, size) in sizes.into_iter().enumerate() {
        match runs.last_mut() {
            Some(run) if total + size <= most => (run.end, total) = (position + 1, total + size),
            _ => (total, ()) = (size, runs.push(position..position + 1)),
        }
    }
    runs
}

/// The walk forward and then backward over a graph.
struct Sweep<'a> {
    graph: &'a Graph,
    tape: Tape<'a>,
    wanted: HashMap<ValueId, HashSet<&'a Wanted>>,
    results: HashMap<Wanted, ValueId>,
    /// For each forward value, the terms of its gradient that are known so far.
    terms: Vec<Vec<Term>>,
    /// For each forward value, whether its gradient is wanted or leads back to one that is.
    is_needed: Vec<bool>,
}

impl<'a> Sweep<'a> {
    fn new(graph: &'a Graph, all: &'a [Wanted]) -> Built<Self> {
        let (forward, count) = (&*graph.network, graph.network.values.len());
        let builder = Builder::with_tensors_of(forward, graph.elements(forward.input) + graph.elements(graph.output))?;
        let tape =
            Tape { forward, builder, copies: vec![ValueId::default(); count], words: HashSet::new(), attention: None };
        let (mut wanted, mut is_needed) = (HashMap::<_, HashSet<_>>::new(), vec![false; count]);
        for one in all {
            wanted.entry(one.value).or_default().insert(one);
            is_needed[one.value.0] |= one.quantity != Quantity::Golden;
        }
        for node in &forward.nodes {
            is_needed[node.output.0] |= node.inputs().any(|input| is_needed[input.0]);
        }
        Ok(Self { graph, tape, wanted, results: HashMap::new(), terms: vec![Vec::new(); count], is_needed })
    }

    fn run(mut self, segment_elements: usize) -> Built<BackwardPass> {
        let (graph, forward) = (self.graph, self.tape.forward);
        let (row, width) = (self.tape.builder.input(), graph.elements(forward.input));
        let input = self.tape.builder.slice(row, 1, 0..width)?;
        self.tape.copies[forward.input.0] = self.tape.shaped(input, &forward.value(forward.input).shape)?;
        self.keep_golden(forward.input)?;
        for node in &forward.nodes {
            self.tape.repeat(node)?;
            self.keep_golden(node.output)?;
        }

        let weights = self.tape.builder.slice(row, 1, width..width + graph.elements(graph.output))?;
        self.terms[graph.output.0].push(Term { reader: None, gradient: weights });
        let held =
            forward.nodes.iter().map(|node| if node.op == Op::Reshape { 0 } else { graph.elements(node.output) });
        let last_readers = forward.last_readers();
        for segment in runs(held, segment_elements).into_iter().rev() {
            // A value that a later segment reads is still at hand.
            let is_dropped = |value: ValueId| segment.end < forward.nodes.len() && last_readers[value.0] < segment.end;
            for node in forward.nodes[segment.clone()].iter().filter(|node| is_dropped(node.output)) {
                self.tape.repeat(node)?;
            }
            for position in segment.clone().rev() {
                let name = &forward.nodes[position].name;
                self.step_back(position).map_err(|cause| format!("at the node {name:?}, {cause}"))?;
            }
        }
        self.keep_gradients(forward.input)?;
        Ok(BackwardPass { network: self.tape.builder.unfinished(), results: self.results })
    }

    /// Takes the gradient of the output of the node at `position` back to its operands.
    fn step_back(&mut self, position: usize) -> Built<()> {
        let node = &self.tape.forward.nodes[position];
        let total = self.keep_gradients(node.output)?;
        let terms = take(&mut self.terms[node.output.0]);
        if node.op == Op::Reshape {
            // A plan has no step for a reshape, so its readers count as readers of its operand.
            self.terms[node.first_input().0].extend(terms);
            return Ok(());
        }
        let Some(total) = total else { return Ok(()) };
        for (at, operand) in node.operands.iter().enumerate() {
            if let Operand::Value(value) = operand
                && self.is_needed[value.0]
                && let Some(gradient) = self.tape.back(node, at, total)?
            {
                self.terms[value.0].push(Term { reader: Some(position), gradient });
            }
        }
        Ok(())
    }

    fn keep_golden(&mut self, value: ValueId) -> Built<()> {
        let golden = self.wanted_of(value).into_iter().filter(|wanted| wanted.quantity == Quantity::Golden);
        golden.into_iter().try_for_each(|wanted| self.keep(wanted, self.tape.copies[value.0]))
    }

    /// Keeps the wanted gradients of `value`, all of whose terms are known, and gives its whole gradient.
    fn keep_gradients(&mut self, value: ValueId) -> Built<Option<ValueId>> {
        let (terms, shape) = (self.terms[value.0].clone(), &self.tape.forward.value(value).shape);
        let total = self.tape.sum(terms.iter().map(|term| term.gradient), shape)?;
        for wanted in self.wanted_of(value) {
            let Quantity::Gradient { except } = &wanted.quantity else { continue };
            let counts = |term: &&Term| term.reader.is_none_or(|reader| !except.contains(&reader));
            let sum = match terms.iter().all(|term| counts(&term)) {
                true => total,
                false => self.tape.sum(terms.iter().filter(counts).map(|term| term.gradient), shape)?,
            };
            sum.map_or(Ok(()), |sum| self.keep(wanted, sum))?;
        }
        Ok(total)
    }

    fn wanted_of(&self, value: ValueId) -> Vec<&'a Wanted> {
        self.wanted.get(&value).into_iter().flatten().copied().collect()
    }

    fn keep(&mut self, wanted: &Wanted, tensor: ValueId) -> Built<()> {
        let result = wanted.squares_in.map_or(Ok(tensor), |channels| self.tape.squares(tensor, channels))?;
        self.results.insert(wanted.clone(), result);
        Ok(())
    }
}
