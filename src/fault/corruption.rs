//! All the faults in one faulty copy of a model.

use std::collections::BTreeMap;

use super::ber::{Pass, Redraw};
use super::{ArrayPlace, Fault, Mask, Place};
use crate::model::network::Network;
use crate::model::tensor::TensorId;

/// For each faulty tensor, its masks with their elements, in rising order of element.
pub type Masks = BTreeMap<Place, Vec<(u32, Mask)>>;

/// The faults in one faulty copy of a model.
#[derive(Clone, Debug, PartialEq)]
pub enum Corruption {
    None,
    Fault(Place, Fault),
    Pass(Pass),
    /// Fixed masks that apply on every input, and optionally a pass of random flips in other tensors.
    Several(Masks, Option<Pass>),
}

/// The masks of some `faults`. Faults in one word act in the order given.
pub fn masks_of(faults: &[(Place, Fault)]) -> Masks {
    let mut words: BTreeMap<(Place, u32), Mask> = BTreeMap::new();
    for &(place, fault) in faults {
        let mask = words.entry((place, fault.index)).or_insert(Mask::NONE);
        *mask = mask.then(fault.mask());
    }
    let mut masks = Masks::new();
    words.into_iter().for_each(|((place, index), mask)| masks.entry(place).or_default().push((index, mask)));
    masks
}

impl Corruption {
    /// The corruption made of `faults` that occur together.
    pub fn together(faults: &[(Place, Fault)]) -> Self {
        match *faults {
            [(place, fault)] => Self::Fault(place, fault),
            _ => Self::Several(masks_of(faults), None),
        }
    }

    pub fn pass(&self) -> Option<&Pass> {
        if let Self::Pass(pass) | Self::Several(_, Some(pass)) = self { Some(pass) } else { None }
    }

    /// The copy's fault in a systolic array, with its index. Such a fault never occurs together with others.
    pub fn in_array(&self) -> Option<(ArrayPlace, u32, Mask)> {
        if let Self::Fault(Place::Array(place), fault) = *self {
            Some((place, fault.index, fault.mask()))
        } else {
            None
        }
    }

    /// The tensors that may be hit, each with whether its masks are the same for all inputs or redrawn at each read.
    pub fn places(&self) -> Vec<(Place, Redraw)> {
        let mut places = match self {
            Self::None | Self::Pass(_) => Vec::new(),
            Self::Fault(place, _) => vec![(*place, Redraw::Repeat)],
            Self::Several(masks, _) => masks.keys().map(|&place| (place, Redraw::Repeat)).collect(),
        };
        places.extend(self.pass().iter().flat_map(|pass| &pass.exposures).map(|it| (it.place, it.redraw)));
        places
    }

    /// The masks in the tensor at `place` for `input`, with their elements, in rising order of element.
    pub fn masks(&self, place: Place, input: usize) -> Vec<(u32, Mask)> {
        match self {
            Self::Fault(at, fault) if *at == place => vec![(fault.index, fault.mask())],
            Self::Several(masks, _) if let Some(masks) = masks.get(&place) => masks.clone(),
            Self::Pass(pass) | Self::Several(_, Some(pass)) => {
                let exposure = pass.exposures.iter().find(|exposure| exposure.place == place);
                exposure.map(|exposure| pass.masks(exposure, input)).unwrap_or_default()
            }
            _ => Vec::new(),
        }
    }

    /// The values of `tensor` that are faulty for `input`, each with its stored index.
    pub fn changes(&self, network: &Network, tensor: TensorId, input: usize) -> Vec<(u32, f32)> {
        network.changes(tensor, &|source| {
            let words = &network.tensor(source).words;
            let masks = self.masks(Place::Stored(source), input).into_iter();
            masks.map(|(index, mask)| (index, mask.apply(words.get(index as usize)))).collect()
        })
    }
}
