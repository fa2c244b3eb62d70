//! Leaves out the work on tokens that no output reads.
//!
//! A transformer's classifier reads one token, so its last block needs the keys and values of all tokens, and everything
//! else for that token alone. No sum changes, and neither does its order.

use std::mem::take;

use super::layout::{Layout, broadcast_table, is_selection};
use super::network::{Network, Node, Operand, ValueId};
use super::op::{Linear, Op, Pool, Product, Window};

/// A value is computed in part only if that part is at most one in this many of its elements.
const SPARSE: usize = 4;

/// Some elements of a value, or all of them.
type Elements = Option<Vec<u32>>;

/// A node that computes only some elements of its output.
struct Part {
    op: Op,
    /// The elements that are computed, in rising order, and their shape.
    computed: Vec<u32>,
    shape: Vec<usize>,
    operands: Vec<Read>,
}

enum Read {
    Whole(Operand),
    /// These elements of a value, in this shape.
    Elements(ValueId, Vec<u32>, Vec<usize>),
}

impl Network {
    /// The network without the work on unread tokens, if that spares any layer. Tensors and outputs keep their ids, but
    /// other values may then hold only some of their elements, so no fault may be in one, and no observer may read one.
    pub fn without_unread_tokens(&self) -> Option<Self> {
        if !self.has_tokens() || self.array.is_some() {
            return None;
        }
        let parts = self.parts();
        let spares_layer = parts.iter().flatten().any(|part| matches!(part.op, Op::Linear(_)));
        spares_layer.then(|| self.clone().rebuilt(parts))
    }

    /// For each node, how it computes the elements that are read, unless it stays as it is.
    fn parts(&self) -> Vec<Option<Part>> {
        let mut read: Vec<Elements> = vec![Some(Vec::new()); self.values.len()];
        self.outputs.iter().for_each(|output| read[output.0] = None);
        let part_of = |node: &Node| {
            let (all, mut wanted) = (self.value(node.output).elements(), take(&mut read[node.output.0]));
            if let Some(elements) = &mut wanted {
                elements.sort_unstable();
                elements.dedup();
            }
            let wanted = wanted.filter(|elements| (1..=all / SPARSE).contains(&elements.len()));
            let part = match (&node.op, wanted) {
                (_, Some(wanted)) => self.part(node, wanted),
                (Op::Gather { .. }, None) if all <= self.value(node.first_input()).elements() / SPARSE => {
                    let shape = self.value(node.output).shape.clone();
                    self.part(node, (0..all as u32).collect()).map(|part| Part { shape, ..part })
                }
                _ => None,
            };
            let whole = Vec::from_iter(node.operands.iter().cloned().map(Read::Whole));
            for operand in part.as_ref().map_or(&whole, |part| &part.operands) {
                match operand {
                    Read::Whole(Operand::Value(value)) => read[value.0] = None,
                    Read::Whole(Operand::Stored(_)) => {}
                    Read::Elements(value, elements, _) => {
                        read[value.0].iter_mut().for_each(|known| known.extend(elements));
                    }
                }
            }
            part
        };
        let mut parts = Vec::from_iter(self.nodes.iter().rev().map(part_of));
        parts.reverse();
        parts
    }

    /// How `node` computes at least the `wanted` elements of its output, if it can do with less than all.
    fn part(&self, node: &Node, wanted: Vec<u32>) -> Option<Part> {
        let (input, row) = (node.first_input(), |elements: &[u32]| vec![1, elements.len()]);
        let of_input = |elements: Vec<u32>| Read::Elements(input, elements.clone(), row(&elements));
        let others = || node.operands[1..].iter().cloned().map(Read::Whole);
        let (op, operands, computed) = match node.op {
            Op::Reshape | Op::Unary(_) if node.op.range_check().is_none() => {
                (node.op.clone(), vec![of_input(wanted.clone())], wanted)
            }
            Op::Gather { ref sources, .. } => {
                let sources = Vec::from_iter(wanted.iter().map(|&element| sources[element as usize]));
                (!sources.contains(&Op::FILL)).then(|| (Op::Reshape, vec![of_input(sources)], wanted))?
            }
            Op::Binary(_) => {
                let operands = node.operands.iter().map(|operand| self.broadcast_part(node, operand, &wanted));
                (node.op.clone(), operands.collect::<Option<_>>()?, wanted)
            }
            Op::Linear(linear) if linear.window == Window::pointwise(linear.window.output) => {
                let tokens = linear.window.output_area() as u32;
                let token = Some(wanted[0] % tokens).filter(|&token| wanted.iter().all(|it| it % tokens == token))?;
                let of_token = |channels: usize| Vec::from_iter((0..channels as u32).map(|it| it * tokens + token));
                let operands = [of_input(of_token(linear.inputs))].into_iter().chain(others()).collect();
                (Op::Linear(Linear { window: Window::POINT, ..linear }), operands, of_token(linear.outputs))
            }
            Op::Pool(pool) if pool.window == Window::down_columns(pool.window.input) => {
                let [rows, columns] = pool.window.input.map(|length| length as u32);
                let column = |&at: &u32| (0..rows).map(move |row| (at / columns * rows + row) * columns + at % columns);
                let pool = Pool { planes: wanted.len(), window: Window::down_columns([rows as usize, 1]), ..pool };
                (Op::Pool(pool), vec![of_input(wanted.iter().flat_map(column).collect())], wanted)
            }
            Op::Product(product) => {
                let [batches, rows, depth, columns] =
                    [product.batches, product.rows, product.depth, product.columns].map(|length| length as u32);
                let row_of = |element: &u32| element / columns % rows;
                let row = Some(row_of(&wanted[0])).filter(|&row| wanted.iter().all(|it| row_of(it) == row))?;
                let of_row = |length: u32| {
                    let first = move |batch: u32| (batch * rows + row) * length;
                    Vec::from_iter((0..batches).flat_map(|batch| first(batch)..first(batch) + length))
                };
                let first = Read::Elements(input, of_row(depth), vec![product.batches, 1, product.depth]);
                (
                    Op::Product(Product { rows: 1, ..product }),
                    [first].into_iter().chain(others()).collect(),
                    of_row(columns),
                )
            }
            _ => return None,
        };
        Some(Part { op, shape: row(&computed), computed, operands })
    }

    /// What the `wanted` elements of the output of an elementwise `node` read of `operand`. It is `None` where they
    /// would read a stored element twice, since a fault in it would then change more than one channel.
    fn broadcast_part(&self, node: &Node, operand: &Operand, wanted: &[u32]) -> Option<Read> {
        let table = broadcast_table(self.shape(operand), &self.value(node.output).shape);
        let mut sources = Vec::from_iter(wanted.iter().map(|&element| table[element as usize]));
        if sources.iter().all(|&source| source == sources[0]) {
            sources.truncate(1);
        }
        let shape = vec![1, sources.len()];
        match operand {
            Operand::Value(value) => Some(Read::Elements(*value, sources, shape)),
            Operand::Stored(view) => is_selection(&sources, view.elements())
                .then(|| Read::Whole(view.rearranged(Layout { shape, sources }).into())),
        }
    }

    /// The network with each node replaced by its entry in `parts`, if it has one.
    fn rebuilt(mut self, parts: Vec<Option<Part>>) -> Self {
        let mut held: Vec<Elements> = vec![None; self.values.len()];
        for (mut node, part) in take(&mut self.nodes).into_iter().zip(parts) {
            if let Some(Part { op, computed, shape, operands }) = part {
                let operand = |read| match read {
                    Read::Whole(operand) => operand,
                    Read::Elements(value, elements, shape) => {
                        self.picked(value, &held[value.0], elements, shape).into()
                    }
                };
                (node.op, node.operands) = (op, operands.into_iter().map(operand).collect());
                let output = &mut self.values[node.output.0];
                if computed.len() < output.elements() {
                    (output.in_file, held[node.output.0]) = (None, Some(computed));
                }
                output.shape = shape;
            }
            self.values[node.output.0].maker = Some(self.nodes.len());
            self.nodes.push(node);
        }
        self
    }

    /// Appends the node that gives `elements` of `value` in `shape`. The value holds only the elements `held`.
    fn picked(&mut self, value: ValueId, held: &Elements, mut elements: Vec<u32>, shape: Vec<usize>) -> ValueId {
        if let Some(held) = held {
            elements.iter_mut().for_each(|element| *element = held.partition_point(|it| it < element) as u32);
        }
        let is_all = elements.iter().copied().eq(0..self.value(value).elements() as u32);
        let op = if is_all { Op::Reshape } else { Op::Gather { sources: elements.into(), fill: 0.0 } };
        self.push("read token", op, vec![value.into()], shape)
    }
}
