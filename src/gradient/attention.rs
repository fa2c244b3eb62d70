//! The gradient of a decoder's causal attention, from products on whole matrices of positions.

use super::tape::{AttentionShares, Tape};
use crate::error::Built;
use crate::model::network::{Node, ValueId};
use crate::model::op::{Attention, Binary, Fold};

/// The positions of the operands.
const QUERIES: usize = 0;
const KEYS: usize = 1;
const VALUES: usize = 2;
/// How far after its own keys and values a node has the cached ones.
const CACHED: usize = 2;
/// Tensors here are `[heads of keys, heads of queries for each, features, positions]`. This is the second of those axes.
const GROUP: usize = 1;
/// The order of the axes that swaps the last two.
const TRANSPOSED: [usize; 4] = [0, 1, 3, 2];

impl Tape<'_> {
    pub fn back_through_attention(
        &mut self,
        node: &Node,
        attention: &Attention,
        position: usize,
        gradient: ValueId,
    ) -> Built<ValueId> {
        let gradient = self.by_head(gradient, attention)?;
        let known = self.attention.filter(|known| known.output == node.output);
        let AttentionShares { shares, of_scores, .. } =
            known.map_or_else(|| self.shares(node, attention, gradient), Ok)?;
        self.attention = Some(AttentionShares { output: node.output, shares, of_scores });
        let is_of_values = [VALUES, VALUES + CACHED].contains(&position);
        let (factors, [own, earlier]) = match is_of_values {
            true => (gradient, shares),
            false => (self.heads_of(node, attention, if position == QUERIES { KEYS } else { QUERIES })?, of_scores),
        };
        let by_query_head = match position {
            QUERIES => {
                let (keys, of_own) = (self.heads_of(node, attention, KEYS + CACHED)?, self.product(factors, own)?);
                let earlier = self.builder.transpose(earlier, &TRANSPOSED)?;
                let of_earlier = self.builder.product(keys, earlier)?;
                return self.builder.binary(Binary::Add, of_own, of_earlier);
            }
            KEYS | VALUES => self.product(factors, own)?,
            _ => self.builder.product(factors, earlier)?,
        };
        self.builder.reduce(by_query_head, Fold::Sum, &[GROUP], true)
    }

    /// Computes the shares with which positions attend to each other again, and the gradient of their scores.
    fn shares(&mut self, node: &Node, attention: &Attention, gradient: ValueId) -> Built<AttentionShares> {
        let positions = attention.positions;
        let mut matrix = |entry: &dyn Fn(usize, usize) -> f32| {
            let entries = (0..positions * positions).map(|at| entry(at / positions, at % positions));
            self.builder.constant(&[positions, positions], &Vec::from_iter(entries))
        };
        let is_earlier = |position: usize, other: usize| attention.earlier(position).contains(&other);
        let masks =
            [matrix(&|position, other| f32::from(position == other)), matrix(&|a, b| f32::from(is_earlier(a, b)))];
        let hidden = matrix(&|a, b| if a == b || is_earlier(a, b) { 0.0 } else { f32::MIN });
        let queries = self.heads_of(node, attention, QUERIES)?;
        // The products of each position's `factors` with its own `operand`, and with the cached one of earlier positions.
        let mut products = |factors: ValueId, operand: usize| {
            let (own, cached) =
                (self.heads_of(node, attention, operand)?, self.heads_of(node, attention, operand + CACHED)?);
            let own = self.product(factors, own)?;
            let own = self.builder.reduce(own, Fold::Sum, &[2], true)?;
            let factors = self.builder.transpose(factors, &TRANSPOSED)?;
            let earlier = self.builder.product(factors, cached)?;
            let (own, earlier) = (self.kept(own, masks[0].clone())?, self.kept(earlier, masks[1].clone())?);
            self.builder.binary(Binary::Add, own, earlier)
        };
        let (scores, of_shares) = (products(queries, KEYS)?, products(gradient, VALUES)?);
        let scores = self.times(scores, attention.scale)?;
        let scores = self.builder.binary(Binary::Add, scores, hidden)?;
        let shares = self.builder.softmax(scores, &[3])?;

        let weighted = self.product(shares, of_shares)?;
        let mean = self.builder.reduce(weighted, Fold::Sum, &[3], true)?;
        let centred = self.builder.binary(Binary::Sub, of_shares, mean)?;
        let of_scores = self.product(shares, centred)?;
        let of_scores = self.times(of_scores, attention.scale)?;
        let mut split = |matrix: ValueId| -> Built<[ValueId; 2]> {
            let diagonal = self.kept(matrix, masks[0].clone())?;
            Ok([self.builder.reduce(diagonal, Fold::Sum, &[2], true)?, self.kept(matrix, masks[1].clone())?])
        };
        Ok(AttentionShares { output: node.output, shares: split(shares)?, of_scores: split(of_scores)? })
    }

    /// An operand, with its heads grouped by the head of keys that serves them.
    fn heads_of(&mut self, node: &Node, attention: &Attention, position: usize) -> Built<ValueId> {
        let operand = self.computed(&node.operands[position])?;
        self.by_head(operand, attention)
    }

    fn by_head(&mut self, x: ValueId, &Attention { kv_heads, width, positions, .. }: &Attention) -> Built<ValueId> {
        let group = self.builder.network().value(x).elements() / (kv_heads * width * positions);
        self.shaped(x, &[kv_heads, group, width, positions])
    }
}
