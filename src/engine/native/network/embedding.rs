//! Embeddings. They read their table's stored words, since an inference needs only a few of its rows.

use super::batch::Batch;
use super::tensor::{LANES, Tensor};
use crate::engine::executor::Copies;
use crate::model::network::Network;
use crate::model::op::Lookup;
use crate::model::tensor::View;
use crate::plan::{Action, Step, StoredState};

/// The element at `position` of `view`, given its tensor's faulty values in rising order of their index.
#[inline]
pub fn element(network: &Network, view: &View, changes: &[(u32, f32)], position: usize) -> f32 {
    let index = view.index(position);
    let changed = changes.binary_search_by_key(&(index as u32), |(index, _)| *index);
    changed.map_or_else(|_| network.tensor(view.tensor).value(index), |at| changes[at].1)
}

impl Batch<'_> {
    pub fn lookup(&self, step: &Step, lookup: &Lookup) -> Tensor {
        let (network, trial) = (&*self.setting.graph.network, self.lane_groups[0].trials[0]);
        let table = step.action.node().and_then(|node| network.nodes[node].views().next()).expect("it has a table");
        let changes = match (step.action, self.setting.copies) {
            (Action::Run { stored: StoredState::Masked, .. }, Copies::Masks(flips)) => {
                flips[trial.copy as usize].changes(table.tensor, trial.input as usize)
            }
            _ => Vec::new().into(),
        };
        let mut output = self.new_output(step);
        for (lane_group, to) in output.lane_groups_mut().enumerate() {
            for (to, ids) in to.chunks_mut(lookup.width).zip(self.computed(step.reads[0].source, lane_group)) {
                for lane in 0..LANES {
                    let row = lookup.row(ids.0[lane]);
                    for (at, to) in to.iter_mut().enumerate() {
                        to.0[lane] =
                            row.map_or(f32::NAN, |row| element(network, table, &changes, row * lookup.width + at));
                    }
                }
            }
        }
        output
    }
}
