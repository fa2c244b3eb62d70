//! Counts a language model's trials whose fault lies at a position that the input's text does not reach.
//!
//! The network sets such positions to zero, so every engine finds those trials Masked by itself.

use std::sync::Arc;

use super::{Counts, Engine, Request, SortAhead, Usage, Watch};
use crate::dataset::Dataset;
use crate::error::Result;
use crate::fault::{Corruption, Place};
use crate::model::network::Network;
use crate::outcome::Prediction;

/// An engine that also counts `not_reached`.
pub struct Reaching {
    engine: Box<dyn Engine>,
    network: Arc<Network>,
    /// The number of positions that each input reaches.
    lengths: Vec<usize>,
}

impl Reaching {
    /// `engine` itself, unless `network` is a language model.
    pub fn around(engine: Box<dyn Engine>, network: &Network, dataset: &Dataset) -> Box<dyn Engine> {
        let Some(decoder) = &network.decoder else { return engine };
        let lengths = (0..dataset.len()).map(|input| decoder.length(dataset.input(input))).collect();
        Box::new(Self { engine, network: Arc::new(network.clone()), lengths })
    }

    /// The first position of a text at which `copy` has a fault. A stored fault is there from the start.
    fn first_position(&self, copy: &Corruption) -> usize {
        let of_word = |place: Place, index: u32| match place {
            Place::Value(value) => self.network.position_in_text(value, index).unwrap_or(0),
            _ => 0,
        };
        match copy {
            Corruption::Fault(place, fault) => of_word(*place, fault.index),
            Corruption::Several(masks, None) => {
                let words =
                    masks.iter().flat_map(|(&place, masks)| masks.iter().map(move |(index, _)| (place, *index)));
                words.map(|(place, index)| of_word(place, index)).min().unwrap_or(0)
            }
            _ => 0,
        }
    }
}

impl Engine for Reaching {
    fn golden(&self) -> &[Prediction] {
        self.engine.golden()
    }

    fn run(&mut self, request: Request<'_>, watch: &dyn Watch) -> Result<Counts> {
        let positions = Vec::from_iter(request.as_copies().iter().map(|copy| self.first_position(copy)));
        let lengths = &self.lengths[request.inputs_of(self.lengths.len())];
        let mut counts = self.engine.run(request, watch)?;
        for (tally, &length) in counts.by_input.iter_mut().zip(lengths) {
            tally.not_reached = positions.iter().filter(|&&position| position >= length).count() as u64;
        }
        counts.change_each_fault(|fault, tally| {
            tally.not_reached = lengths.iter().filter(|&&length| positions[fault] >= length).count() as u64;
        });
        Ok(counts)
    }

    fn sorter(&mut self, place: Place) -> Option<SortAhead> {
        self.engine.sorter(place)
    }

    fn usage(&self) -> Usage {
        self.engine.usage()
    }
}
