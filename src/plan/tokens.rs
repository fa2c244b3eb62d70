//! Which rows of an embedding table the inputs read. A fault in any other row is Masked with no work.

use crate::fault::{Fault, Place};
use crate::model::layout;
use crate::model::network::{Network, ValueId};
use crate::model::op::Op;

pub struct RowsRead {
    width: usize,
    read: Vec<bool>,
}

impl RowsRead {
    /// The rows that `inputs` read. It is `None` unless `place` is a table that only embeddings read, with token ids
    /// that come straight from the inputs.
    pub fn of<'a>(
        network: &Network,
        place: Place,
        inputs: impl IntoIterator<Item = &'a [f32]> + Clone,
    ) -> Option<Self> {
        let Place::Stored(table) = place else { return None };
        let mut found: Option<Self> = None;
        for node in network.nodes.iter().filter(|node| network.tensors_of(node).any(|tensor| tensor == table)) {
            let (Op::Lookup(lookup), view) = (&node.op, node.views().next()?) else { return None };
            let rows = found.get_or_insert_with(|| Self { width: lookup.width, read: vec![false; lookup.rows] });
            if view.tensor != table || view.order.is_some() || rows.width != lookup.width {
                return None;
            }
            let positions = positions_in_input(network, node.first_input())?;
            let tokens = inputs.clone().into_iter().flat_map(|input| positions.iter().map(|&at| input[at as usize]));
            tokens.filter_map(|token| lookup.row(token)).for_each(|row| rows.read[row] = true);
        }
        found
    }

    pub fn meets(&self, fault: &Fault) -> bool {
        self.read[fault.index as usize / self.width]
    }
}

/// Where each element of `value` lies in the network's input, if `value` is only a rearrangement of that input.
fn positions_in_input(network: &Network, mut value: ValueId) -> Option<Vec<u32>> {
    let mut positions = Vec::from_iter(0..network.value(value).elements() as u32);
    while let Some(node) = network.producer(value) {
        match &node.op {
            Op::Reshape => {}
            Op::Gather { sources, .. } if !sources.contains(&Op::FILL) => {
                positions = layout::gather(sources, &positions, 0)
            }
            _ => return None,
        }
        value = node.first_input();
    }
    Some(positions)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::FaultKind;
    use crate::model::builder::Builder;
    use crate::model::tensor::TensorId;

    #[test]
    fn only_the_rows_of_tokens_in_the_data_are_read() {
        let mut builder = Builder::new("x", &[1, 2]).unwrap();
        let (table, ids) =
            (builder.tensor("table", &[4, 2], &[1.0; 8]), builder.slice(builder.input(), 1, [1]).unwrap());
        let rows = builder.lookup(ids, &table).unwrap();
        let network = builder.finish(&[rows]).unwrap();
        let rows = RowsRead::of(&network, Place::Stored(TensorId(0)), [0.0, 2.0, 1.0, -1.0].chunks(2)).unwrap();
        let met = (0..8).filter(|&index| rows.meets(&Fault { index, bit: 0, kind: FaultKind::Flip }));
        assert_eq!(Vec::from_iter(met), [4, 5, 6, 7]);
    }
}
