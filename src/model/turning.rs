//! Keeps tensors of tokens in a transposed layout, feature by feature, which is how dense layers read and write them.
//!
//! A dense layer on tokens is a convolution between two transposes. The second transpose is put off for as long as the
//! operations after it can do without it, which is most often until the next layer's first transpose undoes it. A
//! feature is then a channel, so a fault in a kernel, a bias or a norm changes only one channel. No arithmetic changes.

use std::collections::HashMap;
use std::mem::take;

use super::layout::{SharedTables, broadcast_table};
use super::network::{Network, Node, Operand, ValueId};
use super::op::{Op, Pool, Window};
use super::turn::Turn;

impl Network {
    /// Whether [`Self::turn_tokens`] would change anything.
    pub fn has_tokens(&self) -> bool {
        self.nodes.iter().any(|node| self.layer_turned_by(node).is_some())
    }

    /// Moves tensors of tokens to the transposed layout. Ids stay valid. Each transposed value records its layout, and
    /// has the shape in which it is held. Outputs stay in the file's order.
    pub fn turn_tokens(&mut self) {
        let starts = Vec::from_iter(self.nodes.iter().map(|node| self.layer_turned_by(node)));
        let shapes = self.values.iter().map(|value| value.shape.clone()).collect();
        let (nodes, outputs) = (take(&mut self.nodes), take(&mut self.outputs));
        let mut turner = Turner { network: self, shapes, uprights: HashMap::new(), tables: SharedTables::default() };
        for (mut node, start) in nodes.into_iter().zip(starts) {
            if start.is_some() {
                node.op = Op::Reshape;
            }
            let turn = start.or_else(|| turner.adapt(&mut node));
            let output = &mut turner.network.values[node.output.0];
            (output.maker, output.turn) = (Some(turner.network.nodes.len()), turn);
            output.shape = turn.map_or_else(|| take(&mut output.shape), Turn::shape);
            turner.network.nodes.push(node);
        }
        self.outputs = outputs.into_iter().map(|output| turner.upright(output)).collect();
    }

    /// If `node` is the transpose that puts a layer's channels last, the transposed layout that makes it unnecessary.
    fn layer_turned_by(&self, node: &Node) -> Option<Turn> {
        let (Op::Gather { sources, .. }, Op::Linear(layer)) = (&node.op, &self.producer(node.first_input())?.op) else {
            return None;
        };
        let turn = Turn { tokens: layer.window.output_area(), features: layer.outputs };
        (sources[..] == turn.positions()[..] && self.can_turn(node.output)).then_some(turn)
    }

    /// Whether `value` can be held transposed. It cannot if its codec has several scales or zero points, which follow
    /// the file's order.
    fn can_turn(&self, value: ValueId) -> bool {
        self.codec(value).steps.len() <= 1 && self.codec(value).zero_points.len() <= 1
    }
}

struct Turner<'a> {
    network: &'a mut Network,
    /// Each value's shape in the file.
    shapes: Vec<Vec<usize>>,
    /// For each transposed value that has needed one, its copy in the file's order.
    uprights: HashMap<ValueId, ValueId>,
    tables: SharedTables,
}

impl Turner<'_> {
    /// Adapts `node` to the layouts of its operands, and returns its output's transposed layout, if it has one.
    fn adapt(&mut self, node: &mut Node) -> Option<Turn> {
        let (input, turn) = node.inputs().find_map(|input| Some((input, self.network.value(input).turn?)))?;
        let keeps_size = self.network.value(node.output).elements() == self.network.value(input).elements();
        let can_turn = self.network.can_turn(node.output);
        if matches!(node.op, Op::Binary(_))
            && keeps_size
            && can_turn
            && let Some(shapes) = self.broadcast_shapes(node, turn)
        {
            let operands = take(&mut node.operands).into_iter().zip(shapes);
            node.operands = operands.map(|(operand, shape)| self.operand(operand, shape, turn)).collect();
            return Some(turn);
        }
        match &mut node.op {
            Op::Unary(_) | Op::Reshape | Op::Store(_) if can_turn => return Some(turn),
            Op::Pool(pool) if pool.window == turn.along_features() => {
                let [input, output] = [turn.features, 1].map(|rows| [rows, turn.tokens]);
                *pool = Pool { planes: 1, window: Window { input, output, ..pool.window }, ..*pool };
            }
            Op::Gather { sources, .. } => {
                let moved =
                    |&source: &u32| if source == Op::FILL { source } else { turn.position(source as usize) as u32 };
                *sources = self.tables.shared(sources.iter().map(moved).collect());
                if keeps_size && sources.iter().copied().eq(0..sources.len() as u32) {
                    node.op = Op::Reshape;
                }
            }
            _ => {
                for operand in &mut node.operands {
                    if let Operand::Value(value) = operand {
                        *value = self.upright(*value);
                    }
                }
            }
        }
        None
    }

    /// The shape that each operand needs to broadcast to a transposed output. It is `None` unless each operand has a
    /// single element, or one for each feature, for each token or for each output element.
    fn broadcast_shapes(&self, node: &Node, turn: Turn) -> Option<Vec<Vec<usize>>> {
        let Turn { tokens, features } = turn;
        let shape = |operand: &Operand| {
            let from = match operand {
                Operand::Value(value) => &self.shapes[value.0],
                Operand::Stored(view) => &view.shape,
            };
            let table = broadcast_table(from, &self.shapes[node.output.0]);
            let kinds = [[tokens, features], [1, features], [tokens, 1], [1, 1]].into_iter();
            let mut fitting = kinds.filter(|kind| table == broadcast_table(kind, &[tokens, features]));
            fitting.next().map(|[tokens, features]| Turn { tokens, features }.shape())
        };
        node.operands.iter().map(shape).collect()
    }

    /// `operand` in one of the shapes that [`Self::broadcast_shapes`] gives.
    fn operand(&mut self, operand: Operand, shape: Vec<usize>, turn: Turn) -> Operand {
        match (operand, shape == turn.shape()) {
            (Operand::Stored(view), true) => view.rearranged(turn.layout()).into(),
            (Operand::Stored(view), false) => view.with_shape(&shape).into(),
            (Operand::Value(value), true) if self.network.value(value).turn == Some(turn) => value.into(),
            (Operand::Value(value), is_whole) => {
                let op = match is_whole {
                    true => Op::Gather { sources: self.tables.shared(turn.layout().sources), fill: 0.0 },
                    false => Op::Reshape,
                };
                let upright = self.upright(value);
                self.network.push("turn", op, vec![upright.into()], shape).into()
            }
        }
    }

    fn upright(&mut self, value: ValueId) -> ValueId {
        let Some(turn) = self.network.value(value).turn else { return value };
        *self.uprights.entry(value).or_insert_with(|| {
            let op = Op::Gather { sources: self.tables.shared(turn.positions()), fill: 0.0 };
            self.network.push("turn", op, vec![value.into()], self.shapes[value.0].clone())
        })
    }
}
