//! Operations on single elements, fused into chains, and those that only move elements.

use super::Slot;
use super::operand::{Held, UNCLIPPED};
use super::params::{PlaceParams, PointwiseParams};
use super::planner::{Dirty, Planner};
use crate::engine::gpu::network::arrays::{Array, table};
use crate::engine::gpu::network::injection::keeps_channels;
use crate::model::network::{Operand, ValueId};
use crate::model::op::{Binary, Unary};

/// One dispatch of `pointwise.wgsl`: a read, and then the stages that it has, in this order.
#[derive(Clone, Debug)]
pub(super) struct Chain {
    pub narrow: bool,
    a: Read,
    fill: f32,
    norm: Option<Norming>,
    /// With whether the other operand comes first.
    binary: Option<(Binary, Read, bool)>,
    unary: Option<Unary>,
}

#[derive(Clone, Copy, Debug)]
struct Read {
    held: Held,
    table: Option<Array>,
}

#[derive(Clone, Copy, Debug)]
struct Norming {
    entries: Held,
    channels: usize,
    run: usize,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Norm,
    Binary,
    Unary,
}

impl Chain {
    fn new(a: Read, narrow: bool) -> Self {
        Self { narrow, a, fill: 0.0, norm: None, binary: None, unary: None }
    }

    fn last_stage(&self) -> Option<Stage> {
        (self.unary.map(|_| Stage::Unary)).or(self.binary.map(|_| Stage::Binary)).or(self.norm.map(|_| Stage::Norm))
    }
}

impl Planner<'_> {
    pub fn norm(&mut self, index: usize) {
        let (from, to) = self.ends(index);
        let narrow = self.is_narrow(from) || self.faulted_operand(index).is_some();
        let shape = &self.network.value(to).shape;
        let entries = self.stored(index, Array::Norms { node: index });
        let norm = Some(Norming { entries, channels: shape[1], run: shape[2..].iter().product() });
        let chain = self.chain(from, Stage::Norm, narrow);
        self.end_with(to, Chain { norm, ..chain });
    }

    pub fn unary(&mut self, index: usize, function: Unary) {
        let (from, to) = self.ends(index);
        let chain = self.chain(from, Stage::Unary, self.is_narrow(from));
        let Read { held, table } = chain.a;
        match function {
            Unary::Clip { low, high }
                if self.fuse && chain.last_stage().is_none() && table.is_none() && held.clip == UNCLIPPED =>
            {
                self.dirty.insert(to, Dirty::Held(Held { clip: [low, high], ..held }));
            }
            _ => self.end_with(to, Chain { unary: Some(function), ..chain }),
        }
    }

    pub fn binary(&mut self, index: usize, function: Binary) {
        let node = &self.network.nodes[index];
        let elements = self.graph.elements(node.output);
        let broadcasts =
            |operand: usize| self.network.shape(&node.operands[operand]).iter().product::<usize>() < elements;
        let broadcasts = [broadcasts(0), broadcasts(1)];
        let value = |operand: usize| match node.operands[operand] {
            Operand::Value(value) => Some(value),
            Operand::Stored(_) => None,
        };
        let stays_narrow = |operand: usize, value: ValueId| {
            let table = || table(self.network, node, operand);
            self.is_narrow(value)
                && (!broadcasts[operand] || keeps_channels(&table(), self.graph.elements(value), self.channels()))
        };
        let dirty =
            || (0..2).filter_map(|operand| Some((operand, value(operand).filter(|v| self.dirty.contains_key(v))?)));
        let narrow = self.faulted_operand(index).is_some()
            || (dirty().count() > 0 && dirty().all(|(operand, value)| stays_narrow(operand, value)));

        let joining = (0..2).find_map(|operand| {
            let value =
                value(operand).filter(|&value| !broadcasts[operand] && self.can_join(value, Stage::Binary, narrow));
            Some((operand, value?))
        });
        let read = |planner: &mut Self, operand: usize| Read {
            held: planner.operand(index, operand, narrow),
            table: broadcasts[operand].then_some(Array::Table { node: index, operand }),
        };
        let (first, chain) = match joining {
            Some((operand, value)) => (operand, self.chain(value, Stage::Binary, narrow)),
            None => (0, Chain::new(read(self, 0), narrow)),
        };
        let binary = Some((function, read(self, 1 - first), first == 1));
        self.end_with(node.output, Chain { binary, ..chain });
    }

    pub fn gather(&mut self, index: usize, sources: &[u32], fill: f32) {
        let (from, to) = self.ends(index);
        let narrow = self.is_narrow(from) && keeps_channels(sources, self.graph.elements(from), self.channels());
        let read = Read { held: self.held_for(from, narrow), table: Some(Array::Table { node: index, operand: 0 }) };
        self.end_with(to, Chain { fill, ..Chain::new(read, narrow) });
    }

    pub fn reshape(&mut self, index: usize) {
        let (from, to) = self.ends(index);
        if self.readers[from.0] > 1 {
            self.held(from);
        }
        if let Some(dirty) = self.dirty.get(&from).cloned() {
            self.dirty.insert(to, dirty);
        }
    }

    pub fn concat(&mut self, index: usize, axis: usize) {
        let node = &self.network.nodes[index];
        let output = self.output(node.output, false);
        let stride = self.network.value(node.output).shape[axis..].iter().product();
        let mut offset = 0;
        for (operand, source) in node.operands.iter().enumerate() {
            let (part, run) =
                (self.operand(index, operand, false), self.network.shape(source)[axis..].iter().product());
            self.place(part, output, [run, stride, offset]);
            offset += run;
        }
    }

    /// Copies `part` into `output`; `layout` is the run, the stride and the offset of `place.wgsl`.
    pub fn place(&mut self, part: Held, output: Held, layout: [usize; 3]) {
        let step = self.over(self.kernel("place", "network/place.wgsl", false), part.elements);
        let ([run, stride, offset], elements) = (layout.map(|length| length as u32), output.elements as u32);
        let params = PlaceParams { input: part.source(), count: part.elements as u32, elements, run, stride, offset };
        self.push(step.params(params).buffers([part.slot], [output.slot]));
    }

    fn can_join(&self, value: ValueId, stage: Stage, narrow: bool) -> bool {
        let Some(Dirty::Pending(chain)) = self.dirty.get(&value) else { return false };
        self.readers[value.0] == 1 && chain.narrow == narrow && chain.last_stage() < Some(stage)
    }

    /// A chain that gives `value` and has room for `stage`.
    fn chain(&mut self, value: ValueId, stage: Stage, narrow: bool) -> Chain {
        match self.dirty.get(&value) {
            Some(Dirty::Pending(chain)) if self.can_join(value, stage, narrow) => (**chain).clone(),
            _ => Chain::new(Read { held: self.held_for(value, narrow), table: None }, narrow),
        }
    }

    fn end_with(&mut self, value: ValueId, chain: Chain) {
        if self.fuse {
            self.dirty.insert(value, Dirty::Pending(Box::new(chain)));
        } else {
            self.run_chain(value, chain);
        }
    }

    pub fn run_chain(&mut self, value: ValueId, chain: Chain) -> Held {
        let output = self.output(value, chain.narrow);
        let (unary, arguments) = chain.unary.map_or((0, [0.0; 2]), unary_code);
        let (binary, b, swapped) = match chain.binary {
            Some((function, b, swapped)) => (binary_code(function), b, swapped),
            None => (0, Read { held: Held::UNUSED, table: None }, false),
        };
        let norm = chain.norm.unwrap_or(Norming { entries: Held::UNUSED, channels: 1, run: 1 });
        let kernel = (self.kernel("pointwise", "network/pointwise.wgsl", chain.narrow))
            .with("A_TABLE", chain.a.table.is_some().into())
            .with("B_TABLE", b.table.is_some().into())
            .with("NORM", chain.norm.is_some().into())
            .with("BINARY", binary)
            .with("SWAPPED", swapped.into())
            .with("UNARY", unary);
        let table = |read: Read| read.table.map_or(Slot::Unused, Slot::Array);
        let step = (self.over(kernel, output.count()))
            .params(PointwiseParams {
                a: chain.a.held.source(),
                b: b.held.source(),
                norm_strides: norm.entries.strides(),
                count: output.count() as u32,
                fill: chain.fill,
                norm_channels: norm.channels as u32,
                norm_run: norm.run as u32,
                unary_first: arguments[0],
                unary_second: arguments[1],
            })
            .buffers([chain.a.held.slot, table(chain.a), b.held.slot, table(b), norm.entries.slot], [output.slot]);
        self.push(step);
        output
    }
}

/// `UNARY` in `functions.wgsl`, and the function's arguments.
fn unary_code(function: Unary) -> (u32, [f32; 2]) {
    match function {
        Unary::Clip { low, high } => (1, [low, high]),
        Unary::LeakyRelu { slope } => (2, [slope, 0.0]),
        Unary::Sigmoid => (3, [0.0; 2]),
        Unary::Tanh => (4, [0.0; 2]),
        Unary::HardSigmoid { alpha, beta } => (5, [alpha, beta]),
        Unary::HardSwish => (6, [0.0; 2]),
        Unary::Exp => (7, [0.0; 2]),
        Unary::Log => (8, [0.0; 2]),
        Unary::Sqrt => (9, [0.0; 2]),
    }
}

/// `BINARY` in `functions.wgsl`.
fn binary_code(function: Binary) -> u32 {
    match function {
        Binary::Add => 1,
        Binary::Sub => 2,
        Binary::Mul => 3,
        Binary::Div => 4,
        Binary::PRelu => 5,
    }
}
