//! Everything that is wrong with one copy of a model.

use super::ber::{Pass, Redraw};
use super::{Fault, Mask, Place};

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
}
