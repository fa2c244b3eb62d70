//! Faults in a language model's table of embeddings, where the head uses that table too.
//!
//! Few rows are ever looked up. A fault in any other row strikes the head alone, where it changes one token's score.

use std::collections::HashSet;
use std::ops::Range;

use super::backend::Backend;
use super::engine::{Executor, SIDE_BY_SIDE};
use crate::engine::{Counts, Watch};
use crate::error::Result;
use crate::fault::Fault;
use crate::model::decoder::InputPart;
use crate::outcome::Tally;
use crate::plan::Route;

impl<B: Backend> Executor<B> {
    /// Runs `faults` by the route through the `head` where that is enough, and else by the route through the `whole`
    /// network. The choice depends on the fault and on the input's group of eight, and never on the request.
    pub(super) fn faults_in_tied(
        &mut self,
        [head, whole]: [&Route; 2],
        faults: &[Fault],
        inputs: Range<usize>,
        watch: &dyn Watch,
    ) -> Result<Counts> {
        let (network, dataset) = (self.answers.graph.network.clone(), self.answers.dataset.clone());
        let tokens = network.decoder.as_ref().expect("only a language model has a head").range(InputPart::Tokens);
        let width = network.tensor(network.tied_embedding().expect("the table is tied")).shape[1];
        // Divides the faults at `positions` into those in the rows that `readers` look up, and the others.
        let divide = |positions: &[usize], readers: Range<usize>| -> (Vec<usize>, Vec<usize>) {
            let ids = readers.flat_map(|input| &dataset.input(input)[tokens.clone()]);
            let rows: HashSet<usize> = ids.map(|&id| id as usize).collect();
            positions.iter().partition(|&&at| rows.contains(&(faults[at].index as usize / width)))
        };
        let (read, unread) = divide(&Vec::from_iter(0..faults.len()), 0..dataset.len());
        let mut parts = vec![(head, unread, inputs.clone())];
        for first in (inputs.start / SIDE_BY_SIDE * SIDE_BY_SIDE..inputs.end).step_by(SIDE_BY_SIDE) {
            let (read, unread) = divide(&read, first..dataset.len().min(first + SIDE_BY_SIDE));
            let own = first.max(inputs.start)..inputs.end.min(first + SIDE_BY_SIDE);
            parts.extend([(head, unread, own.clone()), (whole, read, own)]);
        }
        let (mut by_fault, mut by_input) = (vec![Tally::default(); faults.len()], vec![Tally::default(); inputs.len()]);
        for (route, positions, own) in parts.into_iter().filter(|(_, positions, _)| !positions.is_empty()) {
            let some = Vec::from_iter(positions.iter().map(|&at| faults[at]));
            let counts = self.faults(route, &some, own.clone(), None, None, watch)?;
            positions.iter().zip(counts.tallies()).for_each(|(&at, &tally)| by_fault[at] += tally);
            own.zip(counts.by_input).for_each(|(input, tally)| by_input[input - inputs.start] += tally);
        }
        Ok(Counts::new(by_fault, by_input))
    }
}
