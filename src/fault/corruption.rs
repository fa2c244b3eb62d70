//! Everything that is wrong with one copy of a model.

use super::ber::{Pass, Redraw};
use super::{Fault, Mask, Place};
use crate::model::network::Network;
use crate::model::tensor::TensorId;

/// What one faulty copy of a model suffers from.
#[derive(Clone, Debug, PartialEq)]
pub enum Corruption {
    None,
    Fault(Place, Fault),
    Pass(Pass),
}

impl Corruption {
    /// The places that may be hit, each with whether all inputs meet the same masks there.
    pub fn places(&self) -> Vec<(Place, Redraw)> {
        match self {
            Self::None => Vec::new(),
            Self::Fault(place, _) => vec![(*place, Redraw::Repeat)],
            Self::Pass(pass) => pass.exposures.iter().map(|exposure| (exposure.place, exposure.redraw)).collect(),
        }
    }

    /// The masks that `input` meets in `place`, with their elements, in rising order of element.
    pub fn masks(&self, place: Place, input: usize) -> Vec<(u32, Mask)> {
        match self {
            Self::Fault(at, fault) if *at == place => vec![(fault.index, fault.mask())],
            Self::Pass(pass) => {
                let exposure = pass.exposures.iter().find(|exposure| exposure.place == place);
                let flips = exposure.map(|exposure| pass.flips(exposure, input)).unwrap_or_default();
                flips.into_iter().map(|(element, xor)| (element, Mask::flips(xor))).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The values of `tensor` that are faulty when `input` meets it, each with its stored index.
    pub fn changes(&self, network: &Network, tensor: TensorId, input: usize) -> Vec<(u32, f32)> {
        network.changes(tensor, &|source| {
            let words = &network.tensor(source).words;
            let masks = self.masks(Place::Stored(source), input).into_iter();
            masks.map(|(index, mask)| (index, mask.apply(words[index as usize]))).collect()
        })
    }
}
