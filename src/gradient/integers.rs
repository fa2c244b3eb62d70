//! The gradients of TFLite's fixed-point operations and tables: those of the real functions that they approximate.

use super::tape::Tape;
use crate::error::Built;
use crate::model::network::{Node, Operand, ValueId};
use crate::model::op::{Binary, ChannelScaling, FixedFunction, FixedPair, Lookup, Op, Requantise, Unary};
use crate::model::tensor::Role;

impl Tape<'_> {
    pub fn back_through_requantise(&mut self, node: &Node, op: &Requantise, gradient: ValueId) -> Built<ValueId> {
        let stored = Vec::from_iter(node.views().map(|view| view.values(self.forward.tensor(view.tensor))));
        let factors = ChannelScaling::each(op.channels, &stored).into_iter().flat_map(|scaling| {
            (0..op.digits.count as i32)
                .map(move |digit| libm::ldexpf(scaling.multiplier.real(), digit * op.digits.bits as i32))
        });
        let factors = self.builder.constant(&[op.channels, op.digits.count, 1], &Vec::from_iter(factors));
        let unsaturated = self.within(gradient, self.copies[node.output.0], op.bounds.map(|bound| bound as f32))?;
        let area = self.forward.value(node.output).elements() / op.channels;
        let by_channel = self.shaped(unsaturated, &[op.channels, 1, area])?;
        self.product(by_channel, factors)
    }

    /// The gradient of the operand at `position`, in the shape of the output.
    pub fn back_through_fixed_pair(
        &mut self,
        node: &Node,
        pair: FixedPair,
        position: usize,
        gradient: ValueId,
    ) -> Built<ValueId> {
        if pair.function == FixedFunction::Join {
            return self.times(gradient, [(1 << FixedPair::JOINED_BITS) as f32, 1.0][position]);
        }
        let gradient = self.within(gradient, self.copies[node.output.0], pair.bounds.map(|bound| bound as f32))?;
        let ([first, second, last], shift) = (pair.multipliers.map(|it| it.real()), libm::ldexpf(1.0, pair.shift));
        let factors = [first * shift, if pair.function == FixedFunction::Sum { second } else { -second } * shift];
        let [a, b] = [&node.operands[0], &node.operands[1]];
        match pair.function {
            FixedFunction::Sum | FixedFunction::Difference => self.times(gradient, factors[position] * last),
            FixedFunction::SquaredDifference => {
                let (a, b) = (self.computed(a)?, self.computed(b)?);
                let (a, b) = (self.times(a, factors[0])?, self.times(b, factors[1])?);
                let difference = self.builder.binary(Binary::Add, a, b)?;
                let product = self.product(gradient, difference)?;
                self.times(product, 2.0 * factors[position] * last)
            }
            FixedFunction::Product => {
                let product = self.product(gradient, self.operand([b, a][position]))?;
                self.times(product, last)
            }
            // Both are `factor * a / b^power`.
            FixedFunction::Share | FixedFunction::OverRoot => {
                let b = self.number(b)?;
                let (a, divisor, factor, power) = match pair.function {
                    FixedFunction::Share => (self.number(a)?, b, shift / 4096.0, 1.0),
                    _ => (self.computed(a)?, self.of(Unary::Sqrt, b)?, shift, 0.5),
                };
                let quotient = self.builder.binary(Binary::Div, gradient, divisor)?;
                let mut of_operand = self.times(quotient, factor)?;
                if position == 1 {
                    let product = self.product(of_operand, a)?;
                    let product = self.builder.binary(Binary::Div, product, b)?;
                    of_operand = self.times(product, -power)?;
                }
                self.kept(of_operand, b)
            }
            FixedFunction::Join => unreachable!("a join has been handled"),
        }
    }

    /// The numbers that a tensor of fixed-point words stands for, as floats.
    fn number(&mut self, words: &Operand) -> Built<ValueId> {
        let producer = if let Operand::Value(value) = words { self.forward.producer(*value) } else { None };
        let producer = producer.ok_or("no operation computes its fixed-point words")?;
        let (first, second) = (self.copies[producer.first_input().0], producer.operands.get(1));
        match (&producer.op, second) {
            (Op::Binary(Binary::Fixed(FixedPair { function: FixedFunction::Join, .. })), Some(low)) => {
                let high = self.times(first, (1 << FixedPair::JOINED_BITS) as f32)?;
                self.builder.binary(Binary::Add, high, self.operand(low))
            }
            (Op::Lookup(_), _) => {
                self.words.insert(producer.output);
                let numbers = self.entries(producer);
                self.looked_up(first, &numbers)
            }
            _ => Err("its fixed-point words come from neither a table nor a sum".into()),
        }
    }

    /// The gradient of the positions in a table of a function. The ids of an embedding have none.
    pub fn back_through_table(&mut self, node: &Node, lookup: &Lookup, gradient: ValueId) -> Built<Option<ValueId>> {
        let is_function = node.views().all(|table| self.forward.tensor(table.tensor).role == Role::Constant);
        if lookup.width > 1 || lookup.rows < 2 || !is_function {
            return Ok(None);
        }
        let entries = self.entries(node);
        let slope = |row: usize| {
            let [before, after] = [row.saturating_sub(1), (row + 1).min(lookup.rows - 1)];
            (entries[after] - entries[before]) / (after - before) as f32
        };
        let slopes = self.looked_up(self.copies[node.first_input().0], &Vec::from_iter((0..lookup.rows).map(slope)))?;
        let slopes = self.shaped(slopes, &self.forward.value(node.output).shape)?;
        self.product(gradient, slopes).map(Some)
    }

    /// The numbers in the table of a lookup.
    fn entries(&self, lookup: &Node) -> Vec<f32> {
        let values = lookup.views().flat_map(|table| table.values(self.forward.tensor(table.tensor)));
        let holds_words = self.words.contains(&lookup.output);
        values.map(|entry| if holds_words { FixedPair::number(entry) as f32 } else { entry }).collect()
    }

    fn looked_up(&mut self, rows: ValueId, entries: &[f32]) -> Built<ValueId> {
        let table = self.builder.constant(&[entries.len()], entries);
        self.builder.apply(Op::Lookup(Lookup { rows: entries.len(), width: 1 }), vec![rows.into(), table.into()])
    }
}
