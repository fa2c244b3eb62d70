//! Takes some positions of some texts through a language model. Each such position is a *column*, and has one lane of a
//! lane group. Only attention looks beyond its own column.

use std::collections::{BTreeSet, HashMap};

use fearless_simd::dispatch;

use super::super::attention::attend;
use super::super::elementwise::{self, Broadcast, Elements, Part};
use super::super::embedding::element;
use super::super::layer::run_on_columns;
use super::super::stored::{StoredOperands, Values};
use super::super::tensor::{LANES, Octet, flushed, lane_of};
use super::super::threads::Threads;
use super::super::{functions, sliding};
use crate::engine::executor::Flips;
use crate::engine::native::level::level;
use crate::model::decoder::{Decoder, InputPart};
use crate::model::network::{Network, Node, Operand, ValueId};
use crate::model::op::{Attention, Linear, Op, Window};
use crate::outcome::judge::argmax;

/// A text that is being written.
pub struct Text<'a> {
    /// The prompt, and the tokens that have been written after it.
    pub tokens: Vec<u32>,
    /// How many of the tokens have gone through the network.
    pub fed: usize,
    pub flips: Flips<'a>,
    /// The keys and the values of each attention node, by the node's position.
    pub caches: HashMap<usize, [Vec<[f32; 1]>; 2]>,
}

pub struct Columns<'a, 'texts> {
    pub network: &'a Network,
    pub decoder: &'a Decoder,
    pub stored: &'a StoredOperands,
    pub threads: Threads,
    pub texts: &'texts mut [Text<'a>],
    /// The text and the position of each column. A text's positions are in rising order.
    pub places: Vec<(usize, usize)>,
}

/// One value in all columns, lane group by lane group.
type Tensor = Vec<Octet>;

impl Columns<'_, '_> {
    /// Feeds the columns in, and appends a token to each text whose last position is among them.
    pub fn feed(mut self) {
        let (network, last_readers) = (self.network, self.network.last_readers());
        self.places.iter().for_each(|&(text, position)| self.texts[text].fed = position + 1);
        let mut values = vec![Tensor::new(); network.values.len()];
        for (position, node) in network.nodes.iter().enumerate() {
            values[node.output.0] = self.run(position, node, &values);
            if self.places.is_empty() {
                return;
            }
            self.corrupt(node.output, &mut values[node.output.0]);
            node.inputs().filter(|input| last_readers[input.0] == position).for_each(|it| values[it.0] = Tensor::new());
        }
        for (column, &(text, _)) in self.places.iter().enumerate() {
            let token = argmax(&self.column(&values[network.outputs[0].0], column));
            self.texts[text].tokens.push(token as u32);
        }
    }

    fn run(&mut self, position: usize, node: &Node, values: &[Tensor]) -> Tensor {
        let network = self.network;
        let mut x = values[node.first_input().0].clone();
        match &node.op {
            _ if let Some(part) = network.input_part(node) => {
                return self.fill(1, |(text, position), _| match part {
                    InputPart::Tokens => self.texts[text].tokens[position] as f32,
                    InputPart::Positions | InputPart::Steps => position as f32,
                    InputPart::Reached => 1.0,
                });
            }
            Op::Lookup(lookup) => {
                let table = node.views().next().expect("an embedding has a table");
                let changes = Vec::from_iter(self.texts.iter().map(|text| text.flips.changes(table.tensor, 0)));
                return self.by_column(lookup.width, |column, at| {
                    let (row, text) = (lookup.row(x[column / LANES].0[column % LANES]), self.places[column].0);
                    row.map_or(f32::NAN, |row| element(network, table, &changes[text], row * lookup.width + at))
                });
            }
            Op::Reshape => {}
            // An embedding's rows are transposed, which leaves a single position as it is.
            Op::Gather { .. }
                if matches!(network.producer(node.first_input()), Some(Node { op: Op::Lookup(_), .. })) => {}
            Op::Gather { sources, .. } => {
                let positions = network.value(node.output).shape[3];
                let features = || sources.iter().step_by(positions).map(|&source| source as usize / positions);
                return self.lane_groups(&x).flat_map(|from| features().map(move |feature| from[feature])).collect();
            }
            Op::Unary(function) => functions::unary(*function, &mut x),
            Op::Store(codec) => elementwise::store(codec, &mut x, 0),
            Op::Binary(function) => {
                let [mut a, b] = [0, 1].map(|operand| self.broadcast(&node.operands[operand], node.output, values));
                functions::binary(*function, &mut a, &b, false);
                return a;
            }
            Op::Pool(pool) => {
                let window = Window { input: [pool.window.input[0], 1], output: [1, 1], ..pool.window };
                let mut folded = vec![Octet::default(); x.len() / window.input[0]];
                sliding::pool(pool.fold, &window, &x, &mut folded, Threads::ONE);
                return folded;
            }
            Op::Linear(linear) => return self.layer(position, linear, &x),
            Op::Attention(attention) => {
                return self.attention(position, attention, &Vec::from_iter(node.inputs().map(|it| &values[it.0])));
            }
            Op::Pick(pick) => {
                let is_last =
                    |&column: &usize| self.places[column].1 + 1 == self.texts[self.places[column].0].tokens.len();
                let last = Vec::from_iter((0..self.places.len()).filter(is_last));
                let picked = Vec::from_iter(last.iter().map(|&column| self.column(&x, column)));
                self.places = last.into_iter().map(|column| self.places[column]).collect();
                return self.by_column(pick.rows, |column, at| picked[column][at]);
            }
            op => unreachable!("a language model has no {op:?}"),
        }
        x
    }

    fn lane_groups<'b>(&self, tensor: &'b [Octet]) -> std::slice::Chunks<'b, Octet> {
        tensor.chunks(self.features(tensor))
    }

    fn features(&self, tensor: &[Octet]) -> usize {
        tensor.len() / self.places.len().div_ceil(LANES)
    }

    fn column(&self, tensor: &[Octet], column: usize) -> Vec<f32> {
        let features = self.features(tensor);
        lane_of(&tensor[column / LANES * features..][..features], column % LANES).collect()
    }

    /// The tensor of so many `features` whose elements `element` gives for each column and feature.
    fn by_column(&self, features: usize, element: impl Fn(usize, usize) -> f32) -> Tensor {
        let mut tensor = vec![Octet::default(); self.places.len().div_ceil(LANES) * features];
        for column in 0..self.places.len() {
            let own = tensor[column / LANES * features..][..features].iter_mut().enumerate();
            own.for_each(|(at, octet)| octet.0[column % LANES] = element(column, at));
        }
        tensor
    }

    /// Like [`Self::by_column`], from each column's text and position.
    fn fill(&self, features: usize, element: impl Fn((usize, usize), usize) -> f32) -> Tensor {
        self.by_column(features, |column, at| element(self.places[column], at))
    }

    /// The columns of `operand`, repeated to the shape of `output`.
    fn broadcast(&self, operand: &Operand, output: ValueId, values: &[Tensor]) -> Tensor {
        let [from, to] =
            [self.network.shape(operand), &self.network.value(output).shape].map(|shape| shape.split_last());
        let [(&positions, from), (_, to)] = [from, to].map(|shape| shape.unwrap_or((&1, &[])));
        let own = match operand {
            Operand::Value(value) => &values[value.0],
            Operand::Stored(view) => {
                let changes = Vec::from_iter(self.texts.iter().map(|text| text.flips.changes(view.tensor, 0)));
                &self.fill(from.iter().product(), |(text, position), at| {
                    element(self.network, view, &changes[text], at * positions + position.min(positions - 1))
                })
            }
        };
        let (broadcast, features) = (Broadcast::new(from, to), to.iter().product());
        let mut repeated = vec![Octet::default(); self.places.len().div_ceil(LANES) * features];
        for (from, to) in self.lane_groups(own).zip(repeated.chunks_mut(features)) {
            broadcast.expand(Part { elements: Elements::Computed(from), first: 0 }, 0, to);
        }
        repeated
    }

    /// Runs the intact layer on all columns, and then sums again each output that has a faulty weight in its column.
    fn layer(&self, node: usize, linear: &Linear, x: &[Octet]) -> Tensor {
        let (network, views) = (self.network, Vec::from_iter(self.network.nodes[node].views()));
        let [kernel, bias] = [1, 2].map(|operand| match operand <= views.len() {
            true => self.stored.get(network, (node, operand), None),
            false => Values::default(),
        });
        let mut y = run_on_columns(linear, [&kernel, &bias], x, self.places.len(), self.threads);
        for (column, &(text, _)) in self.places.iter().enumerate() {
            let changes = Vec::from_iter(views.iter().map(|view| self.texts[text].flips.changes(view.tensor, 0)));
            let mut outputs = BTreeSet::new();
            for (view, changes) in views.iter().zip(&changes).filter(|(_, changes)| !changes.is_empty()) {
                let positions = view.positions(network.tensor(view.tensor)).expect("a kernel holds no element twice");
                let changed = changes.iter().filter_map(|&(index, _)| positions.of(index));
                outputs.extend(changed.map(|position| position as usize / (view.elements() / linear.outputs)));
            }
            for output in outputs {
                let weight = |at: usize| flushed(element(network, views[0], &changes[0], output * linear.inputs + at));
                let sum =
                    self.column(x, column).iter().enumerate().fold(0.0, |sum, (at, x)| x.mul_add(weight(at), sum));
                let bias = views.get(1).map_or(-0.0, |bias| element(network, bias, &changes[1], output));
                y[column / LANES * linear.outputs + output].0[column % LANES] = sum + bias;
            }
        }
        y
    }

    fn attention(&mut self, node: usize, attention: &Attention, operands: &[&Tensor]) -> Tensor {
        let (Attention { heads, width, positions, .. }, mut shares) = (*attention, Vec::new());
        let mut mixed = vec![vec![0.0; heads * width]; self.places.len()];
        for (column, mixed) in mixed.iter_mut().enumerate() {
            let [query, key, value, cached_key, cached_value] =
                [0, 1, 2, 3, 4].map(|it| self.column(operands[it], column));
            let ((text, position), size) = (self.places[column], width * positions);
            let empty = || [(); 2].map(|()| vec![[0.0]; attention.kv_heads * size]);
            let cache = self.texts[text].caches.entry(node).or_insert_with(empty);
            for (cache, features) in cache.iter_mut().zip([cached_key, cached_value]) {
                cache[position..].iter_mut().step_by(positions).zip(features).for_each(|(to, feature)| *to = [feature]);
            }
            dispatch!(level(), _ => for head in 0..heads {
                let kv_head = attention.kv_head(head);
                let own = [(&query, head), (&key, kv_head), (&value, kv_head)];
                let own = own.map(|(all, head)| move |feature: usize| [all[head * width + feature]]);
                let cached = cache.each_ref().map(|cache| &cache[kv_head * size..][..size]);
                attend(attention, position, own, cached, &mut shares, |feature, [sum]| mixed[head * width + feature] = sum);
            });
        }
        self.by_column(heads * width, |column, at| mixed[column][at])
    }

    /// Applies the faults that each column's text has in `value` at the column's position.
    fn corrupt(&self, value: ValueId, tensor: &mut [Octet]) {
        let (codec, features, positions) = (self.network.codec(value), self.features(tensor), self.decoder.positions);
        for (column, &(text, position)) in self.places.iter().enumerate() {
            let masks = self.texts[text].flips.masks(value, 0);
            for &(held, mask) in masks.iter().filter(|(held, _)| *held as usize % positions == position) {
                let element = &mut tensor[column / LANES * features + held as usize / positions].0[column % LANES];
                *element = codec.decode(held as usize, mask.apply(codec.encode(held as usize, *element)));
            }
        }
    }
}
